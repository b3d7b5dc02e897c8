"""Pass traced values to the public functions of NumPy, SciPy and pandas, and judge what comes back.

``python -m tests.tracing.library_calls SEED COUNT`` tries a sample of them, or all for a COUNT of 0. It prints a line
as each one starts, so that a crash can be traced, and another with its verdicts.
"""

import contextlib
import importlib
import io
import re
import sys
import warnings

import numpy as np
import pandas as pd

import owlad

MODULES = [
    *(f"numpy{part}" for part in ("", ".linalg", ".fft", ".ma", ".lib.stride_tricks", ".polynomial.polynomial")),
    *(f"scipy.{part}" for part in ("linalg", "special", "stats", "signal", "fft", "interpolate", "integrate")),
    *(f"scipy.{part}" for part in ("ndimage", "spatial.distance", "sparse", "constants", "cluster.vq")),
    "pandas",
]
# These use files, draw, change settings, take minutes, parse their argument's text, or misuse memory on plain input.
LEFT_OUT = re.compile(
    r"^_|^(test|info|show_|set|save|load|read_|to_(?!numpy|numeric|frame|list)|from(?!iter)|genfrom|empty|ndarray)"
    r"|plot|hist$|memmap|recarray|masked_all|option|Excel|HDF|bootstrap|permutation|monte_carlo|goodness|^power$|_exact"
    r"|levy_stable|studentized|sobol|^bws|^pipe$|^eval$"
    r"|distance_transform_cdt|^binary_"  # In some versions of SciPy these crash on plain numbers too.
)

VECTOR = np.array([0.31, 0.74, 0.52, 0.93])
MATRIX = np.array([[0.9, 0.21, 0.13], [0.25, 0.7, 0.34], [0.16, 0.38, 0.83]])
FORMS = {
    "f(vector)": (VECTOR, lambda f, x: f(x)),
    "f(strided)": (np.linspace(0.1, 0.9, 8) ** 2, lambda f, x: f(x[::-2])),
    "f(matrix)": (MATRIX, lambda f, x: f((x + x.T) / 2)),
    "f(nested list)": (VECTOR, lambda f, x: f([[x[3], x[0]], [x[0], x[1]]])),
    "f(np.array(list))": (VECTOR, lambda f, x: f(np.array([[x[3], x[0]], [x[0], x[1]]]) + np.eye(2))),
    "f(scalar)": (VECTOR, lambda f, x: f(x[0])),
    "f(vector, vector)": (VECTOR, lambda f, x: f(x, np.cos(3 * x) + 1.1)),
    "f(constant, vector)": (VECTOR, lambda f, x: f(np.arange(1.0, 5.0), x)),
    "f(matrix, vector)": (MATRIX, lambda f, x: f((x + x.T) / 2, x[0] + 0.01)),
    "f(vector, 2)": (VECTOR, lambda f, x: f(x, 2)),
    "f(2, scalar)": (VECTOR, lambda f, x: f(2, x[0])),
}
TABLES = {
    "Series": lambda x: pd.Series(x),
    "DataFrame": lambda x: pd.DataFrame({"a": x, "b": np.cos(3 * x), "c": [1.0, 3.0, np.nan, 2.0]}),
    "Series * x": lambda x: pd.Series([1.0, 3.0, np.nan, 2.0]) * x,
    "groupby": lambda x: pd.Series(x).groupby([0, 1, 0, 1]),
    "rolling": lambda x: pd.Series(x).rolling(2),
}


def functions():
    """Each function's name, with the forms in which to call it."""
    for module in map(importlib.import_module, MODULES):
        for name in sorted(set(getattr(module, "__all__", dir(module)))):
            if not LEFT_OUT.search(name) and callable(f := getattr(module, name, None)):
                yield f"{module.__name__}.{name}", getattr(f, "cdf", f), FORMS
    for kind, make in TABLES.items():
        forms = {
            "f()": (VECTOR, lambda f, x, make=make: f(make(x))()),
            "f(2)": (VECTOR, lambda f, x, make=make: f(make(x))(2)),
            "f(itself)": (VECTOR, lambda f, x, make=make: f(make(x))(make(x * x))),
            "f(numeric_only=True)": (VECTOR, lambda f, x, make=make: f(make(x))(numeric_only=True)),
        }
        for name in dir(type(make(VECTOR))):
            if not LEFT_OUT.search(name):
                yield f"{kind}.{name}", lambda table, name=name: getattr(table, name), forms


def number(result):
    """One real number that depends on all the finite numbers in a result."""
    if isinstance(result, (tuple, list)):
        return sum((k + 1) * number(part) for k, part in enumerate(result))
    if hasattr(result, "toarray"):
        result = result.toarray()
    if isinstance(result, np.ma.MaskedArray):
        result = result.filled(0)
    if hasattr(result, "to_numpy"):
        result = result.to_numpy()
    if np.size(result) > 100:
        raise ValueError("too large")
    total = 0.0
    for k, entry in enumerate(np.ravel(result)):
        entry = entry + 0.0
        if np.isfinite(entry):
            total = total + np.cos(k) * (np.real(entry) + np.imag(entry) / 3)
    return total


def reference(f, x, direction):
    """The value and the slope from plain calls, or None unless `f` is smooth, repeatable and not constant."""
    try:
        y, slopes = f(x), [(f(x + h * direction) - f(x - h * direction)) / (2 * h) for h in (1e-5, 1e-6)]
        return (y, slopes[0]) if f(x) == y and slopes[0] and np.isclose(*slopes, rtol=1e-6, atol=0) else None
    except Exception:
        return None


def guarded(f):
    def call(x):
        try:
            return f(x) + np.sum(x)
        except Exception:
            return np.sum(x)

    return call


def verdict(f, x, direction, expected, forward):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            y, slope = owlad.jvp(f, (x,), (direction,)) if forward else owlad.value_and_grad(f)(x)
        except owlad.OwladError:
            return "loud"
        except Exception as error:
            return f"UNEXPLAINED {error!r:.100}"
    if any(issubclass(warning.category, owlad.DerivativeWarning) for warning in seen):
        return "loud"
    got = y, slope if forward else np.sum(slope * direction)
    if np.isnan(got[1]):
        return "loud"
    return "right" if np.allclose(got, expected, rtol=1e-5, atol=1e-7) else f"WRONG {got}, not {expected}"


def verdicts(function, forms, rng):
    for form, (x, call) in forms.items():

        def f(x, call=call):
            return number(call(function, x.copy()))

        direction = rng.uniform(0.5, 1, x.shape)
        if (expected := reference(f, x, direction)) is not None:
            yield f"{form}: {verdict(f, x, direction, expected, rng.integers(2))}"
            expected = np.add(expected, (x.sum(), direction.sum()))
            yield f"{form} in a try: {verdict(guarded(f), x, direction, expected, rng.integers(2))}"


def main(seed, count, pattern=""):
    rng, found = np.random.default_rng(seed), [entry for entry in functions() if re.search(pattern, entry[0])]
    warnings.simplefilter("ignore")
    for k in rng.choice(len(found), count, replace=False) if count else range(len(found)):
        name, function, forms = found[k]
        print(name, flush=True)
        with contextlib.redirect_stdout(io.StringIO()):
            lines = list(verdicts(function, forms, rng))
        print(*(f"  {name} {line}" for line in lines), sep="\n", end="\n" if lines else "", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
