#!/usr/bin/env python3
"""Times pipeline creation in RADV with its own LLVM, and through a cold and a warm service.

    cargo build --release
    loadtest/drivers/replay.py -- REPLAYER ARGUMENT...

The replayer makes RADV create pipelines with LLVM and no cache. For each it prints a line of JSON
with "archive", "hash", "status" ("ok" if it was created) and "wall_us".
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

Times = dict[tuple[str, str], float]


def replay(command: list[str], settings: dict[str, str]) -> Times:
    """Microseconds for each pipeline that was created."""
    rows = map(json.loads, subprocess.check_output(command, env=os.environ | settings).splitlines())
    return {(r["archive"], r["hash"]): r["wall_us"] for r in rows if r.get("status") == "ok"}


def compare(name: str, times: Times, own: Times, report: Path) -> None:
    if lost := own.keys() - times.keys():
        sys.exit(f"{name}: {len(lost)} pipelines were lost, such as {min(lost)}")
    total = sum(times[pipeline] for pipeline in own)
    typical = median(own[pipeline] / times[pipeline] for pipeline in own)
    print(
        f"{name}: {total / 1e6:.3f} s, {sum(own.values()) / total:.2f} times as fast; "
        f"the median pipeline {typical:.2f} times"
    )
    for event, count in Counter(report.read_text().splitlines()).most_common():
        print(f"{count:8}", *event.split("\t"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--built", type=Path, default=Path("target/release"), metavar="DIR")
    parser.add_argument("replayer", nargs="+")
    args = parser.parse_args()

    own = replay(args.replayer, {})
    print(f"own LLVM: {len(own)} pipelines, {sum(own.values()) / 1e6:.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        socket, report = Path(folder, "socket"), Path(folder, "report")
        settings = {
            "LD_PRELOAD": str(args.built.resolve() / "libwavesmith_mesa_shim.so"),
            "WAVESMITH_SERVER": f"unix:{socket}",
            "WAVESMITH_REPORT": str(report),
        }
        serve = ["serve", "--listen", f"unix:{socket}", "--cache-dir", f"{folder}/cache"]
        quiet = os.environ | {"WAVESMITH_LOG": "warn"}
        with subprocess.Popen([args.built / "wavesmith", *serve], env=quiet) as server:
            try:
                while not socket.exists() and server.poll() is None:
                    time.sleep(0.01)
                for name in ("cold", "warm"):
                    report.write_text("")
                    compare(name, replay(args.replayer, settings), own, report)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
