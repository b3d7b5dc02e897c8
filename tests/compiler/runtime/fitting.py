"""Derive the numbers of owlad/compiler/runtime/maths/tables.py: ``python -m tests.compiler.runtime.fitting``.

Each polynomial interpolates its function at Chebyshev's points, which is within a bit or two of the best fit.
"""

import pprint
from pathlib import Path

import mpmath as mp
import numpy as np

from owlad.compiler.runtime.maths import tables

HEAD = '''"""The numbers in the maths functions, for each C type. tests/compiler/runtime/fitting.py derives them.

A polynomial's coefficients begin with that of the highest power.
"""

'''


def of_square(f):
    return lambda z: f(mp.sqrt(z))


def scaled_erfc(t):
    a = 3 * (1 + t) / (1 - t)
    return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)


FITS = {  # The function, its interval, and the numbers of coefficients for double and for float.
    "exp": (lambda r: (mp.expm1(r) - r) / r**2 if r else mp.mpf(0.5), (-0.347, 0.347), 11, 6),
    "sinh": (of_square(lambda x: (mp.sinh(x) - x) / x**3), (0, 1), 7, 4),
    "erf": (of_square(lambda x: mp.erf(x) / x - 1), (0, 1), 13, 7),
    "erfc": (scaled_erfc, (-0.72, 0.81), 22, 10),
    "log": (of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3), (0, 0.0295), 7, 3),
    "precise_log": (of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), (0, 0.0295), 8, 4),
    "sin": (of_square(lambda x: (mp.sin(x) - x) / x**3), (0, 0.617), 7, 4),
    "cos": (of_square(lambda x: (mp.cos(x) - 1) / x**2), (0, 0.617), 7, 4),
    "atan": (of_square(lambda x: (mp.atan(x) - x) / x**3), (0, 0.1716), 11, 5),
}


def rounded(x, dtype):
    """The nearest number of the dtype, with as few decimal digits as identify it."""
    return float(str(dtype(float(x))))


def constants(dtype):
    """A HIGH part leaves room for a product with any exponent. A TAIL is what rounding takes from its constant."""
    info = np.finfo(dtype)
    exact = {"LN2": mp.log(2), "LOG2_E": 1 / mp.log(2), "LOG10_E": 1 / mp.log(10)}
    for name, x in (("LN2", mp.log(2)), ("LOG10_2", mp.log10(2))):
        unit = mp.mpf(2) ** (info.nexp - info.nmant - 1)
        high = mp.nint(x / unit) * unit
        exact |= {f"{name}_HIGH": high, f"{name}_LOW": x - high}
    for name, x in (("TWO_THIRDS", mp.mpf(2) / 3), ("QUARTER_PI", mp.pi / 4)):
        exact |= {name: x, f"{name}_TAIL": x - float(dtype(float(x)))}
    return {name: rounded(x, dtype) for name, x in exact.items()}


def derived():
    """The constants and the polynomials."""
    numbers, polynomials = {}, {}
    with mp.workdps(60):
        for k, (kind, dtype) in enumerate([("double", np.float64), ("float", np.float32)]):
            numbers[kind] = constants(dtype)
            polynomials[kind] = {
                name: " ".join(str(rounded(c, dtype)) for c in mp.chebyfit(f, interval, counts[k]))
                for name, (f, interval, *counts) in FITS.items()
            }
    return numbers, polynomials


if __name__ == "__main__":
    numbers, polynomials = (pprint.pformat(table, width=120, sort_dicts=False) for table in derived())
    Path(tables.__file__).write_text(f"{HEAD}CONSTANTS = {numbers}\n\nPOLYNOMIALS = {polynomials}\n")
