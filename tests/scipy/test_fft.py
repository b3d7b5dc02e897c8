"""The forms of `scipy.fft`, against SciPy across their options."""

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack

import owlad
from owlad.errors import UnsupportedError
from owlad.scipy import fft
from tests.scipy.agreement import agrees, random

NORMS = [None, "ortho", "forward"]


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_fourier_transforms(name):
    x = random(3, 4, 5, dtype=float if name in ("rfft", "ihfft") else complex)
    one, two, several = (getattr(scipy.fft, name + suffix) for suffix in ("", "2", "n"))
    agrees(one, lambda f, x: [f(x), f(x, 7, 0, "ortho", overwrite_x=False), f(x, 2, norm="forward", workers=2)], x)
    agrees(two, lambda f, x: [f(x), f(x, (2, 7), (2, 0), "ortho")], x)
    agrees(several, lambda f, x: [f(x), f(x, (3, -1)), f(x, axes=1), f(x, 6, 0, "forward")], x)
    agrees(several, lambda f, x: f(x), x.real.astype(np.float32), order=0, tolerance=1e-5)


@pytest.mark.parametrize("type", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_cosine_and_sine_transforms(name, type):
    def options(f, x):
        return [f(x, type, axis=0, norm=norm, orthogonalize=flag) for norm in NORMS for flag in (None, False, True)]

    one, several = getattr(scipy.fft, name), getattr(scipy.fft, f"{name}n")
    agrees(one, options, random(5, 2))
    agrees(one, lambda f, x: [f(x, type, 2), f(x, type, 6)], random(2, 4, dtype=complex))
    agrees(several, lambda f, x: [f(x, type), f(x, type, (5, 2), (1, 0), "ortho"), f(x, type, axes=0)], random(3, 4))


@pytest.mark.parametrize("original", [scipy.fft.fftshift, scipy.fft.ifftshift])
def test_shifts(original):
    agrees(original, lambda f, x: [f(x), f(x, 1), f([x[0, 0], 1.0, 2.0])], random(3, 5))


@pytest.mark.parametrize("original", [scipy.fft.fftfreq, scipy.fft.rfftfreq])
def test_frequencies_in_the_spacing(original):
    agrees(original, lambda f, d: f(5, d), 0.3)


@pytest.mark.parametrize("name", ["fft", "ifft", "dct", "idct", "dst", "idst"])
def test_the_legacy_module(name):
    options = {} if "fft" in name else {"type": 3, "norm": "ortho"}
    agrees(getattr(scipy.fftpack, name), lambda f, x: [f(x), f(x, n=5, axis=0, **options)], random(3, 4))
    agrees(getattr(scipy.fftpack, f"{name}n"), lambda f, x: [f(x), f(x, shape=(2, 5), **options)], random(3, 4))


def test_a_long_transform_is_never_dense():
    x = random(2**18)
    np.testing.assert_allclose(owlad.grad(lambda x: np.sum(fft.dct(x, norm="ortho") ** 2))(x), 2 * x, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fft.dct(x, 5), ValueError, "`type` must be"),
        (lambda x: fft.dct(x, n=0), ValueError, "at least one point"),
        (lambda x: fft.dst(x, norm="unit"), ValueError, "`norm` must be"),
        (lambda x: fft.rfft(1j * x), TypeError, "must be real"),
        (lambda x: fft.fftn(x, axes=(0, -1)), ValueError, "unique"),
        (lambda x: fft.fft(x, plan="quick"), UnsupportedError, "plan"),
        (lambda x: fft.fht(x, 0.1, 0.0), UnsupportedError, r"scipy\.fft\.fht"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        owlad.jacobian(call)(np.ones(4))
