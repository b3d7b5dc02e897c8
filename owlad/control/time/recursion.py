"""The op that runs x⁺ = Mx + f over many samples.

It takes one step after another. Squaring M would need fewer calls, but is far less accurate where the powers of M
grow before they decay, as those of a fast-sampled transfer function do.
"""

import numpy as np
import scipy.linalg

from owlad.builders.builtin import build_piso
from owlad.compiler import scan
from owlad.core.spec import Op, Value

BAND_LIMIT = 16
"""Up to this many states, LAPACK runs the loop. Beyond it, Python's overhead is less than the band's zeros."""


def _times(M: Value, x: Value) -> Value:
    """Each step's matrix times its row of x."""
    return x @ M[..., 0, :, :].mT if M.shape[-3] == 1 else (M @ x[..., None])[..., 0]


def _by_band(M: np.ndarray, f: np.ndarray) -> np.ndarray:
    """Solve x_(k+1) − M_k x_k = f_(k+1), which is one banded triangular system."""
    count, n = f.shape
    band = np.zeros((count, n, 2 * n), f.dtype)
    for column in range(n):
        band[:-1, column, n - column : 2 * n - column] = -M[:, :, column]
    solve = scipy.linalg.get_lapack_funcs("tbtrs", [band])
    return solve(band.reshape(-1, 2 * n).T, f.reshape(-1, 1), uplo="L", diag="U")[0].reshape(count, n)


def _by_loop(M: np.ndarray, f: np.ndarray) -> np.ndarray:
    x = f.copy()
    for k in range(len(x) - 1):
        x[k + 1] += M[k % len(M)] @ x[k]
    return x


def _value(M: np.ndarray, f: np.ndarray) -> np.ndarray:
    dtype, stack = np.result_type(M, f), np.broadcast_shapes(M.shape[:-3], f.shape[:-2])
    M, x = np.broadcast_to(M, stack + M.shape[-3:]), np.broadcast_to(f, stack + f.shape[-2:]).astype(dtype)
    run = _by_band if x.shape[-1] <= BAND_LIMIT else _by_loop
    for item in np.ndindex(stack) if x.size else ():
        x[item] = run(M[item], x[item])
    return x


def _as_scan(M: Value, f: Value) -> Value:
    def step(x: Value, M: Value, f: Value) -> tuple[Value, Value]:
        x = (M @ x[..., None])[..., 0] + f
        return x, x

    f = np.broadcast_to(f, np.broadcast_shapes(M.shape[:-3], f.shape[:-2]) + f.shape[-2:])
    M, f = np.moveaxis(M, -3, 0), np.moveaxis(f, -2, 0)
    if len(M) == 1:
        later = scan(lambda x, row: step(x, M[0], row), f[0], f[1:])[1]
    else:
        later = scan(lambda x, rows: step(x, *rows), f[0], (M, f[1:]))[1]
    return np.moveaxis(np.concatenate([f[:1], later]), 0, -2)


def _pushed(cp: Value, at: Value) -> Value:
    """What a change in M adds to f."""
    change = _times(at, cp[..., :-1, :])
    return np.concatenate([np.zeros((*change.shape[:-2], 1, cp.shape[-1]), change.dtype), change], axis=-2)


def _dr_f(ap: Value, bp: Value, cp: Value, ca: Value) -> Value:
    # The adjoint runs backwards, through the transposed matrices.
    return recursion(ap[..., ::-1, :, :].mT, ca[..., ::-1, :])[..., ::-1, :]


def _dr_both(ap: Value, bp: Value, cp: Value, ca: Value) -> tuple[Value, Value]:
    adjoint = _dr_f(ap, bp, cp, ca)
    after, before = adjoint[..., 1:, :], cp[..., :-1, :]
    if ap.shape[-3] == 1:
        return (after.mT @ before)[..., None, :, :], adjoint
    return after[..., None] * before[..., None, :], adjoint


recursion: Op = build_piso(
    "state_recursion",
    _value,
    df_da=lambda cp, ap, at, bp: recursion(ap, _pushed(cp, at)),
    df_db=lambda cp, ap, bp, bt: recursion(ap, bt),
    df_dab=lambda cp, ap, at, bp, bt: recursion(ap, _pushed(cp, at) + bt),
    dr_a=lambda ap, bp, cp, ca: _dr_both(ap, bp, cp, ca)[0],
    dr_b=_dr_f,
    dr_ab=_dr_both,
    cores=(3, 2),
    quotient=1,
    decomposition=_as_scan,
)
"""``recursion(M, f)`` has the rows x₀ = f₀ and x_(k+1) = M_k x_k + f_(k+1). M stacks one matrix, or one a step."""
