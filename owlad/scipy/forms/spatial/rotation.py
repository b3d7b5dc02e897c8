"""`Rotation`. Each method's form also serves SciPy's own objects, when an argument is traced."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from owlad.arrays.handles import hold
from owlad.core.level import live
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.scipy.forms.spatial import quaternions
from owlad.scipy.frame.arguments import is_traced
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import StandIn, cover_methods, holding, kept, provided, reals


def _vectors(name: str, argument: str, x: Any, *shape: int) -> Value:
    x = reals(f"Rotation.{name}", argument, x)
    if x.shape[-len(shape) :] != shape:
        sizes = ", ".join(map(str, shape))
        raise ShapeError(f"Rotation.{name}: `{argument}` must have shape (..., {sizes}), not {x.shape}.")
    return x


def quaternion_of(rotation: Any) -> Value:
    if not isinstance(rotation, Rotation):
        raise ArgumentTypeError(f"Expected a Rotation, not {type(rotation).__name__}.")
    return live(rotation.quaternion) if isinstance(rotation, TracedRotation) else live(rotation.as_quat())


def _check_counts(name: str, a: Value, b: Value) -> None:
    try:
        np.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    except ValueError:
        raise ShapeError(f"Rotation.{name}: cannot pair {a.shape[:-1]} rotations with {b.shape[:-1]} others.") from None


def _axes(seq: str) -> list[int]:
    return ["xyz".index(letter) for letter in seq.lower()]


def _weights(name: str, weights: Any, shape: tuple[int, ...]) -> Value:
    w = np.ones(shape) if weights is None else reals(f"Rotation.{name}", "weights", weights)
    if w.ndim > len(shape) or any(m not in (1, n) for m, n in zip(w.shape[::-1], shape[::-1], strict=False)):
        raise ShapeError(f"Rotation.{name}: the weights must have shape {shape}, not {w.shape}.")
    message = f"Rotation.{name}: with traced values, the weights must be finite and not negative."
    return provided(w, (w >= 0) & (w < np.inf), message)


@functools.cache
def _scipy_orthogonalises() -> bool:
    """Whether `from_matrix` gives the nearest rotation, as it does since SciPy 1.15."""
    return bool(np.isclose(Rotation.from_matrix([[1, 1, 0], [0, 1, 0], [0, 0, 1]]).magnitude(), np.arctan(0.5)))


@covers(Rotation, Rotation.from_quat)
def from_quat(quat: Any, normalize: bool = True, copy: bool = True, scalar_first: bool = False) -> Rotation:
    q = _vectors("from_quat", "quat", quat, 4)
    q = np.roll(q, -1, axis=-1) if scalar_first else q
    if normalize:
        q = quaternions.normalised(provided(q, np.any(q != 0, axis=-1), "Rotation: found zero norm quaternions."))
    return rotation_of(q)


@covers(Rotation.from_matrix)
def from_matrix(matrix: Any, assume_valid: bool = False) -> Rotation:
    m = _vectors("from_matrix", "matrix", matrix, 3, 3)
    if assume_valid or not _scipy_orthogonalises():
        return rotation_of(quaternions.from_matrix(m))
    determinants = np.sum(np.cross(m[..., 0], m[..., 1]) * m[..., 2], axis=-1)
    m = provided(m, determinants > 0, "Rotation.from_matrix: the determinant must be positive, as a rotation's is.")
    return rotation_of(quaternions.nearest_to_matrix(m))


@covers(Rotation.from_rotvec)
def from_rotvec(rotvec: Any, degrees: bool = False) -> Rotation:
    v = _vectors("from_rotvec", "rotvec", rotvec, 3)
    return rotation_of(quaternions.from_rotvec(np.deg2rad(v) if degrees else v))


@covers(Rotation.from_mrp)
def from_mrp(mrp: Any) -> Rotation:
    return rotation_of(quaternions.from_mrp(_vectors("from_mrp", "mrp", mrp, 3)))


@covers(Rotation.from_euler)
def from_euler(seq: str, angles: Any, degrees: bool = False) -> Rotation:
    angles = reals("Rotation.from_euler", "angles", angles)
    # SciPy checks the sequence. How it reads a vector of angles depends on its version.
    shape = Rotation.from_euler(seq, np.zeros(angles.shape)).as_quat().shape[:-1]
    angles = (np.deg2rad(angles) if degrees else angles).reshape(*shape, len(seq))
    return rotation_of(quaternions.from_euler(_axes(seq), seq.isupper(), angles))


@covers(Rotation.concatenate)
def concatenate(rotations: Any) -> Rotation:
    if isinstance(rotations, Rotation):
        return rotation_of(quaternion_of(rotations))
    return rotation_of(np.concatenate([np.atleast_2d(quaternion_of(rotation)) for rotation in rotations]))


@covers(Rotation.align_vectors)
def align_vectors(a: Any, b: Any, weights: Any = None) -> tuple[Rotation, Value]:
    a, b = (np.atleast_2d(_vectors("align_vectors", name, x, 3)) for name, x in (("a", a), ("b", b)))
    if a.shape != b.shape or a.ndim > 2:
        raise ShapeError(f"Rotation.align_vectors: a and b must both be (N, 3), not {a.shape} and {b.shape}.")
    if len(a) < 2:
        raise unsupported("Rotation.align_vectors", "one pair of vectors", "Use from_rotvec on their cross product.")
    w = _weights("align_vectors", weights, (len(a),))[..., None]
    q = quaternions.nearest_to_matrix((w * a).T @ b)
    squares = np.sum(w * (a - b @ quaternions.to_matrix(q).T) ** 2)
    return rotation_of(q), hold(np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))[()])


class TracedRotation(StandIn, Rotation):
    """Rotations whose quaternions may be traced."""

    quaternion: Value

    from_quat = staticmethod(from_quat)
    from_matrix = staticmethod(from_matrix)
    from_rotvec = staticmethod(from_rotvec)
    from_mrp = staticmethod(from_mrp)
    from_euler = staticmethod(from_euler)
    concatenate = staticmethod(concatenate)
    align_vectors = staticmethod(align_vectors)
    identity = staticmethod(Rotation.identity)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.quaternion.shape[:-1]

    @property
    def single(self) -> bool:
        return not self.shape

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Value:
        q = quaternions.canonical(quaternion_of(self)) if canonical else quaternion_of(self)
        return kept(np.roll(q, 1, axis=-1) if scalar_first else q)

    @holding
    def as_matrix(self) -> Value:
        return quaternions.to_matrix(quaternion_of(self))

    @holding
    def as_rotvec(self, degrees: bool = False) -> Value:
        v = quaternions.to_rotvec(quaternion_of(self))
        return np.rad2deg(v) if degrees else v

    @holding
    def as_mrp(self) -> Value:
        return quaternions.to_mrp(quaternion_of(self))

    @holding
    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> Value:
        Rotation.from_mrp([0.1, 0.2, 0.3]).as_euler(seq)  # SciPy checks the sequence.
        angles = quaternions.to_euler(quaternion_of(self), _axes(seq), seq.isupper(), suppress_warnings)
        return np.rad2deg(angles) if degrees else angles

    def magnitude(self) -> Value:
        return np.linalg.norm(TracedRotation.as_rotvec(self), axis=-1)

    def approx_equal(self, other: Rotation, atol: Any = None, degrees: bool = False) -> Value:
        atol = 1e-8 if atol is None else np.deg2rad(atol) if degrees else atol
        return _composed(self, rotation_of(quaternions.inverse(quaternion_of(other)))).magnitude() < atol

    @holding
    def apply(self, vectors: Any, inverse: bool = False) -> Value:
        q, v = quaternion_of(self), _vectors("apply", "vectors", vectors, 3)
        _check_counts("apply", q, v)
        m = quaternions.to_matrix(quaternions.inverse(q) if inverse else q)
        return v @ m.T if m.ndim == 2 else np.sum(m * v[..., None, :], axis=-1)

    def inv(self) -> Rotation:
        return rotation_of(quaternions.inverse(quaternion_of(self)))

    def mean(self, weights: Any = None, axis: Any = None) -> Rotation:
        q = quaternion_of(self)
        if not q.size:
            raise ArgumentError("Rotation.mean: there are no rotations to take the mean of.")
        axes = np.lib.array_utils.normalize_axis_tuple(range(q.ndim - 1) if axis is None else axis, q.ndim - 1)
        return rotation_of(
            quaternions.mean(q, _weights("mean", weights, q.shape[:-1] or (1,) * np.ndim(weights)), axes)
        )

    def __mul__(self, other: Any) -> Any:
        return _composed(self, other) if isinstance(other, Rotation) else NotImplemented

    def __rmul__(self, other: Any) -> Any:
        return _composed(other, self) if isinstance(other, Rotation) else NotImplemented

    def __pow__(self, n: Any, modulus: Any = None) -> Rotation:
        if modulus is not None or np.size(n) != 1:
            raise ArgumentError("Rotation: a power takes one exponent, and no modulus.")
        q, n = quaternion_of(self), reals("Rotation.__pow__", "n", n).reshape(())
        power = quaternions.from_rotvec(n * quaternions.to_rotvec(q))
        # The powers 1 and −1 keep the sign of the quaternion.
        keeps_sign = (n == 1) | (n == -1)
        return rotation_of(
            np.where(keeps_sign & np.any(quaternions.canonical(q) != q, -1, keepdims=True), -power, power)
        )

    def __len__(self) -> int:
        return len(_several(self))

    def __iter__(self) -> Iterator[Rotation]:
        return map(rotation_of, _several(self))

    def __getitem__(self, indexer: Any) -> Rotation:
        return rotation_of(live(getitem(_several(self), _of_rotations(indexer))))

    def __setitem__(self, indexer: Any, value: Rotation) -> None:
        _several(self)
        self.quaternion[_of_rotations(indexer)] = quaternion_of(value)

    def __repr__(self) -> str:
        return f"Rotation.from_quat({self.quaternion!r})"

    def __reduce__(self) -> Any:
        q = quaternion_of(self)
        return (rotation_of, (q,)) if is_traced(q) else (Rotation, (q, False))


def rotation_of(q: Value) -> TracedRotation:
    rotation = TracedRotation.__new__(TracedRotation)
    rotation.quaternion = kept(q)
    return rotation


def _several(rotation: Rotation) -> Value:
    if rotation.single:
        raise ArgumentTypeError("A single rotation has no length, and cannot be indexed.")
    return quaternion_of(rotation)


def _of_rotations(indexer: Any) -> tuple[Any, ...]:
    """An index that leaves the last axis alone."""
    return (*(indexer if type(indexer) is tuple else [indexer]), slice(None))


def _composed(left: Rotation, right: Rotation) -> TracedRotation:
    p, q = quaternion_of(left), quaternion_of(right)
    _check_counts("__mul__", p, q)
    return rotation_of(quaternions.normalised(quaternions.product(p, q)))


cover_methods(Rotation, TracedRotation, "as_quat as_matrix as_rotvec as_mrp as_euler magnitude approx_equal mean")
cover_methods(Rotation, TracedRotation, "apply inv __mul__ __pow__ __getitem__")
