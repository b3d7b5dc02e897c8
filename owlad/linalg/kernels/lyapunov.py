"""Factorise a Lyapunov operator on plain arrays once, and then solve with it, or with its adjoint, cheaply.

The continuous operator is X ↦ AX + XAᴴ, and the discrete one is X ↦ X − AXAᴴ. The factorisation is called a
*reduction*. It is either a Schur form of A, or the matrices that Smith's iteration needs.
"""

from typing import NamedTuple

import numpy as np

from owlad.linalg.kernels.lapack import routine
from owlad.linalg.kernels.schur import EPS, schur, size, triangular_stein, triangular_sylvester
from owlad.maths.ops.matmul import adjoint

SMITH_FROM = 12
"""The size from which Smith's iteration is tried first. It needs a stable A, and uses only matrix products."""

MAX_SQUARINGS = 16
MAX_HUMP = 1e6
"""The Schur form is used instead if Smith's iteration needs more squarings, or its powers grow larger, than this."""

BALANCE_GAIN = 10.0
"""A is balanced only if that shrinks it by this factor."""

BACKWARD_ERROR = 20 * EPS
"""The residual, relative to ‖A‖‖X‖, at which a solution needs no refinement."""

SCHUR, BALANCED, SINGULAR, MARGINAL = -1, -2, -3, -4


class Reduction(NamedTuple):
    """A factorised Lyapunov operator. The arrays are complex if it is discrete.

    If `mode` is negative, A = right · core · left, where `core` is a Schur form. The modes SINGULAR and MARGINAL
    mark an operator that must not be inverted. Otherwise `mode` is the number of squarings in Smith's iteration,
    and X = Σ coreᵏ (left Q leftᴴ) coreᵏᴴ, up to sign.
    """

    mode: np.ndarray | np.int64
    core: np.ndarray
    left: np.ndarray
    right: np.ndarray


def reduce(a: np.ndarray, discrete: bool) -> tuple[Reduction, float]:
    """The reduction, and the stability margin relative to ‖A‖. That is inf if Smith's iteration shows A is stable."""
    found = by_smith(a, discrete) if len(a) >= SMITH_FROM else None
    return by_schur(a, discrete) if found is None else (found, np.inf)


def by_smith(a: np.ndarray, discrete: bool) -> Reduction | None:
    """The reduction for Smith's iteration, if A is safely stable."""
    core = left = a
    with np.errstate(all="ignore"):
        if not discrete:
            # With M = (A − γI)⁻¹ and Cayley's C = I + 2γM, the equation is X − CXCᴴ = −2γ M Q Mᴴ.
            # γ should be a typical |λ|. Traces give that, where ‖A‖ would overstate it for a high-gain loop.
            n = len(a)
            shift, eye = max(abs(a.trace()) / n, abs((a * a.T).sum() / n) ** 0.5), np.eye(n)
            try:
                left = np.linalg.inv(a - shift * eye)
            except np.linalg.LinAlgError:
                return None
            core, left = eye + 2 * shift * left, (2 * shift) ** 0.5 * left
        power = core
        for squarings in range(MAX_SQUARINGS + 1):
            if (height := size(power)) ** 2 <= EPS:
                core = core.astype(complex) if discrete else core
                return Reduction(np.int64(squarings), core, *[core if discrete else left] * 2)
            if not height < MAX_HUMP:
                break
            power = power @ power
    return None


def by_schur(a: np.ndarray, discrete: bool) -> tuple[Reduction, float]:
    """The reduction to a Schur form, and the relative stability margin."""
    if not a.size:
        return Reduction(np.int64(SCHUR), *[a.astype(complex) if discrete else a] * 3), np.inf
    balanced, _, _, scales, _ = routine("gebal", a.dtype)(a, scale=1, permute=0)
    mode = BALANCED if BALANCE_GAIN * size(balanced) < size(a) else SCHUR
    a = balanced if mode == BALANCED else a
    core, right, values = schur(a.astype(complex) if discrete else a)
    left = adjoint(right)
    if mode == BALANCED:
        left, right = left / scales, scales[:, None] * right
    scale = max(size(core), 1.0 if discrete else np.finfo(float).tiny)
    margin = (1 - np.abs(values).max() if discrete else -values.real.max()) / scale
    if margin <= 2 * EPS:
        pairs = 1 - values[:, None] * values.conj() if discrete else values[:, None] + values.conj()
        mode = SINGULAR if np.abs(pairs).min() <= 4 * EPS * scale else mode
    return Reduction(np.int64(mode), core, left, right), margin


def _apply(reduction: Reduction, q: np.ndarray, discrete: bool, back: bool) -> np.ndarray:
    mode, core, left, right = reduction
    if mode >= 0:
        core = core if q.dtype.kind == "c" else np.ascontiguousarray(core.real)
        core, left = (adjoint(core), adjoint(left)) if back else (core, left)
        x = q.copy() if discrete else -(left @ q @ adjoint(left))
        for step in range(mode):
            core = core @ core if step else core
            x += core @ x @ adjoint(core)
        return x
    if back:
        left, right = adjoint(right), adjoint(left)
    c = left @ q @ adjoint(left)
    y = triangular_stein(core, c, back) if discrete else triangular_sylvester(core, core, c, back, not back)
    x = right @ y @ adjoint(right)
    return x if q.dtype.kind == "c" else x.real


def solve_reduced(a: np.ndarray, reduction: Reduction, q: np.ndarray, discrete: bool, back: bool) -> np.ndarray:
    """Solve the equation of A, or of Aᴴ if `back`, for a stack of right-hand sides."""
    x = _apply(reduction, q, discrete, back)
    if reduction.mode == SCHUR:
        return x
    # Neither Smith's iteration nor balancing is backward stable, so their results are checked.
    f = adjoint(a) if back else a
    allowed = BACKWARD_ERROR * (1 + size(a) ** 2 / len(a) ** 0.5 if discrete else size(a))
    for _ in range(2):
        residual = q - x + f @ x @ adjoint(f) if discrete else q - f @ x - x @ adjoint(f)
        if not (np.abs(residual).max(axis=(-2, -1)) > allowed * np.abs(x).max(axis=(-2, -1))).any():
            return x
        x = x + _apply(reduction, residual, discrete, back)
    return x if reduction.mode < 0 else solve_reduced(a, by_schur(a, discrete)[0], q, discrete, back)
