"""Every record of the op table, through every mode."""

import importlib
import pkgutil
from types import SimpleNamespace

import numpy as np
import pytest

import owlad
from owlad.builders import fast_path
from owlad.compiler.runtime import toolchain
from owlad.core.spec import BUILTIN
from owlad.modes.batch import Batch
from owlad.modes.reverse import Blank, Tape
from owlad.modes.sweep import Steps, contributions
from owlad.transforms.trees import flatten
from tests.table import all_records

RECORDS = all_records()
CASES = [
    pytest.param(record, sample, dtype, id=f"{record.name}-{sample}-{np.dtype(dtype)}")
    for record in RECORDS
    for sample, dtype in [
        *((i, np.float64) for i in range(len(record.samples))),
        *[(0, np.float32)] * record.single,
        *[(0, np.complex128)] * record.complex,
    ]
]


def assert_same(got, expected, tolerance):
    got, expected = flatten(got)[0], flatten(expected)[0]
    assert len(got) == len(expected)
    for a, b in zip(got, expected, strict=True):
        assert isinstance(a, (np.ndarray, np.generic))
        assert (a.shape, a.dtype) == (np.shape(b), np.asarray(b).dtype)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.max(np.abs(b * 1.0), initial=0))


def value_and_gradient(record):
    """The record's value with the gradient of a fixed, uneven weighting of it, which is traced too."""

    def f(*args):
        y, pullback = owlad.vjp(record.f, *args)
        leaves, structure = flatten(y)
        return y, pullback(structure.build(np.cos(np.arange(x.size) + 1.0).reshape(x.shape) + 0 * x for x in leaves))

    return f


@pytest.fixture(autouse=True)
def forgetful_tape(monkeypatch):
    """Make the tape drop whatever a spec says it does not read, however small."""
    monkeypatch.setattr(Tape, "forget_from", 0)


@pytest.mark.parametrize(("record", "sample", "dtype"), CASES)
def test_record(record, sample, dtype):
    args = record.arguments(sample, dtype)
    tolerance = 2e-4 if dtype == np.float32 else 1e-10
    originals = [np.copy(x) for x in args]
    expected = record.reference(*args)
    assert_same(record.f(*args), expected, tolerance)
    value, gradient = value_and_gradient(record)(*args)
    assert_same(value, expected, tolerance)
    assert [(g.shape, g.dtype) for g in gradient] == [(x.shape, x.dtype) for x in args]
    order = 1 if dtype == np.float32 else record.order if (sample, dtype) == (0, np.float64) else min(record.order, 2)
    owlad.check_grads(record.f, args, order)
    assert_same(args, originals, 0)


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_compiled(record, backend):
    """All of a record's cases make one graph, which is then run on other values than it was traced on."""
    if backend == "c" and toolchain.compiler() is None:
        pytest.skip("no C compiler")
    cases = [record.arguments(*case.values[1:]) for case in CASES if case.values[0] is record]
    derivatives = value_and_gradient(record)

    def f(cases):
        return [derivatives(*args) for args in cases]

    compiled = owlad.jit(f, backend)
    compiled(cases)
    nearby = [tuple(x * x.dtype.type(1.001) for x in args) for args in cases]
    for args, got, expected in zip(nearby, compiled(nearby), f(nearby), strict=True):
        assert_same(got, expected, 2e-4 if np.finfo(args[0].dtype).bits == 32 else 1e-10)


def gradients(record):
    """Of each sample, and of its tangent, which brings in the ops that only rules use."""
    tangent = SimpleNamespace(f=lambda *args: owlad.jvp(record.f, args, tuple(np.ones(x.shape) for x in args))[1])
    samples = [record.arguments(i, np.float64) for i in range(len(record.samples))]
    return [value_and_gradient(x)(*args) for x in [record, tangent][: record.order] for args in samples]


def test_the_fast_path_agrees_with_the_general_one_and_drops_what_it_does_not_read(monkeypatch):
    dropping, add = set(), Steps.add

    def watched(steps, spec, rule, parents, args, cp, kw):
        if rule is not contributions and any(type(x) is Blank for x in (*args, cp)):
            dropping.add(spec.label)
        return add(steps, spec, rule, parents, args, cp, kw)

    for record in RECORDS:
        with monkeypatch.context() as patch:
            patch.setattr(Tape, "keeps_sources", True)  # Such a tape never takes the fast path.
            general = gradients(record)
        with monkeypatch.context() as patch:
            patch.setattr(Steps, "add", watched)
            assert_same(gradients(record), general, 1e-12)
            patch.setattr(fast_path, "CHUNKS_FROM", 0)  # The rules for large arrays. The module imports this by value.
            assert_same(gradients(record), general, 1e-12)
    assert dropping >= {"add", "mul", "div", "pow", "exp", "sin", "max2", "matmul", "sum", "getitem"}


def test_names_are_unique():
    assert len({record.name for record in RECORDS}) == len(RECORDS)


def test_every_op_has_a_record_and_a_batch_rule(monkeypatch):
    for module in pkgutil.iter_modules(owlad.__path__):
        importlib.import_module(f"owlad.{module.name}")
    reached = set()
    apply = Batch.apply

    def watched(level, spec, args, kw):
        reached.add(spec.label)
        return apply(level, spec, args, kw)

    monkeypatch.setattr(Batch, "apply", watched)
    for record in RECORDS:
        for dtype in [np.float64, np.complex128][: 1 + record.complex]:
            args = record.arguments(0, dtype)
            for f in (value_and_gradient(record), lambda *x, f=record.f: owlad.jvp(f, x, x)):
                owlad.vmap(f)(*[x[None] for x in args])
    assert sorted(BUILTIN.keys() - reached) == []
    assert [label for label, spec in BUILTIN.items() if not (spec.batch or spec.pointwise or spec.ragged)] == []
