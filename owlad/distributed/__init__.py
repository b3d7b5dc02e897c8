"""Differentiable collectives and data parallelism on MPI.

Every rank runs the same script, and the objective is the sum over the ranks of what each returns.
Outside a launcher such as `mpiexec`, the world is this one process and MPI is not needed.
"""

from owlad.distributed.collectives import all_gather, all_reduce, all_to_all, broadcast, reduce_scatter
from owlad.distributed.communicator import rank, size
from owlad.distributed.drivers import hessian, jacobian, value_and_grad
from owlad.distributed.shutdown import watch_job
from owlad.former_names import keep_former_names

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "broadcast",
    "hessian",
    "jacobian",
    "rank",
    "reduce_scatter",
    "size",
    "value_and_grad",
]

watch_job()

keep_former_names(__name__)
