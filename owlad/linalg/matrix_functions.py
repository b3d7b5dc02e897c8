"""The matrix exponential, square root and logarithm.

Values are SciPy's. Derivatives are rational functions of the matrix, never of its eigenvectors, so
they are smooth at repeated eigenvalues.
"""

import numpy as np
import scipy.linalg

from owlad.builders.builtin import build_op, build_siso
from owlad.builders.composite import composite
from owlad.core.broadcasting import cast, is_complex
from owlad.core.spec import Value
from owlad.errors import LinAlgError
from owlad.linalg.arguments import decided, floats, matrix
from owlad.linalg.direct.lu_solve import Hint, inverse, lu_hint
from owlad.linalg.equations.sylvester import schur_hint, solve_hinted
from owlad.linalg.exponential import exponential, halvings, reverse_rule
from owlad.linalg.kernels.lapack import each
from owlad.linalg.repeated_values import watch
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.traced import Traced

LOG_RADIUS = 0.25
"""log A is halved down to this size before a Padé approximant is used."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


def _square(name: str, a: Value) -> Value:
    (a,) = floats(name, a)
    return matrix(name, a if a.ndim else a.reshape(1, 1), square=True)


@composite
def expm(a: Value) -> Value:
    """exp A = Σ Aᵏ / k!; (..., n, n) → (..., n, n).

    Examples
    --------
    >>> expm([[0.0, 2.0], [0.0, 0.0]])
    array([[1., 2.],
           [0., 1.]])
    """
    return exponential(_square("expm", a))


def _triangularise(t: np.ndarray, u: np.ndarray) -> Hint:
    scale = 2.0 ** (np.frexp(np.abs(t).max())[1] - 1)  # SciPy's rotations go wrong far from unit size.
    t, u = scipy.linalg.rsf2csf(t / scale, u)
    return t * scale, u


def _complex_schur_ff(t: np.ndarray, u: np.ndarray, values: np.ndarray) -> Hint:
    # Starting from the real Schur form keeps a negative eigenvalue exactly real, so rounding cannot move it
    # across the branch cut.
    return (t, u, values) if is_complex(t) else (*each(_triangularise, [t, u], [2, 2]), values)


_complex_schur = build_op("complex_schur_hint", _complex_schur_ff, cores=(2, 2, 1))


_NEARLY_SINGULAR = (
    "{}: a is singular, to working precision, and the function has no derivative at a singular matrix. "
    "The result may be wrong. Add a small multiple of the identity."
)


def _nearly_singular_ff(values: np.ndarray, eps: float) -> np.ndarray:
    # An exact 0 is left out, since the rules raise an error for it.
    sizes = np.abs(values)
    tiny = (sizes > 0) & (sizes <= 2 * eps * sizes.max(axis=-1, initial=0, keepdims=True))
    return tiny.any(axis=-1)[..., None, None]


_nearly_singular = build_op("nearly_singular_hint", _nearly_singular_ff, cores=(1,))


def _principal(name: str, a: Value) -> tuple[Value, Hint]:
    """A and its Schur hint, both complex if A has a negative eigenvalue, as its root and logarithm then are."""
    a = _square(name, a)
    hint = schur_hint(a, name=name, argument="a")
    if isinstance(a, Traced):
        a = watch(a, _nearly_singular(hint[2], eps=float(np.finfo(a.dtype).eps)), _NEARLY_SINGULAR.format(name))
    if not is_complex(a) and not decided(np.any(_on_cut(hint[2])), otherwise=False):
        return a, hint
    return cast(a, np.promote_types(a.dtype, np.complex64)), _complex_schur(*hint)


def _on_cut(values: Value) -> Value:
    return (values.imag == 0) & (values.real < 0)


def _require_real(name: str, t: np.ndarray, values: np.ndarray) -> None:
    if not is_complex(t) and _on_cut(values).any():
        raise LinAlgError(f"{name}: a has a negative eigenvalue, so the result is complex. Pass a.astype(complex).")


def _root_hint_ff(t: np.ndarray, u: np.ndarray, values: np.ndarray, name: str) -> Hint:
    """The Schur hint of √A, from that of A."""
    _require_real(name, t, values)

    def kernel(t: np.ndarray) -> np.ndarray:
        root = cast(scipy.linalg.sqrtm(t), t.dtype)
        if not np.isfinite(root).all():
            raise LinAlgError(f"{name}: a is singular, with a defective zero eigenvalue, and has no square root.")
        return np.where(np.tri(len(t), k=-1, dtype=bool) & (t == 0), 0, root)

    return each(kernel, [t], [2]) if t.size else t, u, np.sqrt(values)


_root_hint = build_op("sqrtm_hint", _root_hint_ff, cores=(2, 2, 1))


def _sqrtm_ff(a: np.ndarray, t: np.ndarray, u: np.ndarray, values: np.ndarray, name: str) -> np.ndarray:
    return (u @ t @ adjoint(u)).astype(a.dtype)


def _sqrtm_df(cp: Value, ap: Value, at: Value, *hint: Value, name: str) -> Value:
    # X² = A gives Sylvester's equation XX′ + X′X = A′.
    return solve_hinted(name, cp, cp, at, hint + hint)


_sqrtm = build_siso("sqrtm", _sqrtm_ff, _sqrtm_df, reverse_rule(_sqrtm_df), extras=3, cores=(2, 2, 2, 1))
"""√A, given the Schur hint of √A."""


@composite
def sqrtm(a: Value) -> Value:
    """The principal X with X² = A; (..., n, n) → (..., n, n). It is complex if A has a negative eigenvalue.

    Examples
    --------
    >>> sqrtm([[4.0, 4.0], [0.0, 4.0]])
    array([[2., 1.],
           [0., 2.]])
    """
    a, hint = _principal("sqrtm", a)
    return _sqrtm(a, *_root_hint(*hint, name="sqrtm"), name="sqrtm")


_log_halvings = build_op(
    "logm_halvings",
    lambda values: halvings(np.abs(np.log(values)).max(axis=-1, initial=0) / LOG_RADIUS),
    cores=(1,),
    ragged=True,
)


def _logm_df(cp: Value, ap: Value, at: Value, *hint: Value) -> Value:
    # log A = 2 log √A brings A near I, where (log A)′ = ∫₀¹ R A′ R dt with R = (I + t(A − I))⁻¹.
    for _ in range(_log_halvings(hint[2]).shape[-1]):
        hint = _root_hint(*hint, name="logm")
        root = _sqrtm(ap, *hint, name="logm")
        ap, at = root, 2 * _sqrtm_df(root, ap, at, *hint, name="logm")
    real = np.finfo(ap.dtype).dtype
    nodes, weights = (x.astype(real)[:, None, None] for x in ((_NODES + 1) / 2, _WEIGHTS / 2))
    path = (1 - nodes) * np.eye(ap.shape[-1], dtype=real) + nodes * ap[..., None, :, :]
    resolvents = inverse(path, *lu_hint(path), name="logm")
    return np.sum(weights * (resolvents @ at[..., None, :, :] @ resolvents), axis=-3)


def _logm_ff(a: np.ndarray, t: np.ndarray, u: np.ndarray, values: np.ndarray) -> np.ndarray:
    _require_real("logm", t, values)
    if not values.all():
        raise LinAlgError("logm: a is singular, and has no logarithm.")
    # SciPy estimates norms with NumPy's global generator, and `jit` would take that for a draw of the user's.
    state = np.random.get_state(legacy=False)
    logarithm = each(lambda t: cast(scipy.linalg.logm(t), t.dtype), [t], [2]) if t.size else t
    np.random.set_state(state)
    return (u @ logarithm @ adjoint(u)).astype(a.dtype)


_logm = build_siso("logm", _logm_ff, _logm_df, reverse_rule(_logm_df), extras=3, cores=(2, 2, 2, 1))


@composite
def logm(a: Value) -> Value:
    """The principal X with exp X = A; (..., n, n) → (..., n, n). It is complex if A has a negative eigenvalue.

    Examples
    --------
    >>> logm([[1.0, 2.0], [0.0, 1.0]]).round(12)
    array([[0., 2.],
           [0., 0.]])
    """
    a, hint = _principal("logm", a)
    return _logm(a, *hint)
