"""Pipeline creation in an unmodified RADV: alone, under the Mesa shim, and under the layer."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import rig
from page import Table, plot
from rig import GPU, TRANSPORTS, WAVESMITH, Line, Service, Word, new_folder, run, service
from shaders import small_and_large

_ON_DEMAND = {"WAVESMITH_PREFETCH_MIB": "0"}


@dataclass
class Game:
    """Archives, and the options of `driver play` for them."""

    archives: Sequence[Path]
    options: list[Word] = field(default_factory=list)

    def play(
        self,
        *options: Word,
        through: Service | None = None,
        env: dict[str, str] | None = None,
        source: str = "",
    ) -> list[Line]:
        """`source` must be among those that the summary of `wavesmith run` names."""
        lines, summaries = [], ""
        for archive in self.archives:
            # The wait lets a prefetch finish. Every way has it, so that all start equally cold.
            command: list[Word] = [WAVESMITH, "driver", "play", archive, "--gpu", GPU]
            command += ["--wait=100ms", *self.options, *options]
            if through:
                command = [WAVESMITH, "run", "--", *command]
            done = run(*command, env=(through.env if through else {}) | (env or {}), may_fail=True)
            lines += _created(done.stdout, done.stderr)
            summaries += done.stderr
        if source and f" {source})" not in summaries and f" {source}," not in summaries:
            sys.exit(f"nothing came from {source}:\n{summaries}")
        return lines

    def mesa_cache_hit(self) -> float:
        folder = new_folder()
        self.play("--mesa-cache", folder)
        return latency(self.play("--mesa-cache", folder))


def _created(output: str, errors: str) -> list[Line]:
    """Only pipelines that need what the GPU lacks may fail."""
    lines = rig.json_lines(output)
    if not lines or any(line["status"] not in ("ok", "unsupported") for line in lines):
        sys.exit(f"a pipeline failed:\n{errors}")
    return [line for line in lines if line["status"] == "ok"]


def latency(lines: list[Line]) -> float:
    return float(median(line["latency_us"] for line in lines))


def _outside_compiler(lines: list[Line]) -> float:
    return float(median(line["latency_us"] - line["compile_us"] for line in lines))


def _hit_paths(is_whole: bool) -> list[tuple[str, str]]:
    slower_tiers = [("disk", TRANSPORTS[0]), ("shared", TRANSPORTS[0])]
    return [("memory", each) for each in TRANSPORTS] + slower_tiers if is_whole else []


def _layer(games: dict[str, Game], is_whole: bool = False) -> Table:
    rig.need_newest_mesa()
    table = Table("Creating a pipeline", {})
    for column, game in games.items():
        with ExitStack() as stack:
            disk, store = new_folder(), stack.enter_context(rig.shared_store()) if is_whole else ""
            with service(rig.IN_PROCESS, store, disk) as own:
                warm = (WAVESMITH, "warm", "--backend=driver", "--json", "--gpu", GPU)
                done = run(*warm, *own.options, *game.archives, may_fail=True)
                _created(done.stdout, done.stderr)
            alone, bare = game.play(), new_folder()
            table.peers[column] = ("ACO's compile", latency(alone))
            table.put("A hit in Mesa's disk cache", column, game.mesa_cache_hit())
            game.play("--bare", bare)
            table.put("The driver's calls for binaries", column, latency(game.play("--bare", bare)))

            def hit(row: str, through: Service, source: str, game: Game = game) -> None:
                env = {} if source == "prefetched" else _ON_DEMAND
                lines = game.play(through=through, env=env, source=source)
                if any(line["compiled"] for line in lines):
                    sys.exit(f"{row}: the driver compiled")
                table.put(row, list(table.peers)[-1], latency(lines))

            with service("TCP", disk=disk) as full:
                hit("Prefetched", full, "prefetched")
                if not is_whole:
                    hit("On demand: memory, TCP", full, "memory")
            for tier, transport in _hit_paths(is_whole):
                with service(transport, rig.tier_settings(tier, store), disk) as full:
                    game.play(through=full, env=_ON_DEMAND)
                    hit(f"On demand: {tier}, {transport}", full, tier)

            empty = stack.enter_context(service("TCP"))
            gone = Service([], {"WAVESMITH_SERVER": f"unix:{bare}/gone"})
            for row, through, env in [
                ("A miss on an empty farm, TCP", empty, {}),
                ("A miss that is waited for, TCP", empty, _ON_DEMAND),
                ("With the service gone", gone, {}),
            ]:
                lines = game.play(through=through, env=env)
                added = _outside_compiler(lines) - _outside_compiler(alone)
                table.put(row, column, latency(alone) + added)
    return table


def _shim(games: dict[str, Game], is_whole: bool = False) -> Table:
    table = Table("Creating a pipeline", {})
    for column, game in games.items():
        game.options += rig.mesa_with_llvm()

        def time(through: Service | None, source: str, backend: str, game: Game = game) -> float:
            env = {"RADV_DEBUG": "llvm", "WAVESMITH_BACKEND": backend}
            return latency(game.play(through=through, env=env, source=source))

        table.peers[column] = ("RADV's own LLVM", time(None, "", "llvm"))
        with ExitStack() as stack:
            disk, store = new_folder(), stack.enter_context(rig.shared_store()) if is_whole else ""
            with service(rig.IN_PROCESS, store, disk) as own:
                if is_whole:
                    play = (WAVESMITH, "driver", "play", game.archives[0], "--gpu", GPU)
                    run(WAVESMITH, "run", "--radv-llvm", *own.options, "--", *play, *game.options)
            for transport in TRANSPORTS if is_whole else TRANSPORTS[:1]:
                with service(transport) as cold:
                    for backend in ("llvm", "native"):
                        row = f"A miss: `{backend}`, {transport}"
                        table.put(row, column, time(cold, "miss", backend))
                    table.put(f"A hit: memory, {transport}", column, time(cold, "memory", "llvm"))
            for tier, transport in _hit_paths(is_whole)[len(TRANSPORTS) :]:
                with service(transport, rig.tier_settings(tier, store), disk) as full:
                    table.put(f"A hit: {tier}, {transport}", column, time(full, tier, "llvm"))
    table.rows = dict(sorted(table.rows.items(), key=lambda row: row[0].split(",")[0]))
    return table


def _own_games(*every: int) -> dict[str, Game]:
    pairs = zip(small_and_large(), every, strict=True)
    return {f"The {s.name} shader": Game([s.archive], [f"--every={n}"]) for s, n in pairs}


def _real_game(*options: Word) -> Game:
    return Game(sorted(rig.corpus().glob("foz/*.foz")), list(options))


def layer() -> list[str]:
    table = _layer(_own_games(2, 4), is_whole=True)
    return [plot("layer", "Time over that of ACO's compile", [table]), table.markdown()]


def layer_corpus() -> list[str]:
    return [_layer({"Real pipelines, back to back": _real_game("--every=6")}).markdown()]


def layer_paced() -> list[str]:
    game = _real_game("--every=12", "--pace=16ms")
    return [_layer({"Real pipelines, one in 16 ms": game}).markdown()]


def shim() -> list[str]:
    return [_shim(_own_games(4, 12), is_whole=True).markdown()]


def shim_corpus() -> list[str]:
    game = _real_game("--every=6")
    play = (WAVESMITH, "driver", "play", "--gpu", GPU, *game.options, *rig.mesa_with_llvm())
    # RADV's own LLVM crashes on some programs, for which there is then no peer.
    game.archives = [
        archive
        for archive in game.archives
        if run(*play, archive, env={"RADV_DEBUG": "llvm"}, may_fail=True).returncode >= 0
    ]
    return [_shim({f"Real pipelines of {len(game.archives)} programs": game}).markdown()]
