"""The same compiled gradient from clang, which inlines owlad's vector maths, and from GCC, which calls glibc's."""

import os
import shutil
from functools import partial
from unittest import mock

import numpy as np

import owlad
from benchmarks.harness import Peer, Row


def loss(x):
    return np.sum(np.tanh(x) * np.log(1 + x * x))


def built_by(compiler, x):
    gradient = owlad.jit(owlad.grad(loss), "c")
    with mock.patch.dict(os.environ, CC=compiler):
        gradient(x)
        gradient(x)
    return partial(gradient, x)


def rows(tiny):
    x = np.random.default_rng(0).standard_normal(100 if tiny else 10**6, np.float32)
    if shutil.which("clang") and shutil.which("gcc"):
        peer = Peer("the same with GCC", partial(built_by, "gcc", x), 1.5)
        name = f"tanh and log, {x.size:,} float32, with clang"
        yield Row("compiled", name, partial(built_by, "clang", x), [peer], rtol=1e-5)
