"""Checks that every rank runs, as ``mpiexec -n R python -m tests.distributed.ranks [name ...]``.

Starting ranks is slow, so one launch runs them all. The first failure ends the job.
"""

import itertools
import sys
from functools import partial

import numpy as np
import pytest

import owlad
from owlad import distributed as dist
from owlad.distributed.communicator import mpi
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError, UnsupportedError
from owlad.transforms import directions
from owlad.transforms.trees import flatten
from tests.distributed.programs import COLLECTIVES, STYLES, program

R, RANK = dist.size(), dist.rank()
CHECKS = {}
BACKENDS = ["numpy", "auto"] if R == 2 else ["numpy"]


def check(function):
    CHECKS[function.__name__] = function
    return function


def draw(*shape, seed=0):
    """The same random array on every rank."""
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def same(got, expected, tolerance=1e-11):
    (got, structure), (expected, expected_structure) = flatten(got), flatten(expected)
    assert structure == expected_structure
    for a, b in zip(got, expected, strict=True):
        assert isinstance(a, (np.ndarray, np.generic))
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


def total(f):
    return lambda *args: np.sum(f(*args))


def along(f, v):
    return lambda x: owlad.jvp(f, (x,), (v,))[1]


def gradient(f):
    """The gradient of the sum of the results. In the twin, that includes the sum over ranks."""
    return owlad.grad(total(f))


def series(f, v):
    return lambda x: owlad.taylor(f, x, 3, v)[2:].sum(axis=0)


def batched(f, v):
    return lambda x: owlad.vmap(f)(np.stack([x, x * v, v])).sum(axis=0)


def transforms(v):
    """Each takes a function to another whose result on a rank is that rank's row of the twin's."""
    return {
        "forward": partial(along, v=v),
        "reverse": lambda f: gradient(lambda x: np.sin(f(x))),
        "Taylor": partial(series, v=v),
        "vmap": partial(batched, v=v),
        "checkpoint": owlad.checkpoint,
    }


def compare(nest, collective, style, comm=None):
    """Hold a nest of transforms, innermost first, to its twin."""
    ranks, rank = dist.size(comm), dist.rank(comm)
    xs, vs = draw(2, ranks, ranks, 2)
    f, twin = program(collective, style, comm)
    for name in nest:
        f, twin = transforms(vs[rank])[name](f), transforms(vs)[name](twin)
    try:
        same(np.asarray(f(xs[rank])), twin(xs)[rank])
    except BaseException as error:
        error.add_note(f"{nest} of {collective}, {style}")
        raise


@check
def values_in_every_dtype():
    for dtype in ["f2", "f4", "f8", "g", "c8", "c16", "i1", "u2", "i4", "i8", "?", ">f8"]:
        xs = np.round(3 * draw(R, R, 3, 2) + 3).astype(dtype)
        xs = xs * (1 + 2j) if xs.dtype.kind == "c" else xs
        for name, (real, plain) in COLLECTIVES.items():
            x = xs[RANK].copy()
            y = real(x, None)
            np.testing.assert_array_equal(y, plain(xs, RANK))
            assert y.dtype.name == ("int64" if dtype == "?" and "reduce" in name else x.dtype.name)
            assert y.flags.writeable and not np.shares_memory(x, y)
            np.testing.assert_array_equal(x, xs[RANK])


@check
def values_in_every_layout():
    xs = draw(R, R, 4)
    layouts = [np.asfortranarray, lambda x: x[::-1, ::2], lambda x: x[:, :0], lambda x: np.broadcast_to(x[0], x.shape)]
    for real, plain in COLLECTIVES.values():
        for layout in layouts:
            same(real(layout(xs[RANK]), None), plain(np.stack([layout(x) for x in xs]), RANK))
    same(dist.all_gather(RANK), np.arange(R))
    same(dist.all_reduce([1.0, RANK]), np.array([R, R * (R - 1) / 2]))
    same(dist.reduce_scatter(np.arange(3.0 * R)), R * np.arange(3.0 * RANK, 3 * RANK + 3))
    assert type(dist.broadcast(RANK + 0.5, root=R - 1)) is np.float64


@check
def first_order():
    # Spinning ranks are dear where they outnumber the cores, so the larger worlds take a sample.
    for name, collective, style in list(itertools.product(transforms(None), COLLECTIVES, STYLES))[
        :: 1 if R == 2 else R
    ]:
        compare([name], collective, style)


@check
def nested_transforms():
    # Worlds of 2, 3 and 4 divide the work, so that between them every pair meets every style.
    rng, names = np.random.default_rng(R), list(transforms(None))
    for *nest, style in list(itertools.product(names, names, STYLES))[R % 3 :: 3]:
        compare(nest, rng.choice(list(COLLECTIVES)), style)


@check
def deep_nests():
    rng = np.random.default_rng(R)
    for style in list(STYLES) * 2:
        compare(rng.choice(list(transforms(None)), rng.integers(3, 5)), rng.choice(list(COLLECTIVES)), style)


@check
def ranks_traced_at_different_levels():
    def mixed(a, b):
        return np.sin(dist.all_reduce(a**2 if RANK else b**3)) * (RANK + 1)

    def twin(a, b):
        return np.sin((R - 1) * a**2 + b**3) * R * (R + 1) / 2

    for outer in (owlad.grad, owlad.diff):
        for inner in (owlad.grad, owlad.diff):

            def derivative(f, outer=outer, inner=inner):
                return outer(lambda a: inner(lambda b: f(a, b))(0.3))(0.4)

            same(dist.all_reduce(derivative(mixed)), derivative(twin))


@check
def single_precision_and_complex():
    for xs in (draw(R, R, 2).astype(np.float32), draw(R, R, 2) + 1j * draw(R, R, 2, seed=1)):
        for collective in COLLECTIVES:
            f, twin = program(collective, "one rank is traced")
            got, expected = (gradient(lambda x, g=g: np.abs(g(x)) ** 2)(x) for g, x in ((f, xs[RANK]), (twin, xs)))
            same(got, expected[RANK], 1e-4 if xs.dtype == np.float32 else 1e-11)


@check
def unused_collectives_keep_their_order():
    def f(x):
        a, b = dist.all_reduce(x), dist.all_reduce(x**2)
        dist.all_reduce(x)
        return 10 * a if RANK else b

    same(owlad.grad(f)(3.0), np.float64(10 * (R - 1) + 6))


@check
def constants_stay_constants():
    def f(x):
        count, mean = int(dist.all_reduce(RANK + 1)), float(dist.all_reduce(2.0)) / R
        return x * count * mean + np.sqrt(dist.all_reduce(0.0))

    for derivative in (owlad.grad(f), owlad.diff(f)):
        same(derivative(1.0), np.float64(R * (R + 1)))
    same(owlad.vmap(f)(np.ones(RANK + 1)), np.full(RANK + 1, R * (R + 1.0)))


@check
def results_can_be_written_to():
    def f(x):
        y = dist.all_gather(x if RANK else 1.0)
        y[0] = x
        return np.sum(y)

    same(owlad.grad(f)(1.0), np.float64(1 + R * (RANK > 0)))


@check
def broadcast_does_not_read_other_ranks():
    with np.errstate(all="ignore"):
        same(owlad.grad(lambda x: dist.broadcast(np.sqrt(x)))(0.0 if RANK else 4.0), np.float64(0 if RANK else R / 4))


@check
def pullbacks_repeat():
    _, pullback = owlad.vjp(lambda x: dist.all_reduce(x**2), 3.0)
    same(pullback(float(RANK)), (np.float64(3 * R * (R - 1)),))
    same(owlad.vmap(pullback)(np.arange(2.0)), (np.array([0, 6.0 * R]),))


@check
def jacobians_of_collectives():
    """Blocks and modes must not follow local sizes, which here differ."""

    def local(r, x):
        return np.sin(x) + np.mean(np.outer(np.ones(1 + 50 * r), x), axis=0)

    def f(x):
        y = dist.all_reduce(local(RANK, x))
        return np.concatenate([y**2, y[:1] * RANK])

    def twin(xs):
        y = sum(local(r, x) for r, x in enumerate(xs))
        return np.stack([np.concatenate([y**2, y[:1] * r]) for r in range(R)])

    xs = draw(R, 20)
    whole = owlad.jacobian(twin)(xs)
    curvature = owlad.hessian(total(twin))(xs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(directions, "BLOCK_ENTRIES", 2000)
        same(owlad.jacobian(f, mode="forward")(xs[RANK]), whole[RANK].sum(axis=1))
        for mode in ("reverse", "auto"):
            same(owlad.jacobian(f, mode=mode)(xs[RANK]), whole.sum(axis=0)[:, RANK])
        same(owlad.hessian(total(f))(xs[RANK]), curvature[RANK].sum(axis=1))
        same(owlad.laplacian(f)(xs[RANK]), owlad.laplacian(lambda d: twin(xs + d)[RANK])(np.zeros(20)))


def squares(params, x, y):
    return np.sum((np.tanh(x @ params["w"]) + params["b"] - y) ** 2) + len(x) * np.abs(params["z"][0]) ** 2


def problem():
    params = {"w": draw(3, 2), "b": 0.5, "z": [np.complex128(1 + 2j), np.ones(2, np.float32), np.array(1.0)]}
    data = draw(11, 3, seed=1), draw(11, 2, seed=2)
    return params, data, [np.split(x, [0, 7, 8][: R - 1])[RANK] for x in data]


@check
def data_parallelism():
    params, data, shard = problem()
    expected = owlad.value_and_grad(squares)(params, *data)
    got = dist.value_and_grad(squares)(params, *shard)
    same(got, expected)
    assert list(map(type, flatten(got)[0])) == list(map(type, flatten(expected)[0]))
    assert all(x.base is None for x in flatten(got)[0])
    assert len(np.unique(dist.all_gather(got[1]["w"]), axis=0)) == 1

    turned = dict(reversed(params.items())) if RANK else params
    (value, aux), gradients = dist.value_and_grad(lambda *a: (squares(*a), RANK), has_aux=True)(turned, *shard)
    same((value, gradients["w"]), (expected[0], expected[1]["w"]))
    assert aux == RANK and list(gradients) == list(turned)

    rows = np.ones((RANK, 2), np.float32)
    got = dist.value_and_grad(lambda w, rows: sum(row @ w for row in rows))(np.ones(2, np.float32), rows)
    same(got, (np.float32(R * (R - 1)), np.full(2, R * (R - 1) / 2, np.float32)))


@check
def data_parallelism_nests():
    params, data, shard = problem()

    def slope(driver, data):
        return lambda w: driver(squares)(params | {"w": w}, *data)[1]["w"]

    w = params["w"]
    for transform in (owlad.jacobian, partial(owlad.jacobian, mode="forward"), partial(series, v=w)):
        got, expected = transform(slope(dist.value_and_grad, shard))(w), transform(slope(owlad.value_and_grad, data))(w)
        # In reverse mode each rank's copy of the result counts, and each gets its own shard's part.
        same(dist.all_reduce(got) / R, expected)


@check
def one_reduction_of_buffers():
    sizes = []

    class Counting(mpi().Intracomm):
        allreduce = allgather = bcast = alltoall = None

        def Allreduce(self, x, *rest):
            sizes.append(x.size)
            super().Allreduce(x, *rest)

    params, _, shard = problem()
    dist.value_and_grad(squares, Counting(mpi().COMM_WORLD))(params, *shard)
    assert sizes == [12]


@check
def shared_directions():
    def wide(p):
        return {"a": np.sin(p[0]) * p[0][::-1] * p[1], "b": p[1] ** 3}

    cases = [(wide, (draw(2, 20), 0.5)), (lambda x: x * np.arange(5.0), 2.0), (np.sin, draw(0)), (np.exp, draw(3) + 1j)]
    for f, x in [*cases, (np.sin, draw(5).astype(np.float32))]:
        for mode in ("auto", "forward", "reverse"):
            same(dist.jacobian(f, mode=mode)(x), owlad.jacobian(f)(x), 1e-6)

    def energy(x, scale=1.0):
        return scale * np.sum(np.sin(x) * x[::-1] ** 2)

    for x in (draw(1), draw(7), draw(2, 3)):
        same(dist.hessian(energy)(x, 2.0), owlad.hessian(energy)(x, 2.0))
        same(along(dist.hessian(energy), x)(x), along(owlad.hessian(energy), x)(x))
        same(owlad.vmap(dist.hessian(energy))(np.stack([x, -x])), owlad.vmap(owlad.hessian(energy))(np.stack([x, -x])))
        same(dist.all_reduce(gradient(dist.hessian(energy))(x)) / R, gradient(owlad.hessian(energy))(x))

    widths = []
    probe = owlad.builders.build_siso(
        "probe", np.copy, lambda cp, ap, at: widths.append(at.level.size) or at, lambda ap, cp, ca: ca
    )
    dist.jacobian(probe, mode="forward")(draw(12))
    assert widths == [12 // R]


@check
def other_communicators():
    world = mpi().COMM_WORLD
    backwards, pair = world.Split(0, -RANK), world.Split(RANK // 2)
    for collective in COLLECTIVES:
        compare(["reverse", "forward"], collective, "one rank is constant", backwards)
        if pair.size == 2:
            compare(["reverse"], collective, "one rank ignores the result", pair)
    same(dist.all_gather(1.0, mpi().COMM_SELF), np.ones(1))
    if R == 4:  # Data is shared along one side of a grid, and directions along the other.
        across = world.Split(RANK % 2)
        jacobian = dist.jacobian(lambda x: dist.all_reduce(x**2 * (pair.rank + 1), pair), across, mode="forward")
        same(jacobian(np.arange(3.0)), np.diag(6 * np.arange(3.0)))
    backwards.Free()
    with pytest.raises(ArgumentError, match="freed"):
        dist.all_reduce(1.0, backwards)


def compiled(f, backend):
    """`f` under jit, with a list that has an entry for each time that its Python has run."""
    runs = []
    return owlad.jit(lambda *args: runs.append(0) or f(*args), backend), runs


@check
def jit_replays_every_collective():
    rng, (xs, vs) = np.random.default_rng(R), draw(2, R, R, 2)
    for i, style in enumerate(list(STYLES) * (2 if R == 2 else 1)):
        f, twin = program(list(COLLECTIVES)[(i + R) % 5], style)
        for name in [*rng.choice(list(transforms(None)), i % 3), "reverse"][: i + 1 - R % 2]:
            f, twin = transforms(vs[RANK])[name](f), transforms(vs)[name](twin)
        fast, runs = compiled(f, "auto" if i == R else "numpy")
        same(np.asarray(fast(xs[RANK])), twin(xs)[RANK])
        same(np.asarray(fast(vs[RANK])), twin(vs)[RANK])
        # One rank replays while the others run Python.
        same(np.asarray((f if RANK else fast)(-xs[RANK])), twin(-xs)[RANK])
        assert len(runs) == 1


@check
def no_pass_removes_or_merges_a_collective():
    def f(x):
        dist.all_reduce(x)
        first, second = dist.all_reduce(x if RANK else 1.0), dist.all_reduce(2 * x if RANK else 1.0)
        return first + 10 * second if RANK else x

    for backend in BACKENDS:
        fast = owlad.jit(f, backend)
        for x in (1.0, 2.0):
            same(fast(x), np.float64(11 + 21 * (R - 1) * x if RANK else x))


@check
def guards_fail_on_one_rank_only():
    def f(x, rows):
        y = np.exp(dist.all_reduce(np.sin(x))) * 2
        y = y**2 if x[0] > 0 else -y
        z = dist.all_gather(y if x[1] > 0 else np.ones(x.shape))
        return np.sum(np.cos(z / 100)) * np.sum(rows)

    signs = [(1, 1), (1, 1), (-1, 1), (1, -1), (-1, 1), (1, 1)]
    for backend in BACKENDS:
        for g in (f, owlad.value_and_grad(f)):
            fast = owlad.jit(g, backend)
            for step, sign in enumerate(signs):
                x = 0.01 + np.abs(draw(R, 600 if backend == "numpy" else 3, seed=step)[RANK]) / 2
                x[:2] *= sign if RANK == 0 else (1, -1)
                rows = np.ones(1 + (step == 5 and RANK == 1))
                same(fast(x, rows), g(x, rows))


@check
def jit_of_the_drivers():
    params, data, shard = problem()
    step, runs = compiled(dist.value_and_grad(squares), "auto")
    curvature = owlad.jit(dist.hessian(lambda x: np.sum(x**3) * x[0]), "numpy")
    for scale in (1.0, 2.0):
        params["w"] = scale * params["w"]
        same(step(params, *shard), owlad.value_and_grad(squares)(params, *data))
        same(curvature(scale * draw(5)), owlad.hessian(lambda x: np.sum(x**3) * x[0])(scale * draw(5)))
    assert len(runs) == 1
    with pytest.raises(ShapeError, match="one value on all ranks"):
        curvature(draw(5) + RANK)


@check
def jit_and_graphs_inside_transforms():
    xs = draw(R, R, 2)
    f, twin = program("all_to_all", "one rank is constant")
    for g in (owlad.jit(f, "numpy"), owlad.trace(f, xs[RANK])):
        same(np.asarray(g(xs[RANK])), twin(xs)[RANK])
        same(gradient(g)(xs[RANK]), gradient(twin)(xs)[RANK])
    summed = owlad.jit(dist.all_reduce, "numpy")
    same(owlad.grad(lambda x: summed(x if RANK else 1.0))(1.0), np.float64(R if RANK else 0))


@check
def source_stands_alone():
    graph, module = owlad.trace(gradient(lambda x: dist.all_gather(x) ** 2), np.ones(2)), {}
    exec(graph.source("numpy", "slope"), module)
    same(module["slope"](np.arange(2.0)), 2 * R * np.arange(2.0))


@check
def replays_check_shapes_too():
    for backend in BACKENDS:
        fast = owlad.jit(lambda x: dist.all_reduce(x, mpi().COMM_WORLD) + 1, backend)
        for n in (2, 3):
            same(fast(np.ones(n)), np.full(n, R + 1.0))
        with pytest.raises(ShapeError, match="disagree"):
            fast(np.ones(3 if RANK else 2))
        same(fast(np.ones(2)), np.full(2, R + 1.0))


@check
def manual_interface():
    def f(x):
        a, b = dist.all_reduce(x), dist.all_reduce(x**2)
        dist.all_reduce(x)
        return 10 * a + b if RANK else b + 5 * a

    same(owlad.tangent(f(owlad.make_forward(3.0, 1.0, owlad.tag()))), np.float64(R * (16 if RANK else 11)))
    x = owlad.make_reverse(3.0, owlad.tag())
    owlad.reverse_prop(1.0, f(x))
    same(owlad.adjval(x), np.float64(16 * R - 5))


@check
def collectives_in_a_users_op():
    copy = owlad.builders.build_siso(
        "copy", np.copy, lambda cp, ap, at: at, lambda ap, cp, ca: dist.all_reduce(ca), effect=True
    )
    same(owlad.grad(lambda x: copy(x) * RANK if RANK else (copy(x), 1.0)[1])(2.0), np.float64(R * (R - 1) / 2))


@check
def bad_input_raises_on_every_rank():
    odd, x = RANK == R - 1, np.ones((R, 2))
    cases = [
        (ShapeError, "disagree", lambda: dist.all_reduce(x.T[0] if odd else x)),
        (ShapeError, rf"rank {R - 1}: .* float32", lambda: dist.all_gather(x.astype("f4") if odd else x)),
        (ShapeError, "disagree", lambda: dist.all_gather(np.ones((2, 3) if odd else (3, 2)))),
        (ShapeError, "divides", lambda: dist.reduce_scatter(np.ones(R + 1))),
        (ShapeError, "divides", lambda: dist.reduce_scatter(1.0)),
        (ShapeError, "invalid", lambda: dist.reduce_scatter(np.ones(R + odd))),
        (ShapeError, "one row for each", lambda: dist.all_to_all(np.ones(2 * R))),
        (ShapeError, "invalid", lambda: owlad.grad(total(dist.all_to_all))(np.ones(R + odd))),
        (ShapeError, "root 1", lambda: dist.broadcast(x, int(odd))),
        (ArgumentError, "root", lambda: dist.broadcast(x, R)),
        (ArgumentError, "root", lambda: dist.broadcast(x, -odd)),
        (ArgumentError, "NoneType", lambda: dist.broadcast(None if odd else x)),
        (ArgumentTypeError, "numbers", lambda: dist.all_reduce("x")),
        (ArgumentError, "all_gather", lambda: (dist.all_gather if odd else dist.all_reduce)(x)),
        (ArgumentError, "reverse mode", lambda: (owlad.grad if odd else owlad.diff)(dist.all_reduce)(1.0)),
        (ArgumentError, "order 3", lambda: owlad.taylor(dist.all_reduce, 1.0, 2 + odd)),
        (ShapeError, "disagree", lambda: owlad.vmap(dist.all_reduce)(np.ones(2 + odd))),
        (ShapeError, r"\(3, 2\)", lambda: dist.value_and_grad(np.sum)(np.ones((2, 3) if odd else (3, 2)))),
        (
            ShapeError,
            r"x\[99\]: float32",
            lambda: dist.value_and_grad(sum)([1.0] * 99 + [np.float32(1) if odd else 1.0]),
        ),
        (ShapeError, "'b'", lambda: dist.value_and_grad(lambda p: 0.0)({"ab"[odd]: 1.0})),
        (ShapeError, "disagree", lambda: dist.hessian(np.sum)(np.ones(2 + odd))),
        (UnsupportedError, "solver", lambda: owlad.solvers.root(lambda x: dist.all_reduce(x) - 1, 0.0)),
        (ShapeError, "one value on all ranks", lambda: dist.jacobian(np.sin)(x + odd)),
        (ShapeError, "disagree", lambda: dist.jacobian(lambda x: x[: 2 + odd])(np.ones(4))),
        (ArgumentError, "must not call collectives", lambda: dist.hessian(lambda x: dist.all_reduce(x**2).sum())(x)),
    ]
    for kind, message, call in cases:
        with pytest.raises(kind, match=message):
            call()
        assert dist.all_reduce(1) == R


if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKS:
        CHECKS[name]()
        if dist.all_reduce(1) == R and RANK == 0:
            print("passed", name, flush=True)
