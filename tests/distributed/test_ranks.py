"""Real ranks: their results against one process's, and how their jobs end."""

import re

import numpy as np
import pytest

from tests.distributed.launch import ROOT, launch, needs_mpi
from tests.distributed.ranks import CHECKS

pytestmark = needs_mpi


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_agree_with_one_process(ranks):
    job = launch(ranks, "-m", "tests.distributed.ranks")
    assert job.returncode == 0, job.stdout
    assert job.stdout.splitlines() == [f"passed {name}" for name in CHECKS]


FAILURES = {
    "an exception before any collective": (
        "if d.rank() == 1: 1 / 0\nd.all_reduce(1.0)",
        "ZeroDivisionError",
    ),
    "an exception inside a gradient, while the others are in MPI itself": (
        "from mpi4py import MPI\nowlad.grad(lambda x: d.all_reduce(x) * [1][d.rank()])(1.0) if d.rank() else "
        "(owlad.vjp(d.all_reduce, 1.0), MPI.COMM_WORLD.recv(source=1))",
        "IndexError",
    ),
    "an early exit": (
        "import sys\nif d.rank() == 1: sys.exit()\nd.all_reduce(1.0)",
        "rank 1: exit from the program",
    ),
    "a missing collective on another communicator": (
        "from mpi4py import MPI\ncomm = MPI.COMM_WORLD.Dup()\nfor _ in range(1 + d.rank()): d.all_reduce(1.0, comm)",
        "rank 0: exit from the program",
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_on_one_rank_ends_the_job(failure):
    script, message = FAILURES[failure]
    job = launch(2, "-c", "import owlad, owlad.distributed as d\n" + script)
    assert job.returncode != 0
    assert "Traceback" in job.stdout and message in job.stdout


@pytest.mark.parametrize(
    "script",
    [
        "from mpi4py import MPI\nif MPI.COMM_WORLD.rank: import owlad.distributed",
        "import owlad.distributed as d\nfrom mpi4py import MPI\nd.all_reduce(1)\nMPI.Finalize()",
    ],
)
def test_a_sound_job_ends_quietly(script):
    job = launch(2, "-c", script)
    assert (job.returncode, job.stdout) == (0, "")


def test_the_example_trains_alike_on_one_rank_and_on_two():
    outputs = [launch(ranks, ROOT / "examples/knowledge_graph.py", "--steps", "150").stdout for ranks in (None, 2)]
    alone, sharded = (np.array(re.findall(r"loss (\S+)", output), float) for output in outputs)
    assert len(alone) == 10 and alone[-1] < alone[0] / 3, outputs[0]
    np.testing.assert_allclose(sharded, alone, rtol=1e-9)
    (score,) = {re.search(r"(\d+)%", output)[1] for output in outputs}
    assert int(score) > 70
