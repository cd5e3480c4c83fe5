"""Tables and plots, and their places in docs/performance.md."""

import os
import platform
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from rig import ROOT

PAGE, PLOTS = ROOT / "docs/performance.md", ROOT / "docs/plots"
_MARKS = [("o", "#0072b2"), ("s", "#d55e00"), ("^", "#009e73"), ("D", "#cc79a7")]


def rounded(number: float) -> str:
    """To three digits, or two below 1."""
    return f"{float(f'{number:.{3 if number >= 1 else 2}g}'):,g}"


def duration(microseconds: float) -> str:
    if microseconds < 1000:
        return f"{rounded(microseconds)} µs"
    return f"{rounded(microseconds / 1000)} ms"


@dataclass
class Table:
    """Times in microseconds. Each column has a peer, whose time the others are divided by."""

    title: str
    peers: dict[str, tuple[str, float]]
    rows: dict[str, dict[str, float]] = field(default_factory=dict)

    def put(self, row: str, column: str, time: float) -> None:
        self.rows.setdefault(row, {})[column] = time

    def ratio(self, row: str, column: str) -> float:
        return self.rows[row][column] / self.peers[column][1]

    def markdown(self) -> str:
        def cell(row: str, column: str) -> str:
            if column not in self.rows[row]:
                return ""
            return f"{duration(self.rows[row][column])} ({rounded(self.ratio(row, column))})"

        lines = [
            [self.title, *self.peers],
            ["---"] * (1 + len(self.peers)),
            ["*Beside*", *(f"*{name}: {duration(time)}*" for name, time in self.peers.values())],
            *([row, *(cell(row, column) for column in self.peers)] for row in self.rows),
        ]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def best_of_three(measure: Callable[[], list[Table]]) -> list[Table]:
    """Each time's least, a peer's too. A machine's speed can drift more than the times differ."""
    tables = measure()
    for _ in range(2):
        for table, again in zip(tables, measure(), strict=True):
            table.peers = {key: min(peer, again.peers[key]) for key, peer in table.peers.items()}
            for row, times in table.rows.items():
                times.update({key: min(time, again.rows[row][key]) for key, time in times.items()})
    return tables


def plot(name: str, measure: str, tables: list[Table]) -> str:
    """Draws the ratios of tables that have the same rows, and returns the link to the picture."""
    rows = list(tables[0].rows)
    figure = Figure(figsize=(9, 1.5 + 0.24 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(tables), sharex=True, sharey=True, squeeze=False)[0]
    for panel, table in zip(panels, tables, strict=True):
        for column, (marker, color) in zip(table.peers, _MARKS, strict=False):
            filled = [row for row in rows if column in table.rows[row]]
            ratios, places = [table.ratio(row, column) for row in filled], map(rows.index, filled)
            panel.scatter(ratios, list(places), 24, color, marker=marker, label=column, zorder=3)
        panel.axvline(1, color="0.3", linewidth=1)
        panel.set(title=table.title, xscale="log", ylim=(len(rows) - 0.5, -0.5))
        panel.set_yticks(range(len(rows)), rows)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
        panel.grid(color="0.9")
    figure.supxlabel(f"{measure}; left of the line is faster", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(PLOTS / f"{name}.svg", metadata={"Date": None, "Creator": None})
    return f"![{measure}](plots/{name}.svg)\n"


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{len(os.sched_getaffinity(0))} cores of {(models or ['a CPU'])[0]}, {system}"


def rewrite(section: str, parts: list[str]) -> None:
    """Replaces what stands between the section's two comments."""
    start, end = f"<!-- begin {section} -->\n", f"<!-- end {section} -->"
    before, _, rest = PAGE.read_text().partition(start)
    if end not in rest:
        sys.exit(f"{PAGE} has no place for {section}")
    body = "\n".join([*parts, f"From `scripts/benchmark {section}`, on {_machine()}.\n"])
    PAGE.write_text(before + start + body + rest[rest.index(end) :])
    print(body)
