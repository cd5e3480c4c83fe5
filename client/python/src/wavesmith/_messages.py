"""Builds requests, digests shaders and checks replies."""

from collections.abc import Sequence

from blake3 import blake3

from wavesmith import v1
from wavesmith._errors import Error

_DIGESTED_OPTIONS = {"gpu", "wave_size", "features", "relocatable", "listing"}
_EM_AMDGPU = (224).to_bytes(2, "little")
_PIPELINE = v1.SpirvPipeline(format=v1.SpirvPipeline.DESCRIPTOR.full_name)
_SPIRV_STARTS = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03", _PIPELINE.SerializeToString())


def request(
    source: bytes | str | v1.SpirvPipeline,
    gpu: str,
    *,
    layout: v1.Layout | None = None,
    backend: str | None = None,
    wave_size: int = 0,
    features: Sequence[str] = (),
    relocatable: bool = False,
    listing: bool = False,
    interactive: bool = False,
    label: str = "",
    bypass_cache: bool = False,
) -> v1.CompileRequest:
    """A request for LLVM IR or SPIR-V. Unless it is `interactive`, it waits behind drivers'."""
    if isinstance(source, v1.SpirvPipeline):
        pipeline = v1.SpirvPipeline()
        pipeline.CopyFrom(source)
        pipeline.format = _PIPELINE.format
        source = pipeline.SerializeToString()
    options = v1.Options(
        gpu=gpu,
        wave_size=wave_size,
        features=features.split(",") if isinstance(features, str) else features,
        relocatable=relocatable,
        listing=listing,
    )
    return v1.CompileRequest(
        source=source.encode() if isinstance(source, str) else source,
        options=options,
        layout=layout,
        backend=_backend_named(backend or "default"),
        priority="PRIORITY_INTERACTIVE" if interactive else "PRIORITY_FARM",
        label=label,
        bypass_cache=bypass_cache,
    )


def is_spirv(source: bytes) -> bool:
    return source.startswith(_SPIRV_STARTS)


def _backend_named(name: str) -> str:
    known = {
        value.name.removeprefix("BACKEND_").lower() if value.number else "default": value.name
        for value in v1.Backend.DESCRIPTOR.values
    }
    if (found := known.get(name.strip().lower())) is None:
        raise Error("invalid", f"the back end {name!r} is none of {', '.join(known)}")
    return str(found)


def origin_name(reply: v1.CompileResponse) -> str:
    """Where a reply came from: "miss", "joined", "memory", "disk", "shared" or "unknown"."""
    value = v1.Origin.DESCRIPTOR.values_by_number.get(reply.origin)
    return value.name.removeprefix("ORIGIN_").lower() if value and value.number else "unknown"


def shader_digest(source: bytes, options: v1.Options) -> bytes:
    """Names a shader as the service does. `options.gpu` must be LLVM's name, such as "gfx1030"."""
    if left_out := {field.name for field, _ in options.ListFields()} - _DIGESTED_OPTIONS:
        raise Error("unsupported", f"this client cannot digest the option {min(left_out)}")

    def number(tag: int, value: int) -> list[tuple[int, bytes]]:
        return [(tag, value.to_bytes(4, "little"))] if value else []

    fields = [
        (0, b"wavesmith shader"),
        (1, blake3(source).digest()),
        (2, options.gpu.strip().lower().encode()),
        *number(3, options.wave_size),
        *((4, feature.encode()) for feature in options.features),
        *number(5, options.relocatable),
        *number(6, options.listing),
    ]
    encoded = (bytes([tag]) + len(data).to_bytes(8, "little") + data for tag, data in fields)
    return blake3(b"".join(encoded)).digest()


def damaged(how: str) -> Error:
    return Error("unavailable", f"the reply is damaged: {how}")


def checked(reply: v1.CompileResponse, digest: bytes) -> v1.CompileResponse:
    code, elf = reply.code, reply.code.elf
    if reply.shader_digest != digest:
        raise damaged("it answers another shader")
    if blake3(elf).digest() != code.elf_digest:
        raise damaged("the ELF does not match its digest")
    if not elf.startswith(b"\x7fELF") or elf[18:20] != _EM_AMDGPU:
        raise damaged("it holds no AMDGPU ELF")
    ends = [stage.entry_offset + stage.code_size for stage in code.stages]
    ends += [relocation.offset + 4 for relocation in code.relocations]
    if not code.stages or not max(ends) <= code.image_size <= len(elf):
        raise damaged("the launch data does not fit the ELF")
    return reply
