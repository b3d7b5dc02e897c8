"""Start ranks on this machine, under a time limit."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MPIEXEC = Path(sys.executable).with_name("mpiexec")
LIMIT = 240

needs_mpi = pytest.mark.skipif(not MPIEXEC.exists(), reason="the mpi extra is not installed")


def launch(ranks, *arguments, cwd=ROOT, env=None):
    """Run Python under mpiexec, or by itself if `ranks` is None. The output includes errors."""
    launcher = [] if ranks is None else [MPIEXEC, "-launcher", "fork", "-n", str(ranks)]
    command = [*launcher, sys.executable, *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"} | (env or {})
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=cwd, env=env, text=True, start_new_session=True, **pipes) as job:
        try:
            output, _ = job.communicate(timeout=LIMIT)
        except BaseException:
            # mpiexec passes SIGTERM on to the ranks, which have process groups of their own.
            job.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.communicate(timeout=5)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(command, job.returncode, output)
