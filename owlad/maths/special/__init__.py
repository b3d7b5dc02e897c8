"""The ufuncs of `scipy.special`, which importing this package teaches to take traced values."""

from owlad.maths.special import (
    bessel,  # noqa: F401
    elliptic,  # noqa: F401
    hypergeometric,  # noqa: F401
    incomplete_beta,  # noqa: F401
    incomplete_gamma,  # noqa: F401
    logistic,  # noqa: F401
    student,  # noqa: F401
)
from owlad.maths.special.erf import dawsn
from owlad.maths.special.gamma import polygamma

__all__ = ["dawsn", "polygamma"]
