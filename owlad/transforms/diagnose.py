"""Find the real cause of an error that NumPy or SciPy raised on meeting a traced value."""

import re

from owlad.errors import OwladError, TracingError

_OBJECT_ARRAY = re.compile(
    r"dtype\('O'\)|dtype[ =]+object|[Oo]bject arrays|object dtype|data type <class 'numpy.object_'>"
    r"|loop of ufunc does not support argument|ufunc '\w+' not supported for the input types"
    r"|'(int|float|numpy.float64)' object has no attribute '(arctan2|hypot|fmod|conjugate)'"
)


def diagnose(error: Exception) -> Exception:
    """The error to show for one that escaped a traced function: itself, if tracing is not to blame."""
    if isinstance(error, OwladError):
        return error
    cause = error.__cause__
    if isinstance(cause, TracingError):
        return type(cause)(*cause.args)
    if isinstance(error, (TypeError, ValueError, AttributeError)) and _OBJECT_ARRAY.search(str(error)):
        return TracingError(
            f"NumPy or SciPy could not compute with an array of traced values ({error}).\n"
            "np.array and np.asarray of traced values give object arrays: write `import owlad.numpy as np`, "
            "or build the array with np.stack. For a function of SciPy's, use owlad's of the same name."
        )
    return error
