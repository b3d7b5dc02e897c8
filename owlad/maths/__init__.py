"""Owl's vocabulary of array operations. Importing it also teaches NumPy's own names their rules."""

from owlad.former_names import keep_former_names
from owlad.maths.numpy_api import (  # noqa: F401 (importing these registers NumPy's functions)
    apply_along,
    diff_trapezoid,
    einsum,
    emath,
    flip_roll_insert,
    histograms,
    inplace,
    linspace_interp,
    nan_reductions,
    pad,
    pandas,
    polynomials,
    predicates,
    quantiles,
    sets,
    stack_split,
    statistics,
    take_choose,
    ufunc_methods,
    unsupported,
    vector_products,
)
from owlad.maths.ops import (
    convolve,  # noqa: F401
    cumulative,  # noqa: F401
    fft,  # noqa: F401
    minor_ufuncs,  # noqa: F401
    sinc,  # noqa: F401
    sorting,  # noqa: F401
)
from owlad.maths.ops.arithmetic import add, cbrt, div, mul, neg, pow, sqr, sqrt, sub
from owlad.maths.ops.casts import cast
from owlad.maths.ops.comparisons import ceil, floor, round
from owlad.maths.ops.concatenate import concatenate, repeat, split, stack, tile
from owlad.maths.ops.diagonals import diag, diagm, trace, tril, triu
from owlad.maths.ops.matmul import dot, kron, matmul
from owlad.maths.ops.piecewise import abs, max2, min2, relu, signum
from owlad.maths.ops.reductions import l1norm, l2norm, l2norm_sqr, log_sum_exp, mean, softmax, sum
from owlad.maths.ops.shapes import flatten, reshape, swap, transpose
from owlad.maths.ops.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    exp,
    log,
    log2,
    log10,
    sigmoid,
    sin,
    sinh,
    softplus,
    softsign,
    tan,
    tanh,
)
from owlad.maths.owl import (
    add_item,
    add_row,
    clip_by_l2norm,
    clip_by_value,
    cross_entropy,
    get_fancy,
    get_item,
    get_row,
    get_slice,
    init_2d,
    map_by_row,
    of_arrays,
    of_rows,
    set_fancy,
    set_item,
    set_slice,
    to_arrays,
    to_rows,
)
from owlad.maths.special import dawsn

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "add_item",
    "add_row",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cast",
    "cbrt",
    "ceil",
    "clip_by_l2norm",
    "clip_by_value",
    "concatenate",
    "cos",
    "cosh",
    "cross_entropy",
    "dawsn",
    "diag",
    "diagm",
    "div",
    "dot",
    "exp",
    "flatten",
    "floor",
    "get_fancy",
    "get_item",
    "get_row",
    "get_slice",
    "init_2d",
    "kron",
    "l1norm",
    "l2norm",
    "l2norm_sqr",
    "log",
    "log2",
    "log10",
    "log_sum_exp",
    "map_by_row",
    "matmul",
    "max2",
    "mean",
    "min2",
    "mul",
    "neg",
    "of_arrays",
    "of_rows",
    "pow",
    "relu",
    "repeat",
    "reshape",
    "round",
    "set_fancy",
    "set_item",
    "set_slice",
    "sigmoid",
    "signum",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "softsign",
    "split",
    "sqr",
    "sqrt",
    "stack",
    "sub",
    "sum",
    "swap",
    "tan",
    "tanh",
    "tile",
    "to_arrays",
    "to_rows",
    "trace",
    "transpose",
    "tril",
    "triu",
]

# Pickle finds a function by its module and its name, and an op was made in a builder.
for _name in __all__:
    if hasattr(_op := globals()[_name], "spec"):
        _op.__module__, _op.__qualname__ = __name__, _name

keep_former_names(__name__)
