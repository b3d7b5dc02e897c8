"""A world of one, which needs no MPI."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import owlad
from owlad import distributed
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from tests.distributed.launch import launch
from tests.distributed.programs import COLLECTIVES

WITHOUT_MPI4PY = """
import sys
sys.modules["mpi4py"] = None
import owlad, owlad.distributed as d
print(d.rank(), d.size(), owlad.grad(lambda x: d.all_reduce(x**2))(3.0))
"""


def test_a_script_runs_without_mpi4py():
    job = launch(None, "-c", WITHOUT_MPI4PY)
    assert (job.returncode, job.stdout) == (0, "0 1 6.0\n")


def test_a_launcher_without_mpi4py_is_an_error():
    job = launch(None, "-c", WITHOUT_MPI4PY, env={"OMPI_COMM_WORLD_SIZE": "2"})
    assert job.returncode != 0
    assert "MissingExtraError" in job.stdout and "[mpi]" in job.stdout


@pytest.mark.parametrize("name", [name for name in COLLECTIVES if name != "broadcast"])
def test_results_are_new_arrays(name):
    x = np.ones((1, 3), np.float32)
    y = getattr(distributed, name)(x)
    assert y.dtype == np.float32 and y.flags.writeable and not np.shares_memory(x, y)


@pytest.mark.parametrize(
    ("kind", "message", "call"),
    [
        (ShapeError, "one row for each", lambda: distributed.all_to_all(np.ones(2))),
        (ShapeError, "first axis", lambda: owlad.vmap(distributed.reduce_scatter)(np.ones(2))),
        (ArgumentError, "from 0 to 0", lambda: distributed.broadcast(1.0, 1)),
        (ArgumentError, "root", lambda: distributed.broadcast(1.0, 0.0)),
        (ArgumentTypeError, "one array", lambda: distributed.all_reduce({"a": 1.0})),
        (ArgumentTypeError, "one array", lambda: distributed.all_gather([np.ones(2), np.ones(3)])),
        (ArgumentTypeError, "communicator", lambda: distributed.all_reduce(1.0, "world")),
        (ArgumentTypeError, "expected a function", lambda: distributed.value_and_grad(1.0)),
        (ArgumentError, "mode", lambda: distributed.jacobian(np.sin, mode="sideways")),
        (ShapeError, "one real number", lambda: distributed.hessian(np.sin)(np.ones(2))),
    ],
)
def test_bad_input(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


LEAVES = st.tuples(array_shapes(min_dims=0, min_side=0, max_side=3), st.sampled_from(["f4", "f8", "c8", "c16"]))


@given(st.dictionaries(st.text(max_size=2), LEAVES, max_size=5))
def test_the_fused_buffer_gives_each_leaf_back(layout):
    rng = np.random.default_rng(0)
    params = {name: np.asarray(rng.normal(size=shape), dtype) for name, (shape, dtype) in layout.items()}

    def loss(params):
        return sum(np.sum(np.abs(x + 1j) ** 3) for x in params.values())

    value, gradient = distributed.value_and_grad(loss)(params)
    expected_value, expected = owlad.value_and_grad(loss)(params)
    assert value == expected_value and list(gradient) == list(expected)
    for name in params:
        np.testing.assert_array_equal(gradient[name], expected[name], strict=True)


def test_drivers_take_argnums_and_keywords():
    def f(a, b, scale):
        return scale * a * b**2

    assert distributed.value_and_grad(f, argnums=(0, 1))(2.0, 3.0, scale=2) == (36, (18, 24))
    assert distributed.jacobian(f, argnums=1)(2.0, 3.0, scale=2) == 24
    assert distributed.hessian(f, argnums=1)(2.0, 3.0, scale=2) == 8
