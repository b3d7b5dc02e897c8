"""The arguments that `scipy.ndimage`'s functions share: the boundary's mode, settings for each axis, and `output`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.core.broadcasting import cast, is_complex
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.numpy_api.pad import pad_axes
from owlad.maths.ops.shapes import as_axis, as_ints
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles

PADDINGS = {
    **{"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"},
    **{"wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant"},
}
"""`np.pad`'s name for each mode."""


class OptionError(ArgumentError, RuntimeError):
    """A bad option, for which `scipy.ndimage` raises RuntimeError."""


def require_mode(name: str, mode: Any) -> None:
    """Refuse what is not the name of a mode."""
    if not isinstance(mode, str) or mode not in PADDINGS:
        raise OptionError(f"{name}: `mode` must be one of {list(PADDINGS)}, not {mode!r}.")


def extended(name: str, x: Value, margins: Sequence[tuple[int, int]], mode: str, cval: Any) -> Value:
    """`x`, continued past both ends of each axis."""
    require_mode(name, mode)
    if PADDINGS[mode] != "constant" and x.size:
        return np.pad(x, margins, PADDINGS[mode])  # type: ignore[call-overload]
    return pad_axes(x, margins, "constant", constant(name, cval, x))


def constant(name: str, cval: Any, x: Value) -> Value:
    """The value that stands outside `x`."""
    cval = doubles(cval)
    if cval.ndim or (is_complex(cval) and not is_complex(x)):
        raise ArgumentError(f"{name}: `cval` must be one number, which is real if the input is.")
    return cval


def chosen_axes(name: str, axes: Any, ndim: int) -> list[int]:
    """The axes to filter, by default all."""
    axes = list(range(ndim)) if axes is None else [as_axis(axis, ndim) for axis in as_ints(axes)]
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"{name}: `axes` must be unique, but are {axes}.")
    return axes


def per_axis(name: str, setting: Any, count: int) -> list[Any]:
    """A setting that is given once, or once for each of `count` axes."""
    if not (isinstance(setting, list | tuple | range) or np.ndim(setting) > 0):
        return [setting] * count
    if len(setting) != count:
        raise OptionError(f"{name}: a sequence must have one item for each of {count} axes, but has {len(setting)}.")
    return list(setting)


def delivered(name: str, result: Value, input: Any, output: Any) -> Value:
    """The result in the dtype that `output` names, by default the input's; or written into `output`."""
    is_array = hasattr(output, "shape") and not isinstance(output, np.dtype | type)
    dtype = as_array(input).dtype if output is None else output.dtype if is_array else np.dtype(output)
    if is_complex(result) and dtype.kind != "c":
        if is_array:
            raise OptionError(f"{name}: the result is complex, so `output` must be too.")
        dtype = np.promote_types(dtype, np.complex64)
    if dtype.kind not in "fc":
        remedy = "It would be rounded. Pass output=float, or cast the input to floats."
        raise unsupported(f"scipy.ndimage.{name}", f"a result of dtype {dtype}", remedy)
    if not is_array:
        return hold(cast(value_of(result), dtype))
    if output.shape != result.shape:
        raise ShapeError(f"{name}: `output` must have shape {result.shape}, not {output.shape}.")
    output[...] = hold(result)
    return output
