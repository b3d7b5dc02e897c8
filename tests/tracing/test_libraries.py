"""A traced value in any public function of NumPy, SciPy or pandas gives the right derivative or an error of owlad's."""

import importlib.util
import os
import subprocess
import sys

import pytest

from tests.shared import ROOT


def run(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_right_or_loud_and_never_a_crash(seed):
    child = run("-m", "tests.tracing.library_calls", str(seed), "700")
    lines = child.stdout.splitlines()
    assert child.returncode == 0, f"{lines[-1:]}\n{child.stderr[-2000:]}"
    verdicts = [line for line in lines if line.startswith("  ")]
    assert [line for line in verdicts if not line.endswith((": right", ": loud"))] == []
    assert sum(line.endswith("right") for line in verdicts) > 500


@pytest.mark.skipif(
    not importlib.util.find_spec("scipy._lib._array_api_override"),
    reason="under the flag, this SciPy refuses traced values before it calls a ufunc",
)
def test_with_scipys_array_api_switched_on():
    code = """
import numpy as np, scipy.special as sp, owlad
x = np.array([0.5, 1.5])
np.testing.assert_allclose(owlad.grad(lambda x: np.sum(sp.erf(x)))(x), 2 / np.sqrt(np.pi) * np.exp(-x * x))
np.testing.assert_allclose(owlad.grad(lambda y: np.sum(sp.xlogy(x, y)))(2.0), 1.0)
np.testing.assert_allclose(owlad.diff(sp.gammaln, 2)(1.0), np.pi**2 / 6)
np.testing.assert_allclose(owlad.jit(owlad.grad(sp.expit))(0.0), 0.25)
np.testing.assert_allclose(owlad.grad(lambda z: sp.hyp1f1(1.0, 1.0, z))(1.0), np.e)
scope = {}
exec(owlad.trace(lambda x: sp.ndtr(x), x).source("numpy", name="f"), scope)
np.testing.assert_allclose(scope["f"](x), sp.ndtr(x))
import owlad.control, owlad.nn, owlad.solvers
"""
    child = run("-c", code, SCIPY_ARRAY_API="1")
    assert child.returncode == 0, child.stderr
