"""The ufuncs of `scipy.special`, which importing this package teaches to take traced values."""

from owlad.maths.special import bessel, elliptic, hypergeometric, incomplete, logistic  # noqa: F401
from owlad.maths.special.error import dawsn
from owlad.maths.special.gamma import polygamma

__all__ = ["dawsn", "polygamma"]
