"""Find the objects that only Python's cycle collector could free."""

import gc

import numpy as np

import owlad
from owlad.transforms.trees import flatten


def garbage_after(action):
    """The type of each object that `action` leaves in a reference cycle. A first call fills any caches."""
    action()
    enabled, flags = gc.isenabled(), gc.get_debug()
    gc.disable()
    try:
        # With the collector off, all new objects stay in the youngest generation, which is quick to search.
        gc.collect(0)
        action()
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect(0)
        return [type(x).__name__ for x in gc.garbage]
    finally:
        gc.garbage.clear()
        gc.set_debug(flags)
        if enabled:
            gc.enable()


def in_every_mode(record):
    """An action that takes a record of the op table through reverse, forward, batched and Taylor modes."""
    args = record.arguments()

    def loss(*x):
        return sum(np.sum(y.real) for y in flatten(record.f(*x))[0])

    def action():
        gradient = owlad.grad(loss, range(len(args)))
        owlad.jvp(gradient, args, args)
        owlad.vmap(gradient)(*[x[None] for x in args])
        owlad.taylor(lambda t: loss(*[t * x for x in args]), 1.0, 2)

    return action
