"""Run the benchmarks: ``python -m benchmarks [--tiny] [module ...]``."""

import argparse
import importlib
import pkgutil

from benchmarks import rows
from benchmarks.harness import measure


def show(value, measure):
    if measure == "memory":
        return f"{value / 1e6:.3g} MB"
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "")) if value >= s)
    return f"{value / scale:.3g} {unit}" if scale else "< 1 µs"


def line(result):
    verdict = "" if result.bar is None else f"{result.bar:g}" + (" **missed**" if result.ratio > result.bar else "")
    peer = result.peer + (", peak memory" if result.measure == "memory" else "")
    ours, theirs = show(result.ours, result.measure), show(result.theirs, result.measure)
    return f"| {result.kind} | {result.workload} | {peer} | {ours} | {theirs} | {result.ratio:.2g} | {verdict} |"


def main(argv=None):
    names = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"any of {', '.join(names)}; by default, all")
    parser.add_argument("--tiny", action="store_true", help="only check that each row runs")
    parser.add_argument("--only", default="", help="run the rows whose workload contains this text")
    options = parser.parse_args(argv)
    print("| kind | workload | peer | owlad | peer's | ratio | bar |\n|---|---|---|--:|--:|--:|--:|")
    results = []
    for name in options.modules or names:
        for row in importlib.import_module(f"benchmarks.rows.{name}").rows(options.tiny):
            for result in measure(row, options.tiny) if options.only in row.workload else ():
                print(line(result), flush=True)
                results.append(result)
    return results


if __name__ == "__main__":
    main()
