"""The disk cache."""

import os
import stat
import subprocess
import sys

import numpy as np
import pytest

import owlad
from owlad.compiler.runtime import cache, toolchain
from tests.compiler.support import needs_cc
from tests.shared import ROOT

pytestmark = needs_cc


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OWLAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def works(f=np.sin, backend="c"):
    compiled = owlad.jit(f, backend)
    compiled(0.0)
    return compiled(1.0) == pytest.approx(f(1.0))


def test_an_entry_is_private_reused_and_keyed_by_the_flags(folder, monkeypatch):
    assert works()
    (entry,) = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_build", None)
        assert works()
    flags = toolchain.flags
    monkeypatch.setattr(toolchain, "flags", lambda level: [*flags(level), "-DOTHER"])
    assert works()
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:999], lambda data: data[:4200] + b"\xcc" * 200 + data[4400:]]
)
def test_a_damaged_entry_is_built_again(folder, damage):
    assert works()
    (entry,) = folder.iterdir()
    entry.write_bytes(damaged := damage(entry.read_bytes()))
    assert works()
    assert entry.read_bytes() != damaged


def test_the_size_is_bounded(folder, monkeypatch):
    assert works()
    monkeypatch.setattr(cache, "MAX_BYTES", int(2.5 * next(folder.iterdir()).stat().st_size))
    assert all(map(works, (np.cos, np.tan, np.exp)))
    assert len(list(folder.iterdir())) == 2


def test_a_folder_that_is_unusable_or_open_to_others_is_left_alone(folder, monkeypatch):
    folder.mkdir()
    folder.chmod(0o777)
    assert works()
    assert not list(folder.iterdir())
    monkeypatch.setenv("OWLAD_CACHE_DIR", os.path.join(os.devnull, "cache"))
    assert works()


def test_processes_may_build_one_entry_at_once(folder):
    script = "import owlad; f = owlad.jit(lambda x: x * x, 'c'); f(1.0); print(f(3.0))"
    runs = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, cwd=ROOT) for _ in range(3)
    ]
    assert [run.communicate()[0] for run in runs] == ["9.0\n"] * 3
    assert len(list(folder.iterdir())) == 2  # The other is the compiler's trial.
