"""Exceptions and warnings. Each error also derives from the class that a NumPy user would catch."""

import numpy as np


class OwladError(Exception):
    """The base of every error that owlad raises."""


class TracingError(OwladError, TypeError):
    """A traced value was used in a way that would lose its derivative."""


class UnsupportedError(TracingError, NotImplementedError):
    """A function, or one of its options, has no derivative in owlad."""


class BranchError(TracingError):
    """A branch or a shape depends on a value that differs between the items of a batch."""


class ArgumentTypeError(OwladError, TypeError):
    """An argument, or a function's result, is of the wrong kind."""


class ArgumentError(OwladError, ValueError):
    """An argument has a value that the operation cannot take."""


class ShapeError(ArgumentError, TypeError):
    """An argument, or a function's result, has the wrong shape."""


class IndexingError(ArgumentError, IndexError):
    """An index or an axis is out of range."""


class RuleError(OwladError, ValueError, TypeError):
    """An op's `ff`, `df` or `dr` broke its contract."""


class LinAlgError(OwladError, np.linalg.LinAlgError):
    """A matrix problem has no solution, or its solution has no derivative."""


class ConvergenceError(OwladError, ValueError, RuntimeError):
    """An iterative solver stopped short of its tolerance."""


class NonFiniteError(OwladError, FloatingPointError, ValueError):
    """A derivative is NaN or infinite where a finite one was required."""


class CompileError(OwladError, RuntimeError, ValueError):
    """A graph could not be turned into code, built or run."""


class PatternError(OwladError, MemoryError, ValueError):
    """A sparse derivative has too many entries for this machine's memory."""


class MissingExtraError(OwladError, ImportError):
    """An optional package is needed and is not installed."""


class DerivativeWarning(UserWarning):
    """The result may not be a true derivative."""
