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


def test_the_plant_is_identified_within_its_error_bars():
    example = runpy.run_path(str(ROOT / "examples" / "identify_plant.py"))
    estimates, errors = example["main"]()
    assert np.all(np.abs(estimates - example["TRUE"]) < 3 * errors)
    assert np.all(errors < 0.01 * estimates)
    # The spread of N Gaussian errors is known to 1 / √(2N) at best, and there are two in each sample.
    assert 1 < errors[4] / estimates[4] * np.sqrt(4e5) < 1.2
