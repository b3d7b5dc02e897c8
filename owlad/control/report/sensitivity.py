"""`sensitivity`: differentiate design metrics in their named parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.control.report.parameters import Parameters
from owlad.control.report.tables import Report, Reports
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.modes.reverse import Pullback
from owlad.transforms.arguments import Call
from owlad.transforms.trees import children


def sensitivity(metric: Any, params: Any, std: Any = None) -> Any:
    """How a metric depends on each of its named parameters, from one run and one reverse sweep.

    Parameters
    ----------
    metric
        A function that returns one real number. It takes the parameters as one argument,
        ``metric(p)``, or by their names, ``metric(mass, damping)``. For several metrics, give a dict
        of such functions, or one function that returns a dict, so that they can share work.
        It runs under `owlad.traceable`, so it may use `math`, SciPy and python-control.
    params
        A dict, dataclass, named tuple or pandas Series of numbers and arrays, which may be nested.
    std
        The standard deviations of any of the parameters, by name. One number may stand for a whole array.

    Returns
    -------
    Report, or Reports for several metrics

    Examples
    --------
    >>> sensitivity(lambda p: np.sqrt(p["k"] / p["m"]), {"m": 1.0, "k": 4.0}, std={"m": 0.03, "k": 0.16})
    metric = 2 ± 0.05
    parameter  value  derivative  elasticity   std  effect
    k              4        0.25         0.5  0.16    0.04
    m              1          -1        -0.5  0.03   -0.03
    """
    parameters = Parameters("sensitivity", params, std)
    if not isinstance(metric, Mapping):
        name = getattr(metric, "__name__", "<lambda>")
        return _differentiate("metric" if name == "<lambda>" else name, metric, parameters)
    reports = {key: _differentiate(str(key), f, parameters) for key, f in metric.items()}
    if not reports or not all(isinstance(report, Report) for report in reports.values()):
        raise ArgumentTypeError("sensitivity: a dict of metrics must hold functions that each return one number.")
    return Reports(reports)


def _differentiate(name: str, metric: Function, params: Parameters) -> Any:
    return params.differentiated(metric, lambda f: _reports(name, f, params))


def _reports(name: str, f: Function, params: Parameters) -> Any:
    call = Call("sensitivity", f, [params.leaves])
    keys: list[Any] = []

    def metrics(*leaves: Value) -> list[Value]:
        result = call.run(leaves)
        if not (isinstance(result, Mapping) and result):
            return [_one_number(name, result)]
        keys.extend(result)
        return [_one_number(str(key), x) for key, x in result.items()]

    pullback = Pullback(metrics, call.inputs)

    def report(i: int, name: str, metric: Function) -> Report:
        seeds = [y.dtype.type(1) if j == i else None for j, y in enumerate(pullback.ys)]
        return Report(name, metric, params, pullback.ys[i], pullback(seeds))

    if not keys:
        return report(0, name, f)
    return Reports({key: report(i, str(key), lambda x, key=key: f(x)[key]) for i, key in enumerate(keys)})


def _one_number(name: str, result: Any) -> Value:
    value: Value = None if children(result) is not None else value_of(result)
    value = np.asarray(value)[()] if isinstance(value, (int, float, complex)) else value
    if not hasattr(value, "dtype") or value.size != 1:
        found = f"shape {value.shape}" if hasattr(value, "dtype") else f"a {type(result).__name__}"
        raise ShapeError(
            f"sensitivity: {name} must be one real number (a scalar), but it gave {found}. Pick one entry, "
            "return a dict of named numbers, or use owlad.jacobian."
        )
    if value.dtype.kind == "c":
        raise ArgumentTypeError(f"sensitivity: {name} is complex. Take its real part or its modulus.")
    return (value if value.dtype.kind == "f" else value.astype(float)).reshape(())[()]
