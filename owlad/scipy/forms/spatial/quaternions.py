"""Unit quaternions (x, y, z, w) along a last axis, and their conversions to and from other forms of a rotation."""

import numpy as np

from owlad.builders.builtin import build_siso
from owlad.core.spec import Value
from owlad.maths.ops.assertions import slope_warns_where, warn_where
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.indexing import getitem
from owlad.scipy.forms.spatial.even_functions import arctan_series, cosine_series


def _dot(a: Value, b: Value) -> Value:
    return np.sum(a * b, axis=-1, keepdims=True)


def _joined(vector: Value, scalar: Value) -> Value:
    return np.concatenate([vector, scalar], axis=-1)


def _entries(x: Value) -> list[Value]:
    return [x[..., i] for i in range(x.shape[-1])]


def _matrix(*rows: list[Value]) -> Value:
    flat = np.stack([entry for row in rows for entry in row], axis=-1)
    return flat.reshape(*flat.shape[:-1], len(rows), len(rows))


def normalised(q: Value) -> Value:
    return q / np.sqrt(_dot(q, q))


def inverse(q: Value) -> Value:
    return q * np.array([-1.0, -1.0, -1.0, 1.0])


def product(p: Value, q: Value) -> Value:
    """The rotation q, and then p."""
    (u, a), (v, b) = ((x[..., :3], x[..., 3:]) for x in (p, q))
    return _joined(a * v + b * u + np.cross(u, v), a * b - _dot(u, v))


def canonical(q: Value) -> Value:
    """The one of q and −q in which the first of w, x, y and z that is not 0 is positive."""
    signs = np.where(q > 0, 1.0, np.where(q < 0, -1.0, 0.0))
    return np.where(_dot(signs, np.array([4.0, 2.0, 1.0, 8.0])) < 0, -q, q)


def to_matrix(q: Value) -> Value:
    x, y, z, w = _entries(q)
    xx, yy, zz, ww = _entries(q * q)
    xy, xz, yz, xw, yw, zw = 2 * x * y, 2 * x * z, 2 * y * z, 2 * x * w, 2 * y * w, 2 * z * w
    return _matrix(
        [ww + xx - yy - zz, xy - zw, xz + yw],
        [xy + zw, ww - xx + yy - zz, yz - xw],
        [xz - yw, yz + xw, ww - xx - yy + zz],
    )


def from_mrp(p: Value) -> Value:
    square = _dot(p, p)
    return _joined(2 * p, 1 - square) / (1 + square)


def to_mrp(q: Value) -> Value:
    q = np.where(q[..., 3:] < 0, -q, q)
    return q[..., :3] / (1 + q[..., 3:])


def from_rotvec(v: Value) -> Value:
    z = -_dot(v, v) / 16
    return _joined(v / 2 * cosine_series(z, n=1), cosine_series(z, n=0))


def to_rotvec(q: Value) -> Value:
    p = to_mrp(canonical(q))  # Its length is the tangent of a quarter of the angle.
    return 4 * p * arctan_series(_dot(p, p), n=0)


def from_euler(axes: list[int], intrinsic: bool, angles: Value) -> Value:
    """The turns by the entries of `angles` about the coordinate `axes`, one after another."""
    sines, cosines = np.sin(angles / 2), np.cos(angles / 2)
    q, *turns = (_joined(sines[..., [i]] * np.eye(3)[axis], cosines[..., [i]]) for i, axis in enumerate(axes))
    for turn in turns:
        q = product(q, turn) if intrinsic else product(turn, q)
    return q


_LOCKED = (
    "Gimbal lock detected: the third angle is set to zero, and Euler angles have no derivative here. "
    "Use as_rotvec or as_quat."
)


def to_euler(q: Value, axes: list[int], intrinsic: bool, quiet: bool) -> Value:
    """The angles about three `axes`, by the formula of Bernardes and Viollet (2022)."""
    i, j, last = axes[::-1] if intrinsic else axes
    k = 3 - i - j
    parity = 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = q[..., 3], q[..., i], q[..., j], parity * q[..., k]
    if last != i:  # A quarter turn about j makes the last axis the first.
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    # In gimbal lock, only the sum or the difference of the outer angles is determined.
    only_sum, only_difference = middle <= 1e-7, middle >= np.pi - 1e-7
    mean = np.arctan2(np.where(only_difference, 0, b), np.where(only_difference, 1, a))
    spread = np.arctan2(np.where(only_sum, 0, d), np.where(only_sum, 1, c))
    side = 1 if intrinsic else -1
    mean, spread = np.where(only_difference, side * spread, mean), np.where(only_sum, side * mean, spread)
    first, third = mean - spread, mean + spread
    if last != i:
        middle, third = middle - np.pi / 2, parity * third
    angles = np.stack([third, middle, first] if intrinsic else [first, middle, third], axis=-1)
    angles = angles - np.where(angles > np.pi, 2 * np.pi, np.where(angles < -np.pi, -2 * np.pi, 0))
    return (slope_warns_where if quiet else warn_where)(
        angles, (only_sum | only_difference)[..., None], message=_LOCKED
    )


def _outer(a: Value, b: Value) -> Value:
    return a[..., :, None] * b[..., None, :]


def _applied(k: Value, q: Value) -> Value:
    return np.sum(k * q[..., None, :], axis=-1)


def _resolvent(k: Value, q: Value, b: Value) -> Value:
    """(λI − K)⁺b. Adding a multiple of qqᵀ makes the matrix regular, and changes nothing in the space normal to q."""
    regular = _dot(q, _applied(k, q))[..., None] * (np.eye(4) + _outer(q, q)) - k
    return np.linalg.solve(regular, (b - q * _dot(q, b))[..., None])[..., 0]


def _dominant_ff(k: Value) -> Value:
    values, vectors = np.linalg.eigh(k)
    # For a rotation, this shift leaves a matrix of rank one. A product with it makes small entries accurate.
    return normalised(_applied(k / values[..., -1:, None] + np.eye(4) / 3, vectors[..., -1]))


# Kq = λq and |q| = 1 give q′ = (λI − K)⁺K′q. The other eigenvalues may be equal, as they are for a rotation matrix.
dominant = build_siso(
    "dominant_quaternion",
    _dominant_ff,
    lambda cp, ap, at: _resolvent(ap, cp, _applied(at, cp)),
    lambda ap, cp, ca: _outer(_resolvent(ap, cp, ca), cp),
    cores=(2,),
)
"""The unit eigenvector of the largest eigenvalue of a symmetric 4×4 matrix, which must be positive and simple."""


def mean(q: Value, weights: Value, axes: tuple[int, ...]) -> Value:
    """The rotation whose matrix is nearest to those of q, in the weighted sum of squares over `axes`."""
    return dominant(np.mean(_outer(weights[..., None] * q, q), axis=axes))


def _davenport(m: Value) -> Value:
    """The symmetric K with qᵀKq = ⟨to_matrix(q), m⟩. If m is the matrix of q, then K + I = 4qqᵀ."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = (_entries(m[..., i, :]) for i in range(3))
    return _matrix(
        [xx - yy - zz, xy + yx, xz + zx, zy - yz],
        [xy + yx, yy - xx - zz, yz + zy, xz - zx],
        [xz + zx, yz + zy, zz - xx - yy, yx - xy],
        [zy - yz, xz - zx, yx - xy, xx + yy + zz],
    )


def _largest_entry(m: Value) -> Value:
    """For a rotation matrix, the unit vector that picks the largest entry of its quaternion."""
    diagonal = np.diagonal(detach(m), axis1=-2, axis2=-1)
    return getitem(np.eye(4), np.argmax(_joined(diagonal, np.sum(diagonal, axis=-1, keepdims=True)), axis=-1))


def from_matrix(m: Value) -> Value:
    """Markley's (2008) formula, for a matrix that is taken to be a rotation."""
    return normalised(_applied(_davenport(m) + np.eye(4), _largest_entry(m)))


def nearest_to_matrix(m: Value) -> Value:
    """The rotation that is nearest to any matrix m, with the sign that `from_matrix` gives it."""
    q, fixed = dominant(_davenport(m)), detach(m)
    nearest = to_matrix(detach(q))
    # Rounding must not choose anew between two entries of one size, as there are in a quarter turn.
    pivot = _largest_entry(np.where(np.all(np.abs(nearest - fixed) < 1e-12, (-2, -1), keepdims=True), fixed, nearest))
    return np.where(_dot(q, pivot) < 0, -q, q)
