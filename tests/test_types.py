"""What an editor knows of owlad, by way of a type checker."""

import pytest

from tests.shared import ROOT

PROGRAM = """
import owlad
import owlad.numpy as np
from owlad.builders import build_siso

reveal_type(owlad.control.lqr)
reveal_type(np.linalg.matrix_rank)
reveal_type(np.pi)
np.zeros(3), np.einsum, owlad.nn.conv2d, owlad.solvers.odeint, owlad.errors.RuleError
build_siso("right", abs, lambda cp, ap, at, scale: at, None)
owlad.gard
np.sinn
build_siso("short", abs, lambda ap, at: at, None)
"""


def test_real_names_have_types_and_others_are_errors(monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(ROOT)
    lines = api.run(["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "-c", PROGRAM])[
        0
    ].splitlines()
    assert {int(line.split(":")[1]) for line in lines if ": error:" in line} == {11, 12, 13}
    lqr, rank, pi = [line.partition("Revealed type is ")[2] for line in lines if "Revealed" in line]
    assert lqr.startswith('"def (') and "tol" in rank and "float" in pi
