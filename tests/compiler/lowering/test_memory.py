"""What compiled code does not copy, and the memory and the functions that it shares."""

import numpy as np
import pytest

import owlad
from benchmarks import loops
from owlad.compiler.flow.execution import for_backend
from owlad.compiler.lowering.ir import For, Stage, walk
from owlad.compiler.lowering.lower import lower
from owlad.compiler.runtime import cpu
from tests.compiler.support import assert_close, compiled, needs_cc

OWN, PLAIN = loops.style_of("owlad"), loops.style_of("python")


def program_of(f, *args):
    return lower(for_backend(owlad.trace(f, *args)._listing), cpu.TARGET)


def entries(steps):
    """The entries that each nest visits."""
    return [np.prod(nest.extents) for step in walk(steps) if type(step) is Stage for nest in step.nests]


def in_loops(program):
    return [n for step in program.steps if type(step) is For for n in entries(step.bodies[0])]


def pivoting(a):
    def step(i, a):
        def swap(a):
            old = a[i] * 1
            a[i] = a[i + 1]
            a[i + 1] = old * a[i, i]
            return a

        return owlad.cond(a[i, 0] < a[i + 1, 0], swap, lambda a: a, a)

    return np.sum(owlad.fori_loop(0, len(a) - 1, step, a) ** 2)


@pytest.mark.parametrize("workload", [loops.gauss_seidel(30, 2), loops.cholesky(30)], ids=["sweep", "cholesky"])
def test_one_entry_of_a_matrix_costs_no_pass_in_either_sweep(workload):
    assert in_loops(program_of(owlad.grad(workload.objective(OWN)), workload.x)) == []


def test_a_branch_writes_in_place():
    assert set(in_loops(program_of(pivoting, np.ones((30, 30))))) == {30}


def test_a_stencils_adjoint_is_one_pass():
    workload = loops.jacobi(200, 5)
    passes = in_loops(program_of(owlad.grad(workload.objective(OWN)), workload.x))
    assert [n for n in passes if n > 400] == [198**2, 196**2]


def test_arrays_of_different_sizes_share_memory():
    def eliminate(a):
        for _ in range(len(a) - 1):
            a = a[1:, 1:] - np.outer(a[1:, 0] / a[0, 0], a[0, 1:])
        return a

    assert program_of(eliminate, loops.definite(120)).pools[np.dtype(float)] < 3 * 120**2


def test_elimination_in_place_needs_no_second_matrix():
    workload = loops.lu(300)
    assert program_of(workload.objective(PLAIN), workload.x).pools[np.dtype(float)] < 1.5 * 300**2


@needs_cc
def test_shrinking_slices_share_optimised_functions(monkeypatch):
    builds, load = [], cpu.load
    monkeypatch.setattr(cpu, "load", lambda *args: builds.append(args) or load(*args))
    workload = loops.lu(70)
    f = owlad.grad(workload.objective(PLAIN))
    assert_close(compiled(f, workload.x)(workload.x), [f(workload.x)])
    ((source, command, _),) = builds
    assert source.count("static void loop") < 30
    assert "-O2" in command
    assert sum(entries(program_of(f, workload.x).steps)) < 3.3 * 70**3 / 3  # An update and two products at each step.


@needs_cc
def test_an_overwritten_entry_has_no_derivative():
    def f(x):
        y = np.sqrt(x)
        y[:2] = 0
        y[1:20] += y[2:21]
        return np.sum(y * y)

    x = np.arange(30.0)
    (got,) = compiled(owlad.grad(f), x + 1)(x)
    assert got[0] == 0
    with np.errstate(all="ignore"):
        assert_close(got, owlad.grad(f)(x))
