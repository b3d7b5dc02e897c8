"""The traced forms of `scipy.signal`."""

from owlad.scipy.forms.signal import convolutions, filters, responses, smoothing

__all__ = ["convolutions", "filters", "responses", "smoothing"]
