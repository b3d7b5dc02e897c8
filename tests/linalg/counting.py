"""Count the factorisations that a call makes."""

import collections
import contextlib
from unittest import mock

import numpy as np
import scipy.linalg

LAPACK = [kind + name for kind in "dz" for name in ("getrf", "potrf", "gees", "gges")]
NUMPY = ["eigh", "eig", "svd", "qr", "inv", "cholesky"]


@contextlib.contextmanager
def factorisations():
    """A counter of calls, by the routine's name. NumPy's count only on plain arrays."""
    counts = collections.Counter()

    def counted(module, name):
        original = getattr(module, name)

        def call(*args, **kw):
            counts[name] += module is not np.linalg or type(args[0]) is np.ndarray
            return original(*args, **kw)

        return mock.patch.object(module, name, call)

    with contextlib.ExitStack() as stack:
        for module, names in ((scipy.linalg.lapack, LAPACK), (np.linalg, NUMPY)):
            for name in names:
                stack.enter_context(counted(module, name))
        yield counts
