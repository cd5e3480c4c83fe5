"""Compiles and hits through the command line and the three client libraries."""

import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import grpc
import rig
from drivers import Game, latency
from page import Table, best_of_three, plot
from rig import BENCH, GPU, IN_PROCESS, TRANSPORTS, WAVESMITH, Service, Word, run, service, timed
from shaders import COPIES, Shader, small_and_large

_COMMAND = "Command"
_LIBRARIES: dict[str, list[Word]] = {
    "Rust": [BENCH, "calls"],
    "C": [rig.KEPT / "calls"],
    "Python": [sys.executable, Path(__file__).with_name("calls.py")],
}
_ROUNDS = 3
"""Batches in one timing, of which the first also connects and warms the worker."""
_PROCESSES = 7
_LAYOUT = Path(__file__).with_name("layout.toml")
_COMPILES = {
    "LLVM": ("llvm", "bc", 2),
    "Native, from bitcode": ("native", "bc", 20),
    "Native, from SPIR-V": ("native", "spv", 20),
    "Driver": ("driver", "foz", 4),
}
"""Each job's back end, its form of input, and its batch size."""
_BARE_PYTHON = f"An empty call from Python, {TRANSPORTS[0]}"
_BARE_READ = "A GET from the store by `curl`"
_HITS = {"Memory": "memory", "Disk": "disk", "Shared": "shared", "A layout patched": "memory"}


@dataclass(frozen=True)
class Caller:
    interface: str
    transport: str
    is_batch: bool

    def __str__(self) -> str:
        return f"{self.interface}, {self.transport}{', batch' if self.is_batch else ''}"

    @property
    def is_whole_process(self) -> bool:
        return self.interface == _COMMAND and not self.is_batch

    def time(self, through: Service, job: str, files: list[Path], origin: str) -> float:
        """The median microseconds for one shader. Each must come from `origin`."""
        if self.interface == _COMMAND:
            groups = [files] if self.is_batch else [[file] for file in files[:_PROCESSES]]
            samples = [sample for group in groups for sample in _compile(through, job, group)]
        else:
            batch = str(len(files) // _ROUNDS if self.is_batch else 1)
            output = run(*_LIBRARIES[self.interface], job, batch, *files, env=through.env).stdout
            samples = [(found, float(time)) for found, time in map(str.split, output.splitlines())]
        # Equal requests that are under way together share one answer.
        if (origins := {found for found, _ in samples} - {"joined"}) != {origin}:
            sys.exit(f"{self}: {job} came from {origins}, not {origin}")
        return median(time for _, time in samples)


_CALLERS = [
    Caller(interface, transport, is_batch)
    for interface in (_COMMAND, *_LIBRARIES)
    for is_batch in ([False] if interface == "C" else [False, True])
    for transport in ((IN_PROCESS, *TRANSPORTS) if interface == _COMMAND else TRANSPORTS)
]


def _compile(through: Service, job: str, files: list[Path]) -> list[tuple[str, float]]:
    how = ["--relocatable", f"--layout={_LAYOUT}"] if job == "patch" else [f"--backend={job}"]
    command = (WAVESMITH, "compile", "--json", "--gpu", GPU, *how, *through.options, *files)
    time, output = timed(*command, env=through.env)
    return [(line["cache"], time / len(files)) for line in rig.json_lines(output)]


def _mesas_way(shaders: list[Shader]) -> list[float]:
    output = run(BENCH, "mesa-way", *(shader.copies("ll")[0] for shader in shaders)).stdout
    return [float(line) for line in output.splitlines()]


def _section(name: str, what: str, measure: Callable[[], list[Table]]) -> list[str]:
    """The first two tables are those of calls, which the plot shows."""
    tables = best_of_three(measure)
    return [plot(name, f"{what}'s time over its peer's", tables[:2]), *map(Table.markdown, tables)]


def _llc(shader: Shader) -> float:
    llc = ("llc-22", f"-mcpu={GPU}", "-filetype=obj", "-o", rig.new_folder() / "object")
    return median(timed(*llc, file)[0] for file in shader.copies("bc")[:_PROCESSES])


def _radv_process(shader: Shader) -> float:
    play = (WAVESMITH, "driver", "play", "--gpu", GPU)
    return median(timed(*play, file)[0] for file in shader.copies("foz")[:_PROCESSES])


def _time_compiles(shader: Shader, calls: Table, processes: Table) -> None:
    for caller in _CALLERS:
        with service(caller.transport, "workers.count = 1") as cold:
            for column, (backend, extension, batch) in _COMPILES.items():
                if backend == "driver" and caller.interface != _COMMAND:
                    continue
                *files, spare = shader.copies(extension)[: _ROUNDS * batch + 1]
                # A server in use has started its workers.
                _compile(cold, backend, [spare])
                time = caller.time(cold, backend, files, "miss")
                (processes if caller.is_whole_process else calls).put(str(caller), column, time)


def _compile_tables() -> list[Table]:
    def table(title: str, for_ir: tuple[str, float], for_spirv: tuple[str, float]) -> Table:
        return Table(title, dict(zip(_COMPILES, [for_ir] * 2 + [for_spirv] * 2, strict=True)))

    rig.need_newest_mesa()
    shaders, calls, processes = small_and_large(), [], []
    for shader, mesas_way in zip(shaders, _mesas_way(shaders), strict=True):
        aco = latency(Game([shader.archive], ["--every=4"]).play())
        calls.append(table(f"The {shader.name} shader", ("Mesa's way", mesas_way), ("ACO", aco)))
        llc, radv = ("`llc`", _llc(shader)), ("RADV's process", _radv_process(shader))
        processes.append(table(f"A whole process, {shader.name}", llc, radv))
        _time_compiles(shader, calls[-1], processes[-1])
    return calls + processes


def compiles() -> list[str]:
    return _section("compiles", "A miss", _compile_tables)


def _empty_python_call(through: Service) -> float:
    options = [("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(through.env["WAVESMITH_SERVER"], options) as channel:
        check: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        return median(timeit.repeat(lambda: check(b""), number=1, repeat=COPIES)) * 1e6


def _time_hits(shader: Shader, calls: Table, processes: Table, store: str) -> None:
    disk, files = rig.new_folder(), shader.copies("bc")
    jobs = dict.fromkeys(_HITS, ("llvm", files))
    jobs["A layout patched"] = ("patch", [shader.relocatable] * COPIES)
    with service(IN_PROCESS, store, disk) as own:
        _compile(own, "llvm", files)
        _compile(own, "patch", [shader.relocatable])
    calls.put(_BARE_READ, "Shared", rig.time_store_reads(disk))
    for column, tier in _HITS.items():
        job, files = jobs[column]
        for transport in (IN_PROCESS, *TRANSPORTS):
            if (tier, transport) == ("memory", IN_PROCESS):
                continue
            with service(transport, rig.tier_settings(tier, store), disk) as full:
                _compile(full, job, files)
                for caller in (each for each in _CALLERS if each.transport == transport):
                    time = caller.time(full, job, files * (_ROUNDS if caller.is_batch else 1), tier)
                    (processes if caller.is_whole_process else calls).put(str(caller), column, time)
                if column == "Memory":
                    empty = float(run(BENCH, "empty-call", env=full.env).stdout)
                    calls.put(f"An empty call, {transport}", column, empty)
                if column == "Memory" and transport == TRANSPORTS[0]:
                    calls.put(_BARE_PYTHON, column, _empty_python_call(full))


def _hit_tables() -> list[Table]:
    rig.need_newest_mesa()
    shaders, calls, processes = small_and_large(), [], []
    order = [f"An empty call, {each}" for each in TRANSPORTS]
    order += [_BARE_PYTHON, _BARE_READ, *map(str, _CALLERS)]
    with rig.shared_store() as store:
        for shader, mesas_way in zip(shaders, _mesas_way(shaders), strict=True):
            peers = dict.fromkeys(_HITS, ("Mesa's cache", Game([shader.archive]).mesa_cache_hit()))
            peers["A layout patched"] = ("Mesa's way", mesas_way)
            calls.append(Table(f"The {shader.name} shader", peers))
            llc = dict.fromkeys(_HITS, ("`llc`", _llc(shader)))
            processes.append(Table(f"A whole process, {shader.name}", llc))
            _time_hits(shader, calls[-1], processes[-1], store)
    for table in calls + processes:
        table.rows = {row: table.rows[row] for row in order if row in table.rows}
    return calls + processes


def hits() -> list[str]:
    return _section("hits", "A hit", _hit_tables)
