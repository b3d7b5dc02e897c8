"""The neural ops as plain loops, written from their definitions."""

import math

import numpy as np


def distance(a, b, power):
    return np.array([[np.sum(np.abs(p - q) ** power) ** (1 / power) for q in b] for p in a])


def umap_loss(z, positive, negative, a, b, repulsion=1.0):
    def u(i, j):
        return a * np.maximum(np.sum((z[i] - z[j]) ** 2), 1e-8) ** b

    attract = sum(-np.log(np.maximum(1 / (1 + u(i, j)), 1e-6)) for i, j in positive)
    repel = sum(-np.log(np.maximum(u(i, j) / (1 + u(i, j)), 1e-6)) for i, j in negative)
    return attract / len(positive) + repulsion * repel / len(negative)


def margins(size, taps, stride, dilation, padding):
    if padding == "same":
        sides = zip(size, taps, stride, dilation, strict=True)
        totals = [max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in sides]
        return [(total // 2, total - total // 2) for total in totals]
    padding = 0 if padding == "valid" else padding
    return [(padding, padding)] * len(size) if isinstance(padding, int) else padding


def reach(size, taps, stride, dilation, padding):
    """The shape of the output, and (window, tap, cell) for each tap that is not in the padding."""
    stride, dilation = (np.broadcast_to(n, len(size)) for n in (stride, dilation))
    before, after = np.transpose(margins(size, taps, stride, dilation, padding))
    count = tuple((size + before + after - (np.array(taps) - 1) * dilation - 1) // stride + 1)
    triples = [(o, t, o * stride + t * dilation - before) for o in np.ndindex(count) for t in np.ndindex(taps)]
    return count, [(o, t, tuple(i)) for o, t, i in triples if np.all((i >= 0) & (i < size))]


def block_diagonal(kernel, groups):
    """The kernel without groups that does the same."""
    *taps, inputs, outputs = kernel.shape
    full, width = np.zeros((*taps, inputs * groups, outputs), kernel.dtype), outputs // groups
    for g in range(groups):
        full[..., g * inputs : (g + 1) * inputs, g * width : (g + 1) * width] = kernel[..., g * width : (g + 1) * width]
    return full


def conv(x, kernel, stride=1, padding="same", dilation=1, groups=1):
    count, triples = reach(x.shape[1:-1], kernel.shape[:-2], stride, dilation, padding)
    y, kernel = np.zeros((len(x), *count, kernel.shape[-1]), x.dtype), block_diagonal(kernel, groups)
    for o, t, i in triples:
        y[:, *o] += x[:, *i] @ kernel[t]
    return y


def transpose_conv(x, kernel, stride=1, padding="same"):
    taps, size = kernel.shape[:-2], np.multiply(x.shape[1:-1], stride)
    if padding == "valid":
        size += np.maximum(np.subtract(taps, stride), 0)
    y = np.zeros((len(x), *size, kernel.shape[-1]), x.dtype)
    for o, t, i in reach(tuple(size), taps, stride, 1, padding)[1]:
        y[:, *i] += x[:, *o] @ kernel[t]
    return y


def pool(reduce, x, window, stride=None, padding="valid"):
    taps = tuple(np.broadcast_to(window, x.ndim - 2))
    count, triples = reach(x.shape[1:-1], taps, taps if stride is None else stride, 1, padding)
    pools = [reduce(np.stack([x[:, *i] for p, _, i in triples if p == o]), axis=0) for o in np.ndindex(count)]
    return np.stack(pools, axis=1).reshape(len(x), *count, x.shape[-1])


def alibi_slopes(heads):
    n = 2 ** math.floor(math.log2(heads))
    return ([2 ** (-8 * t / n) for t in range(1, n + 1)] + [2 ** (-4 * t / n) for t in range(1, 2 * n, 2)])[:heads]


def attention(q, k, v, *, scale=None, bias=0.0, mask=True, dropout=0.0, dropout_mask=True, sink=None, **options):
    """(o, stats), a row at a time. It also runs on complex values, for derivatives by the complex step."""
    (batch, heads, queries, width), keys = q.shape, k.shape[2]
    k, v = (np.repeat(x, heads // x.shape[1], axis=1) for x in (k, v))
    scores = options.get("score_mod", lambda s: s)(q @ k.mT * (width**-0.5 if scale is None else scale)) + bias
    mask, kept = np.broadcast_to(mask, scores.shape), np.broadcast_to(dropout_mask, scores.shape)
    left, right = options.get("left_bound", np.inf), 0 if options.get("causal") else options.get("right_bound", np.inf)
    dtype = np.result_type(scores, v, 0.0 if sink is None else sink)
    o, stats = np.zeros((batch, heads, queries, v.shape[3]), dtype), np.full((batch, heads, queries, 1), -np.inf, dtype)
    for b, h, i in np.ndindex(batch, heads, queries):
        rows, columns = options.get("seq_len_q", [queries] * batch)[b], options.get("seq_len_kv", [keys] * batch)[b]
        d = columns - rows if options.get("alignment") == "bottom_right" else 0
        seen = [j for j in range(columns) if i < rows and i + d - left < j <= i + d + right and mask[b, h, i, j]]
        slope = alibi_slopes(heads)[h] if options.get("alibi") else 0
        logits = np.array([scores[b, h, i, j] + slope * (j - i) for j in seen] + ([] if sink is None else [sink[h]]))
        if len(logits) and (peak := logits.real.max()) != -np.inf:
            e = np.exp(logits - peak)
            stats[b, h, i] = peak + np.log(e.sum())
            o[b, h, i] = (e[: len(seen)] / e.sum() * kept[b, h, i, seen] / (1 - dropout)) @ v[b, h, seen]
    return o, stats


def slope(f, args, position, direction):
    """The derivative of an analytic f along `direction` in one argument, by the complex step."""
    return np.imag(f(*(x + 1e-30j * direction if i == position else x for i, x in enumerate(args)))) * 1e30
