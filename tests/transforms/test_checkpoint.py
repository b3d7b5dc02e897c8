"""`checkpoint` gives what the plain function gives, in less memory, or is loud."""

import random
import sys
import types
from dataclasses import dataclass

import numpy as np
import pytest

import owlad
import owlad.numpy as onp
from examples import checkpoint_memory
from owlad import checkpoint
from owlad.errors import TracingError

X = np.array([0.3, -0.7, 1.1])
GAIN = 1.0


@dataclass
class Layer:
    weight: object
    shift: float = 0.0

    def __call__(self, y):
        return np.tanh(self.weight * y + self.shift)


def reads_global(y):
    return np.sin(GAIN * y)


def closure(wrap, x):
    return wrap(lambda y: np.sin(y * x[0]) * x)(x**2)


def captures_only(wrap, x):
    return wrap(lambda: np.exp(x) * x[1])()


def global_variable(wrap, x):
    global GAIN
    GAIN = x[1]
    y = wrap(lambda z: reads_global(z) ** 2)(x)
    GAIN = 1.0
    return y


def attributes(wrap, x):
    layer, y = Layer(x), x
    for i in range(3):
        layer.shift = 0.1 * i
        y = wrap(layer)(y)
        layer.weight = layer.weight * y
    return y


def rebound(wrap, x):
    y, options, scratch, scales = x, {}, np.empty(3), [1.0]
    for i in range(3):
        k, options["shift"], scratch[:] = x[i], i, i + 0.5
        scales.append(i + 2.0)
        y = wrap(lambda z: np.sin(k * z + options["shift"]) * scratch / scales[-1] + i)(y)  # noqa: B023
    return y


def nested(wrap, x):
    def descend(y, depth):
        return wrap(lambda z: descend(descend(z, depth - 1), depth - 1))(y) if depth else np.sin(y * x)

    return descend(x, 2)


def structures(wrap, x):
    out = wrap(lambda d, name, *, n: {"y": [d["a"] ** n, d["a"][0]], "name": name, "n": n, "big": d["a"] > 0})(
        {"a": x}, "text", n=3
    )
    assert out["name"] == "text" and type(out["n"]) is int
    return np.where(out["big"], out["y"][0], out["y"][1])


def writes_argument(wrap, x):
    def update(y, count):
        count += 1
        y[0] = y[1] * y[2]
        return y * count

    y, count = x * 2, np.ones(1)
    return wrap(update)(y, count) + y * count


def writes_container(wrap, x):
    def update(state):
        state["y"] = state["y"] * x
        return np.cos(state["y"])

    state = {"y": np.sin(x)}
    return wrap(update)(state) * state["y"]


def writes_plain(wrap, x):
    def step(y, clock):
        clock += 1
        return np.sin(y * clock)

    clock = np.zeros(1)
    return wrap(step)(wrap(step)(x, clock), clock) * clock


def fills_buffer(wrap, x):
    buffer = onp.zeros(3)

    def fill(y):
        buffer[1] = y[0] ** 2
        return y * buffer

    return wrap(fill)(x) + buffer


def out_of_reach(wrap, x):
    module = types.ModuleType("settings")
    module.gain = x[0]
    return wrap(lambda y: np.sin(y * module.gain))(x)


def returns_object(wrap, x):
    return wrap(lambda y: types.SimpleNamespace(y=np.sin(y)))(x).y


def transforms_inside(wrap, x):
    return wrap(lambda y: owlad.vmap(owlad.grad(lambda s: np.sin(s * x[0])))(y) * owlad.jit(lambda z: z * x)(y))(x)


def inside_transforms(wrap, x):
    return owlad.vmap(owlad.grad(wrap(lambda s: np.sin(s * x[0]))))(x) + owlad.diff(wrap(lambda s: np.exp(s * x)), 3)(
        x[1]
    )


PROGRAMS = [
    *(closure, captures_only, global_variable, attributes, rebound, nested, structures, writes_argument),
    *(writes_container, writes_plain, fills_buffer, out_of_reach, returns_object, transforms_inside, inside_transforms),
]
TRANSFORMS = {
    "grad": owlad.value_and_grad,
    "hessian": owlad.hessian,
    "forward over reverse": lambda f: owlad.jacobian(owlad.grad(f), mode="forward"),
    "reverse over forward": lambda f: owlad.grad(lambda x: owlad.jvp(f, (x,), (X,))[1]),
    "taylor over reverse": lambda f: lambda x: owlad.taylor(owlad.grad(f), x, 4, X),
    "reverse over taylor": lambda f: owlad.grad(lambda x: owlad.taylor(f, x, 4, X)[4]),
    "vmap over reverse": lambda f: lambda x: owlad.vmap(owlad.grad(f))(np.stack([x, 2 * x])),
    "reverse over vmap": lambda f: owlad.grad(lambda x: owlad.vmap(f)(np.stack([x, 2 * x])).prod()),
    "jit": lambda f: lambda x: [(g := owlad.jit(owlad.grad(f), backend="numpy"))(x), g(x / 2)],
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_same_as_without(program, transform):
    got, expected = (
        TRANSFORMS[transform](lambda x, wrap=wrap: np.sum(program(wrap, x) ** 2))(X)
        for wrap in (checkpoint, lambda f: f)
    )
    np.testing.assert_allclose(np.hstack(got), np.hstack(expected), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("program", [closure, global_variable, attributes, rebound, structures, transforms_inside])
def test_recomputes(program):
    runs = []

    def counted(f):
        def g(*args, **kw):
            runs.append(None)
            return f(*args, **kw)

        return checkpoint(g)

    _, pullback = owlad.vjp(lambda x: program(counted, x), X)
    first = len(runs)
    pullback(X)
    assert len(runs) == 2 * first > 0


def test_third_order_and_dtypes():
    owlad.check_grads(lambda x: closure(checkpoint, x), (X,), order=3)
    owlad.check_grads(lambda x: closure(checkpoint, x), (X + 0.5j,))
    assert owlad.grad(lambda x: closure(checkpoint, x).sum())(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("draw", [np.random.default_rng(0).random, np.random.random, random.random])
@pytest.mark.parametrize("transform", ["grad", "reverse over forward", "reverse over taylor"])
def test_random_numbers_are_loud(draw, transform):
    with pytest.raises(TracingError, match="random"):
        TRANSFORMS[transform](checkpoint(lambda x: np.sum(x**2) * draw()))(X)


def test_a_generator_is_loud_where_the_result_hides_it():
    rng = np.random.default_rng(0)
    with pytest.raises(TracingError, match="random"):
        owlad.grad(checkpoint(lambda x: x * rng.random()))(0.0)
    seeded = checkpoint(lambda x: x * np.random.default_rng(1).random())
    assert owlad.grad(seeded)(0.0) == np.random.default_rng(1).random()


def test_state_that_cannot_be_frozen_is_loud(monkeypatch):
    module = sys.modules[__name__]

    def f(x):
        y = checkpoint(lambda z: z * module.GAIN)(x)
        monkeypatch.setattr(module, "GAIN", 2.0)
        return y

    with pytest.raises(TracingError, match="another result"):
        owlad.grad(f)(1.0)


def test_a_value_that_leaves_by_a_side_door_is_loud():
    def f(x):
        log = []
        return checkpoint(lambda z: log.append(z**2) or z)(x) + log[0]

    with pytest.raises(TracingError, match="Return it"):
        owlad.grad(f)(1.0)


def test_memory_example():
    saving, difference = checkpoint_memory.main(steps=400, pendulums=2000)
    assert saving > 6
    assert difference < 1e-13
