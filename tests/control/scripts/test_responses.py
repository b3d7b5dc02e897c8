"""python-control's responses in time under `traceable`, and its plots."""

import numpy as np
import pytest

import owlad
from owlad.errors import DerivativeWarning, UnsupportedError
from tests.control.helpers import close, ct
from tests.control.scripts.helpers import POINT, TIMES, check_script
from tests.control.scripts.models import FREQUENCIES, loop, mimo, ratios, resonance, spring

pytest.importorskip("slycot")
matlab = pytest.importorskip("control.matlab")

SCRIPTS = {
    "step": lambda p: tuple(ct.step_response(ct.feedback(loop(p)), TIMES, return_x=True)),
    "default times": lambda p: tuple(ct.step_response(resonance(p))),
    "default times, undamped": lambda p: tuple(ct.impulse_response(spring([p[0], 0]))),
    "default times of a list": lambda p: tuple(ct.step_response([resonance(p), spring(p)])[0]),
    "a final time": lambda p: ct.step_response(spring(p), 5 * p[0], T_num=9).states,
    "several inputs": lambda p: mimo(p).step_response(TIMES, X0=[1, 0, p[0]]).outputs["d", "a"],
    "one channel, unsqueezed": lambda p: ct.step_response(mimo(p), TIMES, input=1, output=0, squeeze=False).outputs,
    "several ratios": lambda p: ct.step_response(ratios(p), TIMES).outputs,
    "impulse": lambda p: ct.impulse_response(ct.feedback(spring(p) * p[0]), TIMES).outputs,
    "initial": lambda p: tuple(ct.initial_response(mimo(p), X0=[1, p[0], 0], transpose=True)),
    "forced": lambda p: tuple(
        ct.forced_response(mimo(p), TIMES, [np.sin(p[0] * TIMES), TIMES], [1, 2, 3], return_x=True)
    ),
    "sampled": lambda p: tuple(ct.step_response(spring(p).sample(p[0] / 3))),
    "every other sample": lambda p: ct.impulse_response(mimo(p).sample(0.1), TIMES).outputs,
    "an input with no times": lambda p: tuple(ct.forced_response(ct.tf(p[0], [1, -p[1]], True), U=TIMES)),
    "matlab": lambda p: matlab.step(resonance(p), TIMES) + matlab.lsim(spring(p), TIMES, TIMES),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_response_has_the_values_and_slopes_of_python_control(name):
    check_script(SCRIPTS[name])


def test_default_times_that_have_no_derivative_warn():
    f = owlad.traceable(lambda a: ct.step_response(ct.tf(1, [1, 2 * a, a * a])).outputs[5])
    with pytest.warns(DerivativeWarning, match="Give the times"):
        owlad.grad(f)(1.0)


def test_default_times_under_jit_and_vmap():
    def script(p):
        return np.sum(ct.step_response(resonance(p)).outputs)

    points = np.array([POINT, [1.0, 0.2]])
    close(list(map(owlad.jit(owlad.traceable(script)), points)), list(map(script, points)))
    with pytest.raises(UnsupportedError, match="give the times"):
        owlad.vmap(owlad.traceable(script))(points)


FINE = np.linspace(0, 12, 1201)


@pytest.mark.parametrize(
    ("source", "rtol"),
    [
        (lambda sys: ct.step_info(sys), 1e-9),
        (lambda sys: ct.step_info(ct.step_response(sys, FINE).outputs, FINE, yfinal=1.0), 2e-3),
    ],
)
def test_the_times_of_step_info_have_slopes(source, rtol):
    """Every time is inversely proportional to the natural frequency."""

    @owlad.traceable
    def times(w):
        info = source(ct.tf(w * w, [1, 1.2 * w, w * w]))
        return np.stack([info[key] for key in ("RiseTime", "SettlingTime", "PeakTime")])

    value, slope = owlad.jvp(times, (1.0,), (1.0,))
    close(value[2], np.pi / 0.8, rtol)
    np.testing.assert_allclose(value, times(1.0), atol=0.15)  # That is the spacing of the default times.
    np.testing.assert_allclose(slope, -value, rtol=5 * rtol)


def test_a_script_may_print_and_draw():
    plt = pytest.importorskip("matplotlib.pyplot")

    def script(p):
        sys, response = resonance(p), ct.step_response(resonance(p), TIMES)
        assert "s^2 + 1.4 s + 1" in str(sys)
        response.plot()
        (line,) = plt.plot(response.time, response.outputs)
        with pytest.warns(FutureWarning):
            magnitude, phase, _ = ct.bode_plot(sys, FREQUENCIES, plot=False)
        plt.close("all")
        return magnitude[3] + phase[3], line

    close(owlad.grad(owlad.traceable(lambda p: script(p)[0]))(POINT), [1 / 1.4, -1.3 / 0.98])  # |G(j)| is k / 2ζ.
    with pytest.raises(UnsupportedError, match="line of matplotlib"):
        owlad.grad(owlad.traceable(lambda p: plt.Line2D.get_ydata(plt.plot(p)[0])[0]))(POINT)
    plt.close("all")
