"""Who is taking part: MPI's communicator under a launcher, and otherwise this process alone."""

import functools
import os
import sys
from typing import Any, TypeAlias

from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.extras import require

Comm: TypeAlias = Any
"""An mpi4py intracommunicator, or None for the world."""

# MPICH, Intel MPI and MS-MPI; Open MPI and PMIx; MVAPICH; Cray.
_LAUNCHER_VARIABLES = (
    *("PMI_RANK", "PMI_SIZE", "PMI_PORT"),
    *("OMPI_COMM_WORLD_SIZE", "PMIX_RANK"),
    "MV2_COMM_WORLD_SIZE",
    *("PALS_RANKID", "ALPS_APP_PE"),
)


@functools.cache
def launched() -> bool:
    """Whether a launcher started this process as a rank."""
    return any(name in os.environ for name in _LAUNCHER_VARIABLES) or os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"


def mpi() -> Any:
    """mpi4py's MPI module. The first import of it starts MPI."""
    return sys.modules.get("mpi4py.MPI") or require("mpi4py.MPI", "mpi", "owlad.distributed under an MPI launcher")


def mpi_is_running() -> bool:
    """Whether MPI has been started, by owlad or by the user, and not yet stopped."""
    module = sys.modules.get("mpi4py.MPI")
    return module is not None and module.Is_initialized() and not module.Is_finalized()


def communicator(comm: Comm) -> Any:
    """The communicator that `comm` stands for, checked; None for a world without MPI."""
    if comm is None:
        if not (launched() or mpi_is_running()):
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
    return comm


def rank(comm: Comm = None) -> int:
    """This process's number in `comm`, from 0 to ``size(comm) - 1``.

    Examples
    --------
    >>> rank()
    0
    """
    comm = communicator(comm)
    return 0 if comm is None else comm.Get_rank()


def size(comm: Comm = None) -> int:
    """The number of ranks in `comm`. Outside a launcher, the world has one.

    Examples
    --------
    >>> size()
    1
    """
    comm = communicator(comm)
    return 1 if comm is None else comm.Get_size()
