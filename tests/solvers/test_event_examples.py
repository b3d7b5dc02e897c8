"""The examples with events and switches, against closed forms and finite differences."""

import runpy

import numpy as np
import pytest

import owlad
from tests.shared import ROOT
from tests.solvers.modes import close


@pytest.fixture
def load(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_bouncing_ball(load, tmp_path):
    example = load("bouncing_ball")
    simulate, p = example["simulate"], example["PARAMETERS"]
    for got, part in zip(example["main"](), (0, 1), strict=True):
        differences = [(simulate(p + h)[part] - simulate(p - h)[part]) / 2e-6 for h in 1e-6 * np.eye(3)]
        close(got, np.transpose(differences), 1e-5)
    assert (tmp_path / "out" / "bouncing_ball.png").exists()


def test_the_drug_model(load, tmp_path):
    example = load("drug_dosing")
    measured, estimates, covariance = example["main"]()
    assert np.all(np.abs(estimates - example["TRUE"]) < 3 * np.sqrt(np.diag(covariance)))

    def misfit(parameters):  # By Bateman's formula.
        lag, absorption, clearance, volume = parameters
        since = np.maximum(example["SAMPLE_TIMES"][:, None] - example["DOSE_TIMES"] - lag, 0)
        pulses = np.exp(-clearance / volume * since) - np.exp(-absorption * since)
        model = example["DOSE"] * absorption / (absorption * volume - clearance) * pulses.sum(axis=1)
        return 0.5 * np.sum(((model - measured) / example["NOISE"]) ** 2)

    np.testing.assert_allclose(np.linalg.inv(covariance), owlad.hessian(misfit)(estimates), rtol=1e-4)
    assert (tmp_path / "out" / "drug_dosing.png").exists()
