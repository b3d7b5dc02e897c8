"""The topology optimisation example, on a coarse mesh, stiffens its beam with the true gradient."""

import runpy

import numpy as np
import pytest

import owlad
from tests.shared import ROOT


def test_beam(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples" / "topology_optimisation.py"))
    beam, design, history = example["main"](60, 20, 25)
    assert history[-1] < history[0] / 4
    assert beam.density(design).mean() == pytest.approx(example["FILL"])
    assert (tmp_path / "out" / "topology_optimisation.png").exists()

    design, step = 0.5 + design / 4, 1e-4 * np.cos(np.arange(design.size))
    difference = (beam.compliance(design + step) - beam.compliance(design - step)) / 2
    assert owlad.grad(beam.compliance)(design) @ step == pytest.approx(difference, rel=1e-4)
