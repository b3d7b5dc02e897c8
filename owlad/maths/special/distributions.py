"""What the incomplete gamma and beta functions share: integrals over a tail, and the rules of an inverse.

A distribution function P is the integral of a density. Its derivative in a shape parameter is the integral
of the density times the score, ∂ log density / ∂ shape, and higher derivatives bring powers of the scores.
The total probability is constant, so either tail gives these moments. The smaller one gives them without cancellation.
"""

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.core.spec import Function, Value
from owlad.maths.special.nth_derivatives import from_slope

SMALL_SHAPE = 13
"""Below this shape a density is written with the power xᵃ⁻¹, whose derivatives are right at x = 0 too."""

_STEP, _FIRST_NODE, _LAST_NODE = 1 / 12, -3.75, 700.0
_BLOCK = 1 << 15


def along_ray(integrand: Function, slope: np.ndarray, curvature: np.ndarray, rate: Value, length: Value) -> np.ndarray:
    """∫ integrand(d) dd from 0 to `length`, which may be infinite, for an integrand with one column for each entry.

    Its logarithm has that `slope` and `curvature` at 0, and far away falls at `rate` or faster. The substitution
    v = exp(s − exp(−s)) spreads the nodes of the trapezoidal rule over every scale between those.
    """
    width = 1 / np.maximum(np.abs(slope) + np.sqrt(curvature), 1)
    bounded = np.isfinite(length)
    reach = np.log(120 * np.maximum(length if np.all(bounded) else 1 / rate, width) / width)
    s = np.arange(_FIRST_NODE, min(np.nanmax(reach, initial=5), _LAST_NODE), _STEP)[:, None]
    total = np.zeros_like(width)
    for part in np.array_split(s, 1 + s.size * width.size // _BLOCK):
        v = width * np.exp(part - np.exp(-part))
        weights = _STEP * v * (1 + np.exp(-part))
        if np.all(bounded):  # d = length · (1 − exp(−v / length)) maps the ray to the interval.
            v, weights = -length * np.expm1(-v / length), weights * np.exp(-v / length)
        density, scores = integrand(v)
        total += np.sum(weights * np.where(density == 0, 0, density * scores), axis=0)
    return total


def over_tail(ray: Function, upper: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """The integral over the lower tail, or minus that over the `upper` one.

    A density with a tiny shape is nearly flat up to a point, its knee, where it starts to fall. The knee is a
    `distance` above the point at which the tail starts. If it lies in the tail, each side of it is integrated
    separately. ``ray(entries, from_knee, direction, length)`` integrates from the knee, or else from the tail's start.
    """
    direction = np.where(upper, 1.0, -1.0)
    split = (direction * distance > 1) & np.isfinite(distance)
    total = ray(slice(None), split, direction, np.inf)
    if split.any():
        total[split] += ray(split, True, -direction[split], np.abs(distance[split]))
    return np.where(np.isinf(distance), 0, -direction * total)


def distribution(
    functions: tuple[np.ufunc, np.ufunc],
    quantiles: tuple[np.ufunc, np.ufunc],
    density: Function,
    shape_slopes: list[Function],
    quantile_slopes: list[Function],
    quantile_rule: Function = lambda position, sign, slope: slope,
) -> None:
    """The ops of a distribution function P and of 1 − P, and of their inverses.

    ``density(*shapes, x, power)`` is P's slope in x, to the power 1 or −1. For each shape, P has the slope
    ``slope(*shapes, x)``. The quantile x of the probability p has ``slope(*shapes, p, x, sign)``, where `sign`
    is −1 if p is that of the upper tail. ``quantile_rule(position, sign, slope)`` may replace the quantile's
    ``slope(x, *shapes, p)`` in one operand.
    """
    last = len(shape_slopes)
    for sign, function, quantile in zip((1, -1), functions, quantiles, strict=True):
        direct = [
            *(lambda cp, *args, slope=slope, sign=sign: sign * slope(*args) for slope in shape_slopes),
            lambda cp, *args, sign=sign: sign * density(*args, 1),
        ]
        inverse = [
            *(lambda cp, *args, slope=slope, sign=sign: slope(*args, cp, sign) for slope in quantile_slopes),
            lambda cp, *args, sign=sign: sign * density(*args[:last], cp, -1),
        ]
        inverse = [quantile_rule(position, sign, slope) for position, slope in enumerate(inverse)]
        elementwise(function.__name__, function, *map(from_slope, range(last + 1), direct), saturates=True)
        elementwise(quantile.__name__, quantile, *map(from_slope, range(last + 1), inverse))
