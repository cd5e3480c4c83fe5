#!/usr/bin/env python3
"""Times a hit through the C library against one through the blocking Rust client.

cargo build --release -p wavesmith-c --examples && make -C client/c
wavesmith run -- loadtest/drivers/hits.py SHADER.ll...
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROUNDS = 15
ROOT = Path(__file__).resolve().parents[2]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release").resolve()


def microseconds(program: Path, source: bytes) -> float:
    return int(subprocess.check_output([program], input=source)) / 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library, c_hits = Path(folder, "lib"), Path(folder, "hits")
        install = [
            "make",
            "-sC",
            f"{ROOT}/client/c",
            "install",
            f"PREFIX={folder}",
            f"BUILT={BUILT}",
        ]
        subprocess.check_call(install)
        flags = [f"-I{folder}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lwavesmith"]
        subprocess.check_call(["cc", "-O2", Path(__file__).with_suffix(".c"), *flags, "-o", c_hits])
        print(f"libwavesmith.so, stripped: {(library / 'libwavesmith.so').stat().st_size:,} bytes")
        for name in sys.argv[1:]:
            source, programs = Path(name).read_bytes(), (c_hits, BUILT / "examples/rust-hits")
            rounds = [
                [microseconds(program, source) for program in programs] for _ in range(ROUNDS)
            ]
            c, rust = map(median, zip(*rounds, strict=True))
            print(f"{len(source):,} bytes of IR: C {c:.1f} us, Rust {rust:.1f} us, {c / rust:.2f}x")


if __name__ == "__main__":
    main()
