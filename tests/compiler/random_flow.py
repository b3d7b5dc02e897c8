"""Random programs of loops, branches, run-time indices and writes, for any `fori_loop` and `cond`."""

import numpy as np


def plain_fori_loop(lower, upper, body, carry):
    for i in range(lower, upper):
        carry = body(np.int64(i), tuple(np.copy(x) if np.ndim(x) else x for x in carry))
    return carry


def plain_cond(predicate, if_true, if_false, *operands):
    return (if_true if predicate else if_false)(*(np.copy(x) if np.ndim(x) else x for x in operands))


def random_flow(seed, fori_loop, cond, depth=2, blocks=1):
    """A function of three square matrices, a vector of indices and an index, and two sets of arguments for it."""
    n = int(np.random.default_rng(seed).choice([2, 4, 5, 9, 19]))

    def block(seed, depth, a, b, c, picks, i):
        rng, state = np.random.default_rng(seed), [a * 1, b * 1, c * 1]
        for _ in range(rng.integers(1, 5)):
            state = [state[k] for k in rng.permutation(3)]
            steps = NESTED + STRAIGHT if depth and rng.integers(2) else STRAIGHT
            state = list(steps[rng.integers(2 if steps is not STRAIGHT else len(steps))](*state, picks, i, rng, depth))
        return tuple(state)

    def loop(a, b, c, picks, i, rng, depth):
        inner, count = rng.integers(1 << 30), [0, 2, 3, (i + 1) % 3][rng.integers(4)]
        if rng.integers(2):
            return fori_loop(0, count, lambda k, x: (*block(inner, depth - 1, *x[:4], k % n), x[3]), (a, b, c, picks))[
                :3
            ]

        def shuffle(k, x):
            u, v, w = x[:3]
            return [(v, w, u), (v, v, u.T), (u, w, np.tanh(u + w))][inner % 3]

        return fori_loop(0, count, shuffle, (a, b, c))

    def branch(a, b, c, picks, i, rng, depth):
        first, second = rng.integers(1 << 30, size=2)
        other = (lambda *x: block(second, depth - 1, *x)) if second % 2 else (lambda *x: (x[1], x[1], x[0]))
        return cond(a[i, 0] > b[0, i] + 0.01, lambda *x: block(first, depth - 1, *x), other, a, b, c, picks, i)

    def writing(write):
        def step(a, b, c, picks, i, rng, depth):
            a = a * 1
            result = write(a, b, c, picks, i)
            return a, b, c if result is None else result

        return step

    def entry(a, b, c, picks, i):
        a[i, i - 1] = 0.5 * (a[i - 1, i] + b[i, 0])

    def rows(a, b, c, picks, i):
        old = a[i] * 1
        a[i] = a[:, i - 1] * b[i]
        a[:, i] += 0.3 * old
        return np.sin(c + old)

    def rank_one(a, b, c, picks, i):
        a[1:, 1:] -= 0.2 * np.outer(a[1:, 0], a[0, 1:])

    def stencil(a, b, c, picks, i):
        a[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + b[1:-1, :-2])
        a[0] = a[1]
        a[::-1, -1] = a[:, -1] * 0.5

    def old_and_new(a, b, c, picks, i):
        old = np.cos(a.T)
        a[i] = 0.1
        return old * a

    def gathers(a, b, c, picks, i):
        a[picks] = a[picks[::-1], ::-1] * 0.5
        a[picks, i] = b[picks, picks]
        return np.tanh(c + c[:, picks].sum(axis=1))

    def whole(a, b, c, picks, i):
        a += 0.1 * np.sin(b)
        return np.tanh(a @ c) * c[i, i]

    NESTED = [loop, branch]
    STRAIGHT = list(map(writing, [entry, rows, rank_one, stencil, old_and_new, gathers, whole]))

    def f(a, b, c, picks, i):
        state = a, b, c
        for k in range(blocks):
            state = block([seed, k], depth, *state, picks, i)
        return sum(np.sum(np.sin(x + k)) for k, x in enumerate(state)), state

    draw = np.random.default_rng(seed + 1)
    return f, [(*draw.uniform(-1, 1, (3, n, n)), draw.permutation(n)[:3] - n // 2, draw.integers(n)) for _ in range(2)]
