"""The collectives in a world of one. tests/distributed holds them to several ranks."""

import numpy as np

from owlad import distributed
from tests.table import UNARY, Record

RECORDS = [
    Record("all_gather", distributed.all_gather, lambda x: np.array([x]), UNARY, complex=True),
    Record("reduce_scatter", distributed.reduce_scatter, lambda x: x, [((2, 3),), ((3,),)], complex=True),
    Record("all_to_all", distributed.all_to_all, lambda x: x, [((1, 3),), ((1,),)], complex=True),
    Record("all_reduce", distributed.all_reduce, lambda x: x, UNARY, complex=True),
    Record("distributed.broadcast", distributed.broadcast, lambda x: x, UNARY, complex=True),
    Record(
        "distributed.value_and_grad",
        distributed.value_and_grad(lambda x: np.sum(np.sin(x))),
        lambda x: (np.sum(np.sin(x)), np.cos(x)),
        UNARY,
        order=2,
    ),
    Record("distributed.jacobian", distributed.jacobian(np.sin), lambda x: np.diag(np.cos(x)), [((3,),)], order=2),
]
