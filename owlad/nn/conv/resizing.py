"""Make images larger, by repeating their cells or by padding them."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import composite
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.indexing import put
from owlad.nn.arguments import array, constant
from owlad.nn.conv.windows import check_images, per_axis


@composite
def upsampling2d(x: Value, size: Any) -> Value:
    """Repeat each cell of x (batch, height, width, channels) `size` times along each spatial axis.

    `size` is an integer, or one for the height and one for the width.

    Examples
    --------
    >>> upsampling2d(np.array([1.0, 2.0]).reshape(1, 1, 2, 1), 2)[0, :, :, 0]
    array([[1., 1., 2., 2.],
           [1., 1., 2., 2.]])
    """
    x = array("upsampling2d", x)
    check_images("upsampling2d", x, 2)
    (batch, height, width, channels), (down, across) = x.shape, per_axis("upsampling2d", "size", size, 2)
    cells = x.reshape((batch, height, 1, width, 1, channels))
    repeated = np.broadcast_to(cells, (batch, height, down, width, across, channels)).copy()
    return repeated.reshape((batch, height * down, width * across, channels))


def _pairs(widths: Any, shape: tuple[int, ...]) -> list[list[int]]:
    try:
        pairs = np.broadcast_to(constant(pack(widths)), (len(shape), 2))
        if pairs.dtype.kind in "iu" and np.all(pairs >= 0):
            return pairs.tolist()
    except ValueError:
        pass
    raise ArgumentError(
        f"pad: widths must be an integer of 0 or more, a (before, after) pair of them, or a pair for each "
        f"axis of x, which has shape {shape}, not {widths!r}."
    )


@composite
def pad(x: Value, widths: Any, value: Value = 0) -> Value:
    """`x` with a border of `value`, which can be differentiated too.

    Parameters
    ----------
    widths
        As in `np.pad`: a (before, after) pair for each axis of `x`, batch and channels included,
        or one pair or one integer for all of them.

    Examples
    --------
    >>> pad([[1.0, 2.0]], [(0, 0), (1, 2)], value=9)
    array([[9., 1., 2., 9., 9.]])
    """
    x, value = array("pad", x), array("pad", value)
    if value.shape or not x.shape:
        raise ShapeError(f"pad: x must be an array and value one number, not shapes {x.shape} and {value.shape}.")
    pairs = _pairs(widths, x.shape)
    fits = value.dtype.kind in "biu" or np.can_cast(value.dtype, x.dtype, "same_kind")
    border = cast(value, x.dtype if fits else np.result_type(x.dtype, value.dtype))
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, pairs, strict=True))
    inside = tuple(slice(before, before + n) for n, (before, _) in zip(x.shape, pairs, strict=True))
    return put(np.broadcast_to(border, shape), [(inside, x)])
