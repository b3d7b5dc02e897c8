"""The communicator, with its rank and size: MPI's under a launcher, and otherwise this process alone."""

import functools
import os
import sys
from typing import Any, NamedTuple, TypeAlias

from owlad.distributed.launchers import Task, launcher_task, parent_task
from owlad.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from owlad.extras import require

Comm: TypeAlias = Any
"""An mpi4py intracommunicator, or None for the world."""


class Process(NamedTuple):
    """This process's `own` place in a job, or its `parent`'s if it is the child of a rank; or neither."""

    own: Task | None
    parent: Task | None


def this_process() -> Process:
    """What the environment said when this process first asked. A forked child asks again."""
    return _process(os.getpid())


@functools.cache
def _process(pid: int) -> Process:
    parent = parent_task()
    return Process(None if parent else launcher_task(), parent)


def mpi() -> Any:
    """mpi4py's MPI module. The first import of it starts MPI."""
    return sys.modules.get("mpi4py.MPI") or require("mpi4py.MPI", "mpi", "owlad.distributed under an MPI launcher")


def mpi_is_running() -> bool:
    """Whether MPI has been started, by owlad or by the user, and not yet stopped."""
    module = sys.modules.get("mpi4py.MPI")
    return module is not None and module.Is_initialized() and not module.Is_finalized()


def world_matches_launcher() -> bool:
    """Whether MPI's world holds all the tasks that the launcher started, as far as the launcher says."""
    task, ranks = this_process().own, mpi().COMM_WORLD.Get_size()
    return task is None or (task.size in (None, ranks) and (task.rank or 0) < ranks)


def _mismatch() -> ArgumentError:
    task = this_process().own
    assert task is not None and task.launcher is not None
    name, rank, count = task.launcher
    started = f"{task.size} tasks ({count}={task.size})" if task.size else f"this task as {rank}={task.rank}"
    return ArgumentError(
        f"owlad.distributed: {name} started {started}, but MPI's world has size {mpi().COMM_WORLD.Get_size()}, so "
        "the ranks would not reach one another. mpi4py's MPI library does not work with this launcher. Use the "
        "mpiexec that came with that library; or, under Slurm, build mpi4py against the cluster's MPI and choose "
        "srun's --mpi= from `srun --mpi=list`. If the tasks are meant to be independent, pass comm=MPI.COMM_SELF."
    )


def refuse_in_child(what: str) -> None:
    """Raise if this process is the child of a rank, and so has no connection to the other ranks."""
    if this_process().parent:
        raise UnsupportedError(
            f"{what}: this process is a worker or a child that an MPI rank started, so it cannot reach the other "
            "ranks. Return its results to the rank, and call collectives there, under `if __name__ == '__main__':`. "
            "For a worker to know its rank's number and the world's size, import owlad.distributed in the rank."
        )


def communicator(comm: Comm) -> Any:
    """The communicator that `comm` stands for, checked; None for a world without MPI."""
    if comm is None:
        refuse_in_child("owlad.distributed")
        if not (this_process().own or mpi_is_running()):
            return None
        comm = mpi().COMM_WORLD
    if not hasattr(comm, "Get_size"):
        raise ArgumentTypeError(f"comm must be an mpi4py communicator, or None for the world, not {comm!r:.60}.")
    if not mpi_is_running():
        raise ArgumentError("owlad.distributed: MPI is not running. Call it after MPI.Init and before MPI.Finalize.")
    if not comm or comm.Is_inter():
        raise ArgumentError(
            "comm is null, freed or an intercommunicator. Pass an intracommunicator of which this rank is a member."
        )
    if comm != mpi().COMM_SELF and not world_matches_launcher():
        raise _mismatch()
    return comm


def rank(comm: Comm = None) -> int:
    """This process's number in `comm`, from 0 to ``size(comm) - 1``. A worker process has that of its rank.

    Examples
    --------
    >>> rank()
    0
    """
    if comm is None and (parent := this_process().parent) and parent.rank is not None:
        return parent.rank
    comm = communicator(comm)
    return 0 if comm is None else comm.Get_rank()


def size(comm: Comm = None) -> int:
    """The number of ranks in `comm`. Outside a launcher, the world has one.

    Examples
    --------
    >>> size()
    1
    """
    if comm is None and (parent := this_process().parent) and parent.size is not None:
        return parent.size
    comm = communicator(comm)
    return 1 if comm is None else comm.Get_size()
