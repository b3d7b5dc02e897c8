"""`scipy.fft`, in which the functions that owlad covers accept traced values."""

from owlad.scipy.frame.namespaces import mirror

__getattr__, __dir__ = mirror(__name__)
