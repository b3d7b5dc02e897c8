"""The heat-equation example recovers its diffusivity, with the error bars of least squares."""

import runpy

import numpy as np
import pytest

from tests.shared import ROOT


def test_fit(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples" / "heat_equation.py"))
    estimate, errors = example["main"]()
    assert np.all(np.abs(estimate - example["TRUE_DIFFUSIVITY"]) < 3 * errors)

    readings, steps = example["readings"], 1e-5 * np.eye(2)
    jacobian = np.array([(readings(estimate + h) - readings(estimate - h)).ravel() / 2e-5 for h in steps])
    expected = example["NOISE"] * np.sqrt(np.diag(np.linalg.inv(jacobian @ jacobian.T)))
    np.testing.assert_allclose(errors, expected, rtol=0.05)
    assert (tmp_path / "out" / "heat_equation.png").exists()
