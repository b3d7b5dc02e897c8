"""Notice when a function draws random numbers, or reads a clock, since a graph would repeat what it got."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.tracing.constants.keys import constant_key

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence, random.Random)

_CLOCKS = frozenset({"now", "utcnow", "today", "urandom", "SystemRandom"})


def _state(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return None
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return constant_key(generator.get_state(legacy=False))
    source = getattr(generator, "bit_generator", generator)
    return constant_key(source.state), getattr(getattr(source, "seed_seq", None), "n_children_spawned", 0)


def random_states(generators: Sequence[Any]) -> list[Any]:
    """The states of NumPy's and Python's global generators, and of `generators`."""
    return [constant_key(np.random.get_state(legacy=False)), random.getstate(), *map(_state, generators)]


def makes_generators(x: Any) -> bool:
    """Whether `x` makes a generator, which it seeds from the operating system if it is given no seed."""
    return x is np.random.default_rng or (isinstance(x, type) and issubclass(x, GENERATORS))


def is_unrepeatable(x: Any) -> bool:
    """Whether `x`, which belongs to the standard library, gives the time or the operating system's entropy."""
    if isinstance(x, random.SystemRandom):
        return True
    return callable(x) and (
        getattr(x, "__module__", None) in ("time", "secrets", "uuid") or getattr(x, "__name__", None) in _CLOCKS
    )
