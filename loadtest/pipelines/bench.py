#!/usr/bin/env python3
"""Times pipeline creation through the Vulkan layer, beside the driver's own ways.

Every way plays each archive in turn, in a process of its own under `wavesmith driver play`. The
service is on loopback TCP. Times are medians over all pipelines that the GPU supports.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Way:
    """One way to create a pipeline, and the times that it took, in microseconds."""

    options: list[str] = field(default_factory=list)
    server: str | None = None
    env: list[str] = field(default_factory=list)
    compiles: bool = True
    total: list[float] = field(default_factory=list)
    outside_compiler: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.total)


@contextmanager
def serve(wavesmith: str, cache: Path) -> Iterator[str]:
    command = [wavesmith, "serve", "--listen", "127.0.0.1:0", "--cache-dir", str(cache)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            events = (json.loads(line) for line in process.stderr or [])
            yield next(event["address"] for event in events if "address" in event)
        finally:
            process.terminate()


def lines_of(command: list[str]) -> list[dict[str, object]]:
    """Runs a command in which only pipelines that the GPU lacks a feature for may fail."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    if not lines or any(line["status"] not in ("ok", "unsupported") for line in lines):
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return [line for line in lines if line["status"] == "ok"]


def play(args: argparse.Namespace, way: Way, archive: Path) -> None:
    command = [args.wavesmith, "driver", "play", str(archive), "--gpu", args.gpu, *way.options]
    if way.server:
        command = [args.wavesmith, "run", "--server", way.server, "--", "env", *way.env, *command]
    for line in lines_of(command):
        if line["compiled"] != way.compiles:
            sys.exit(f"{' '.join(command)} went another way: {line}")
        total, compiler = float(str(line["latency_us"])), float(str(line["compile_us"]))
        way.total.append(total)
        way.outside_compiler.append(total - compiler)


def report(ways: dict[str, Way]) -> None:
    compiling = ways["compile"]
    print(f"{len(compiling.total)} pipelines")
    for name, way in ways.items():
        print(f"{name:>16}: {way.median:9.1f} us")
    for slower, faster in [
        ("compile", "on demand"),
        ("Mesa's cache", "prefetched"),
        ("prefetched", "bare calls"),
        ("miss", "compile"),
        ("miss, waited for", "compile"),
        ("service gone", "compile"),
    ]:
        if slower in ways and faster in ways:
            print(f"{slower} / {faster}: {ways[slower].median / ways[faster].median:.3f}")
    # Compiles vary from run to run by more than the layer adds, so take the driver's time out.
    for name in ("miss", "miss, waited for", "service gone"):
        if name in ways:
            with_layer, without = (w.outside_compiler for w in (ways[name], compiling))
            added = statistics.median(with_layer) - statistics.median(without)
            print(f"{name} adds {added:.1f} us, {added / compiling.median:.2%} of a compile")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archives", type=Path, nargs="+", metavar="ARCHIVE")
    parser.add_argument("--wavesmith", default="wavesmith", metavar="PROGRAM")
    parser.add_argument("--gpu", default="navi21")
    parser.add_argument("--pace", default="0s", help="such as 16ms; back to back by default")
    parser.add_argument("--every", default="1", metavar="N", help="time every Nth pipeline")
    parser.add_argument("--only", choices=["prepare", "hits", "misses"])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the filled caches here")
    args = parser.parse_args()

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kept = args.keep or scratch
        full = stack.enter_context(serve(args.wavesmith, kept / "farm"))
        empty = stack.enter_context(serve(args.wavesmith, scratch / "empty"))
        # This also brings the binaries into the service's memory.
        warm = [args.wavesmith, "warm", "--backend=driver", "--json", "--gpu", args.gpu]
        warm += ["--server", full]
        lines_of(warm + [str(archive) for archive in args.archives])
        mesa_cache = ["--mesa-cache", str(kept / "mesa")]
        bare = ["--bare", str(kept / "bare")]
        if not (kept / "mesa").exists():
            for archive in args.archives:
                play(args, Way(mesa_cache), archive)
                play(args, Way(bare, compiles=False), archive)
        if args.only == "prepare":
            return

        # The wait lets a prefetch finish. Every way has it, so that all start equally cold.
        timed = ["--pace", args.pace, "--every", args.every, "--wait", "100ms"]
        ways = {"compile": Way(timed)}
        if args.only != "misses":
            ways["Mesa's cache"] = Way(timed + mesa_cache)
            ways["bare calls"] = Way(timed + bare, compiles=False)
            ways["on demand"] = Way(timed, full, ["WAVESMITH_PREFETCH_MIB=0"], compiles=False)
            ways["prefetched"] = Way(timed, full, compiles=False)
        if args.only != "hits":
            ways["miss"] = Way(timed, empty)
            ways["miss, waited for"] = Way(timed, empty, ["WAVESMITH_PREFETCH_MIB=0"])
            ways["service gone"] = Way(timed, f"unix:{scratch}/gone")
        for archive in args.archives:
            for way in ways.values():
                play(args, way, archive)
        report(ways)


if __name__ == "__main__":
    main()
