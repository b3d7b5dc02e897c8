"""The methods of SciPy's univariate distributions, frozen or not."""

from functools import partial
from typing import Any

import numpy as np
import scipy.stats
from scipy.stats import rv_continuous, rv_discrete

from owlad.core.spec import Function, Value
from owlad.maths.ops.assertions import within
from owlad.rewriting.table import replacement
from owlad.scipy.forms.stats import evaluation
from owlad.scipy.forms.stats.member import Member, as_double
from owlad.scipy.frame.covering import covers, passes, unsupported

_FROZEN = {rv_continuous: type(scipy.stats.norm()), rv_discrete: type(scipy.stats.poisson(1))}


def _run(dist: Any, name: str, compute: Function, args: Any, kwds: dict[str, Any], *data: Any) -> Any:
    with np.errstate(all="ignore"):
        return compute(Member(dist, name, args, kwds), *data)


def _at_x(name: str, compute: Function) -> Function:
    return lambda self, x, *args, **kwds: _run(self, name, compute, args, kwds, x)


def _at_k(name: str, compute: Function) -> Function:
    return lambda self, k, *args, **kwds: _run(self, name, compute, args, kwds, k)


def _at_q(name: str, compute: Function) -> Function:
    return lambda self, q, *args, **kwds: _run(self, name, compute, args, kwds, q)


def _at_confidence(name: str, compute: Function) -> Function:
    return lambda self, confidence, *args, **kwds: _run(self, name, compute, args, kwds, confidence)


def _of_parameters(name: str, compute: Function) -> Function:
    return lambda self, *args, **kwds: _run(self, name, compute, args, kwds)


def _interval(member: Member, confidence: Any) -> tuple[Value, Value]:
    message = f"{member.name}: the confidence must be between 0 and 1 inclusive."
    confidence = within(as_double(member.name, confidence), low=0, high=1, message=message)
    low, high = (evaluation.quantile(member, (1 + sign * confidence) / 2, upper=False) for sign in (-1, 1))
    return low, high


def _stats(self: Any, *args: Any, **kwds: Any) -> Any:
    shapes, loc, scale, letters = self._parse_args_stats(*args, **kwds)
    place = {"loc": loc} if isinstance(self, rv_discrete) else {"loc": loc, "scale": scale}
    wanted = [which for which in ("mean", "var", "skew", "kurtosis") if which[0] in letters]
    values = [_run(self, "stats", evaluation.moment, shapes, place, which) for which in wanted]
    return values[0] if len(values) == 1 else tuple(values)


def _nnlf(self: Any, theta: Any, x: Any) -> Value:
    total = -np.sum(_call(self, "logpmf" if isinstance(self, rv_discrete) else "logpdf", x, *theta), axis=0)
    return np.where(np.isnan(total), np.inf, total)[()]


def _rvs(self: Any, *args: Any, **kwds: Any) -> None:
    remedy = "Draw uniform numbers with NumPy and pass them to ppf, which is differentiated in every parameter."
    raise unsupported(f"scipy.stats.{self.name}.rvs", "parameters", remedy)


def _call(dist: Any, name: str, /, *args: Any, **kwds: Any) -> Any:
    method = getattr(dist, name)
    return (replacement(method) or method)(*args, **kwds)


def _freeze(self: Any, *args: Any, **kwds: Any) -> Any:
    """SciPy's frozen distribution only holds its arguments, but its constructor cannot take traced ones."""
    frozen = object.__new__(_FROZEN[rv_discrete if isinstance(self, rv_discrete) else rv_continuous])
    frozen.dist, frozen.args, frozen.kwds = self, args, kwds
    frozen.a, frozen.b = _run(self, "freeze", lambda member: (member.low, member.high), args, kwds)
    return frozen


def _of_frozen(name: str) -> Function:
    def method(self: Any, **arguments: Any) -> Any:
        options = {"moments": arguments.pop("moments", "mv")} if name == "stats" else {}
        data = () if name == "rvs" else arguments.values()
        return _call(self.dist, name, *data, *self.args, **self.kwds, **options)

    return method


_TAILS = {
    "cdf": partial(evaluation.tail, upper=False, log=False),
    "sf": partial(evaluation.tail, upper=True, log=False),
    "logcdf": partial(evaluation.tail, upper=False, log=True),
    "logsf": partial(evaluation.tail, upper=True, log=True),
}
_CONTINUOUS = {"pdf": partial(evaluation.density, log=False), "logpdf": partial(evaluation.density, log=True)}
_DISCRETE = {"pmf": partial(evaluation.mass, log=False), "logpmf": partial(evaluation.mass, log=True)}
_QUANTILES = {"ppf": partial(evaluation.quantile, upper=False), "isf": partial(evaluation.quantile, upper=True)}
_SUMMARIES: dict[str, Function] = {
    **{which: partial(evaluation.moment, which=which) for which in ("mean", "var", "entropy")},
    "std": lambda member: np.sqrt(evaluation.moment(member, "var")),
    "median": lambda member: evaluation.quantile(member, 0.5, upper=False),
    "support": evaluation.support,
}

for _kind, _at_point, _densities in ((rv_continuous, _at_x, _CONTINUOUS), (rv_discrete, _at_k, _DISCRETE)):
    _forms = {name: _at_point(name, compute) for name, compute in (_densities | _TAILS).items()}
    _forms |= {name: _at_q(name, compute) for name, compute in _QUANTILES.items()}
    _forms |= {name: _of_parameters(name, compute) for name, compute in _SUMMARIES.items()}
    _forms |= {"interval": _at_confidence("interval", _interval), "stats": _stats, "rvs": _rvs}
    for _name, _form in _forms.items():
        covers(getattr(_kind, _name), listed=False)(_form)
        covers(getattr(_FROZEN[_kind], _name), listed=False)(_of_frozen(_name))

covers(rv_continuous.nnlf, listed=False)(_nnlf)
covers(rv_continuous.freeze, rv_continuous.__call__, listed=False)(_freeze)


# Packages call these to skip the checks of the arguments, as statsmodels' probit model does.
passes(*(getattr(type(scipy.stats.norm), f"_{name}") for name in ("pdf", "logpdf", "cdf", "logcdf", "sf", "ppf")))
