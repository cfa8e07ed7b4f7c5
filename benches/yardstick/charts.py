"""charts.py RESULTS CHARTS: draws the results in one folder as SVG files in another. It needs matplotlib.

The same results give the same bytes. The background is clear, and every colour reads on white and on black.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import markdown
import matplotlib
from field import OURS
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from runs import SEEDS, Case, Results, cases, load, seeded_name

INK, BLUE, ORANGE = "#767e88", "#2f81f7", "#e0690f"
# name in a table -> label, colour, marker
LINES = {
    OURS: ("Canelé", BLUE, "o"),
    "intel": ("Intel MPI", ORANGE, "s"),
    "mpich": ("MPICH", "#2a9d6f", "^"),
    "ompi-sm": ("Open MPI", "#b565c9", "v"),
    "ompi-ucx": ("Open MPI over UCX", "#a58a1f", "D"),
}
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": OURS,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "savefig.transparent": True,
} | dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"], INK)


def new_axes(title: str, height: float) -> Axes:
    return Figure(figsize=(7.5, height), layout="constrained").add_subplot(title=title)


def message_bytes(case: Case) -> int:
    size = case.name.removeprefix("echo.")
    unit = size.lstrip("0123456789")
    return int(size.removesuffix(unit)) * {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}[unit]


def against_size(title: str, echoes: list[Case], figure: Callable[[int, float], float]) -> Axes:
    """Draws a line for each library; `figure` turns bytes and nanoseconds into a height."""
    axes = new_axes(title, 3.6)
    for name, (label, colour, marker) in LINES.items():
        times = {message_bytes(case): case.ours if name == OURS else case.peers.get(name) for case in echoes}
        if points := {size: figure(size, time) for size, time in times.items() if time}:
            weight = {"linewidth": 2.4, "zorder": 3} if name == OURS else {"linewidth": 1.2}
            axes.plot(list(points), list(points.values()), label=label, c=colour, marker=marker, ms=4.5, **weight)
    sizes = [message_bytes(case) for case in echoes]
    axes.set(xscale="log", xlabel="Message size")
    axes.set_xticks(sizes, [markdown.size(size) for size in sizes])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return axes


def latency(echoes: list[Case]) -> Axes:
    short = [case for case in echoes if message_bytes(case) <= 64 << 10]
    axes = against_size("Latency of an echo through shared memory: lower is better", short, lambda _, time: time)
    axes.set(yscale="log", ylabel="Nanoseconds, one way")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_locator(NullLocator())
    return axes


def bandwidth(echoes: list[Case]) -> Axes:
    title = "Bandwidth of an echo through shared memory: higher is better"
    axes = against_size(title, echoes, lambda size, time: size / time)
    axes.set(ylim=(0, None), ylabel="GB/s")
    return axes


def speedups(title: str, runs: list[dict[str, Case]]) -> Axes:
    """Draws a bar for each case of the first run, and a dot for each other run."""
    bars = {name: case.speedup for name, case in runs[0].items() if case.speedup}
    axes = new_axes(f"{title}: geometric mean {geometric_mean(bars.values()):.2f}", 1.2 + 0.22 * len(bars))
    every = [1.0]
    for row, (name, speedup) in enumerate(bars.items()):
        others = [other for run in runs[1:] if name in run and (other := run[name].speedup)]
        every += [speedup, *others]
        axes.barh(row, speedup - 1, left=1, height=0.7, color=colour_of(speedup), alpha=0.6)
        for other in others:
            axes.plot(other, row, "o", ms=3.5, color=colour_of(other))
        margin = axes.get_yaxis_transform()
        axes.text(1.08, row, f"{speedup:.2f}", transform=margin, ha="right", va="center", color=colour_of(speedup))
    axes.axvline(1, color=INK, linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks([2.0**power for power in range(-10, 11)])
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(bars)), list(bars))
    axes.set(xlim=(min(0.5, min(every) / 1.15), max(2, max(every) * 1.15)), ylim=(len(bars) - 0.4, -0.6))
    axes.set_xlabel("The best peer's time over Canelé's; orange is a loss. Dots: other seeds.")
    axes.grid(axis="x")
    return axes


def colour_of(speedup: float) -> str:
    return BLUE if speedup >= 1 else ORANGE


def draw(results: Results) -> dict[str, Axes]:
    charts: dict[str, Axes] = {}
    if echoes := list(cases(results, seeded_name("shm", 0), "echo.").values()):
        charts |= {"latency": latency(echoes), "bandwidth": bandwidth(echoes)}
    for part, route in ("shm", "through shared memory"), ("tcp", "over TCP"), ("ofi", "over libfabric"):
        runs = [cases(results, seeded_name(part, seed)) for seed in SEEDS]
        if any(case.speedup for case in runs[0].values()):
            charts[f"speedup-{part}"] = speedups(f"Speedup {route}", runs)
    return charts


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(f"usage: {__doc__}")
    results, folder = load(Path(sys.argv[1])), Path(sys.argv[2])
    matplotlib.rcdefaults()
    matplotlib.rcParams.update(STYLE)
    for name, axes in draw(results).items():
        folder.mkdir(parents=True, exist_ok=True)
        axes.figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
        print(f"drew {folder / name}.svg")


if __name__ == "__main__":
    main()
