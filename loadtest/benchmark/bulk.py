"""Warming, export and import, for each shader's copies on ten GPUs."""

import os
import sys
from collections import defaultdict
from statistics import median

import rig
from page import Table
from rig import IN_PROCESS, TRANSPORTS, WAVESMITH, new_folder, service, timed
from shaders import COPIES, Shader, small_and_large

_GPUS = [f"gfx{number}" for number in (*range(1030, 1035), 1100, 1101, 1102, 1200, 1201)]
_ENTRIES = COPIES * len(_GPUS)
_PEERS = {"`warm`": "its compiles", "`cache export`": "`tar c`", "`cache import`": "`tar x`"}


def _times(shader: Shader, transport: str) -> list[tuple[float, float]]:
    """Each job's time, and its peer's."""
    disk, files = new_folder(), new_folder()
    with service(transport, disk=disk) as first, service(transport) as second:
        command = (WAVESMITH, "warm", "--json", "--gpu", ",".join(_GPUS))
        warm, output = timed(*command, *shader.copies("spv"), *first.options, env=first.env)
        compiles = sum(line["compile_us"] for line in rig.json_lines(output))
        # This also gives the writes behind the last replies time to end.
        os.sync()
        export, _ = timed(WAVESMITH, "cache", "export", files / "a", *first.options, env=first.env)
        pack = timed("tar", "cf", files / "b", "-C", disk, ".")[0] + timed("sync", files / "b")[0]
        load, said = timed(
            WAVESMITH, "cache", "import", files / "a", *second.options, env=second.env
        )
        unpack, _ = timed("tar", "xf", files / "b", "-C", new_folder())
    if said != f"{_ENTRIES} imported\n":
        sys.exit(f"of {_ENTRIES} entries, {said}")
    return [(warm, compiles / len(os.sched_getaffinity(0))), (export, pack), (load, unpack)]


def bulk() -> list[str]:
    tables = []
    for shader in small_and_large():
        table, floors = Table(f"{_ENTRIES:,} {shader.name} shaders", {}), defaultdict(list)
        for transport in (IN_PROCESS, *TRANSPORTS):
            for column, (ours, floor) in zip(_PEERS, _times(shader, transport), strict=True):
                table.put(f"Command, {transport}", column, ours)
                floors[column].append(floor)
        table.peers = {column: (name, median(floors[column])) for column, name in _PEERS.items()}
        tables.append(table.markdown())
    return tables
