"""The conversions of `scipy.constants`. They are reached only through `traceable`."""

from typing import Any

import scipy.constants

from owlad.core.spec import Value
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers


@covers(scipy.constants.convert_temperature)
def convert_temperature(val: Any, old_scale: str, new_scale: str) -> Value:
    # The map is affine, and each scale's degree is a kelvin or five ninths of one.
    zero, one = scipy.constants.convert_temperature([0.0, 1.0], old_scale, new_scale).tolist()
    return as_floats(val) * min(1, 9 / 5, 5 / 9, key=lambda slope: abs(one - zero - slope)) + zero


@covers(scipy.constants.lambda2nu)
def lambda2nu(lambda_: Any) -> Value:
    return scipy.constants.c / as_floats(lambda_)


@covers(scipy.constants.nu2lambda)
def nu2lambda(nu: Any) -> Value:
    return scipy.constants.c / as_floats(nu)
