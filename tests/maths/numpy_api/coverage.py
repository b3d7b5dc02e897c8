"""Sort NumPy's public functions into classes, and write the table in docs/coverage.md from them.

Run ``python -m tests.maths.numpy_api.coverage`` to bring the page up to date.
"""

from pathlib import Path

import numpy as np

import owlad  # noqa: F401 (fills the registry)
from owlad.tracing.registry import NUMPY, REMEDIES

PAGE = Path(__file__).parents[3] / "docs" / "coverage.md"
HEADING = "## Every function\n"
TABLE_VERSION = "2.4"
"""The release of NumPy that the page lists, and the newest whose names are all classified here."""

MODULES = {"np": np, "np.fft": np.fft, "np.linalg": np.linalg, "np.emath": np.emath}

DIFFERENTIATED = "Differentiated"
CONSTANT = "Piecewise constant"
DESCRIPTIVE = "Reads only the shape, dtype or text"
CONSTRUCTOR = "Makes or converts arrays"
NO_FLOATS = "Takes no float array"
REFUSED = "Refused"

LISTED = {
    CONSTANT: """
        all allclose any argmax argmin argpartition argsort argwhere around array_equal array_equiv bitwise_and
        bitwise_count bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil
        count_nonzero digitize equal fix flatnonzero floor floor_divide gcd greater greater_equal in1d invert isclose
        iscomplex isfinite isin isinf isnan isneginf isposinf isreal ix_ lcm left_shift less less_equal lexsort
        logical_and logical_not logical_or logical_xor matrix_rank nanargmax nanargmin nonzero not_equal
        ravel_multi_index right_shift rint round searchsorted signbit spacing trunc unravel_index
    """,
    DESCRIPTIVE: """
        array2string array_repr array_str can_cast common_type diag_indices_from einsum_path empty_like iscomplexobj
        isfortran isrealobj isscalar iterable may_share_memory min_scalar_type ndim ones_like result_type shape
        shares_memory size tril_indices_from triu_indices_from zeros_like
    """,
    CONSTRUCTOR: """
        arange array asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray empty eye fromfunction
        fromiter full identity ones require tri zeros
    """,
    NO_FLOATS: """
        bartlett base_repr binary_repr blackman broadcast_shapes busday_count busday_offset datetime_as_string
        datetime_data diag_indices fftfreq format_float_positional format_float_scientific from_dlpack frombuffer
        fromfile frompyfunc fromregex fromstring genfromtxt get_include get_printoptions getbufsize geterr geterrcall
        hamming hanning indices info is_busday isdtype isnat issubdtype kaiser load loadtxt mask_indices mintypecode
        nested_iters packbits printoptions promote_types rfftfreq set_printoptions setbufsize seterr seterrcall
        show_config show_runtime test tril_indices triu_indices typename unpackbits
    """,
    REFUSED: "asmatrix bmat",
    DIFFERENTIATED: "row_stack trapz",  # Older names, which call vstack and trapezoid.
}
CLASS_OF = {name: kind for kind, names in LISTED.items() for name in names.split()}


def functions():
    """Each public function, by its full name."""
    found = {f"{prefix}.{name}": getattr(module, name) for prefix, module in MODULES.items() for name in module.__all__}
    found["np.lib.stride_tricks.sliding_window_view"] = np.lib.stride_tricks.sliding_window_view
    return {
        name: f for name, f in sorted(found.items()) if callable(f) and not isinstance(f, type) and "._" not in name
    }


def can_be_overridden(function):
    return isinstance(function, (np.ufunc, type(np.sum)))


def classify(name, function):
    """The class of a function, or None if it is in none."""
    listed = CLASS_OF.get(name.rpartition(".")[2])
    if not can_be_overridden(function) or listed == NO_FLOATS:
        return listed
    if function in NUMPY:
        return listed or DIFFERENTIATED
    return REFUSED if function in REMEDIES else None


def table():
    lines = [
        HEADING,
        f"The names are those of NumPy {TABLE_VERSION}.\n",
        "| Class | Module | Functions |",
        "|---|---|---|",
    ]
    classes = {name: classify(name, function) for name, function in functions().items()}
    for kind in (DIFFERENTIATED, CONSTANT, DESCRIPTIVE, CONSTRUCTOR, NO_FLOATS, REFUSED):
        members = [name.rpartition(".") for name in classes if classes[name] == kind]
        for module in sorted({module for module, _, _ in members}):
            names = " ".join(f"`{name}`" for prefix, _, name in members if prefix == module)
            lines.append(f"| {kind} | `{module}` | {names} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + table(), encoding="utf-8")
