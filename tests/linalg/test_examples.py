"""The examples that compile a Kalman filter."""

import runpy

import numpy as np

from tests.compiler.support import needs_cc
from tests.shared import ROOT

pytestmark = needs_cc


def test_the_exported_filter_agrees_with_python_and_finds_the_robot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    difference, deviations, status = runpy.run_path(str(ROOT / "examples" / "export_ekf.py"))["main"]()
    assert difference < 1e-11
    assert np.all(np.abs(deviations) < 3)
    assert status == 3
