"""Each collective on plain arrays: one MPI call on NumPy buffers, among several ranks."""

from typing import Any

import numpy as np

from owlad.distributed.communicator import mpi


def _words(x: np.ndarray) -> np.ndarray:
    """The memory of `x` as unsigned integers, so that MPI moves any dtype."""
    return x.reshape(-1).view(f"u{min(x.itemsize & -x.itemsize, 8)}")


def _summands(x: np.ndarray) -> np.ndarray:
    """`x` in a dtype that MPI can add."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def all_gather(comm: Any, x: np.ndarray) -> np.ndarray:
    """Every rank's `x`, stacked."""
    out = np.empty((comm.Get_size(), *x.shape), x.dtype)
    comm.Allgather(_words(x), _words(out))
    return out


def reduce_scatter(comm: Any, x: np.ndarray) -> np.ndarray:
    """This rank's block of rows of the sum."""
    x = _summands(x)
    out = np.empty((len(x) // comm.Get_size(), *x.shape[1:]), x.dtype)
    comm.Reduce_scatter_block(x, out, mpi().SUM)
    return out


def all_to_all(comm: Any, x: np.ndarray) -> np.ndarray:
    """This rank's row of every rank's `x`."""
    out = np.empty_like(x)
    comm.Alltoall(_words(x), _words(out))
    return out


def all_reduce(comm: Any, x: np.ndarray) -> np.ndarray:
    """The sum."""
    x = _summands(x)
    out = np.empty_like(x)
    comm.Allreduce(x, out, mpi().SUM)
    return out


def broadcast(comm: Any, x: np.ndarray, root: int) -> np.ndarray:
    """The root's `x`."""
    out = x.copy()
    comm.Bcast(_words(out), root)
    return out


def reduce(comm: Any, x: np.ndarray, root: int) -> np.ndarray:
    """The sum on the root, and zero elsewhere."""
    x = _summands(x)
    out = np.zeros_like(x)
    comm.Reduce(x, out if comm.Get_rank() == root else None, mpi().SUM, root)
    return out
