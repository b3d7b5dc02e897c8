"""First derivatives in one direction or of one number, and the products built from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Scalar
from owlad.core.level import open_levels
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.modes.forward import push_forward
from owlad.modes.reverse import DR, Pullback
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import Call, check_callable, matching, numeric, release
from owlad.transforms.trees import children, tree_map
from owlad.transforms.wrappers import transformed

Argnums = int | Sequence[int]

_ONE = np.float64(1)


def one_number(name: str, result: Any) -> Value:
    """The function's result, checked to be one real number."""
    if type(result) is Scalar and type(y := result.primal) is DR and type(y.primal) is np.float64:
        return y
    if children(result) is not None:
        found = "None" if result is None else f"a {type(result).__name__}"
        raise ShapeError(
            f"{name}: the function must return one real number, but it returned {found}. "
            "Use owlad.jacobian for several numbers, or has_aux=True for extra results."
        )
    y = numeric(name, "the function's results", result)
    if y.shape and y.size != 1:
        raise ShapeError(
            f"{name}: the function must return one real number, but its result has shape {y.shape}. "
            "Use owlad.jacobian, or sum the result."
        )
    if y.dtype.kind == "c":
        raise ArgumentTypeError(
            f"{name}: the function must return a real number, but its result is complex. "
            "Take its real part or its modulus, or use owlad.jacobian."
        )
    return y


def _value_and_grad(call: Call, has_aux: bool = False) -> tuple[Any, Any]:
    extras = []

    def objective(*values: Value) -> list[Value]:
        result = call.run(values)
        if has_aux:
            if not isinstance(result, (tuple, list)) or len(result) != 2:
                raise ArgumentTypeError(f"{call.name}: with has_aux=True the function must return (value, aux).")
            result, aux = result
            extras.append(aux)
        return [one_number(call.name, result)]

    pullback = Pullback(objective, call.inputs)
    (y,) = pullback.ys
    seed = _ONE if type(y) is np.float64 else np.ones(y.shape, y.dtype)[()]
    gradient, value = (
        call.like_inputs(pullback([seed], last=True)),
        y if seed is _ONE else release(y.reshape(()) if y.shape else y),
    )
    return ((value, tree_map(_release_any, extras[0])) if has_aux else value), gradient


def _is_array_of_objects(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype.kind == "O" and any(isinstance(item, Traced) for item in x.flat)


def _release_any(x: Any) -> Any:
    return release(value_of(x)) if isinstance(x, Traced) or _is_array_of_objects(x) else x


def _both(f: Function, argnums: Argnums, has_aux: bool, /, *args: Any, **kw: Any) -> Any:
    return _value_and_grad(Call("value_and_grad", f, args, kw, argnums), has_aux)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the function returns ``(value, gradient)``, or ``((value, aux), gradient)``.

    It suits ``scipy.optimize.minimize(..., jac=True)``.

    Examples
    --------
    >>> print(*value_and_grad(lambda x: x**3)(2.0))
    8.0 12.0
    """
    return transformed("value_and_grad", _both, f, argnums, has_aux)


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that returns one real number, by reverse mode.

    Parameters
    ----------
    f
        The function, written in NumPy.
    argnums
        The position of the argument to differentiate in, or several. It may be a number, an
        array, or tuples, lists, dicts and dataclasses of them. Other arguments pass through.
    has_aux
        If true, `f` returns ``(value, aux)``, and the result is ``(gradient, aux)``.

    Returns
    -------
    function
        It takes the arguments of `f`. The gradient has its argument's structure, shapes and
        dtypes. For a complex argument it is ∂f/∂x + i ∂f/∂y, so that of |z|² is 2z.

    Examples
    --------
    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return gradient_of("grad", f, argnums, has_aux)


def _gradient(f: Function, name: str, argnums: Argnums, has_aux: bool, /, *args: Any, **kw: Any) -> Any:
    value, result = _value_and_grad(Call(name, f, args, kw, argnums), has_aux)
    return (result, value[1]) if has_aux else result


def gradient_of(name: str, f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """`grad`, on behalf of the driver `name`."""
    return transformed(name, _gradient, f, name, argnums, has_aux)


def _jvp(name: str, f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    check_callable(name, f)
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise ArgumentTypeError(f"{name}: primals and tangents must be tuples, as in {name}(f, (x,), (v,)).")
    call = Call(name, f, primals, argnums=range(len(primals)))
    ys, dys = push_forward(call, call.inputs, matching(name, "tangent", tangents, call.structure, call.inputs))
    return call.like_outputs(ys), call.like_outputs(dys)


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """``f(*primals)`` and its derivative along `tangents`, J·v, by forward mode.

    Examples
    --------
    >>> print(*jvp(lambda a, b: a * b, (2.0, 3.0), (1.0, 0.0)))
    6.0 3.0
    """
    return _jvp("jvp", f, primals, tangents)


def _vjp(name: str, f: Function, primals: Sequence[Any]) -> tuple[Any, Function]:
    check_callable(name, f)
    call = Call(name, f, primals, argnums=range(len(primals)))
    sweep = Pullback(call, call.inputs)

    def pullback(adjoint: Any) -> tuple[Any, ...]:
        return call.like_inputs(sweep(matching(name, "adjoint", adjoint, call.outputs, sweep.ys)))

    return call.like_outputs(sweep.ys), pullback


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """``f(*primals)`` and its pullback v ↦ Jᵀv, which gives a tuple and can be called again.

    Examples
    --------
    >>> y, pullback = vjp(lambda a, b: a * b, 2.0, 3.0)
    >>> print(y, *pullback(1.0))
    6.0 3.0 2.0
    """
    return _vjp("vjp", f, primals)


def _hvp(f: Function, /, x: Any, v: Any, *args: Any, **kw: Any) -> Any:
    return _jvp("hvp", lambda x: gradient_of("hvp", f)(x, *args, **kw), (x,), (v,))[1]


def hvp(f: Function) -> Function:
    """The function ``(x, v, *args) -> H v``, as SciPy's `hessp`. It never forms the Hessian H.

    Examples
    --------
    >>> hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    return transformed("hvp", _hvp, f)


def jacobianv(f: Function, x: Any, v: Any) -> Any:
    """J v, under Owl's name."""
    return _jvp("jacobianv", f, (x,), (v,))[1]


def jacobianTv(f: Function, x: Any, v: Any) -> Any:
    """Jᵀ v, under Owl's name."""
    return _vjp("jacobianTv", f, (x,))[1](v)[0]


def hessianv(f: Function, x: Any, v: Any) -> Any:
    """H v, under Owl's name."""
    return hvp(f)(x, v)


def stop_gradient(x: Any) -> Any:
    """`x` as a constant: the same value, through which no derivative passes.

    Examples
    --------
    >>> print(grad(lambda x: x * stop_gradient(x))(3.0))
    3.0
    """
    for level in open_levels():
        level.detached = True
    return tree_map(
        lambda x: release(detach(value_of(x))) if isinstance(x, Traced) or _is_array_of_objects(x) else x, x
    )
