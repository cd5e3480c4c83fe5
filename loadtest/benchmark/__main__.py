"""Runs benchmarks, and rewrites their sections of docs/performance.md and their plots."""

import argparse
import os
from collections.abc import Callable

import bulk
import clients
import drivers
import page
import rig

Section = Callable[[], list[str]]


def _bench(*arguments: rig.Word) -> list[str]:
    return [rig.run(rig.BENCH, *arguments).stdout]


def _radv() -> list[str]:
    rig.need_newest_mesa()
    picture = "![Each pipeline's compile time against RADV's](plots/radv.svg)\n"
    return [picture, *_bench("radv", "--plot", page.PLOTS / "radv.svg")]


ON_OUR_SHADERS: dict[str, Section] = {
    "compiles": clients.compiles,
    "hits": clients.hits,
    "shim": drivers.shim,
    "layer": drivers.layer,
    "bulk": bulk.bulk,
}
ON_THE_CORPUS: dict[str, Section] = {
    "radv": _radv,
    "ir-corpus": lambda: _bench("--every=6", "cold"),
    "hits-corpus": lambda: _bench("hot") + _bench("layouts"),
    "shim-corpus": drivers.shim_corpus,
    "layer-corpus": drivers.layer_corpus,
    "layer-paced": drivers.layer_paced,
    "memory": lambda: _bench("--every=2", "memory"),
}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    choices = f"{', '.join(ON_OUR_SHADERS)}; with WAVESMITH_CORPUS, {', '.join(ON_THE_CORPUS)}"
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{choices} (default: all)")
    possible = ON_OUR_SHADERS | (ON_THE_CORPUS if os.environ.get("WAVESMITH_CORPUS") else {})
    sections = parser.parse_args().sections or list(possible)
    if unknown := [name for name in sections if name not in possible]:
        parser.error(f"cannot run {unknown[0]}; there are {choices}")
    # The user's own server and credentials must play no part.
    for name in list(os.environ):
        if name.startswith(("WAVESMITH_", "AWS_")) and not name.endswith(("CORPUS", "DRIVERS_DIR")):
            del os.environ[name]
    os.environ["PYTHONPATH"] = str(rig.KEPT / "python")
    page.PLOTS.mkdir(exist_ok=True)
    for name in sections:
        page.rewrite(name, possible[name]())


if __name__ == "__main__":
    main()
