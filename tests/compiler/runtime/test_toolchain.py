"""Which compiler is used, and what happens without one that works."""

import importlib.util
import os
import shlex
import sys

import numpy as np
import pytest

import owlad
from owlad.compiler.runtime import toolchain
from tests.compiler.runtime.test_cache import works
from tests.compiler.support import needs_cc

pytestmark = needs_cc

FAILS = "echo out of cheese >&2; exit 3"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """On a machine with no compiler, add a program that logs its runs, and by default passes them to a real one."""
    real = f'PATH={shlex.quote(os.environ["PATH"])} exec {shlex.join(toolchain.compiler())} "$@"'
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)

    def install(name, script=real, before=""):
        (log := tmp_path / f"{name}.log").write_text("")
        (tmp_path / name).write_text(f"#!/bin/sh\necho >> {shlex.quote(str(log))}\n{before}\n{script}\n")
        (tmp_path / name).chmod(0o755)
        return lambda: len(log.read_text())

    return install


def test_with_no_compiler_auto_is_silent_and_c_says_what_to_install(install):
    assert works(backend="auto")
    with pytest.raises(owlad.OwladError, match=r"(?s)no C compiler.*pip install ziglang"):
        works()


@pytest.mark.parametrize("script", [FAILS, "exit 0"])
def test_a_cc_that_fails_is_tried_once_and_the_next_is_used(install, script):
    stub_runs, real_runs = install("cc", script), install("clang")
    assert works(np.sin, "auto")
    assert works(np.cos, "c")
    assert (stub_runs(), real_runs()) == (1, 3)


def test_if_all_fail_the_warning_has_the_message_and_the_remedy(install):
    runs = install("cc", FAILS)
    with pytest.raises(owlad.OwladError, match=r"(?s)out of cheese.*pip install ziglang"):
        works()
    with pytest.warns(RuntimeWarning, match=r"(?s)out of cheese.*pip install ziglang"):
        assert works(backend="auto")
    assert runs() == 1


@pytest.mark.parametrize(("given", "message"), [("broken", "out of cheese"), ("absent", "no C compiler")])
def test_no_other_compiler_stands_in_for_the_one_in_cc(install, monkeypatch, given, message):
    install("broken", FAILS)
    runs = install("cc")
    monkeypatch.setenv("CC", given)
    with pytest.raises(owlad.OwladError, match=message):
        works()
    assert runs() == 0


def test_a_compiler_that_fails_on_one_graph_is_kept(install):
    install("cc", before=f'case "$*" in *-O2*) {FAILS};; esac')
    with pytest.warns(RuntimeWarning, match="out of cheese"):
        assert works(backend="auto")
    assert toolchain.compiler() is not None


def test_the_wheel_comes_last(install, tmp_path, monkeypatch):
    (tmp_path / "ziglang").mkdir()
    (tmp_path / "ziglang" / "__init__.py").touch()
    monkeypatch.delitem(sys.modules, "ziglang")
    monkeypatch.syspath_prepend(tmp_path)
    install("cc", FAILS)
    install("ziglang/zig", before="shift")
    assert toolchain.compiler() == [str(tmp_path / "ziglang" / "zig"), "cc"]
    install("gcc")
    assert toolchain.compiler() == [str(tmp_path / "gcc")]


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="the extra `jit` is not installed")
def test_the_wheel_needs_no_other_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    x, gradient = np.linspace(1, 2, 300_000), owlad.jit(owlad.grad(lambda x: np.sum(np.sin(np.log(x)))), "c")
    gradient(x)
    np.testing.assert_allclose(gradient(x), np.cos(np.log(x)) / x, rtol=1e-14)
