"""Launchers' environments, faked or real, and the processes that a rank starts."""

import os

import pytest

from owlad import distributed
from owlad.distributed import communicator
from owlad.distributed.launchers import launcher_task
from tests.distributed.launch import launch, needs_mpi

# What sbatch sets for the script of a job with four tasks.
BATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_NPROCS": "4", "SLURM_PROCID": "0", "SLURM_TASK_PID": "1"}


def step(tasks, rank=0):
    """What srun adds to that."""
    return BATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_PROCID": str(rank)}


TERMINAL = {"SLURM_PTY_PORT": "1"}
PLACES = {
    "sbatch": (BATCH, None),
    "salloc": ({"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"}, None),
    "srun -n 1": (step(1), None),
    "srun": (step(4, 2), (2, 4)),
    "srun, on task 0": (step(4), (0, 4)),
    "srun --mpi=pmix": (step(4, 2) | {"PMIX_RANK": "2"}, (2, 4)),
    "a command in srun --pty bash": (step(4) | TERMINAL, (0, None)),
    "srun from that shell": (step(4, 2) | TERMINAL, (2, 4)),
    "srun from that shell, on task 0": (step(4) | TERMINAL | {"SLURM_TASK_PID": str(os.getpid())}, (0, 4)),
    "MPICH on two nodes": (step(2, 1) | {"PMI_RANK": "5", "PMI_SIZE": "8"}, (5, 8)),
    "MPICH with a port": (step(2, 1) | {"PMI_PORT": "node:1", "PMI_ID": "5"}, (5, None)),
    "Open MPI on two nodes": (step(2) | {"OMPI_COMM_WORLD_RANK": "5", "OMPI_COMM_WORLD_SIZE": "8"}, (5, 8)),
    "PALS": ({"PALS_RANKID": "3"}, (3, None)),
    "only the allocation's count": ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, (0, 4)),
    "a step without its own count": (BATCH | {"SLURM_STEP_ID": "0"}, (0, 4)),
    "an empty variable": ({"SLURM_STEP_NUM_TASKS": ""}, None),
}


@pytest.mark.parametrize("case", PLACES)
def test_the_innermost_launcher_gives_the_place(case, monkeypatch):
    environment, place = PLACES[case]
    monkeypatch.setattr(os, "environ", environment)
    task = launcher_task()
    assert (task and task[:2]) == place


def test_a_script_in_an_allocation_is_a_world_of_one_without_mpi(monkeypatch):
    monkeypatch.setattr(os, "environ", BATCH)
    monkeypatch.setattr(communicator, "_process", communicator._process.__wrapped__)
    monkeypatch.setattr(communicator, "require", None)
    assert (distributed.rank(), distributed.size(), distributed.all_reduce(2.0)) == (0, 1, 2)


ALONE = """
import owlad.distributed as d, pytest
from mpi4py import MPI
for call in (d.rank, d.size, lambda: d.all_reduce(1.0), lambda: d.size(MPI.COMM_WORLD.Dup())):
    with pytest.raises(ValueError) as caught:
        call()
print(d.all_reduce(2.0, MPI.COMM_SELF), caught.value)
"""


@needs_mpi
@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (step(4), "Slurm's srun started 4 tasks (SLURM_STEP_NUM_TASKS=4), but MPI's world has size 1"),
        ({"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"}, "Open MPI's mpiexec started 2 tasks"),
        ({"PALS_RANKID": "3"}, "started this task as PALS_RANKID=3"),
    ],
    ids=["srun", "Open MPI", "PALS"],
)
def test_a_task_that_mpi_left_alone_is_an_error(environment, message):
    job = launch(None, "-c", ALONE, env=environment)
    assert job.returncode == 0 and "2.0 owlad.distributed: " in job.stdout and message in job.stdout, job.stdout


@needs_mpi
@pytest.mark.parametrize(("ranks", "environment"), [(None, step(4) | TERMINAL), (2, step(3))], ids=["shell", "mpiexec"])
def test_other_ways_to_start_inside_a_step_work(ranks, environment):
    script = "import owlad.distributed as d\ntotal = d.all_reduce(1)\nif not d.rank(): print(total)"
    job = launch(ranks, "-c", script, env=environment)
    assert (job.returncode, job.stdout) == (0, f"{ranks or 1}\n")


@needs_mpi
def test_ranks_may_start_pools_and_subprocesses():
    # The variable is as if a rank of another job had launched this one.
    job = launch(2, "tests/distributed/pools.py", env={"OWLAD_MPI_RANK": f"{os.getpid()} 6 7"})
    assert job.returncode == 0 and "5 children" in job.stdout, job.stdout


LATE_IMPORT = """
import multiprocessing
from mpi4py import MPI
def place(_):
    from owlad import distributed
    return distributed.rank(), distributed.size()
if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(place, [0]) == [(MPI.COMM_WORLD.rank, 2)]
    MPI.COMM_WORLD.Barrier()
"""


@needs_mpi
def test_a_worker_may_be_the_first_to_import_the_package():
    job = launch(2, "-c", LATE_IMPORT)
    assert job.returncode == 0, job.stdout
