"""The traced forms of `scipy.ndimage`: its linear filters, and its interpolation by splines."""

from owlad.scipy.forms.ndimage import filters, gaussian, resampling

__all__ = ["filters", "gaussian", "resampling"]
