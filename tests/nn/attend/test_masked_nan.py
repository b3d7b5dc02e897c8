"""A NaN or an inf that a mask hides reaches no result, and one that no mask hides is not lost.

The oracle is the same call with ordinary numbers in its place, which test_attention.py holds to plain loops.
"""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings

import owlad
from owlad import nn
from owlad.transforms.trees import flatten
from tests.nn import reference
from tests.nn.attend.test_attention import keywords, normal, problems, tiled

pytestmark = pytest.mark.filterwarnings("error")

KEY = 3
ALL, EARLY = slice(None), slice(KEY)
COLUMN = np.arange(5) != KEY
CAUSAL = np.tri(5, dtype=bool)

# The options, and the rows that they keep from seeing KEY.
MASKS = {
    "mask": ({"mask": COLUMN}, ALL),
    "bias": ({"bias": np.where(COLUMN, 0.3, -np.inf)}, ALL),
    "score_mod": ({"score_mod": lambda s: np.where(COLUMN, np.tanh(s), -np.inf)}, ALL),
    "empty_row": ({"mask": COLUMN & COLUMN[:, None], "sink": np.arange(4.0)}, ALL),
    "empty_row_by_bias": ({"bias": np.where(COLUMN & COLUMN[:, None], 0, -np.inf), "alibi": True}, ALL),
    "dropout": ({"mask": COLUMN, "dropout": 0.3, "seed": 1}, ALL),
    "causal": ({"causal": True}, EARLY),
    "causal_bias": ({"bias": np.where(CAUSAL, 0, -np.inf), "dropout": 0.3, "seed": 1}, EARLY),
    "causal_mask": ({"mask": CAUSAL, "score_mod": np.tanh, "sink": np.arange(4.0)}, EARLY),
    "window": ({"causal": True, "left_bound": 1}, slice(0, None, 2)),
}


def arguments(dtype=np.float64):
    return normal((2, 4, 5, 3), (2, 2, 5, 3), (2, 1, 5, 2), dtype=dtype)


def with_entry(args, names, value):
    """Copies of q, k and v, with `value` at position KEY of those in `names`."""
    args = [x.copy() for x in args]
    for name in names:
        args["qkv".index(name)][:, :, KEY, 0] = value
    return args


def forward(f, steps):
    return lambda *x: owlad.jvp(f, x, steps)[1]


def reverse(f):
    return owlad.grad(lambda *x: sum(np.sum(np.sin(y)) for y in flatten(f(*x))[0]), (0, 1, 2))


def every_mode(f, args, steps):
    along = partial(forward, steps=steps)
    second = [outer(inner(f)) for outer in (along, reverse) for inner in (along, reverse)]
    series = owlad.taylor(lambda t: f(*(x + t * step for x, step in zip(args, steps, strict=True))), 0.0, 3)
    return [g(*args) for g in (f, along(f), reverse(f), *second)], series


def assert_same(got, expected, tolerance=1e-10):
    for a, b in zip(flatten(got)[0], flatten(expected)[0], strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance, equal_nan=False, strict=True)


def attention_rows(name):
    options, rows = MASKS[name]
    return lambda q, k, v: nn.attention(q, k, v, **options)[:, :, rows]


@pytest.mark.parametrize(("names", "value"), [("k", np.nan), ("v", np.nan), ("kv", np.inf)])
@pytest.mark.parametrize("name", MASKS)
def test_every_mode(name, names, value):
    f, clean = attention_rows(name), arguments()
    if name.startswith(("empty_row", "causal")) and names == "kv":
        names = "qkv"
    with tiled(3, 3, 40):
        assert_same(every_mode(f, with_entry(clean, names, value), clean), every_mode(f, clean, clean))


@pytest.mark.parametrize(("name", "value"), [("mask", np.nan), ("causal", np.nan), ("bias", np.inf)])
def test_third_order_and_nan_in_the_tangents(name, value):
    f, clean = attention_rows(name), arguments()

    def third(args, steps):
        return reverse(forward(reverse(f), steps))(*args), reverse(reverse(reverse(f)))(*args)

    dirty = with_entry(clean, "kv", value)
    assert_same(third(dirty, dirty), third(clean, clean))
    assert_same(forward(f, dirty)(*clean), forward(f, clean)(*clean))


@pytest.mark.parametrize("name", ["bias", "causal"])
def test_compiled_and_batched(name):
    f, clean = attention_rows(name), arguments(np.float32)
    dirty = with_entry(clean, "kv", np.nan)

    def both(*args):
        return reverse(f)(*args), forward(reverse(f), clean)(*args)

    compiled = owlad.jit(both, "numpy")
    expected = compiled(*clean)
    assert_same(compiled(*dirty), expected, 1e-4)
    stacked = flatten(owlad.vmap(both)(*map(np.stack, zip(clean, dirty, strict=True))))[0]
    assert_same([y[1] for y in stacked], flatten(expected)[0], 1e-4)


def test_the_other_operands_and_the_saved_statistics():
    def loss(q, k, v, scale, bias, sink, cap):
        options = {"scale": scale, "bias": bias, "sink": sink, "score_mod": lambda s: cap * np.tanh(s / cap)}
        o, stats = nn.attention(q, k, v, mask=COLUMN & COLUMN[:, None], return_stats=True, **options)
        saved = nn.attention_backward(q, k, v, o, o, stats, mask=COLUMN & COLUMN[:, None], **options)
        return np.sum(o**2) + np.sum(stats) + sum(np.sum(g**2) for g in saved)

    clean, others, gradient = arguments(), [0.7, *normal((5, 5), (4,)), 2.0], owlad.grad(loss, range(7))
    assert_same(gradient(*with_entry(clean, "qkv", np.nan), *others), gradient(*clean, *others))


def test_left_padding_with_a_differentiated_scale():
    # Neither the causal mask nor the padding mask alone leaves the first query without keys.
    real = np.arange(5) > 0

    def loss(scale, q, k, v):
        return np.sum(np.sin(nn.attention(q, k, v, scale=scale, mask=real, causal=True)))

    clean = arguments()
    dirty = [np.where(real[:, None], x, np.nan) for x in clean]
    for derivative in (owlad.grad(loss), owlad.grad(owlad.grad(loss))):
        assert_same(derivative(0.7, *dirty), derivative(0.7, *clean))
    assert np.isnan(owlad.grad(loss)(0.7, *with_entry(clean, "q", np.nan)))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bias_that_is_not_finite_for_the_padding(value):
    # Only the keys are masked, so the padded query's own row is NaN. It is not used.
    def f(q, k, bias):
        return nn.attention(q, k, k, bias=bias, mask=COLUMN)[:, :, COLUMN]

    clean = [*arguments()[:2], *normal((5, 5))]
    dirty = [*clean[:2], np.where(COLUMN & COLUMN[:, None], clean[2], value)]
    assert_same(every_mode(f, dirty, clean), every_mode(f, clean, clean))


def test_a_capped_infinite_score_when_compiled_and_batched():
    def slope(key):
        def loss(cap):
            o = nn.attention(
                np.abs(q), np.where(COLUMN[:, None], k, key), v, score_mod=lambda s: cap * np.tanh(s / cap)
            )
            return np.sum(o**2)

        return owlad.grad(loss)

    q, k, v = arguments()
    expected = slope(1e6)(1.5)
    assert_same(owlad.jit(slope(np.inf), "numpy")(1.5), expected)
    assert_same(owlad.vmap(slope(np.inf))(np.full(1, 1.5))[0], expected)


def test_a_huge_masked_value_does_not_overflow():
    f, clean = attention_rows("bias"), arguments(np.float32)
    assert_same(reverse(f)(*with_entry(clean, "kv", 3e38)), reverse(f)(*clean), 1e-5)


def test_a_dropped_value_is_not_used():
    f, clean = partial(nn.attention, dropout=0.5, dropout_mask=COLUMN), arguments()
    assert_same(every_mode(f, with_entry(clean, "v", np.nan), clean), every_mode(f, clean, clean))


@pytest.mark.parametrize("names", ["q", "k", "v"])
def test_a_visible_nan_spoils_its_own_rows_and_no_others(names):
    # Two sequences are packed into one, and the NaN is in the second.
    late, clean = np.arange(5) >= KEY, arguments()
    f, dirty = partial(nn.attention, mask=late == late[:, None]), with_entry(clean, names, np.nan)
    got, expected = (flatten(every_mode(f, args, clean)[0])[0] for args in (dirty, clean))
    assert_same([y[:, :, EARLY] for y in got], [y[:, :, EARLY] for y in expected])
    assert all(np.isnan(y[:, :, KEY:]).any() for y in got)


def test_a_visible_value_spoils_only_its_own_column():
    q, k, v = with_entry(arguments(), "v", np.inf)
    o = nn.attention(q, k, v, causal=True)
    assert np.all(o[:, :, KEY:, 0] == np.inf)
    assert_same(o[..., 1:], nn.attention(q, k, v[..., 1:], causal=True))


@pytest.mark.parametrize("options", [{}, {"score_mod": np.tanh}])
def test_a_visible_infinite_key_that_leaves_its_rows_finite(options):
    q, k, v = arguments()
    f, clean = partial(nn.attention, **options), [np.abs(q) + 0.1, k, v]
    got, expected = (every_mode(f, with_entry(clean, "k", value), clean) for value in (-np.inf, -1e6))
    assert_same(got, expected)


@pytest.mark.parametrize("place", ["bias", "score_mod", "key"])
def test_a_pole_is_not_taken_for_a_mask(place):
    # The weights are p / Σp. Their slope in a p of 0 is not 0, so it may be NaN, but must not be 0.
    def f(p):
        q, k, v = np.ones((1, 1, 1, 1)), np.zeros((1, 1, 3, 1)), np.eye(3)[None, None]
        if place == "key":
            return nn.attention(q, k + np.log(p)[:, None], v)[0, 0, 0, 0]
        logs = np.log(p)
        return nn.attention(q, k, v, **{place: logs if place == "bias" else lambda s: s + logs})[0, 0, 0, 0]

    p, step = np.array([0.3, 0, 0.5]), np.array([0.0, 1, 0])
    with np.errstate(all="ignore"):
        assert np.isnan([owlad.grad(f)(p)[1], owlad.jvp(f, (p,), (step,))[1], owlad.taylor(f, p, 1, step)[1]]).all()


@settings(max_examples=40)
@given(problems())
def test_options_in_combination(problem):
    arrays, options, cuts = problem
    if "scale" in options:
        arrays["scale"] = options.pop("scale")
    clean, rng = list(arrays.values()), np.random.default_rng(0)
    dirty = [
        np.where(rng.random(x.shape) < 0.04, np.nan, x) if name in ("q", "k", "v", "bias") else x
        for name, x in arrays.items()
    ]

    def f(*values):
        return nn.attention(**keywords(arrays, values, options))

    def derivatives(args):
        gradient = owlad.grad(lambda *x: np.sum(np.sin(f(*x)[untouched])), range(len(args)))
        return f(*args)[untouched], gradient(*args), forward(gradient, clean)(*args)

    with tiled(*cuts):
        untouched = np.isfinite(f(*dirty)).all(axis=-1)
        assert_same(derivatives(dirty), derivatives(clean), 1e-8)
        if "dropout" not in options:
            expected = reference.attention(**keywords(arrays, dirty, options))[0]
            np.testing.assert_array_equal(np.isnan(f(*dirty)), np.isnan(expected))
