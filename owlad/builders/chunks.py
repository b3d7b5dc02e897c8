"""Run a costly elementwise function on a large array in chunks, which stay in cache and use every core."""

import numpy as np

from owlad.threads import parallel_map, spans
from owlad.tracing.registry import Function, Value

CHUNKS_FROM = 400_000
CHUNK_ENTRIES = 1 << 16


def in_chunks(function: Function, *args: Value) -> Value:
    """``function(*args)``, for an elementwise function whose result is float64."""
    arrays = [x for x in args if type(x) is np.ndarray and x.ndim]
    large = bool(arrays) and arrays[0].size >= CHUNKS_FROM
    # NumPy would lay out the result as its operands are, and a later reshape can tell.
    if not (large and all(x.shape == arrays[0].shape and (x.ndim == 1 or x.flags.c_contiguous) for x in arrays)):
        return function(*args)
    out = np.empty(arrays[0].shape)
    flat = [x.reshape(-1) if type(x) is np.ndarray and x.ndim else None for x in args]

    def fill(span: slice) -> None:
        parts = [x if array is None else array[span] for x, array in zip(args, flat, strict=True)]
        out.reshape(-1)[span] = function(*parts)

    parallel_map(fill, spans(out.size, CHUNK_ENTRIES))
    return out
