"""Each benchmark runs, at a tiny size, and agrees with whichever peers are installed."""

import importlib
import pkgutil

import pytest

from benchmarks import report, rows
from benchmarks.harness import Peer, Row, measure


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(rows.__path__)])
def test_rows_run(name):
    found = list(importlib.import_module(f"benchmarks.rows.{name}").rows(tiny=True))
    if not found:
        pytest.skip("its data or its extra is absent")
    for row in found:
        assert all(report.line(result).startswith(f"| {row.kind} |") for result in measure(row, tiny=True))


def test_a_peer_that_disagrees_is_not_timed():
    with pytest.raises(AssertionError, match="differs"):
        measure(Row("kind", "one", lambda: lambda: 1.0, [Peer("two", lambda: lambda: 2.0)]), tiny=True)
