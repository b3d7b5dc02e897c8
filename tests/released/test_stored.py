"""What users stored with release 0.1.0 still opens. That release wrote the files here: never write them again.

`modules/` holds Python modules from `Graph.source("numpy")`, in format version 1. Between them they call every
kernel and name every class that the format can. `values.npz` has the inputs of each, and the results that it gave.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import owlad
from tests.shared import ROOT

HERE = Path(__file__).parent


def leaves(tree):
    return [x for item in tree for x in leaves(item)] if isinstance(tree, (tuple, list)) else [tree]


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("modules/*.py.txt")), ids=lambda path: path.name.removesuffix(".py.txt")
)
def test_an_exported_module_gives_what_it_gave(path):
    stem, module = path.name.removesuffix(".py.txt"), {}
    with np.load(HERE / "modules" / "values.npz") as values:
        inputs, expected = (
            [values[key] for key in sorted(values) if key.startswith(f"{stem}/{side}")] for side in "xy"
        )
    exec(path.read_text(), module)
    for got, wanted in zip(leaves(module["exported"](*inputs)), expected, strict=True):
        scale = np.max(np.abs(1.0 * wanted), initial=0)
        if 0 < scale < 1e-13:  # The exact value is 0, and the stored rounding errors differ from one BLAS to another.
            assert np.max(np.abs(got)) < 1e-13
        else:
            np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-9 * scale)


def test_pickled_results_open_as_their_classes():
    stored, a = pickle.loads((HERE / "results.pickle").read_bytes()), np.array([[2.0, 1.0], [1.0, 3.0]])
    for name in ("qr", "svd", "eigh", "eig", "slogdet"):
        assert type(stored[name]) is type(getattr(owlad.linalg, name)(a))
    np.testing.assert_allclose(stored["qr"].Q @ stored["qr"].R, a)
    assert owlad.control.h2_norm(stored["system"]) == pytest.approx(0.5**0.5)
    assert stored["hessian"]["m", "k"] == 6
    assert stored["attention"].dv.shape == (1, 1, 2, 2)


def test_pickled_public_functions_open_as_themselves():
    """A saved model may hold `nn.softmax`. A new process shows that the former paths need no earlier import."""
    script = """if True:
        import pickle, pkgutil, sys
        stored = pickle.loads(sys.stdin.buffer.read())
        print(len(stored), [name for name, thing in stored.items() if thing is not pkgutil.resolve_name(name)])
    """
    stored = (HERE / "functions.pickle").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", script], input=stored, cwd=ROOT).split() == [b"193", b"[]"]
