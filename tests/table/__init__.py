"""The op test table. Each module of this package lists `RECORDS`, and `test_ops` runs them all."""

import importlib
import pkgutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Record:
    """A function, a reference for its value, and sample inputs.

    Each sample is a tuple of arguments, all differentiated. An argument is a value, a shape (a
    tuple, drawn uniformly from `domain`), or a function of a random generator. The first sample
    also runs in float32 if `single`, and with complex values if `complex`.
    """

    name: str
    f: Callable
    reference: Callable
    samples: list[tuple[Any, ...]]
    domain: tuple[float, float] = (-2.0, 2.0)
    complex: bool = False
    single: bool = True
    order: int = 3

    def arguments(self, sample=0, dtype=np.float64):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()) + sample)

        def draw(spec):
            x = rng.uniform(*self.domain, spec) if type(spec) is tuple else spec(rng) if callable(spec) else spec
            if np.dtype(dtype).kind == "c" and not np.iscomplexobj(x):
                x = x + 1j * rng.uniform(0.1, 0.4, np.shape(x))
            return np.asarray(x, np.promote_types(dtype, np.complex64) if np.iscomplexobj(x) else dtype)[()]

        return tuple(map(draw, self.samples[sample]))


UNARY = [((2, 3),), ((),)]
BINARY = [((2, 3), (3,)), ((), ()), ((2, 1), (1, 3)), ((), (2,))]


def same(name, f, *samples, **options):
    """A record for NumPy code, whose reference is the same code on plain arrays."""
    return Record(name, f, f, list(samples) or UNARY, **options)


def all_records():
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return [record for module in modules for record in module.RECORDS]
