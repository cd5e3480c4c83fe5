"""The client against servers that are newer, broken, slow or behind TLS."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from blake3 import blake3

from wavesmith import Client, Error, Tls, origin_name, request, v1


@pytest.fixture
def serve():
    """Starts a server whose every call is `answer(context)`, and returns its address."""
    servers = []

    def start(answer, credentials=None):
        class Everything(grpc.GenericRpcHandler):
            def service(self, _):
                return grpc.unary_unary_rpc_method_handler(lambda _, context: answer(context))

        server = grpc.server(ThreadPoolExecutor(2), [Everything()])
        servers.append(server)
        if credentials:
            port = server.add_secure_port("127.0.0.1:0", credentials)
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return f"127.0.0.1:{port}"

    yield start
    for server in servers:
        server.stop(0)


@pytest.fixture
def exchange(fixtures, shader):
    """A request, and a real server's reply to it."""
    wanted = request(shader(), "gfx1030")
    return wanted, Client(fixtures["unix"]).compile(wanted)


def answering(**outcome):
    return v1.LookupResponse(answers=[v1.Answer(**outcome)]).SerializeToString()


@pytest.mark.parametrize("stated", ["2.3", None])
def test_a_server_without_our_api_is_named_with_ours(serve, stated):
    def answer(context):
        context.set_trailing_metadata([("wavesmith-api", stated)] if stated else [])
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "")

    with pytest.raises(Error, match=f"API {v1.API_VERSION}, and .* speaks {stated or 'none'}"):
        Client(serve(answer)).capabilities()


def test_values_that_are_newer_than_the_client_do_no_harm(serve, exchange):
    wanted, reply = exchange
    reply.origin = reply.backend = 99
    unknown_field = b"\xf8\x07\x01"
    newer = Client(serve(lambda _: answering(response=reply) + unknown_field)).compile(wanted)
    assert (origin_name(newer), newer.code) == ("unknown", reply.code)
    with pytest.raises(Error, match="why") as caught:
        Client(serve(lambda _: answering(error=v1.Error(cause=99, message="why")))).compile(wanted)
    assert caught.value.cause == "internal"


def swap_elf(reply):
    reply.code.elf = b"junk"
    reply.code.elf_digest = blake3(b"junk").digest()


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda reply: setattr(reply, "shader_digest", bytes(32)), "another shader"),
        (lambda reply: setattr(reply.code, "elf", reply.code.elf[:-1]), "its digest"),
        (swap_elf, "no AMDGPU ELF"),
        (lambda reply: setattr(reply.code.stages[0], "entry_offset", 1 << 30), "does not fit"),
    ],
)
def test_a_damaged_reply_is_refused_and_asked_for_again(serve, exchange, damage, says):
    wanted, reply = exchange
    good = answering(response=reply)
    damage(reply)
    replies = iter([answering(response=reply), b"\xff", b"", good])
    address = serve(lambda _: next(replies))
    with pytest.raises(Error, match=says):
        Client(address, retries=0).compile(wanted)
    assert answering(response=Client(address, retries=2).compile(wanted)) == good


def test_a_silent_server_and_an_absent_one_have_their_own_causes(serve, tmp_path):
    done = threading.Event()
    silent = Client(serve(lambda _: bytes(done.wait(60))), timeout=0.2)
    for client, cause in [
        (silent, "timeout"),
        (Client(f"unix:{tmp_path}/s", retries=1), "unavailable"),
    ]:
        with pytest.raises(Error) as caught:
            client.capabilities()
        assert caught.value.cause == cause
    done.set()


def test_tls_checks_the_server_and_shows_the_clients_certificate(serve, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    openssl = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*openssl.split(), "-keyout", key, "-out", certificate], check=True)
    pair = (key.read_bytes(), certificate.read_bytes())
    address = serve(lambda _: b"", grpc.ssl_server_credentials([pair], pair[1], True))
    Client(address, tls=Tls(certificate, certificate, key)).capabilities()
    for tls in (Tls(certificate), Tls(None, certificate, key)):
        with pytest.raises(Error):
            Client(address, tls=tls, retries=0).capabilities()
