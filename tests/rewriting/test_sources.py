"""Finding a function's source, proving that it is what runs, and rewriting it in more than one way."""

import ast
import gc
import importlib.util
import linecache
import math
import sys
import warnings
import weakref

import pytest

from owlad import grad, traceable
from owlad.errors import TracingError
from owlad.rewriting.engine.rewrite import Rewrite, hook
from owlad.tracing.rewritten import as_written

SINE = "import math\n\ndef f(x):\n    return math.sin(2 * x)\n"


@pytest.fixture
def imported(tmp_path):
    def load(text, name="model"):
        (path := tmp_path / f"{name}.py").write_text(text)
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
        with warnings.catch_warnings(action="ignore"):
            exec(compile(text, str(path), "exec"), vars(module))
        return module.f, path

    return load


def runs_as_it_is(f):
    assert traceable(f)(0.25) == math.sin(0.5)
    with pytest.raises(TracingError, match="`f` ran without being rewritten") as caught:
        grad(traceable(f))(0.25)
    assert "traceable" not in str(caught.value)


@pytest.mark.parametrize("new", [SINE.replace("2", "3"), SINE.replace("sin", "cos"), "\n" + SINE, "def (", "", None])
def test_a_function_whose_file_has_changed_runs_as_it_is(imported, new):
    f, path = imported(SINE)
    path.unlink() if new is None else path.write_text(new)
    runs_as_it_is(f)


def test_a_function_with_no_source_runs_as_it_is(monkeypatch):
    monkeypatch.setattr("owlad.rewriting.engine.sources.RECEIVED", set())
    exec(SINE, namespace := {})
    runs_as_it_is(namespace["f"])


def test_a_module_that_is_loaded_again_has_its_new_source(imported):
    old, _ = imported(SINE)
    assert grad(traceable(old))(0.0) == 2
    new, _ = imported(SINE.replace("2", "30"))
    assert grad(traceable(new))(0.0) == 30 and grad(traceable(old))(0.0) == 2


def test_a_notebooks_cell(monkeypatch):
    """IPython files the cell in linecache, and compiles each statement alone, with the futures of earlier cells."""
    import __future__

    text, name, namespace = SINE + "await_ = 1\n", "/tmp/ipykernel_1/2.py", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec", __future__.annotations.compiler_flag), namespace)
    assert grad(traceable(namespace["f"]))(0.0) == 2


def test_a_function_whose_asserts_pytest_has_rewritten():
    def f(x):
        assert math.exp(x) > 0.5, "too small"
        return math.sin(x)

    assert grad(traceable(f))(0.0) == 1
    with pytest.raises(AssertionError, match="too small"):
        grad(traceable(f))(-1.0)


def test_a_files_own_warnings_are_not_repeated(imported):
    f, _ = imported(SINE + "pattern = '\\d'\nsame = pattern is 1\n")
    with warnings.catch_warnings(action="error"):
        before = list(warnings.filters)
        assert grad(traceable(f))(0.0) == 2 and warnings.filters == before


def test_a_module_may_have_the_name_of_a_standard_one(imported, monkeypatch):
    f, path = imported(SINE, "wave")
    monkeypatch.setitem(sys.modules, "wave", type(sys)("wave"))
    sys.modules["wave"].__file__ = str(path)
    assert grad(traceable(f))(0.0) == 2


def test_a_very_long_formula_and_a_long_chain_of_branches(imported):
    branches = "".join(f"    elif x > {n}:\n        return x\n" for n in range(200, 0, -1))
    f, _ = imported(
        f"from math import sin\ndef f(x):\n    if x > 999: pass\n{branches}    return {' + '.join(['sin(x)'] * 400)}"
    )
    assert grad(traceable(f))(0.0) == 400


def test_changes_to_a_function_are_followed():
    def f(x, k=2):
        return math.sin(k * x)

    g = grad(traceable(f))
    assert g(0.0) == 2
    f.__defaults__ = (3,)
    assert g(0.0) == 3
    f.__code__ = (lambda x, k: math.tan(2 * k * x)).__code__
    assert g(0.0) == 6


def test_nothing_keeps_a_function_alive(imported):
    f, _ = imported(SINE)
    assert grad(traceable(f))(0.0) == 2
    references = weakref.ref(f), weakref.ref(f.__code__)
    del f
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def doubled(value):
    return 2 * value


def double_each_result(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Return):
            node.value = ast.copy_location(hook(sys.modules[__name__], "doubled", node.value), node.value)


def test_another_rewrite_works_alone_and_with_traceable():
    def f(x):
        return math.sin(x)

    twin = Rewrite(double_each_result, order=0)(f)
    assert twin(0.5) == 2 * f(0.5) and as_written(twin.__code__) == f.__code__
    assert grad(traceable(twin))(0.0) == 2
