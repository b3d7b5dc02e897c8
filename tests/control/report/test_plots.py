"""Bands of uncertainty, and what a notebook shows."""

import pickle

import numpy as np
import pytest

from owlad import control
from owlad.errors import OwladError
from tests.control.helpers import close

plt = pytest.importorskip("matplotlib.pyplot")
PARAMS, STD = {"gain": 3.0, "lag": 2.0}, {"gain": 0.2, "lag": 0.5}


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


def lag(gain, lag):
    return control.tf(gain, [lag, 1])


def band(ax):
    """The first curve's abscissae and values, and half the width of its band."""
    (x, y), corners = ax.lines[0].get_data(), ax.collections[0].get_paths()[0].vertices
    return x, y, np.array([np.ptp(corners[corners[:, 0] == point, 1]) / 2 for point in x])


def test_the_band_of_a_step_response():
    t, y, spread = band(control.plot_response(lag, PARAMS, STD).axes[0])
    assert t[-1] > 8
    close(y, 3 * (1 - np.exp(-t / 2)))
    close(spread, np.hypot(0.2 * y / 3, 0.5 * 3 * t / 4 * np.exp(-t / 2)))


def test_the_band_of_any_response_is_for_ten_percent_by_default():
    t, ax = np.arange(4.0), plt.subplots()[1]
    assert control.plot_response(lambda p: p["v"][:, None] * t, {"v": [2.0, 5.0]}, t=t, ax=ax) is ax.figure
    close(band(ax)[2], 0.2 * t)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["output 0", "output 1"]


def test_the_bands_of_a_bode_plot():
    (omega, gain, gain_spread), (_, phase, phase_spread) = map(band, control.plot_bode(lag, PARAMS, STD).axes)
    square = 1 + 4 * omega**2
    close(gain, 10 * np.log10(9 / square))
    close(gain_spread, 20 / np.log(10) * np.hypot(0.2 / 3, 0.5 * 2 * omega**2 / square))
    close(phase, -np.degrees(np.arctan(2 * omega)))
    close(phase_spread, np.degrees(0.5 * omega / square))


def test_the_phase_starts_on_the_right_turn_and_a_discrete_plot_ends_at_nyquist():
    lower = control.plot_bode(lambda k: control.tf(k, [1, 0, 0, 0]), {"k": 1.0}, omega=[1, 2]).axes[1]
    close(lower.lines[0].get_ydata(), [-270, -270])
    upper = control.plot_bode(lambda p: control.c2d(lag(**p), 0.5), PARAMS).axes[0]
    assert upper.lines[0].get_xdata()[-1] == pytest.approx(2 * np.pi, rel=2e-3)


def test_a_tornado_has_no_row_for_an_entry_with_no_effect():
    metrics = {"sum": lambda p: p["a"].sum() + np.log(np.exp(p["b"])) - p["b"], "none": lambda p: 0 * p["b"]}
    some, none = control.sensitivity(metrics, {"a": [1.0, 0.0, 3.0], "b": 0.7}).plot().axes
    assert [label.get_text() for label in some.get_yticklabels()] == ["a[2]", "a[0]"]
    assert (len(none.patches), none.texts[0].get_text()) == (0, "no change for 10% in any parameter")


def test_a_hessian_prints_as_a_table():
    reports = control.sensitivity({"f<": lambda p: p["m"] * np.sum(p["k"] ** 2)}, {"m": 2.0, "k": [1.0, 3.0]})
    hessian = reports["f<"].hessian
    lines = [
        "Hessian of f<",
        "      m  k[0]  k[1]",
        "m     0     2     6",
        "k[0]  2     4     0",
        "k[1]  6     0     4",
    ]
    assert repr(hessian) == repr(reports.hessian) == "\n".join(lines)
    assert "<caption>Hessian of f&lt;</caption>" in reports.hessian._repr_html_()
    assert hessian.table(1).endswith("2 more rows and columns")
    pytest.importorskip("pandas")
    assert hessian.to_dataframe().loc["m", "k[1]"] == 6


@pytest.mark.parametrize("backend", ["agg", "module://matplotlib_inline.backend_inline"])
def test_a_figure_that_a_notebook_has_shown_is_not_left_for_pyplot_to_show_again(monkeypatch, backend):
    report = control.sensitivity(lambda gain: gain, {"gain": 1.0})
    figures = [report.plot(), control.plot_poles(lag, PARAMS), control.plot_response(lag, PARAMS, t=[0, 1])]
    monkeypatch.setattr(plt, "get_backend", lambda: backend)
    assert [figure._repr_mimebundle_(include=None, exclude=None) for figure in figures] == [None] * 3
    assert len(plt.get_fignums()) == 3 * (backend == "agg")
    assert len(pickle.loads(pickle.dumps(figures[0])).axes) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: control.plot_response(lambda gain, lag: gain * np.ones(3), PARAMS), "give its times"),
        (lambda: control.plot_response(lambda gain, lag: gain * np.ones(3), PARAMS, t=[0, 1]), "must have the 2 times"),
        (lambda: control.plot_bode(lag, PARAMS, omega=[0, 1]), "positive frequencies"),
        (lambda: control.plot_bode(lag, PARAMS, ax=object()), "two axes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(OwladError, match=message):
        call()


def test_a_bode_plot_covers_the_zeros_and_is_not_stretched_by_a_notch():
    s = control.tf("s")
    gain, phase = control.plot_bode(lambda w: (s * s + 1e-3 * s + w * w) * (s + 1e3) / (s + 1), {"w": 2.0}).axes
    assert gain.get_xlim() == pytest.approx((0.1, 1e4))
    assert np.ptp(phase.get_ylim()) < 500
