"""The shaders of `loadtest/shaders` in every form that the service takes."""

import hashlib
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from rig import BENCH, GPU, KEPT, ROOT, WAVESMITH, mesa_with_llvm, run

COPIES = 100
_SOURCES = ROOT / "loadtest/shaders"
_MARK = 1234.5


@dataclass(frozen=True)
class Shader:
    """Copies of one shader that differ in a constant. Its IR is what RADV hands to LLVM."""

    name: str
    folder: Path

    def copies(self, extension: str) -> list[Path]:
        return [self.folder / f"{number}.{extension}" for number in range(COPIES)]

    @property
    def archive(self) -> Path:
        """Holds every copy. Those among `copies` hold one each."""
        return self.folder / f"{self.name}.foz"

    @property
    def relocatable(self) -> Path:
        return self.folder / "relocatable.bc"

    def make(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        original, source = self.folder / "original.spv", _SOURCES / f"{self.name}.comp"
        run("glslangValidator", "-V", "--target-env", "vulkan1.1", source, "-o", original)
        marks = [_MARK + number for number in range(COPIES)]
        for mark, module in zip(marks, self.copies("spv"), strict=True):
            old, new = struct.pack("<f", _MARK), struct.pack("<f", mark)
            module.write_bytes(original.read_bytes().replace(old, new))
            # An archive's name is its application's, and each of those costs a worker a device.
            run(BENCH, "pack", self.folder / "game.foz", module)
            (self.folder / "game.foz").rename(module.with_suffix(".foz"))

        play = (WAVESMITH, "driver", "play", self.copies("foz")[0], "--gpu", GPU)
        dump = run(*play, *mesa_with_llvm(), env={"RADV_DEBUG": "llvm,shaders"}).stderr
        text = re.findall(r"^; ModuleID.*^!\d+ = .*?\n", dump, re.MULTILINE | re.DOTALL)[0]
        for mark, file in zip(marks, self.copies("ll"), strict=True):
            file.write_text(text.replace(f"{_MARK:e}", f"{mark:e}"))
            run("llvm-as-22", file)
        reading = self.relocatable.with_suffix(".ll")
        reading.write_text(run(BENCH, "reading-layout", self.copies("ll")[0]).stdout)
        run("llvm-as-22", reading)
        run(BENCH, "pack", self.archive, *self.copies("spv"))


def small_and_large() -> list[Shader]:
    sources = b"".join(path.read_bytes() for path in sorted(_SOURCES.iterdir()))
    folder = KEPT / f"shaders-{hashlib.sha256(sources).hexdigest()[:8]}"
    shaders = [Shader(name, folder / name) for name in ("small", "large")]
    for shader in shaders:
        if not shader.archive.exists():
            shader.make()
    return shaders
