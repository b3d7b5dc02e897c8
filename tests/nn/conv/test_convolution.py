"""Convolution and pooling, against plain loops and PyTorch."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import owlad
from owlad import nn
from owlad.nn.conv import windows
from tests.nn import reference

close = partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-11, strict=True)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


@st.composite
def geometries(draw):
    rank = draw(st.integers(1, 3))

    def each(least, most):
        return draw(st.tuples(*[st.integers(least, most)] * rank))

    size, taps, stride, dilation = each(1, (9, 6, 4)[rank - 1]), each(1, 3), each(1, 3), each(1, 3)
    padding = draw(st.sampled_from(["same", "valid", 1, list(zip(each(0, 3), each(0, 3), strict=True))]))
    stride = draw(st.sampled_from([1, stride]))
    return rank, size, taps, stride, dilation, padding, draw(st.sampled_from([1, 500, 1 << 20]))


def blocks_of(size):
    return mock.patch.multiple(windows, BLOCK_BYTES=size, MIN_BLOCK_WINDOWS=1)


def fits(size, taps, stride, dilation, padding):
    pairs = reference.margins(size, taps, np.broadcast_to(stride, len(size)), dilation, padding)
    return np.all((np.array(taps) - 1) * dilation < np.add(size, np.sum(pairs, axis=1)))


def assert_multilinear(ours, theirs, *args):
    """The value is the loop's, and each gradient is the adjoint of the loop in that argument."""
    y, pullback = owlad.vjp(ours, *args)
    close(y, theirs(*args))
    seed = normal(*y.shape, seed=1)
    for i, gradient in enumerate(pullback(seed)):
        step = normal(*gradient.shape, seed=2)
        close(np.vdot(gradient, step), np.vdot(seed, theirs(*args[:i], step, *args[i + 1 :])))


@given(geometries(), st.integers(1, 3), st.sampled_from([1, 3, 8]))
def test_conv_against_loops(geometry, groups, channels):
    rank, size, taps, stride, dilation, padding, block = geometry
    assume(fits(size, taps, stride, dilation, padding))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    x, kernel = normal(2, *size, groups * channels), normal(*taps, channels, 2 * groups)
    with blocks_of(block):
        assert_multilinear(
            partial(getattr(nn, f"conv{rank}d"), **options), partial(reference.conv, **options), x, kernel
        )
    if groups == 1:
        dilated = getattr(nn, f"dilated_conv{rank}d")(x, kernel, stride, dilation, padding)
        close(dilated, reference.conv(x, kernel, **options))


@given(geometries(), st.sampled_from(["same", "valid"]))
def test_transpose_conv_against_loops(geometry, padding):
    rank, size, taps, stride, _, _, block = geometry
    ours, theirs = getattr(nn, f"transpose_conv{rank}d"), reference.transpose_conv
    x, kernel = normal(2, *np.minimum(size, 3), 3), normal(*taps, 3, 2)
    with blocks_of(block):
        assert_multilinear(*(partial(f, stride=stride, padding=padding) for f in (ours, theirs)), x, kernel)


@given(geometries())
def test_pooling_against_loops(geometry):
    rank, size, taps, stride, _, padding, block = geometry
    if not isinstance(padding, str):
        padding = np.minimum(padding, np.subtract(taps, 1)[:, None] * [1, 1]).tolist()
    assume(fits(size, taps, stride, (1,) * rank, padding))
    x, options = normal(2, *size, 3) - 5, {"window": taps, "stride": stride, "padding": padding}
    with blocks_of(block):
        assert_multilinear(
            partial(getattr(nn, f"avg_pool{rank}d"), **options), partial(reference.pool, np.mean, **options), x
        )
        y, pullback = owlad.vjp(partial(getattr(nn, f"max_pool{rank}d"), **options), x)
    close(y, reference.pool(np.max, x, **options))
    seed, step = normal(*y.shape, seed=1), normal(*x.shape, seed=2)
    # Complex numbers are ordered by their real parts, so the imaginary part follows the winner.
    close(np.vdot(pullback(seed)[0], step), np.vdot(seed, reference.pool(np.max, x + 1j * step, **options).imag))


@pytest.mark.parametrize("value", [0.0, -np.inf])
def test_a_tie_goes_to_the_first_real_cell(value):
    y, pullback = owlad.vjp(lambda x: nn.max_pool2d(x, 3, 2, 1), np.full((1, 3, 3, 1), value))
    assert np.all(y == value)
    assert pullback(np.ones_like(y))[0][0, :, :, 0].tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 0]]


def test_max_pool_keeps_nan_and_spares_the_losers():
    assert np.isnan(nn.max_pool1d(np.array([1, np.nan, 2]).reshape(1, 3, 1), 3)).all()
    gradient = owlad.grad(lambda x: nn.max_pool1d(np.sqrt(x), 2).sum())(np.array([0.0, 4.0]).reshape(1, 2, 1))
    assert gradient.ravel().tolist() == [0, 0.25]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_against_pytorch(rank, dtype):
    torch = pytest.importorskip("torch")
    spatial, size = range(rank), (7, 6, 5)[:rank]
    kernel = normal(*(3, 2, 2)[:rank], 4, 6).astype(dtype)
    cases = [
        ("conv", 8, (rank + 1, rank, *spatial), {"stride": 2, "padding": 1, "dilation": 2, "groups": 2}, {}),
        ("conv_transpose", 4, (rank, rank + 1, *spatial), {"stride": 3, "padding": 1, "dilation": 2, "groups": 2}, {}),
        ("max_pool", 2, None, {"stride": 2, "padding": 1}, {}),
        ("avg_pool", 2, None, {"stride": 2, "padding": 1}, {"count_include_pad": False}),
    ]
    for name, channels, order, options, extra in cases:
        ours = getattr(nn, f"{name.replace('conv_transpose', 'transpose_conv')}{rank}d")
        x = normal(2, *size, channels).astype(dtype)
        args = (x, kernel) if order else (x,)
        y, pullback = owlad.vjp(partial(ours, **options, **({} if order else {"window": 3})), *args)
        seed, tensors = normal(*y.shape).astype(dtype), [torch.tensor(a, requires_grad=True) for a in args]
        theirs = getattr(torch.nn.functional, f"{name}{rank}d")(
            tensors[0].movedim(-1, 1), tensors[1].permute(order) if order else 3, **options, **extra
        ).movedim(1, -1)
        expected = [theirs, *torch.autograd.grad(theirs, tensors, torch.tensor(seed))]
        for got, tensor in zip([y, *pullback(seed)], expected, strict=True):
            close(got, tensor.detach().numpy(), atol=300 * np.finfo(dtype).eps)


def test_the_same_bits_with_any_number_of_threads(allow_threads):
    gradient = owlad.grad(lambda x, w: np.sum(nn.conv2d(nn.conv2d(x, w), w, 2) ** 2), (0, 1))
    runs = []
    for count in (1, 2, 3):
        allow_threads(count)
        with blocks_of(5000):
            runs.append([g.tobytes() for g in gradient(normal(9, 12, 12, 4), normal(3, 3, 4, 4))])
    assert runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize("shape", [(64, 32, 32, 8), (1, 256, 256, 8)])
def test_scratch_memory_is_bounded_by_blocks(shape, peak_bytes, allow_threads):
    allow_threads(1)
    x, kernel = normal(*shape), normal(5, 5, 8, 2)
    _, peak = peak_bytes(owlad.grad(lambda x, w: nn.conv2d(x, w).sum(), (0, 1)), x, kernel)
    assert peak < 5 * x.nbytes  # All the windows would take 25 times.


def test_empty_batches_integers_and_views():
    kernel = normal(3, 2, 4)
    for stride in (1, 2):
        dx, dw = owlad.grad(lambda x, w, s=stride: nn.conv1d(x, w, s).sum(), (0, 1))(np.ones((0, 5, 2)), kernel)
        assert dx.shape == (0, 5, 2)
        close(dw, np.zeros_like(kernel))
    assert nn.max_pool1d(np.ones((0, 4, 2)), 2).shape == nn.avg_pool1d(np.ones((0, 4, 2)), 2).shape == (0, 2, 2)
    assert owlad.vmap(lambda x: nn.conv1d(x, kernel))(np.ones((0, 1, 5, 2))).shape == (0, 1, 5, 4)
    x = np.arange(20).reshape(2, 5, 2).T[:, ::-1]
    close(nn.conv1d(x.tolist(), kernel), reference.conv(x * 1.0, kernel))
    close(nn.conv1d(x * 1.0, kernel[::-1]), reference.conv(x * 1.0, kernel[::-1]))


def test_results_share_no_memory():
    x = normal(1, 1, 1, 2)
    for y in (nn.max_pool2d(x, 1), nn.avg_pool2d(x, 1), nn.upsampling2d(x, 1), nn.upsampling2d(x, 2), nn.pad(x, 0)):
        assert y.flags.writeable
        assert not np.shares_memory(x, y)


X, W = np.ones((2, 5, 6, 4)), np.ones((3, 3, 4, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.conv2d(X[0], W), r"conv2d: x must be \(batch, height, width, channels\).*\(5, 6, 4\)"),
        (lambda: nn.conv2d(X, W[0]), r"4 axes.*\(height, width, in, out\) has shape \(3, 4, 6\)"),
        (lambda: nn.conv2d(X, W.mT), r"channels.*\(2, 5, 6, 4\).*\(3, 3, 6, 4\)"),
        (lambda: nn.transpose_conv2d(X, W.mT), "transpose_conv2d: the input channels"),
        (lambda: nn.conv2d(X, W[:, :, :1], groups=4), "groups must divide"),
        (lambda: nn.conv2d(X, W, stride=0), "stride must be at least 1"),
        (lambda: nn.conv2d(X, W, stride=1.5), "stride must be a constant integer"),
        (lambda: nn.conv2d(X, W, stride=(1, 1, 1)), "one for each of"),
        (lambda: nn.dilated_conv2d(X, W, rate=3, padding="valid"), r"spans \(7, 7\).*padded input, \(5, 6\)"),
        (lambda: nn.conv2d(X, W, padding="full"), "padding must be"),
        (lambda: nn.conv2d(X, W, padding=-1), "padding must be"),
        (lambda: nn.conv2d(X * 1j, W), "real arrays"),
        (lambda: nn.transpose_conv2d(X, W, padding=4), "no output is left"),
        (lambda: nn.max_pool2d(X, 6), "max_pool2d: the window spans"),
        (lambda: nn.avg_pool2d(X, 2, padding=2), "holds no cell"),
        (lambda: nn.upsampling2d(X, 0), "size must be at least 1"),
        (lambda: nn.pad(X, [(1, 1), (2, 2)]), r"a pair for each axis.*\(2, 5, 6, 4\)"),
        (lambda: nn.pad(X, -1), "0 or more"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()
