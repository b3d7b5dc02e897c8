"""Run the benchmarks: ``python -m benchmarks [--tiny] [module ...]``."""

import argparse
import importlib
import pkgutil

from benchmarks import report, rows
from benchmarks.harness import measure


def main(argv=None):
    names = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"any of {', '.join(names)}; by default, all")
    parser.add_argument("--tiny", action="store_true", help="only check that each row runs")
    parser.add_argument("--only", default="", help="run the rows whose workload contains this text")
    parser.add_argument("--publish", action="store_true", help="write the results into docs/benchmarks.md")
    options = parser.parse_args(argv)
    print(report.HEADER)
    results = []
    for name in options.modules or names:
        for row in importlib.import_module(f"benchmarks.rows.{name}").rows(options.tiny):
            for result in measure(row, options.tiny) if options.only in row.workload else ():
                print(report.line(result), flush=True)
                results.append(result)
    if options.publish:
        report.publish(results)
    return results


if __name__ == "__main__":
    main()
