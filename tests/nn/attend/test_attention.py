"""Attention's options in combination, against plain loops and PyTorch."""

import itertools
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import owlad
from owlad import nn
from owlad.nn.attend import tiles
from tests.nn import reference

close = partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-10)


def normal(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def tiled(queries=2, keys=3, entries=12):
    return mock.patch.multiple(tiles, TILE_QUERIES=queries, TILE_KEYS=keys, TILE_ENTRIES=entries, MIN_TILE_SIDE=2)


def drawn_mask(shape, **options):
    """What a seed keeps, which values that are the identity reveal."""
    batch, heads, queries, keys = shape
    v = np.broadcast_to(np.eye(keys), (batch, 1, keys, keys))
    return nn.attention(np.zeros((batch, heads, queries, 1)), np.zeros((batch, 1, keys, 1)), v, **options) != 0


@st.composite
def problems(draw):
    """The differentiated arrays by name, and the other options."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    batch, heads, queries, keys = shape = rng.integers(1, 4), rng.choice([1, 2, 6]), *rng.integers(1, 9, 2)
    divisors = [n for n in (1, 2, 3, 6) if heads % n == 0]

    def broadcast():
        return [n if rng.random() < 0.6 else 1 for n in shape][rng.choice([0, 0, 0, 1, 2, 4]) :]

    def some(choices):
        return {name: value for name, value in choices.items() if rng.random() < 0.35}

    arrays = {
        "q": rng.normal(0, rng.choice([1, 60]), (batch, heads, queries, 3)),
        "k": rng.normal(0, 1, (batch, rng.choice(divisors), keys, 3)),
        "v": rng.normal(0, 1, (batch, rng.choice(divisors), keys, 2)),
    }
    arrays |= some({"bias": rng.normal(0, 1, broadcast()), "sink": rng.normal(0, 1, heads)})
    arrays |= some({"gain": rng.uniform(1, 2, [(), (heads, 1, 1), (batch, 1, 1, 1), (keys,)][rng.integers(4)])})
    options = some({"scale": -0.4, "mask": rng.random(broadcast()) < 0.7, "alibi": True, "alignment": "bottom_right"})
    options |= some({"seq_len_q": rng.integers(0, queries + 1, batch), "seq_len_kv": rng.integers(0, keys + 1, batch)})
    options |= some({"left_bound": rng.integers(0, 5)}) | (
        some({"causal": True}) or some({"right_bound": rng.integers(3)})
    )
    if source := some({"seed": 7}) or some({"dropout_mask": rng.random(broadcast()) < 0.7}):
        options |= {"dropout": 0.3, **source}
    return arrays, options, (rng.integers(1, 5), rng.integers(1, 9), rng.choice([1, 40, 10**5]))


def keywords(names, values, options):
    given = dict(zip(names, values, strict=True)) | options
    if (gain := given.pop("gain", None)) is not None:
        given["score_mod"] = lambda s: gain * np.sin(s / 3)
    return given


@settings(max_examples=150)
@given(problems())
def test_options_in_combination(problem):
    arrays, options, cuts = problem
    args, looped = list(arrays.values()), dict(options)
    if looped.pop("seed", None):
        shape = (*args[0].shape[:3], args[1].shape[2])
        looped["dropout_mask"] = drawn_mask(shape, dropout=0.3, seed=7)

    def ours(*values):
        return nn.attention(**keywords(arrays, values, options), return_stats=True)

    def theirs(*values):
        return reference.attention(**keywords(arrays, values, looped))

    with tiled(*cuts):
        (o, stats), pullback = owlad.vjp(ours, *args)
        do, dstats, *steps = normal(o.shape, stats.shape, *map(np.shape, args))
        gradients, from_o = pullback((do, dstats)), pullback((do, np.zeros_like(stats)))
        saved = nn.attention_backward(o=o, do=do, stats=stats, **keywords(arrays, args, options))
    for got, expected in zip((o, stats), theirs(*args), strict=True):
        close(got, expected)
    total = 0
    for i, (name, gradient, step) in enumerate(zip(arrays, gradients, steps, strict=True)):
        slope = reference.slope(lambda *values: np.concatenate(theirs(*values), axis=-1), args, i, step)
        close(np.vdot(gradient, step), np.vdot(np.concatenate([do, dstats], axis=-1), slope))
        total += slope
        if name != "gain":
            close(getattr(saved, f"d{name}"), from_o[i], strict=True)
    close(np.concatenate(owlad.jvp(ours, args, steps)[1], axis=-1), total)
    assert (saved.dbias is None, saved.dsink is None) == ("bias" not in arrays, "sink" not in arrays)


@settings(max_examples=12)
@given(problems())
def test_options_in_every_mode(problem):
    arrays, options, _ = problem
    arrays["q"] /= np.abs(arrays["q"]).max()
    owlad.check_grads(lambda *values: nn.attention(**keywords(arrays, values, options)), list(arrays.values()), 2)


def test_third_order():
    args = normal((1, 2, 2, 2), (1, 1, 3, 2), (1, 1, 3, 1), (2,), ())
    owlad.check_grads(
        lambda x: nn.attention(*x[:3], sink=x[3], score_mod=lambda s: np.sin(x[4] * s), causal=True), (args,), 3
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("causal", [True, False])
def test_against_pytorch(dtype, causal):
    torch = pytest.importorskip("torch")
    do, *args = normal((2, 4, 300, 8), (2, 4, 300, 8), (2, 2, 260, 8), (2, 2, 260, 8), (4, 300, 260), dtype=dtype)
    args = args[:3] if causal else args
    o, pullback = owlad.vjp(lambda q, k, v, bias=None: nn.attention(q, k, v, bias=bias, causal=causal), *args)
    tensors = [torch.tensor(x, requires_grad=True) for x in args]
    theirs = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=causal, enable_gqa=True)
    expected = [theirs, *torch.autograd.grad(theirs, tensors, torch.tensor(do))]
    for got, tensor in zip([o, *pullback(do)], expected, strict=True):
        close(got, tensor.detach().numpy(), atol=100 * np.finfo(dtype).eps, strict=True)


def squared_gradient(**options):
    return owlad.grad(lambda q, k, v: np.sum(nn.attention(q, k, v, **options) ** 2), (0, 1, 2))


def test_memory_is_linear_at_16384(peak_bytes, allow_threads):
    allow_threads(2)
    q, k, v = normal(*[(1, 1, 16_384, 8)] * 3, dtype=np.float32)
    (dq, _, _), peak = peak_bytes(squared_gradient(causal=True), q, k, v)
    assert peak < 16 << 20  # The scores alone would take 1 GB.
    close(dq[:, :, -1:], squared_gradient()(q[:, :, -1:], k, v)[0], atol=1e-7)


def test_memory_is_linear_with_every_option(peak_bytes, allow_threads):
    allow_threads(1)

    def loss(q, k, v, bias, sink, cap):
        options = {"alibi": True, "left_bound": 900, "causal": True, "dropout": 0.1, "seed": 1, "seq_len_kv": [16_000]}
        return nn.attention(q, k, v, bias=bias, sink=sink, score_mod=lambda s: cap * np.tanh(s), **options).sum()

    args = normal(*[(1, 1, 16_384, 4)] * 3, (16_384,), (1,), (), dtype=np.float32)
    gradients, peak = peak_bytes(owlad.grad(loss, range(6)), *args)
    assert peak < 24 << 20
    assert all(np.isfinite(g).all() and g.any() for g in gradients)


def test_masked_tiles_are_skipped():
    q, seen = np.ones((1, 1, 64, 1)), []

    def counting(scores):
        seen.append(scores.size)
        return scores

    for options in ({"causal": True, "left_bound": 4}, {"mask": np.eye(64, dtype=bool)}, {"seq_len_kv": [8]}):
        seen.clear()
        with tiled(4, 8, 32):
            nn.attention(q, q, q, score_mod=counting, **options)
        trials = 2 + 2 * (2 * 64)  # Two single scores and two strips show that position does not matter.
        assert 64 < sum(seen) - trials < 64 * 9


@pytest.mark.parametrize("heads", [1, 5])
def test_the_same_bits_with_any_number_of_threads(heads, allow_threads):
    def loss(q, k, v, bias):
        return np.sum(nn.attention(q, k, v, bias=bias, causal=True, dropout=0.2, seed=3) ** 2)

    args, runs = normal((1, heads, 60, 4), (1, 1, 60, 4), (1, 1, 60, 4), (60,), dtype=np.float32), set()
    for count in (1, 2, 3, 4):
        allow_threads(count)
        with tiled(8, 32, 1):
            runs.add(tuple(g.tobytes() for g in owlad.grad(loss, range(4))(*args)))
    assert len(runs) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"sink": np.ones(2)}, {"score_mod": np.tanh, "causal": True}])
def test_padding_may_hold_anything(options):
    options = options | {"seq_len_q": [2, 4], "seq_len_kv": [5, 3]}
    clean = normal((2, 2, 4, 3), (2, 1, 5, 3), (2, 1, 5, 3), (2, 2, 4, 3))
    dirty = [x.copy() for x in clean]
    dirty[0][0, :, 2:] = dirty[1][1, :, 3:] = dirty[2][1, :, 3:] = dirty[3][0, :, 2:] = np.nan

    def derivatives(q, k, v, do):
        def first(*qkv):
            o, pullback = owlad.vjp(partial(nn.attention, **options), *qkv)
            return o, *pullback(do)

        values, tangents = owlad.jvp(first, (q, k, v), clean[:3])
        return *values, *tangents

    for got, expected in zip(derivatives(*dirty), derivatives(*clean), strict=True):
        close(got, expected, equal_nan=False)


@pytest.mark.filterwarnings("error")
def test_rows_that_a_bias_masks():
    q, k, v = normal(*[(1, 1, 3, 2)] * 3, dtype=np.float32)
    bias = np.array([[-np.inf], [np.finfo(np.float32).min], [-1e9]], np.float32)
    (o, stats), pullback = owlad.vjp(lambda v: nn.attention(q, k, v, bias=bias, return_stats=True), v)
    assert not o[0, 0, 0].any()
    assert stats[0, 0, 0] == -np.inf
    close(o[0, 0, 1:], [v.mean(axis=(0, 1, 2))] * 2, atol=1e-6)
    close(pullback((np.ones_like(o), np.zeros_like(stats)))[0], np.full(v.shape, 2 / 3), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-36, 1e34])
@pytest.mark.parametrize("score", [-20, 20])
def test_extreme_values_in_float32(unit, score):
    ones = np.ones((1, 1, 2, 1), np.float32)
    close(nn.attention(ones, score * ones, unit * ones) / unit, ones, atol=1e-6)


def test_dropout_is_drawn_from_seed_and_offset():
    shape = 2, 2, 50, 100
    masks = [drawn_mask(shape, dropout=0.25, seed=seed, offset=offset) for seed, offset in [(0, 0), (0, 1), (1, 0)]]
    with tiled(7, 30):
        assert np.array_equal(drawn_mask(shape, dropout=0.25, seed=0), masks[0])
    assert abs(np.mean(masks) - 0.75) < 0.01
    assert np.abs(np.corrcoef(np.reshape(masks, (12, -1))) - np.eye(12)).max() < 0.05


def test_a_parameter_that_only_score_mod_holds():
    q, k, v = normal(*[(1, 2, 5, 3)] * 3)

    def loss(attention, cap):
        o = attention(q, k, v, score_mod=lambda s: cap * np.tanh(s / cap))[0]
        o *= o
        return np.sum(o)

    expected = reference.slope(partial(loss, reference.attention), [1.5], 0, 1.0)
    close(owlad.grad(partial(loss, partial(nn.attention, return_stats=True)))(1.5), expected)


def test_score_mod_may_be_undefined_under_the_mask():
    q, k = np.ones((1, 1, 2, 1)), np.array([1.0, 4.0, 0.0]).reshape(1, 1, 3, 1)
    with np.errstate(all="ignore"):
        got = squared_gradient(score_mod=np.log, mask=[True, True, False])(q, k, k)
    close(got[1].ravel(), [*squared_gradient(score_mod=np.log)(q, k[:, :, :2], k[:, :, :2])[1].ravel(), 0])


def clipped_in_place(scores):
    scores *= 2
    scores[scores > 1] = 1
    return scores


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"bias": np.where(np.tri(4, 5, -1), 0, -np.inf), "sink": [-np.inf, 900.0]},
        {"score_mod": lambda s: np.where(s > 0, s, -np.inf)},
        {"score_mod": lambda s: np.zeros(s.shape)},
        {"score_mod": clipped_in_place},
    ],
)
def test_awkward_options_at_second_order(options):
    owlad.check_grads(partial(nn.attention, **options), normal((1, 2, 4, 3), (1, 1, 5, 3), (1, 1, 5, 2)))


def test_backward_has_derivatives_in_what_was_saved():
    q, k, v, *saved = normal((2, 1, 3, 2), (2, 1, 4, 2), (2, 1, 4, 2), (2, 1, 3, 2), (2, 1, 3, 2), (2, 1, 3, 1), (1,))

    def f(o, do, stats, sink):
        gradients = nn.attention_backward(q, k, v, o, do, stats, sink=sink, seq_len_q=[3, 2])
        return gradients.dk, gradients.dsink

    owlad.check_grads(f, saved)


def test_a_hidden_parameter_is_refused():
    def loss(gain):
        gains = itertools.repeat(gain)
        return nn.attention(Q, K, K, score_mod=lambda s: s * next(gains)).sum()

    with pytest.raises(owlad.OwladError, match="out of owlad's reach"):
        owlad.grad(loss)(2.0)


def test_vmap_over_lengths_masks_and_seeds():
    q, k, v = normal(*[(2, 2, 4, 3)] * 3)

    def f(lengths, mask, seed):
        return squared_gradient(seq_len_kv=lengths, mask=mask, dropout=0.5, seed=seed)(q, k, v)[1]

    stacks = np.array([[4, 2], [0, 3], [1, 1]]), normal((3, 4, 4))[0] > -1, np.arange(3)
    close(owlad.vmap(f)(*stacks), list(map(f, *stacks)))


@pytest.mark.parametrize("shape", [(0, 3, 4, 2), (2, 0, 4, 2), (2, 3, 0, 2), (2, 3, 4, 0)])
@pytest.mark.parametrize("options", [{}, {"score_mod": np.sin, "causal": True}])
def test_empty_axes(shape, options):
    batch, queries, keys, width = shape
    args = normal((batch, 2, queries, width), (batch, 1, keys, width), (batch, 1, keys, 3))
    close(nn.attention(*args, **options), reference.attention(*args, scale=1, **options)[0], strict=True)
    assert [g.shape for g in squared_gradient(**options)(*args)] == [x.shape for x in args]


Q, K = np.ones((2, 4, 3, 5)), np.ones((2, 2, 6, 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"q": Q[0]}, r"4 axes.*\(B, Hq, Sq, D\).*\(4, 3, 5\)"),
        ({"k": K[..., :4]}, "differ"),
        ({"q": Q[:, :3]}, r"must divide Hq.*\(2, 3, 3, 5\)"),
        ({"bias": np.ones((6, 3))}, r"\(6, 3\).*\(2, 4, 3, 6\)"),
        ({"bias": np.ones(6, bool)}, "as `mask`"),
        ({"mask": np.ones(6)}, "boolean"),
        ({"causal": True, "right_bound": 2}, "conflicts"),
        ({"left_bound": -1}, "at least 0"),
        ({"alignment": "top_right"}, "'top_left' or 'bottom_right'"),
        ({"seq_len_q": [3, 4]}, "from 0 to 3.*one is 4"),
        ({"seq_len_kv": [-1, 4]}, "from 0 to 6.*one is -1"),
        ({"seq_len_kv": [1, 2, 3]}, r"must be \(B,\)"),
        ({"seq_len_kv": [1.5, 2]}, "must be integers"),
        ({"dropout": 1.0, "seed": 0}, r"\[0, 1\)"),
        ({"dropout": 0.5}, "needs an integer `seed`"),
        ({"dropout": 0.5, "seed": 0.5}, "one integer"),
        ({"dropout": 0.5, "seed": 0, "dropout_mask": True}, "conflict"),
        ({"sink": np.ones(2)}, r"sink must be \(Hq,\)"),
        ({"scale": np.nan}, "finite"),
        ({"score_mod": np.sum}, "elementwise"),
        ({"score_mod": 2.0}, "must be a function"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(owlad.OwladError, match=message):
        nn.attention(**{"q": Q, "k": K, "v": K} | options)


def test_bad_input_to_backward():
    with pytest.raises(owlad.OwladError, match=r"stats must be \(B, Hq, Sq, 1\)"):
        nn.attention_backward(Q, K, K, Q, Q, Q[..., 0])
    with pytest.raises(owlad.OwladError, match="'casual' is not one of"):
        nn.attention_backward(Q, K, K, Q, Q, Q[..., :1], casual=True)


def distance(s):
    i, j = np.ogrid[: s.shape[-2], : s.shape[-1]]
    return abs(i - j)


@pytest.mark.parametrize(
    "score_mod", [np.tril, lambda s: s - 0.1 * distance(s), lambda s: np.where(distance(s) < 5, s, -np.inf)]
)
def test_score_mod_may_read_positions_from_its_shape(score_mod):
    (x,) = normal((1, 2, 9, 4))
    with tiled():
        found = owlad.value_and_grad(lambda x: np.sum(nn.attention(x, x, x, score_mod=score_mod) ** 2))(x)
    expected = owlad.value_and_grad(lambda x: np.sum((nn.softmax(score_mod(x @ x.mT / 2)) @ x) ** 2))(x)
    close(found[0], expected[0])
    close(found[1], expected[1])


def test_score_mod_may_not_draw_random_numbers():
    (x,), rng = normal((1, 2, 9, 4)), np.random.default_rng(0)
    with pytest.raises(owlad.OwladError, match="two results for the same scores"):
        owlad.grad(lambda x: nn.attention(x, x, x, score_mod=lambda s: s + rng.random(s.shape)).sum())(x)


def test_a_pullback_keeps_the_parameters_that_score_mod_had():
    (x,), p = normal((1, 2, 9, 4)), {"cap": 2.0, "gain": np.ones(1)}
    _, pullback = owlad.vjp(lambda x: nn.attention(x, x, x, score_mod=lambda s: p["cap"] * np.tanh(p["gain"] * s)), x)
    p["cap"], p["gain"][0] = 5.0, 3.0
    close(pullback(x), owlad.vjp(lambda x: nn.softmax(2 * np.tanh(x @ x.mT / 2)) @ x, x)[1](x))


def test_long_doubles_are_masked():
    (x,) = normal((1, 2, 9, 4))
    gradient = owlad.grad(lambda x: np.sum(nn.attention(x, x, x, causal=True, left_bound=3) ** 2))
    close(gradient(x.astype(np.longdouble)), gradient(x))


def test_no_large_mask_outlives_the_call():
    (x,), weights = normal((1, 1, 400, 4)), np.linspace(1, 2, 400)
    tiles._kept_bits.cache_clear()
    o = nn.attention(x, x, x, causal=True, score_mod=lambda s: s * weights)
    assert tiles._kept_bits.cache_info().currsize == 0
    close(o, nn.attention(x, x * weights[:, None], x, causal=True))
