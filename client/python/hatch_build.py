"""Generates wavesmith.v1 from proto/ for each build, so no generated code can go stale."""

import re
import tempfile
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def find(pattern: str, path: Path) -> str:
    match = re.search(pattern, path.read_text(encoding="utf-8"))
    if match is None:
        raise RuntimeError(f"{path} has nothing like {pattern}")
    return match[1]


def generate(proto: Path, out: Path) -> Path:
    """Writes the package wavesmith.v1 under `out`, and returns its folder."""
    files = sorted((proto / "wavesmith/v1").glob("*.proto"))
    options = [f"-I{proto}", f"--python_out={out}", f"--pyi_out={out}"]
    well_known = f"-I{Path(protoc.__file__).with_name('_proto')}"
    if protoc.main(["protoc", *options, well_known, *map(str, files)]) != 0:
        raise RuntimeError(f"cannot compile the API in {proto}")
    lines = ['"""The messages and enums of the API. Generated from its .proto files."""']
    for file in files:
        names = re.findall(r"^(?:message|enum) (\w+)", file.read_text("utf-8"), re.MULTILINE)
        lines += [f"from .{file.stem}_pb2 import {name} as {name}" for name in names]
    version = find(r'API_VERSION: &str = "(.+)"', proto / "src/lib.rs")
    lines.append(f'API_VERSION = "{version}"')
    package = out / "wavesmith/v1"
    (package / "__init__.py").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return package


class GenerateApi(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source distribution carries its own copy.
        places = (Path(self.root, "proto"), Path(self.root, "../../proto").resolve())
        proto = next(place for place in places if place.is_dir())
        self._out = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            for part in ("wavesmith", "src/lib.rs"):
                build_data["force_include"][str(proto / part)] = f"proto/{part}"
            return
        if version == "editable":
            raise RuntimeError("part of this package is generated, so install it without -e")
        package = generate(proto, Path(self._out.name))
        build_data["force_include"][str(package)] = "wavesmith/v1"
        runtime = find(r"Protobuf Python Version: (\S+)", package / "error_pb2.py")
        build_data["dependencies"].append(f"protobuf>={runtime}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._out.cleanup()
