"""The frequency responses of filters, in their coefficients and in the frequencies."""

import math
import operator
from typing import Any

import numpy as np
import scipy.signal

from owlad.builders.composite import composite
from owlad.core.broadcasting import dtype_of
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.scipy.forms.signal.filters import sections
from owlad.scipy.frame.arguments import as_array, as_floats
from owlad.scipy.frame.covering import covers, unsupported


def _is_count(worN: Any) -> bool:
    return worN is None or (not np.ndim(worN) and dtype_of(as_array(worN)).kind in "iu")


def _angles(name: str, worN: Any, whole: bool, fs: Any, include_nyquist: bool = False) -> tuple[Value, int]:
    """The frequencies in radians a sample, and the length of the FFT whose first bins they are, or 0."""
    if fs is None or np.ndim(fs):
        raise ArgumentError(f"{name}: the sampling frequency `fs` must be one number.")
    if not _is_count(worN):
        return 2 * np.pi * np.atleast_1d(as_floats(worN)) / fs, 0
    n = 512 if worN is None else operator.index(worN)
    if n < 0:
        raise ArgumentError(f"{name}: `worN` must not be negative, but is {n}.")
    closed = bool(include_nyquist) and not whole
    return np.linspace(0, 2 * np.pi if whole else np.pi, n, endpoint=closed), n if whole else 2 * (n - closed)


def _on_circle(c: Value, w: Value, period: int) -> Value:
    """Σ c_k exp(−ikw) over the first axis of `c`. Its other axes broadcast with `w`."""
    if 1 < len(c) <= period and (c.ndim == 1 or c.shape[-1] == 1):
        return np.fft.fft(c if c.ndim == 1 else np.moveaxis(c[..., 0], 0, -1), period)[..., : len(w)]
    delay = np.exp(-1j * w)
    total = c[-1] * np.ones(w.shape, delay.dtype)
    for k in reversed(range(len(c) - 1)):
        total = total * delay + c[k]
    return total


@covers(scipy.signal.freqz)
@composite
def freqz(b: Any, a: Any, worN: Any, whole: bool, fs: Any, include_nyquist: bool) -> tuple[Value, Value]:
    b, a = np.atleast_1d(as_floats(b)), np.atleast_1d(as_floats(a))
    w, period = _angles("freqz", worN, whole, fs, include_nyquist)
    return w * (fs / (2 * np.pi)), _on_circle(b, w, period) / _on_circle(a, w, period)


@composite
def freqz_sos(sos: Any, worN: Any = 512, whole: bool = False, fs: Any = 2 * np.pi) -> tuple[Value, Value]:
    w, _ = _angles("freqz_sos", worN, whole, fs)
    cascade, delay = sections("freqz_sos", np.atleast_2d(as_floats(sos))), np.exp(-1j * w)
    responses = [_on_circle(b, w, 0) / (1 + delay * _on_circle(tail, w, 0)) for b, tail in cascade]
    return w * (fs / (2 * np.pi)), math.prod(responses)


covers(scipy.signal.sosfreqz)(lambda *args, **kw: freqz_sos(*args, **kw))  # Its signature may say no more than this.
if hasattr(scipy.signal, "freqz_sos"):
    covers(scipy.signal.freqz_sos)(freqz_sos)


def _from_roots(z: Any, p: Any, k: Any, s: Value) -> Value:
    above, below = (np.prod(s[..., None] - np.atleast_1d(as_floats(roots)), axis=-1) for roots in (z, p))
    return as_array(k) * above / below


@covers(scipy.signal.freqz_zpk)
@composite
def freqz_zpk(z: Any, p: Any, k: Any, worN: Any, whole: bool, fs: Any) -> tuple[Value, Value]:
    w, _ = _angles("freqz_zpk", worN, whole, fs)
    return w * (fs / (2 * np.pi)), _from_roots(z, p, k, np.exp(1j * w))


def _given_frequencies(name: str, worN: Any) -> Value:
    if _is_count(worN):
        raise unsupported(f"scipy.signal.{name}", "a number of frequencies to choose", "Pass the frequencies as worN.")
    return np.atleast_1d(as_array(worN))


@covers(scipy.signal.freqs)
@composite
def freqs(b: Any, a: Any, worN: Any) -> tuple[Value, Value]:
    w = _given_frequencies("freqs", worN)
    return w, np.polyval(np.atleast_1d(as_array(b)), 1j * w) / np.polyval(np.atleast_1d(as_array(a)), 1j * w)


@covers(scipy.signal.freqs_zpk)
@composite
def freqs_zpk(z: Any, p: Any, k: Any, worN: Any) -> tuple[Value, Value]:
    w = _given_frequencies("freqs_zpk", worN)
    return w, _from_roots(z, p, k, 1j * w)
