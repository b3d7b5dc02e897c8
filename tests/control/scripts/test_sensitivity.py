"""`sensitivity` makes its metric traceable, whatever kind of callable that is."""

import functools
import math
import runpy

import numpy as np
import pytest
import scipy.constants

import owlad
from owlad import control
from tests.control.helpers import ct
from tests.shared import ROOT

NOMINAL = {"k": 4.0, "m": 2.0}


def ratio(k, m, scale=1.0):
    return scale * k / m


class Model:
    def __call__(self, k, m):
        return k / m

    def method(self, p):
        return p["k"] / p["m"]

    @classmethod
    def of_class(cls, k, m):
        return k / m


def through_uncovered_scipy(k, m):
    return scipy.constants.nu2lambda(m) * k / scipy.constants.c


METRICS = {
    "no source": eval("lambda k, m: k / m"),
    "no source, one argument": eval("lambda p: p['k'] / p['m']"),
    "partial": functools.partial(ratio, scale=1.0),
    "object": Model(),
    "method": Model().method,
    "class method": Model.of_class,
    "jit": owlad.jit(lambda k, m: k / m),
    "traceable": owlad.traceable(ratio),
    "grad": lambda k, m: owlad.grad(lambda x: x * k / m)(1.0),
    "keywords": lambda **p: p["k"] / p["m"],
    "uncovered SciPy": through_uncovered_scipy,
    "math": lambda k, m: math.exp(math.log(k) - math.log(float(m))),
    "python-control": lambda k, m: ct.dcgain(ct.tf(k, [1, m])),
}


@pytest.mark.parametrize("kind", METRICS)
def test_every_kind_of_metric(kind):
    report = control.sensitivity(METRICS[kind], NOMINAL)
    assert report.value == pytest.approx(2) and report.gradient == pytest.approx({"k": 0.5, "m": -1})
    np.testing.assert_allclose(np.asarray(report.hessian), [[0, -0.25], [-0.25, 1]], atol=1e-12)


def test_a_metric_runs_once():
    calls = []
    control.sensitivity(lambda k, m: calls.append(1) or ct.feedback(k / ct.tf([m, 1], 1)).dcgain(), NOMINAL)
    assert calls == [1]


def test_a_refusal_is_that_of_traceable():
    with pytest.raises(owlad.errors.UnsupportedError, match=r"control\.place_varga cannot take traced values"):
        control.sensitivity(lambda k, m: ct.place_varga([[k]], [[m]], [-1])[0, 0], NOMINAL)


def test_cruise_example(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    module = runpy.run_path(ROOT / "examples" / "cruise_sensitivity.py")
    reports = module["main"]()
    assert (tmp_path / "out" / "cruise_sensitivity.png").stat().st_size > 5000

    fine = functools.partial(ct.input_output_response, solve_ivp_kwargs={"rtol": 1e-10, "atol": 1e-12})
    monkeypatch.setattr(ct, "input_output_response", fine)
    above, below = (module["metrics"](module["NOMINAL"] | {"mass": mass}) for mass in (1601.0, 1599.0))
    for name, report in reports.items():
        assert report.gradient["mass"] == pytest.approx(float(above[name] - below[name]) / 2, rel=1e-4)
