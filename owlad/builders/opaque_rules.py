"""Rules that are compiled code, and so take only plain arrays.

Each call of such a rule becomes an op, which `vmap` and `jit` treat like any other. A tape cannot transpose it, so the
missing rule comes from the Jacobian, which the given one yields exactly when it is applied to each unit vector.
"""

from typing import Any, NoReturn

import numpy as np

from owlad.core.broadcasting import dtype_of, fit_adjoint, fit_tangent, is_complex, is_inexact, shape_of, zeros
from owlad.core.level import bind
from owlad.core.spec import Function, Spec, Value, Values
from owlad.errors import RuleError


class OpaqueRules:
    """The `push` and `pull` of an op, for traced values, from those that take only plain ones."""

    def __init__(self, label: str, push: Function, pull: Function) -> None:
        self.label, self._push, self._pull = label, push, pull
        self._spec = Spec(f"{label}_rule", self._run, self._refuse, self._refuse)

    def _refuse(self, *args: Any, **kw: Any) -> NoReturn:
        raise RuleError(
            f"{self.label}: its rules are opaque, so it has no second derivative. "
            "Make the compiled rule an op with a rule of its own, and call that op from a rule that is not opaque."
        )

    def _bind(self, job: str, idxs: Any, args: Values, cp: Value, vectors: Values, kw: Any) -> Values:
        outputs = len(cp) if isinstance(cp, tuple) else None
        return bind(self._spec, [*args, *_each(cp), *vectors], {"job": (job, tuple(idxs), len(args), outputs), **kw})

    def _run(self, *operands: Value, job: Any, **kw: Any) -> tuple[Value, ...]:
        name, idxs, count, outputs = job
        end = count + (outputs or 1)
        cp = operands[count] if outputs is None else operands[count:end]
        return tuple(getattr(self, name)(list(idxs), operands[:count], cp, operands[end:], kw))

    def _tangents(self, idxs: list[int], args: Values, cp: Value, vectors: Values, kw: Any) -> Values:
        tangents = list(map(dict(zip(idxs, vectors, strict=True)).get, range(len(args))))
        pairs = zip(_each(self._push(idxs, cp, args, tangents, **kw), cp), _each(cp), strict=True)
        return [np.array(zeros(c) if t is None else fit_tangent(t, c))[()] for t, c in pairs]

    def _adjoints(self, idxs: list[int], args: Values, cp: Value, vectors: Values, kw: Any) -> Values:
        terms = self._pull(idxs, args, cp, tuple(vectors) if isinstance(cp, tuple) else vectors[0], **kw)
        return [np.array(fit_adjoint(term, args[i]))[()] for i, term in zip(idxs, terms, strict=True)]

    def _columns(self, idxs: list[int], args: Values, cp: Value, _: Values, kw: Any) -> Values:
        return [_on_units(lambda units: self._tangents(idxs, args, cp, units, kw), [args[i] for i in idxs], _each(cp))]

    def _rows(self, idxs: list[int], args: Values, cp: Value, _: Values, kw: Any) -> Values:
        return [_on_units(lambda units: self._adjoints(idxs, args, cp, units, kw), _each(cp), [args[i] for i in idxs])]

    def push(self, idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        """The given forward rule."""
        return _like(cp, self._bind("_tangents", idxs, args, cp, [tangents[i] for i in idxs], kw))

    def pull(self, idxs: list[int], args: Values, cp: Value, ca: Value, /, **kw: Any) -> Values:
        """The given reverse rule."""
        return self._bind("_adjoints", idxs, args, cp, _filled(ca, cp), kw)

    def transposed_push(self, idxs: list[int], args: Values, cp: Value, ca: Value, kw: Any) -> Values:
        """The adjoints of the operands at `idxs`, from one call of the forward rule for each of their entries."""
        (columns,) = self._bind("_columns", idxs, args, cp, [], kw)
        return _split(columns @ _joined(_filled(ca, cp), _each(cp)), [args[i] for i in idxs])

    def transposed_pull(self, idxs: list[int], cp: Value, args: Values, tangents: Values, kw: Any) -> Value:
        """The output's tangent, from one call of the reverse rule for each of its entries."""
        (rows,) = self._bind("_rows", idxs, args, cp, [], kw)
        return _like(cp, _split(rows @ _joined([tangents[i] for i in idxs], [args[i] for i in idxs]), _each(cp)))


def _on_units(linear_map: Function, inputs: Values, outputs: Values) -> np.ndarray:
    """The matrix whose row i is the image of the unit vector i."""
    size = sum(map(_count, inputs))
    return np.stack([_joined(linear_map(_split(np.eye(1, size, i)[0], inputs)), outputs) for i in range(size)])


def _count(x: Value) -> int:
    """The real numbers in `x`. A complex entry is two, since a rule need only be linear over the reals."""
    return np.size(x) * (2 if is_complex(x) else 1)


def _joined(parts: Values, like: Values) -> Value:
    pairs = zip(map(np.ravel, parts), like, strict=True)
    return np.concatenate([v for part, x in pairs for v in ((part.real, part.imag) if is_complex(x) else (part,))])


def _split(vector: Value, like: Values) -> Values:
    ends = np.cumsum([_count(x) for x in like])
    return [_shaped(vector[end - _count(x) : end], x) for x, end in zip(like, ends, strict=True)]


def _shaped(reals: Value, x: Value) -> Value:
    part = (reals[: np.size(x)] + 1j * reals[np.size(x) :] if is_complex(x) else reals).reshape(shape_of(x))[()]
    return part.astype(dtype_of(x)) if is_inexact(x) else part


def _each(x: Value, cp: Value = None) -> Values:
    return x if isinstance(x if cp is None else cp, tuple) else [x]


def _filled(ca: Value, cp: Value) -> Values:
    return [zeros(c) if a is None else a for a, c in zip(_each(ca, cp), _each(cp), strict=True)]


def _like(cp: Value, tangents: Values) -> Value:
    if not isinstance(cp, tuple):
        return tangents[0]
    return tuple(t if is_inexact(c) else None for t, c in zip(tangents, cp, strict=True))
