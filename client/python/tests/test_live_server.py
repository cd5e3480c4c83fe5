"""The client against a real server."""

import pickle
from pathlib import Path

import pytest

from wavesmith import Client, Error, origin_name, request, v1


def test_a_miss_and_then_a_hit(client, shader):
    wanted = request(shader(), "navi21", backend="LLVM")
    assert client.lookup([client.query_for(wanted)]) == [None]
    first, second = client.compile(wanted), client.compile(wanted)
    assert (origin_name(first), origin_name(second)) == ("miss", "memory")
    assert first.code == second.code and first.code.gpu == "gfx1030"
    assert client.lookup([client.query_for(wanted)]) == [second]
    assert origin_name(client.compile(request(shader(), "navi21", bypass_cache=True))) == "miss"


def test_spirv_is_found_again_as_a_module_and_as_a_pipeline(client):
    code = (Path(__file__).parents[3] / "examples/tonemap.spv").read_bytes()
    pipeline = v1.SpirvPipeline(shaders=[v1.SpirvShader(code=code, subgroup_size=32)])
    for wanted in [request(code, "navi31"), request(pipeline, "navi31")]:
        reply = client.compile(wanted)
        assert reply.backend == v1.Backend.Value("BACKEND_NATIVE")
        assert client.lookup([client.query_for(wanted)])[0].code == reply.code
    assert reply.code.stages[0].wave_size == 32


def test_digests_equal_those_of_the_rust_client(client, fixtures):
    assert len(fixtures["digests"]) == 32
    for digest, options in fixtures["digests"]:
        assert client.query_for(request("source", **options)).shader_digest.hex() == digest


def test_a_layout_reaches_the_code(client, shader):
    source = shader(
        '%v = call i32 @llvm.amdgcn.reloc.constant(metadata !{!"mine"})\n'
        "store i32 %v, ptr addrspace(1) %out"
    )
    for value in (0x11223344, 0x55667788):
        reply = client.compile(request(source, "gfx1100", layout=v1.Layout(values={"mine": value})))
        assert value.to_bytes(4, "little") in reply.code.elf


def test_a_batch_keeps_its_order_and_its_failures_apart(client, shader):
    requests = [request(shader(f"; {n % 3}"), "navi21") for n in range(300)]
    requests[7] = request("junk", "navi21")
    for _cold_then_warm in range(2):
        results = client.compile_batch(requests)
        assert results[7].cause == "invalid"
        digests = [client.query_for(r).shader_digest for r in requests[8:]]
        assert [result.shader_digest for result in results[8:]] == digests


def test_layouts_that_are_too_much_for_one_call_take_several(client, shader):
    layout = v1.Layout(values={str(name): 0 for name in range(50_000)})
    query = client.query_for(request(shader(), "navi21", layout=layout))
    assert client.lookup([query] * 3) == [None] * 3


def test_messages_of_16_mib_pass_each_way(client, fixtures):
    source = Path(fixtures["large_shader"]).read_bytes()
    reply = client.compile(request(source, "navi21", bypass_cache=True))
    assert min(len(source), len(reply.code.elf)) > 16 << 20


def test_an_error_names_its_cause_and_place(client):
    with pytest.raises(Error) as caught:
        client.compile(request("\n  junk", "navi21"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.cause, error.line, error.column) == ("invalid", 2, 3)
    assert str(error).count("line 2, column 3: ") == 1
    with pytest.raises(Error, match="unknown GPU"):
        client.compile(request("", "navi99"))


def test_a_token_is_sent_and_its_lack_is_named(fixtures, shader, monkeypatch):
    wanted = request(shader(), "navi21")
    with pytest.raises(Error) as caught:
        Client(fixtures["guarded"]).compile(wanted)
    assert caught.value.cause == "denied"
    assert Client(fixtures["guarded"], token=fixtures["token"]).compile(wanted).code.elf
    monkeypatch.setenv("WAVESMITH_SERVER", fixtures["guarded"])
    monkeypatch.setenv("WAVESMITH_TOKEN", fixtures["token"])
    assert Client().compile(wanted).code.elf


def test_a_client_of_another_major_version_is_told_both(fixtures, monkeypatch):
    ours = v1.API_VERSION
    monkeypatch.setattr(v1, "API_VERSION", "2.0")
    monkeypatch.setattr("wavesmith._connection._SERVICE", "wavesmith.v2.CompileService")
    with pytest.raises(Error, match=f"client API 2.0, server API {ours}") as caught:
        Client(fixtures["tcp"]).capabilities()
    assert caught.value.cause == "unsupported"


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: Client("nowhere"), "neither HOST:PORT nor unix:PATH"),
        (lambda: Client("unix:socket", token="a\nb"), "one line of ASCII"),
        (lambda: Client("farm.invalid:7878", token="secret"), "in clear"),
        (lambda: request("", "navi21", backend="gcc"), "none of default, llvm"),
    ],
)
def test_bad_settings_are_refused_without_a_call(make, says):
    with pytest.raises(Error, match=says):
        make()
