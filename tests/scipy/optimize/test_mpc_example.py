"""The MPC example's derivatives agree with differences of the programme's exact solution."""

import runpy

import numpy as np
import pytest

import owlad
from tests.shared import ROOT


def test_first_move(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples" / "mpc_sensitivity.py"))
    slopes, nominal = example["main"](points=3), example["NOMINAL"]
    assert (tmp_path / "out" / "mpc_sensitivity.png").exists()

    moves = {name: value * np.cos(i) for i, (name, value) in enumerate(nominal.items())}
    along = owlad.vmap(lambda s: example["first_move"]({name: nominal[name] + s * moves[name] for name in nominal}))
    below, above = along(np.array([-1e-6, 1e-6]))
    assert sum(slopes[name] * moves[name] for name in nominal) == pytest.approx((above - below) / 2e-6, rel=1e-6)
    assert slopes["trolley mass"] > 0.5 and slopes["swing limit"] > 1
