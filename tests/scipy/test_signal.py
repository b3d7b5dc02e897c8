"""The forms of `scipy.signal`, against SciPy across their options."""

import numpy as np
import pytest
import scipy.signal as ss

import owlad
from owlad.errors import BranchError, UnsupportedError
from owlad.scipy import signal
from tests.scipy.agreement import agrees, random

both_fields = pytest.mark.parametrize("dtype", [float, complex])
all_modes = pytest.mark.parametrize("mode", ["full", "same", "valid"])
SOS = ss.butter(4, 0.3, output="sos")


@all_modes
@pytest.mark.parametrize("original", [ss.convolve, ss.correlate])
@pytest.mark.parametrize(
    ("first", "second"), [((7,), (4,)), ((3,), (8,)), ((4,), (6,)), ((5, 4), (2, 3)), ((2, 1, 2), (3, 2, 4)), ((), ())]
)
def test_convolve_and_correlate(first, second, original, mode):
    def call(f, a, v):
        return [f(a, v, mode, method) for method in ("auto", "direct", "fft")]

    agrees(original, call, random(*first), random(*second, dtype=complex if len(first) == 1 else float, seed=1))


@all_modes
@pytest.mark.parametrize("original", [ss.fftconvolve, ss.oaconvolve])
@pytest.mark.parametrize(
    ("first", "second", "axes"),
    [((90,), (4,), None), ((5, 3), (2, 3), 0), ((1, 3), (4, 6), None), ((3, 2, 4), (2, 1, 3), (2, 0)), ((1,), (4,), 0)],
)
def test_convolution_by_fft(first, second, axes, original, mode):
    agrees(original, lambda f, a, v: f(a, v, mode, axes), random(*first), random(*second))


@all_modes
@pytest.mark.parametrize("original", [ss.convolve2d, ss.correlate2d])
@pytest.mark.parametrize(("first", "second"), [((5, 4), (2, 3)), ((3, 3), (4, 3)), ((4, 5), (4, 1))])
def test_images(first, second, original, mode):
    def call(f, a, v, fill):
        return [f(a, v, mode), f(a, v, mode, "wrap"), f(a, v, mode, "symm"), f(a, v, mode, fillvalue=fill)]

    agrees(original, call, random(*first), random(*second, dtype=complex if second == (2, 3) else float), 0.7)


def test_tiny_weights_and_missing_values_are_kept_apart():
    image, weights = random(6, 2), np.array([[1.0], [2.0], [5.0]])
    change = owlad.jvp(lambda v: signal.convolve2d(image, v), (weights,), (1e-30 * weights,))[1]
    np.testing.assert_allclose(change, 1e-30 * ss.convolve2d(image, weights))
    image[0, 0] = np.nan
    np.testing.assert_allclose(owlad.vjp(signal.convolve2d, image, weights)[0], ss.convolve2d(image, weights))


def denominator(n, dtype=float):
    return np.concatenate([[1.5], 0.2 * random(n - 1, dtype=dtype)])


@both_fields
@pytest.mark.parametrize(("nb", "na", "n"), [(3, 3, 8), (1, 4, 8), (5, 2, 8), (4, 1, 8), (5, 4, 2)])
def test_lfilter(nb, na, n, dtype):
    def call(f, b, a, x, zi):
        return f(b, a, x, axis=0), f(b, a, x, 0, zi), f(b, a, x.T, zi=zi.T[:1])

    args = random(nb, dtype=dtype), denominator(na, dtype), random(n, 2), random(max(na, nb) - 1, 2, seed=1)
    agrees(ss.lfilter, call, *args, order=2 if nb == na else 1)


def test_lfilter_in_each_argument_alone():
    args = [random(3), denominator(3), random(6), random(2)]
    for i in range(4):
        agrees(ss.lfilter, lambda f, x, i=i: _with_state(f, *args[:i], x, *args[i + 1 :]), args[i])


def _with_state(f, b, a, x, zi):
    return f(b, a, x, zi=zi)


def test_lfilter_takes_numbers_and_lists():
    agrees(ss.lfilter, lambda f, k: [f(k, [1, k - 1], [1, 2, 3]), f([k], 2, np.ones(3, np.float32))], 0.3)
    agrees(ss.lfilter, lambda f, x: f(x[:2], x[2:4], x), np.float32([1, 2, 3, 1, 2]), order=0, tolerance=1e-6)


def test_an_ill_conditioned_filter_has_scipys_very_value_and_adjoint():
    b, a = ss.butter(8, 0.01, "highpass")
    x = random(100_000)
    y, pullback = owlad.vjp(lambda x: signal.lfilter(b, a, x), x)
    np.testing.assert_array_equal(y, ss.lfilter(b, a, x))
    np.testing.assert_array_equal(pullback(x)[0], ss.lfilter(b, a, x[::-1])[::-1])


def test_traceable_reaches_a_filter_in_every_mode():
    x = random(30)

    def plain(r):
        return np.sum(ss.lfilter([1 - r], [1, -r], x) ** 2)

    def written_out(r):
        total = y = 0
        for sample in x:
            y = r * y + (1 - r) * sample
            total += y**2
        return total

    poles = np.array([0.3, 0.8])
    got = owlad.jit(owlad.vmap(owlad.hessian(owlad.traceable(plain))))(poles)
    np.testing.assert_allclose(got, [owlad.diff(written_out, 2)(r) for r in poles])


def test_taylor_series_in_a_pole():
    series = owlad.taylor(lambda r: signal.lfilter([1.0], [1.0, -r], np.eye(9)[0]).sum(), 0.0, 12)
    np.testing.assert_allclose(series, [1] * 9 + [0] * 4, atol=1e-12)


def with_ones(free):
    return np.concatenate([free[:, :3], np.ones((len(free), 1)), free[:, 3:]], axis=1)


def test_sosfilt():
    def call(f, free, x, zi):
        return f(with_ones(free), x), f(with_ones(free), x, 0, zi)

    agrees(ss.sosfilt, call, np.delete(SOS, 3, axis=1), random(7, 3), random(2, 2, 3), order=2)
    agrees(ss.sosfilt, lambda f, x: f(SOS * [1j, 1, 1, 1, 1, 1j], x), random(2, 7))


@pytest.mark.parametrize(("nb", "na"), [(3, 3), (2, 4), (4, 1)])
def test_steady_states(nb, na):
    agrees(ss.lfilter_zi, lambda f, b, a: f(b, a), random(nb), denominator(na))
    a = denominator(na) / 1.5
    agrees(ss.lfiltic, lambda f, b, y: [f(b, a, y), f(b, a, y[:1], y**2)], random(nb), random(4))
    agrees(ss.sosfilt_zi, lambda f, sos: f(sos), SOS + 0.01 * nb)


@pytest.mark.parametrize("options", [{}, {"padtype": "even"}, {"padtype": "constant", "padlen": 3}, {"padtype": None}])
def test_filters_in_both_directions(options):
    x = random(17, 2)
    agrees(ss.filtfilt, lambda f, b, a, x: f(b, a, x, axis=0, **options), random(3), denominator(4), x)
    agrees(ss.sosfiltfilt, lambda f, s, x: f(with_ones(s), x.T, **options), np.delete(SOS, 3, axis=1), x)
    agrees(ss.sosfiltfilt, lambda f, x: f(ss.butter(3, 0.3, output="sos"), x, 0, **options), x)


def test_the_default_padding_of_a_cascade_follows_its_coefficients():
    x, odd = random(20), ss.butter(3, 0.3, output="sos")
    compiled = owlad.jit(lambda sos: signal.sosfiltfilt(sos, x))
    for sos in (SOS, odd):
        np.testing.assert_allclose(compiled(sos), ss.sosfiltfilt(sos, x))
    with pytest.raises(BranchError, match="Pass padlen"):
        owlad.vmap(lambda sos: signal.sosfiltfilt(sos, x))(np.stack([SOS, odd]))


@pytest.mark.parametrize(
    "options",
    [{}, {"worN": 7, "whole": True}, {"worN": 4, "include_nyquist": True}, {"worN": 1}, {"worN": [1, 2.5], "fs": 8}],
)
def test_freqz(options):
    def call(f, b, a):
        return f(b[:, 0], **options), f(b[:, 0], a, **options), f(b[..., None], a, **options)

    agrees(ss.freqz, call, random(5, 2), denominator(3))


def test_responses_in_the_frequencies():
    w, b, a = np.array([0.3, 1.1, 2.0]), random(3), denominator(4)
    agrees(ss.freqz, lambda f, w, fs: [f(b, a, w, fs=fs), f(b, a, w[0]), f(b, a, 3, fs=fs)], w, 5.0, order=2)
    agrees(ss.sosfreqz, lambda f, s, w: [f(with_ones(s), w), f(with_ones(s), 4, True)], np.delete(SOS, 3, axis=1), w)
    agrees(ss.freqz_zpk, lambda f, z, p, k, w: [f(z, p, k, w), f([], p, k, 4)], b, a, 2.0, w)
    agrees(ss.freqs, lambda f, b, a, w: f(b, a, w), b, a, w)
    agrees(ss.freqs_zpk, lambda f, z, p, k, w: f(z, p, k, w), b, a, 2.0, w)


@pytest.mark.parametrize("mode", ["interp", "mirror", "constant", "nearest", "wrap"])
@pytest.mark.parametrize(("window", "degree", "deriv"), [(5, 2, 0), (6, 3, 1), (9, 4, 2), (5, 1, 2), (1, 0, 0)])
def test_savgol_filter(window, degree, deriv, mode):
    def call(f, x, delta, cval):
        return f(x, window, degree, deriv, delta, 0, mode, cval)

    agrees(ss.savgol_filter, call, random(9, 2), 0.4, 0.7)


def test_detrend_and_hilbert():
    agrees(ss.detrend, lambda f, x: [f(x), f(x, 0, bp=[3, 6]), f(x, type="constant")], random(7, 3))
    agrees(ss.hilbert, lambda f, x: [f(x), f(x, axis=0), f(x, 8)], random(6, 5))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: signal.convolve(x, np.ones((2, 2))), ValueError, "as many axes"),
        (lambda x: signal.convolve(x, x, "middle"), ValueError, "`mode` must be"),
        (lambda x: signal.convolve2d(x[None], x[:, None], "valid"), ValueError, "at least as large"),
        (lambda x: signal.lfilter(x, [0.0, 1.0], x), ValueError, r"a\[0\] must not be 0"),
        (lambda x: signal.lfilter(x, 1, x, zi=x), ValueError, "with 3 along the axis"),
        (lambda x: signal.lfilter_zi(x, [1, -1]), ValueError, "no steady state"),
        (lambda x: signal.sosfilt(2 * SOS, x), ValueError, "all ones"),
        (lambda x: signal.filtfilt(x, 1, x), ValueError, "more than padlen"),
        (lambda x: signal.filtfilt(x, 1, x, method="gust"), UnsupportedError, "method='gust'.*method='pad'"),
        (lambda x: signal.freqz(x, plot=print), UnsupportedError, "plot"),
        (lambda x: signal.freqs(x, x), UnsupportedError, "Pass the frequencies"),
        (lambda x: signal.savgol_filter(x, 5, 2), ValueError, "must not exceed"),
        (lambda x: signal.medfilt(x), UnsupportedError, r"scipy\.signal\.medfilt"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        owlad.jacobian(call)(np.ones(4))
