"""The forms of `scipy.ndimage`, against SciPy across their options."""

import numpy as np
import pytest
import scipy.ndimage as sn

import owlad
from owlad.errors import TracingError, UnsupportedError
from owlad.scipy import ndimage
from tests.scipy.agreement import agrees, needs_scipy, random

MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap"]
all_modes = pytest.mark.parametrize("mode", MODES)
IMAGE = random(5, 4)


@all_modes
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_filters_with_weights(name, mode):
    def along_one(f, x, w, cval):
        return [f(x, w[:n], axis, None, mode, cval, origin) for n, axis, origin in [(3, 0, 1), (4, 1, -2), (11, 1, 0)]]

    def over_all(f, x, w, cval):
        return [f(x, w, None, mode, cval), f(x, w.T, None, mode, cval, (1, -1)), f(x[0], w[0], None, mode, cval, -1)]

    agrees(getattr(sn, f"{name}1d"), along_one, IMAGE, random(11), 0.7)
    agrees(getattr(sn, name), over_all, IMAGE, random(2, 3), 0.7)


@pytest.mark.parametrize("original", [sn.convolve, sn.correlate])
def test_complex_filters(original):
    agrees(original, lambda f, x, w: [f(x, w), f(x.real, w), f(x, w.real)], IMAGE + 1j, random(2, 3, dtype=complex))


@all_modes
@pytest.mark.parametrize(
    ("original", "calls"),
    [
        (sn.sobel, [{}, {"axis": 0}]),
        (sn.prewitt, [{"axis": 0}]),
        (sn.laplace, [{}]),
        (sn.uniform_filter1d, [{"size": 4, "axis": 0, "origin": 1}, {"size": 11}]),
        (sn.uniform_filter, [{}, {"size": (1, 2), "origin": (0, -1)}, {"axes": 0}]),
    ],
)
def test_fixed_filters(original, calls, mode):
    agrees(original, lambda f, x, cval: [f(x, mode=mode, cval=cval, **options) for options in calls], IMAGE, 0.7)


@pytest.mark.parametrize("mode", MODES[:5])
@pytest.mark.parametrize(
    ("original", "call"),
    [
        (sn.gaussian_filter1d, lambda f, x, s, **kw: [f(x, s, 0, order, **kw) for order in range(4)]),
        (sn.gaussian_filter, lambda f, x, s, **kw: [f(x, s, **kw), f(x, [0, s], (1, 2), truncate=2.0, **kw)]),
        (sn.gaussian_filter, lambda f, x, s, **kw: [f(x, [s, 2 * s], radius=(1, 2), **kw), f(x, s, axes=1, **kw)]),
        (sn.gaussian_laplace, lambda f, x, s, **kw: f(x, s, truncate=3.0, **kw)),
        (sn.gaussian_gradient_magnitude, lambda f, x, s, **kw: f(x, (s, 0.5), **kw)),
    ],
)
def test_gaussian_filters(original, call, mode):
    agrees(original, lambda f, x, s, cval: call(f, x, s, mode=mode, cval=cval), IMAGE, 0.8, 0.7)


def test_a_mode_for_each_axis():
    for original in (sn.sobel, sn.laplace, sn.uniform_filter):
        agrees(original, lambda f, x: f(x, mode=["wrap", "nearest"]), IMAGE, order=0)
    for original in (sn.gaussian_filter, sn.gaussian_laplace):
        agrees(original, lambda f, x: f(x, 0.8, mode=["wrap", "nearest"]), IMAGE, order=0)


@needs_scipy(1, 15)
@pytest.mark.parametrize("axes", [(2, 0), (1, 2, 0)])
def test_chosen_axes(axes):
    x, d = random(4, 3, 5), len(axes)
    agrees(sn.convolve, lambda f, x: f(x, random(*(3, 4, 3)[:d]), origin=(1, 0, -1)[:d], axes=axes), x, order=0)
    agrees(sn.laplace, lambda f, x: f(x, axes=axes), x, order=0)
    agrees(sn.gaussian_laplace, lambda f, x: f(x, (0.5, 1, 2)[:d], axes=axes), x, order=0)
    agrees(sn.gaussian_gradient_magnitude, lambda f, x: f(x, 0.8, axes=axes), x, order=0)


def test_the_radius_follows_sigma_in_a_batch_and_in_compiled_code():
    sigmas = np.array([0.0, 0.4, 1.3])
    expected = [sn.gaussian_filter(IMAGE, sigma) for sigma in sigmas]
    np.testing.assert_allclose(owlad.vmap(lambda s: ndimage.gaussian_filter(IMAGE, s))(sigmas), expected)
    compiled = owlad.jit(lambda s: ndimage.gaussian_filter(IMAGE, s))
    np.testing.assert_allclose([compiled(s) for s in sigmas], expected)


def test_output():
    def in_place(f, x):
        y = x.copy()
        return f(y, output=y), y

    agrees(sn.sobel, in_place, IMAGE)
    agrees(sn.sobel, lambda f, x: [f(x), f(x, output=float)], IMAGE.astype(np.float32), order=0, tolerance=1e-6)
    agrees(sn.gaussian_filter, lambda f, s: f(np.eye(3, dtype=int), s, output=float), 0.8)


def test_a_result_never_shares_with_its_input():
    def call(f, x):
        f(x, 0)[0] = 0
        return x

    agrees(sn.gaussian_filter, call, IMAGE)


@all_modes
@pytest.mark.parametrize("order", range(6))
def test_map_coordinates(order, mode):
    def call(f, x, where, cval):
        return f(x, where, None, order, mode, cval), f(x, where, None, order, mode, cval, prefilter=False)

    agrees(sn.map_coordinates, call, IMAGE, 2 + 2 * random(2, 3, 4), 0.7)
    for n in (1, 2, 5):  # Knots, ties and ends, near and far.
        agrees(sn.map_coordinates, call, random(n), np.arange(-100, 100)[None] / 4, 0.7, order=0)


@all_modes
@pytest.mark.parametrize("order", [2, 5])
def test_the_spline_prefilter_and_its_adjoint(order, mode):
    agrees(sn.spline_filter, lambda f, x: f(x, order, mode=mode), random(32, 3))
    matrix = owlad.jacobian(lambda x: ndimage.spline_filter1d(x, order, mode=mode), mode="reverse")(np.ones(32))
    np.testing.assert_allclose(matrix, sn.spline_filter1d(np.eye(32), order, 0, mode=mode), atol=1e-13)


def test_linear_interpolation_has_the_inner_slope_at_both_ends():
    slopes = owlad.grad(lambda c: ndimage.map_coordinates([0.0, 1.0, 3.0], [c], order=1).sum())
    np.testing.assert_array_equal(slopes(np.array([0.0, 2.0, 2.5, np.nan])), [1, 2, 0, 0])


@pytest.mark.parametrize("mode", ["constant", "nearest", "mirror", "grid-wrap"])
@pytest.mark.parametrize(
    ("original", "call"),
    [
        (sn.shift, lambda f, x, m, **kw: [f(x, m[0, :2], **kw), f(x, m[0, 2], order=1, **kw)]),
        (sn.zoom, lambda f, x, m, **kw: [f(x, 1.5, **kw), f(x, (0.2, 2), order=1, **kw)]),
        (sn.affine_transform, lambda f, x, m, **kw: [f(x, m, **kw), f(x, m[:, :2], m[:, 2], (2, 3), **kw)]),
        (sn.affine_transform, lambda f, x, m, **kw: f(x, np.concatenate([m, [[0, 0, 1]]]), **kw)),
        (
            sn.rotate,
            lambda f, x, m, **kw: [f(x, 30 * m[0, 0], **kw), f(x, 90, **kw), f(x, m[1, 1], (0, 1), False, **kw)],
        ),
    ],
)
def test_geometric_transforms(original, call, mode):
    agrees(original, lambda f, x, m: call(f, x, m, mode=mode), IMAGE, np.eye(2, 3) + 0.2 * random(2, 3))


def test_zoom_in_grid_mode():
    agrees(sn.zoom, lambda f, x: f(x, 1.7, mode="reflect", grid_mode=True), IMAGE)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ndimage.convolve(x, [1, 2]), RuntimeError, "must fill 2 axes"),
        (lambda x: ndimage.sobel(x, mode="edge"), RuntimeError, "`mode` must be"),
        (lambda x: ndimage.correlate1d(x, [1, 2], origin=1), ValueError, "from -1 to 0"),
        (lambda x: ndimage.gaussian_filter(x, (1, 2, 3)), RuntimeError, "each of 2 axes"),
        (lambda x: ndimage.gaussian_filter1d(x, -1.0), ValueError, "radius"),
        (lambda x: ndimage.convolve(np.eye(3, dtype=int), x), UnsupportedError, "output=float"),
        (lambda x: ndimage.sobel(x, output=np.zeros(x.shape)), TracingError, "plain NumPy array"),
        (lambda x: ndimage.map_coordinates(x, x), RuntimeError, "5 coordinates"),
        (lambda x: ndimage.map_coordinates(x, x[:2], order=6), RuntimeError, "from 0 to 5"),
        (lambda x: ndimage.median_filter(x, 3), UnsupportedError, r"scipy\.ndimage\.median_filter"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        owlad.jacobian(call)(IMAGE)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_a_weight_of_zero_keeps_a_nan_or_an_infinity_from_spreading(name):
    image, weights = np.arange(30.0).reshape(5, 6), np.array([[0, 1.0, 0], [2, 0, 0], [0, 0, 3]])
    image[1, 1], image[3, 4] = np.nan, np.inf
    theirs, ours = getattr(sn, name), getattr(ndimage, name)
    value, slope = owlad.jvp(lambda k: ours(k * image, weights), (1.0,), (1.0,))
    np.testing.assert_allclose(value, theirs(image, weights))
    finite = np.isfinite(value)
    np.testing.assert_allclose(slope[finite], value[finite])
    in_weights = owlad.grad(lambda w: ours(image, w)[finite].sum())(weights)
    assert in_weights[0, 1] == pytest.approx(theirs(image, weights == 1)[finite].sum())
