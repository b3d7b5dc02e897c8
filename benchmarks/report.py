"""Results as the table and the chart of docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
HEADER = "| kind | workload | peer | owlad | peer's | ratio | bar |\n|---|---|---|--:|--:|--:|--:|"


def show(value, measure):
    if measure == "memory":
        return f"{value / 1e6:.3g} MB"
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "")) if value >= s)
    return f"{value / scale:.3g} {unit}" if scale else "< 1 µs"


def line(result):
    verdict = "" if result.bar is None else f"{result.bar:.3g}" + (" **missed**" if result.ratio > result.bar else "")
    peer = result.peer + (", peak memory" if result.measure == "memory" else "")
    ours, theirs = show(result.ours, result.measure), show(result.theirs, result.measure)
    return (
        f"| {result.kind} | {result.workload} | {peer} | {ours} | {theirs} | {round_ratio(result.ratio)} | {verdict} |"
    )


def round_ratio(ratio):
    return f"{ratio:.2g}" if ratio < 0.995 else f"{ratio:#.3g}"


def chart(results, path):
    """Each time as a ratio to its peer's, beside its bar. Growth is not a race, and is left out."""
    import matplotlib.pyplot as plt

    shown = [r for r in results if r.measure == "time" and "growth" not in r.kind][::-1]
    figure, axes = plt.subplots(figsize=(10, 0.25 * len(shown) + 1), layout="constrained")
    places, ratios = range(len(shown)), [r.ratio for r in shown]
    colours = ["#c8553d" if r.bar and r.ratio > r.bar else "#2f6f9f" for r in shown]
    axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color=colours, height=0.6)
    axes.scatter(
        [r.bar or float("nan") for r in shown], places, marker="|", color="black", s=120, label="bar", zorder=3
    )
    axes.set_yticks(places, [f"{r.kind}: {r.workload} ({r.peer})" for r in shown], fontsize=7)
    axes.set(xscale="log", xlabel="owlad's time ÷ the peer's (left is faster)", ylim=(-1, len(shown)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)


def publish(results):
    """Replace the table and the chart of the docs page."""
    page = DOCS / "benchmarks.md"
    table = "\n".join([HEADER, *map(line, results)]) + "\n"
    page.write_text(re.sub(r"\| kind \|.*\n(\|.*\n)*", lambda match: table, page.read_text(), count=1))
    chart(results, DOCS / "images" / "benchmarks.png")
