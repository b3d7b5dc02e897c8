"""The example of direct collocation."""

import runpy

import numpy as np
from scipy.integrate import solve_ivp

from tests.shared import ROOT


def test_the_force_that_is_found_swings_the_pole_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples" / "cartpole_collocation.py"))
    result = example["main"]()
    assert result.success
    assert result.constr_violation < 1e-5
    times, forces = np.linspace(0, 2, example["KNOTS"]), result.x[4::5]
    path = solve_ivp(lambda t, y: example["rates"](*y, np.interp(t, times, forces)), (0, 2), np.zeros(4), rtol=1e-7)
    assert np.allclose(path.y[:2, -1], [1, np.pi], atol=0.15)  # The trapezoidal rule's error, with no feedback.
    assert (tmp_path / "out" / "cartpole_collocation.png").exists()
