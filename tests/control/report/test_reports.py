"""Sensitivity reports, their tables and their plots."""

import dataclasses
import io
import runpy
from typing import NamedTuple

import numpy as np
import pytest

import owlad
from owlad import control
from owlad.control import sensitivity
from tests import shared
from tests.control.helpers import close

pd = pytest.importorskip("pandas")
plt = pytest.importorskip("matplotlib.pyplot")

PARAMS = {"m": 2.0, "k": 8}


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


def power(m, k):
    return k**2 / m


@dataclasses.dataclass
class Spring:
    m: float
    k: float


class Pair(NamedTuple):
    m: float
    k: float


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        (power, PARAMS),
        (lambda p: power(**p), PARAMS),
        (lambda **p: power(**p), PARAMS),
        (lambda k, m, scale=1: scale * power(m, k), PARAMS),
        (lambda k: power(k["m"], k["k"]), PARAMS),
        (lambda p, m=None: power(**p), pd.Series(PARAMS)),
        (lambda p: power(p.m, p.k), Spring(**PARAMS)),
        (power, Pair(**PARAMS)),
    ],
)
def test_report(metric, params):
    report = sensitivity(metric, params, std={"k": 0.5, "m": 0.1875})
    kind = dict if isinstance(params, pd.Series) else type(params)
    assert (report.value, report.std) == (32, 5)
    assert report.gradient == kind(m=-16, k=8)
    assert report.elasticity == kind(m=-1, k=2)
    close(np.asarray(report.hessian), [[16, -4], [-4, 1]])
    assert report.hessian["m"]["k"] == report.hessian["k", "m"] == report.hessian[0, 1] == -4
    assert str(report).split("\n")[2].split() == ["k", "8", "8", "2", "0.5", "4"]


def test_arrays_nests_and_zeros_are_ranked_by_entry():
    params = {"plant": {"A": [[1, 0], [0, 3]]}, "bias": 0.0}
    report = sensitivity(lambda plant, bias: np.sum(plant["A"] * [[1, 5], [0, 1]]) + 7 * bias, params)
    table = report.to_dataframe()
    assert list(table.index) == ["plant.A[1, 1]", "plant.A[0, 0]", "bias", "plant.A[0, 1]", "plant.A[1, 0]"]
    close(table.to_numpy(), [[3, 1, 0.75], [1, 1, 0.25], [0, 7, 0], [0, 5, 0], [0, 0, 0]])
    assert report.std is None
    assert report.table(2).endswith("... and 3 more")
    assert report.hessian["plant"]["A"]["bias"].shape == (2, 2)
    assert np.asarray(report.hessian).shape == (5, 5)


def test_a_table_among_the_parameters_is_an_array():
    report = sensitivity(lambda A: A[0, 1] ** 2, {"A": pd.DataFrame([[1.0, 3.0]])})
    close(report.gradient["A"], [[0, 6]])


def test_a_metric_of_zero_has_no_elasticity():
    report = sensitivity(lambda x: x - 1, {"x": 1.0})
    assert report.gradient == {"x": 1} and np.isnan(report.elasticity["x"])


@pytest.mark.parametrize(
    "metrics", [{"power": power, "mass": lambda p: p["m"]}, lambda m, k: {"power": power(m, k), "mass": m}]
)
def test_several_metrics(metrics):
    reports = sensitivity(metrics, PARAMS, std={"m": 0.5})
    assert reports.value == {"power": 32, "mass": 2}
    assert reports.std == {"power": 8, "mass": 0.5}
    assert reports.gradient["mass"] == reports["mass"].elasticity == {"m": 1, "k": 0}
    assert (reports.hessian["power"]["k"]["k"], reports.hessian["mass"]["k"]["k"]) == (1, 0)
    assert reports.to_dataframe().loc[("power", "k"), "elasticity"] == 2
    assert "mass = 2 ± 0.5" in str(reports) and reports._repr_html_().count("<table") == 2
    assert len(reports.plot().axes) == 2


def test_the_hessian_waits_and_is_of_the_report_as_it_was_made():
    calls, scale, x = [], np.ones(()), np.array([1.0, 2.0])

    def metric(x):
        calls.append(None)
        return scale * np.sum(x**3)

    report, stale = sensitivity(metric, {"x": x}), sensitivity(metric, {"x": x})
    assert "x[1]" in str(report) and len(calls) == 2
    x[:] = 0
    close(report.hessian["x"]["x"], np.diag([6, 12]))
    assert report.hessian.labels == ["x[0]", "x[1]"] and len(calls) == 3
    scale += 1
    with pytest.raises(owlad.OwladError, match="has changed"):
        print(stale.hessian)


def test_a_report_is_differentiable():
    def spread(k):
        return sensitivity(power, {"m": 2.0, "k": k}, std={"m": 0.5}).std  # k² / 8

    close(owlad.taylor(spread, 4.0, 3), [2, 1, 0.125, 0])
    close(owlad.vmap(spread)(np.array([4.0, 8.0])), [2, 8])
    close(owlad.grad(lambda k: sensitivity(power, {"m": 2.0, "k": k}).hessian["m"]["m"])(4.0), 2)


def test_tornado_bars_are_the_effects():
    for std, widths in ((None, [6.4, -3.2]), ({"m": 1, "k": 0.5}, [-16, 4])):
        (ax,) = sensitivity(power, PARAMS, std).plot().axes
        close([bar.get_width() for bar in ax.patches], [*widths, *np.negative(widths)])
        assert {bar.get_x() for bar in ax.patches} == {32}
        assert [text.get_text() for text in ax.get_yticklabels()] == (["m", "k"] if std else ["k", "m"])


def test_arrows_show_how_poles_move():
    ax, _ = control.plot_poles(lambda a, idle: control.tf(1, [1, -a], 0.1), {"a": 0.5, "idle": 1.0}).axes
    (arrow,) = ax.collections
    close([arrow.X, arrow.Y, arrow.U, arrow.V], [[0.5], [0], [0.05], [0]])
    with pytest.warns(owlad.DerivativeWarning, match="repeated"):
        control.plot_poles(lambda k: [[0, 1], [-k, -2]], {"k": 1.0})


def test_names_stay_text():
    name = r"_<b>$\nonsense{$&"
    reports = sensitivity({name: lambda p: 2 * p[name]}, {name: 1.0})
    assert "<b>" not in reports._repr_html_() and reports._repr_html_().count("&lt;b&gt;") == 2
    poles = control.plot_poles(lambda p: -p[name], {name: 1.0})
    assert poles.axes[1].get_legend().get_texts()[0].get_text() == name
    for figure in (reports.plot(), poles):
        figure.savefig(io.BytesIO(), dpi=30)  # Parsing the name as maths would raise.


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((power, [2.0, 8.0]), "must name its values"),
        ((power, {}), "empty"),
        ((power, {"m": 1, "k": "stiff"}), "parameter 'k' must be a real"),
        ((power, {"m": 1, "c": 2}), "takes .'m', 'k'."),
        ((3.0, PARAMS), "expected a function"),
        ((power, PARAMS, {"mass": 1}), "'mass', which is no parameter"),
        ((power, PARAMS, 0.1), "std must name"),
        ((power, PARAMS, {"m": -1}), "not negative"),
        ((power, PARAMS, {"m": [1, 2]}), "has shape"),
        ((lambda m, k: np.array([m, k]), PARAMS), "one real number"),
        ((lambda m, k: None, PARAMS), "one real number"),
        ((lambda m, k: 1j * m, PARAMS), "complex"),
        (({}, PARAMS), "dict of metrics"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises(owlad.OwladError, match=message):
        sensitivity(*args)


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, **options):
        module = runpy.run_path(shared.ROOT / "examples" / f"{name}.py")
        result = module["main"](**options)
        assert (tmp_path / "out" / f"{name}.png").stat().st_size > 5000
        return module, result

    return run


def test_aircraft_example(example):
    _, (report, slopes, curvatures) = example("aircraft_sensitivity")
    assert report.std > 0 and len(slopes) == len(curvatures) == 6
    for _, exact, estimate in slopes + curvatures:
        assert exact == pytest.approx(estimate, rel=1e-5)


def test_cartpole_example(example):
    module, reports = example("cartpole_sensitivity")
    above, below = (
        module["metrics"](module["NOMINAL"] | {"length": x}, module["design"]()) for x in (0.50001, 0.49999)
    )
    for name, report in reports.items():
        assert report.gradient["length"] == pytest.approx((above[name] - below[name]) / 2e-5, rel=1e-6)


def test_kalman_example(example):
    module, (noise, errors) = example("kalman_noise_fit", steps=200)
    assert np.all(np.abs(noise - module["TRUE"]) < 3 * errors) and np.all(errors < 0.2 * noise)


def test_inverse_lqr_example(example):
    module, weights = example("inverse_lqr")
    np.testing.assert_allclose(weights, module["TRUE"], rtol=0.05)


def test_pid_example(example):
    module, (gains, tried) = example("pid_tuning")
    assert np.isinf(tried).any() and module["error"](gains) < tried[0] / 4
    assert module["peak_sensitivity"](gains) == pytest.approx(module["LIMIT"], rel=1e-6)
    # At the optimum, the error can fall only by raising the peak.
    down, up = -owlad.grad(module["error"])(gains), owlad.grad(module["peak_sensitivity"])(gains)
    np.testing.assert_allclose(down / np.linalg.norm(down), up / np.linalg.norm(up), atol=1e-3)
