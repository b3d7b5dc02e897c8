"""Whole Jacobians, Hessians and Laplacians, from blocks of directions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Op, Value, Values
from owlad.errors import ArgumentError
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.modes.taylor import expand
from owlad.transforms.arguments import Call, release
from owlad.transforms.directions import Directions, in_blocks, peak_entries, repeatable, units
from owlad.transforms.grad import Argnums, gradient_of, value_and_grad
from owlad.transforms.wrappers import transformed

Sweeps = Callable[[Function, Directions, range, int | None], list[Value]]


def _cut(stack: Value, values: Values) -> Iterator[tuple[Value, Value]]:
    """The rows of `stack` for each value's real and imaginary unit directions, in its shape."""
    start = 0
    for x in values:
        parts = []
        for _ in range(2 if x.dtype.kind == "c" else 1):
            parts.append(stack[start : start + x.size].reshape(x.shape + stack.shape[1:]))
            start += x.size
        yield parts[0], parts[1] if len(parts) == 2 else None


def _holomorphic_ff(along_real: Value, along_imaginary: Value) -> Value:
    sizes, eps = np.abs(along_real), np.finfo(along_real.dtype).eps
    scale = np.sqrt(eps) * sizes + 1e3 * eps * np.max(sizes, initial=0)
    if np.any(np.abs(along_imaginary - 1j * along_real) > scale):
        raise ArgumentError(
            "The function is not holomorphic, so no complex array holds its derivatives. "
            "Differentiate in the real and imaginary parts separately, or use jvp and vjp."
        )
    return np.ones((), along_real.dtype)[()]


check_holomorphic: Op = build_op(
    "check_holomorphic",
    _holomorphic_ff,
    batch=lambda args, batched: np.broadcast_to(check_holomorphic(*args), args[batched.index(True)].shape[:1]),
)


def _block(y: Value, along_real: Value, along_imaginary: Value) -> Value:
    """One block of the Jacobian, from the derivatives of `y` along both parts of an input."""
    if along_imaginary is None:
        return along_real
    if y.dtype.kind != "c":
        return along_real + 1j * along_imaginary
    return along_real * check_holomorphic(along_real, along_imaginary)


def _forward(f: Function, xs: Values, sweeps: Sweeps) -> list[list[Value]]:
    directions, count = units(xs)
    columns = sweeps(lambda *tangents: push_forward(f, xs, tangents)[1], directions, range(count), None)
    rows = []
    for stack in columns:
        rows.append([_block(stack, *map(_input_last, pair, [stack.ndim - 1] * 2)) for pair in _cut(stack, xs)])
    return rows


def _input_last(block: Value, output_axes: int) -> Value:
    if block is None:
        return None
    return np.moveaxis(block, range(block.ndim - output_axes, block.ndim), range(output_axes))


def _reverse(pullback: Pullback, xs: Values, sweeps: Sweeps) -> list[list[Value]]:
    directions, count = units(pullback.ys)
    entries = None
    if not pullback.tape.in_step:
        entries = max(peak_entries(pullback.steps), count + sum(x.size for x in xs))
    stacks = sweeps(lambda *seeds: pullback(seeds), directions, range(count), entries)
    columns = [[_from_gradients(*pair) for pair in _cut(stack, pullback.ys)] for stack in stacks]
    return [[column[i] for column in columns] for i in range(len(pullback.ys))]


def _from_gradients(of_real: Value, of_imaginary: Value) -> Value:
    """One block of the Jacobian, from the gradients of an output's real and imaginary parts."""
    if of_imaginary is None:
        return of_real
    along_real = of_real.real + 1j * of_imaginary.real
    return _block(along_real, along_real, of_real.imag + 1j * of_imaginary.imag if of_real.dtype.kind == "c" else None)


def check_mode(mode: str) -> None:
    """Raise unless `mode` is one of a Jacobian's."""
    if mode not in ("auto", "forward", "reverse"):
        raise ArgumentError(f"jacobian: mode must be 'auto', 'forward' or 'reverse', not {mode!r}.")


def _goes_backwards(pullback: Pullback, xs: Values, mode: str) -> bool:
    if pullback.tape.in_step:
        # Sizes may not decide. A Jacobian then agrees with vjp, and a Hessian with hvp.
        return mode != "symmetric"
    return mode != "auto" or units(pullback.ys)[1] <= units(xs)[1]


def jacobian_of(call: Call, mode: str, sweeps: Sweeps = in_blocks) -> Any:
    """The Jacobian of a call. `sweeps` runs a function over a range of directions.

    `mode` is one of `jacobian`'s, or "symmetric" for the call of a gradient.
    """
    xs, pullback = call.inputs, None if mode == "forward" else Pullback(call, call.inputs)
    if pullback is not None and _goes_backwards(pullback, xs, mode):
        rows = _reverse(pullback, xs, sweeps)
    else:
        del pullback
        rows = _forward(repeatable(call.name, call), xs, sweeps)

    def finish(block: Value, x: Value) -> Value:
        return release(cast(block, np.promote_types(x.dtype, np.complex64) if block.dtype.kind == "c" else x.dtype))

    return call.outputs.build([call.structure.build(list(map(finish, row, xs))) for row in rows])


def _jacobian(f: Function, argnums: Argnums, mode: str, /, *args: Any, **kw: Any) -> Any:
    return jacobian_of(Call("jacobian", f, args, kw, argnums), mode)


def jacobian(f: Function, argnums: Argnums = 0, mode: str = "auto") -> Function:
    """The Jacobian of `f`, with shape ``y.shape + x.shape``.

    Parameters
    ----------
    argnums
        As in `grad`. The structure of the argument is nested inside that of the result.
    mode : {"auto", "forward", "reverse"}
        Forward mode takes a direction for each input entry, and reverse mode one for each output
        entry. "auto" takes the fewer. Either way, whole blocks of directions go through one pass.

    Examples
    --------
    >>> jacobian(lambda x: x[0] * x)(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    check_mode(mode)
    return transformed("jacobian", _jacobian, f, argnums, mode)


def _hessian(f: Function, argnums: Argnums, /, *args: Any, **kw: Any) -> Any:
    return jacobian_of(Call("hessian", gradient_of("hessian", f, argnums), args, kw, argnums), "symmetric")


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The Hessian of a function that returns one real number, with shape ``x.shape + x.shape``.

    `f` runs once. The tape of its gradient is then swept for blocks of directions.

    Examples
    --------
    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return transformed("hessian", _hessian, f, argnums)


def gradhessian(f: Function, x: Any) -> tuple[Any, Any]:
    """The gradient and the Hessian of `f` at `x`, under Owl's name."""
    return value_and_grad(f)(x)[1], hessian(f)(x)


def _laplacian(f: Function, /, *args: Any, **kw: Any) -> Any:
    call = Call("laplacian", f, args, kw)
    (directions, count), run = units(call.inputs), repeatable("laplacian", call)

    def curvature(*units: Value) -> list[Value]:
        return [2 * terms[2] for terms in expand(run, list(zip(call.inputs, units, strict=True)), 2)]

    totals = in_blocks(curvature, directions, range(count), total=True)
    return call.like_outputs(totals)


def laplacian(f: Function) -> Function:
    """Σ ∂²f/∂xᵢ² over the entries of the first argument, for each entry of the result.

    It sums second Taylor coefficients along blocks of directions, and never forms the Hessian.

    Examples
    --------
    >>> print(laplacian(lambda x: np.sum(x**3))(np.array([1.0, 2.0])))
    18.0
    """
    return transformed("laplacian", _laplacian, f)
