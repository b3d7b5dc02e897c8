"""Convolution in 1, 2 and 3 dimensions: strided, dilated, grouped and transposed."""

from typing import Any

from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.nn.arguments import integer, reals
from owlad.nn.conv.ops import third
from owlad.nn.conv.windows import Shape, check_images, extents, layout, margins, per_axis, slide


def _check(name: str, rank: int, x: Value, kernel: Value, groups: Any, transposed: bool) -> int:
    check_images(name, x, rank)
    groups = integer(name, "groups", groups, 1)
    channels = "in, out" if groups == 1 else "in, out / groups" if transposed else "in / groups, out"
    expected = (
        f"x (batch, {layout(rank)}, in) has shape {x.shape}, the kernel ({layout(rank)}, {channels}) "
        f"has shape {kernel.shape}, and groups is {groups}."
    )
    if kernel.ndim != rank + 2 or 0 in kernel.shape[:rank]:
        raise ShapeError(f"{name}: the kernel must have {rank + 2} axes and at least one tap. {expected}")
    if x.shape[-1] != kernel.shape[-2] * (1 if transposed else groups):
        raise ShapeError(f"{name}: the input channels of x and of the kernel do not match. {expected}")
    if kernel.shape[-2 if transposed else -1] % groups:
        raise ShapeError(f"{name}: groups must divide the input and the output channels. {expected}")
    return groups


def _grouped(x: Value, groups: int) -> Value:
    return x.reshape((*x.shape[:-1], groups, x.shape[-1] // groups))


def _ungrouped(x: Value) -> Value:
    return x.reshape((*x.shape[:-2], x.shape[-2] * x.shape[-1]))


@composite
def _conv(
    name: str, rank: int, x: Value, kernel: Value, stride: Any, padding: Any, dilation: Any, groups: int
) -> Value:
    x, kernel = reals(name, x, kernel)
    groups = _check(name, rank, x, kernel, groups, transposed=False)
    stride, dilation = per_axis(name, "stride", stride, rank), per_axis(name, "the dilation rate", dilation, rank)
    windows = slide(name, x.shape, kernel.shape[:rank], stride, dilation, padding)
    return _ungrouped(third(windows, x=_grouped(x, groups), w=_grouped(kernel, groups)))


def _transposed_size(name: str, count: Shape, extent: Shape, stride: Shape, padding: Any) -> Shape:
    """The size of the images whose convolution has `count` outputs."""
    spread = tuple(n * s for n, s in zip(count, stride, strict=True))
    pairs = margins(name, padding, spread, extent, stride)
    overhangs = [e - s - sum(pair) for e, s, pair in zip(extent, stride, pairs, strict=True)]
    return tuple(n + (max(k, 0) if isinstance(padding, str) else k) for n, k in zip(spread, overhangs, strict=True))


@composite
def _transpose_conv(
    name: str, rank: int, x: Value, kernel: Value, stride: Any, padding: Any, dilation: Any, groups: int
) -> Value:
    x, kernel = reals(name, x, kernel)
    groups = _check(name, rank, x, kernel, groups, transposed=True)
    stride, dilation = per_axis(name, "stride", stride, rank), per_axis(name, "dilation", dilation, rank)
    taps = kernel.shape[:rank]
    size = _transposed_size(name, x.shape[1:-1], extents(taps, dilation), stride, padding)
    if min(*size, *x.shape[1:-1]) < 1:
        raise ShapeError(
            f"{name}: no output is left of x (batch, {layout(rank)}, in) of shape {x.shape}, with a kernel of "
            f"shape {kernel.shape} and padding {padding!r}. Use less padding."
        )
    windows = slide(name, (len(x), *size, kernel.shape[-1] * groups), taps, stride, dilation, padding)
    return _ungrouped(third(windows, y=_grouped(x, groups), w=_grouped(kernel.mT, groups)))


def conv1d(
    x: Value, kernel: Value, stride: Any = 1, padding: Any = "same", dilation: Any = 1, groups: int = 1
) -> Value:
    """As `conv2d`, for x (batch, length, in) and a kernel (length, in / groups, out)."""
    return _conv("conv1d", 1, x, kernel, stride, padding, dilation, groups)


def conv2d(
    x: Value, kernel: Value, stride: Any = 1, padding: Any = "same", dilation: Any = 1, groups: int = 1
) -> Value:
    """Cross-correlate images with a kernel: y[b, o] = Σ_t x[b, o·stride + t·dilation − before] · kernel[t].

    Parameters
    ----------
    x : (batch, height, width, in)
    kernel : (height, width, in / groups, out)
    stride, dilation
        An integer, or one for each spatial axis.
    padding
        "same" gives ⌈n / stride⌉ outputs, with the odd cell of padding after; "valid" pads nothing.
        Otherwise an integer, or a (before, after) pair for each spatial axis.
    groups
        Each of this many blocks of output channels reads only its own block of input channels.

    Returns
    -------
    (batch, new height, new width, out)

    Examples
    --------
    >>> import numpy as np
    >>> conv2d(np.ones((1, 2, 3, 1)), np.ones((3, 3, 1, 1)))[0, :, :, 0]
    array([[4., 6., 4.],
           [4., 6., 4.]])
    """
    return _conv("conv2d", 2, x, kernel, stride, padding, dilation, groups)


def conv3d(
    x: Value, kernel: Value, stride: Any = 1, padding: Any = "same", dilation: Any = 1, groups: int = 1
) -> Value:
    """As `conv2d`, for x (batch, depth, height, width, in) and a kernel (depth, height, width, in / groups, out)."""
    return _conv("conv3d", 3, x, kernel, stride, padding, dilation, groups)


def dilated_conv1d(x: Value, kernel: Value, stride: Any = 1, rate: Any = 1, padding: Any = "same") -> Value:
    """`conv1d` with ``dilation=rate``, under Owl's name."""
    return _conv("dilated_conv1d", 1, x, kernel, stride, padding, rate, 1)


def dilated_conv2d(x: Value, kernel: Value, stride: Any = 1, rate: Any = 1, padding: Any = "same") -> Value:
    """`conv2d` with ``dilation=rate``, under Owl's name."""
    return _conv("dilated_conv2d", 2, x, kernel, stride, padding, rate, 1)


def dilated_conv3d(x: Value, kernel: Value, stride: Any = 1, rate: Any = 1, padding: Any = "same") -> Value:
    """`conv3d` with ``dilation=rate``, under Owl's name."""
    return _conv("dilated_conv3d", 3, x, kernel, stride, padding, rate, 1)


def transpose_conv1d(
    x: Value, kernel: Value, stride: Any = 1, padding: Any = "same", *, dilation: Any = 1, groups: int = 1
) -> Value:
    """As `transpose_conv2d`, for x (batch, length, in) and a kernel (length, in, out)."""
    return _transpose_conv("transpose_conv1d", 1, x, kernel, stride, padding, dilation, groups)


def transpose_conv2d(
    x: Value, kernel: Value, stride: Any = 1, padding: Any = "same", *, dilation: Any = 1, groups: int = 1
) -> Value:
    """The adjoint of `conv2d` in its input, with the kernel's last two axes swapped.

    Parameters
    ----------
    x : (batch, height, width, in)
    kernel : (height, width, in, out / groups)
    padding
        That of the convolution. For a kernel that spans k cells, an axis of n becomes n·stride
        ("same"), n·stride + max(k − stride, 0) ("valid"), or (n − 1)·stride + k − before − after.

    Examples
    --------
    >>> import numpy as np
    >>> transpose_conv2d(np.ones((1, 4, 5, 3)), np.ones((3, 3, 3, 2)), stride=2).shape
    (1, 8, 10, 2)
    """
    return _transpose_conv("transpose_conv2d", 2, x, kernel, stride, padding, dilation, groups)


def transpose_conv3d(
    x: Value, kernel: Value, stride: Any = 1, padding: Any = "same", *, dilation: Any = 1, groups: int = 1
) -> Value:
    """As `transpose_conv2d`, for x (batch, depth, height, width, in) and a kernel (depth, height, width, in, out)."""
    return _transpose_conv("transpose_conv3d", 3, x, kernel, stride, padding, dilation, groups)
