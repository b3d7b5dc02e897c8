"""Find the real cause of an error that NumPy or SciPy raised on meeting a traced value."""

import importlib
import itertools
import re
import sys
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced
from owlad.arrays.inplace import NoAttribute
from owlad.core.level import is_live, open_levels
from owlad.errors import BranchError, OwladError, TracingError, UnsupportedError
from owlad.modes.batch import Batch
from owlad.tracing.callers import frames_of, is_foreign, module_of, package_of
from owlad.tracing.control_releases import release_advice
from owlad.tracing.doubts import Doubts
from owlad.tracing.rewritten import REDIRECTED
from owlad.tracing.traced import Traced

_OBJECT_ARRAY = re.compile(
    r"dtype\('O'\)|dtype[ =]+object|[Oo]bject arrays|object dtype|data type <class 'numpy.object_'>"
    r"|loop of ufunc does not support argument|ufunc '\w+' not supported for the input types"
    r"|'(int|float|numpy.float\d+)' object has no attribute '(arctan2|hypot|fmod|conjugate|sqrt)'"
    r"|No loop matching the specified signature|not a proper array of floats"
)

_BAD_INDEX = re.compile("only integers, slices|arrays used as indices")

_BATCHED_INDEX = (
    "A plain NumPy array was indexed with a batched index, or with one that is not an integer.\n"
    "To take a batched index, make the array with np.asarray after `import owlad.numpy as np`, "
    "or use np.where(mask, a, b) or owlad.maths.get_fancy(a, index)."
)

_OBJECT_REMEDY = (
    "np.array and np.asarray of traced values give object arrays, as do lists of them. "
    "Write `import owlad.numpy as np` and pass np.array([...]), or build the array with np.stack."
)

_CURABLE = re.compile(r"import owlad\.numpy|^(scipy|sklearn)\.\S+ cannot take traced values")

_CURE = (
    "Or leave the code as it is, and wrap the function: under owlad.traceable(f), f and all that it calls may use "
    "`math`, `float`, NumPy's constructors, and what owlad.scipy covers of SciPy."
)

_NOT_REACHED = (
    "ran without being rewritten: its source is missing or has changed since it was imported, or a library called it."
)

_LINALG = (
    "block_diag cho_factor cho_solve cholesky det eig eigh eigvals eigvalsh expm inv logm lstsq lu norm pinv qr "
    "solve solve_continuous_are solve_continuous_lyapunov solve_discrete_are solve_discrete_lyapunov "
    "solve_sylvester solve_triangular sqrtm svd svdvals"
)

_ROOT = "the one in owlad.scipy.optimize, or owlad.solvers.root"
_MINIMIZE = "owlad.scipy.optimize.minimize"

_REPLACEMENTS = {
    **{f"scipy.linalg.{name}": f"owlad.linalg.{name}" for name in _LINALG.split()},
    **{
        f"{module}.{name}": replacement
        for module, names, replacement in [
            ("scipy.linalg", "cholesky_banded cho_solve_banded", "owlad.scipy.linalg.solveh_banded"),
            ("scipy.linalg", "eig_banded eigvals_banded eigh_tridiagonal eigvalsh_tridiagonal", "eigh on the matrix"),
            ("scipy.linalg", "null_space orth subspace_angles", "owlad.scipy.linalg.svd or pinv"),
            ("scipy.linalg", "schur qz funm signm", "owlad.scipy.linalg.eig, expm, logm or sqrtm"),
            ("scipy.linalg", "rq qr_multiply qr_update qr_insert qr_delete", "owlad.scipy.linalg.qr"),
            ("scipy.linalg", "solve_circulant", "np.fft.ifft(np.fft.fft(b) / np.fft.fft(c))"),
            ("scipy.sparse", "spsolve splu factorized cg gmres", "owlad.linalg.linsolve"),
            ("scipy.sparse.linalg", "inv lsqr lsmr bicg qmr tfqmr", "owlad.linalg.linsolve"),
            ("scipy.special", "logsumexp", "owlad.maths.log_sum_exp"),
            ("scipy.special", "softmax", "owlad.maths.softmax"),
            ("scipy.special", "log_softmax", "owlad.nn.log_softmax"),
            ("scipy.special", "polygamma", "owlad.maths.special.polygamma"),
            ("scipy.special", "factorial2 factorialk", "scipy.special.gamma or gammaln"),
            ("scipy.integrate", "odeint solve_ivp", "owlad.solvers.odeint"),
            ("scipy.integrate", "quad quad_vec dblquad tplquad nquad", "owlad.solvers.quad"),
            ("scipy.integrate", "trapezoid simpson cumulative_trapezoid", "np.trapezoid or np.cumsum"),
            ("scipy.optimize", "fsolve root root_scalar brentq brenth ridder toms748 bisect newton", _ROOT),
            ("scipy.optimize", "anderson broyden1 broyden2 newton_krylov", "owlad.scipy.optimize.root"),
            ("scipy.optimize", "fixed_point", "the one in owlad.scipy.optimize, or owlad.solvers.fixed_point"),
            ("scipy.optimize", "minimize minimize_scalar least_squares curve_fit", "the one in owlad.scipy.optimize"),
            ("scipy.optimize", "fmin_bfgs fmin_cg fmin_l_bfgs_b fmin_powell fmin_slsqp", _MINIMIZE),
            ("scipy.optimize", "basinhopping brute differential_evolution shgo", f"{_MINIMIZE}, from its answer"),
            ("scipy.optimize", "linprog", f"{_MINIMIZE} with a LinearConstraint"),
            ("scipy.interpolate", "interp1d", "owlad.scipy.interpolate.interp1d, or np.interp"),
            ("scipy.interpolate", "griddata LinearNDInterpolator", "owlad.scipy.interpolate.interpn, on a grid"),
            ("scipy.interpolate", "make_lsq_spline LSQUnivariateSpline", "np.linalg.lstsq on the B-splines at x"),
            ("scipy.interpolate", "lagrange BarycentricInterpolator", "owlad.numpy.polynomial.Chebyshev.fit"),
            ("scipy.interpolate", "sproot PPoly.solve PPoly.roots", "owlad.solvers.root"),
            ("scipy.signal", "welch periodogram csd spectrogram stft resample", "owlad.scipy.fft.rfft"),
            ("scipy.signal", "decimate resample_poly upfirdn", "owlad.scipy.signal.lfilter or filtfilt, and a slice"),
            ("scipy.signal", "lsim dlsim step impulse", "owlad.control"),
            ("scipy.spatial", "KDTree cKDTree distance_matrix", "owlad.scipy.spatial.distance.cdist"),
        ]
        for name in names.split()
    },
}

_SUBMODULES = (["spatial", "distance"], ["spatial", "transform"])

_BY_MODULE = {
    **{
        f"scipy.{part}": f"owlad.scipy.{part} if it covers this function, or else NumPy, or owlad.builders"
        for part in ("linalg", "fft", "signal", "ndimage", "interpolate", "spatial", "special")
    },
    "scipy.stats": "owlad.scipy.stats if it covers this, or else the formula, with the ufuncs of scipy.special",
    "control": "owlad.traceable on the function that calls it, or the systems of owlad.control",
    "pandas": "arrays: keep traced values out of Series and DataFrames, and use columns only as data",
}


def diagnose(error: Exception, doubts: Doubts | None = None) -> Exception:
    """The error to show for one that escaped a traced function: itself, if tracing is not to blame."""
    better = _find_cause(error, doubts)
    advice = release_advice(frame.f_globals.get("__name__", "") for frame in frames_of(error))
    if isinstance(better, TracingError | UnsupportedError) and advice not in str(better):
        better.args = (f"{better}{advice}",)
    return with_cure(better, frames_of(error)) if isinstance(better, TracingError) else better


def with_cure(error: Exception, frames: list[FrameType]) -> Exception:
    """`error`, with `traceable` among its remedies if that would cure it. If it is in force, say what it missed.

    Only the innermost transform sees the `frames` of the cause, so the others leave the error as it is.
    """
    if vars(error).get("is_advised") or not _CURABLE.search(message := str(error)):
        return error
    vars(error)["is_advised"] = True
    modules = set(map(module_of, frames))
    if "owlad.scipy.frame.routing" in modules or _has_no_form(message):  # The call has no form to reach.
        return error
    own = [frame for frame in frames if not is_foreign(module_of(frame)) and _package(frame) not in ("numpy", "owlad")]
    in_force = "owlad.rewriting.runtime" in modules or any(id(frame.f_code) in REDIRECTED for frame in frames)
    if frames and not in_force and _CURE not in message:
        error.args = (f"{message}\n{_CURE}",)
    elif in_force and own and id(own[-1].f_code) not in REDIRECTED:
        error.args = (f"{message}\n`{own[-1].f_code.co_qualname}` {_NOT_REACHED}",)
    return error


def _find_cause(error: Exception, doubts: Doubts | None) -> Exception:
    if isinstance(error, BranchError) and _in_batch() and _from_numpy_take(error):
        return TracingError(_BATCHED_INDEX)
    if isinstance(error, Warning) or (isinstance(error, OwladError) and type(error) is not TracingError):
        return error
    if doubts and doubts.refusal and isinstance(error, SystemError):  # C code overlooked the refusal, and went on.
        return name_refusal(doubts)
    cause = _tracing_cause(error)
    frames = frames_of(error)
    own = [
        i
        for i, frame in enumerate(frames)
        if not is_foreign(module_of(frame)) and _package(frame) not in ("numpy", "owlad")
    ]
    inside = frames[own[-1] + 1 :] if own else frames
    on_objects = _OBJECT_ARRAY.search(str(error))
    library = [frame for frame in inside if is_foreign(module_of(frame))]
    if library and (cause or on_objects or any(map(_sees_traced, library))):
        return _refusal(library)
    if cause and any(frame.f_code.co_name.startswith("numpy.random.") for frame in inside):
        return TracingError(
            "A random generator cannot take traced parameters, and would lose their derivatives.\n"
            "Draw with fixed parameters and transform the draws: loc + scale * rng.standard_normal(n)."
        )
    if inside and _package(inside[0]) == "numpy" and (cause or on_objects):
        reason = str(cause or error).splitlines()[0]
        return TracingError(f"{_called(inside[0])} failed on a plain or an object array: {reason}\n{_OBJECT_REMEDY}")
    if cause:
        return error if cause is error else TracingError(*cause.args)
    if on_objects:
        return TracingError(f"A function failed on an object array: {error}\n{_OBJECT_REMEDY}")
    if isinstance(error, IndexError) and _BAD_INDEX.search(str(error)) and _sees_traced(frames[-1]) and _in_batch():
        return TracingError(_BATCHED_INDEX)
    if isinstance(error, AttributeError) and isinstance(error.obj, Traced) and _is_of_pandas(error.name):
        return NoAttribute(
            f"A traced value has no attribute {error.name!r}: a pandas column that meets one keeps only its "
            "arithmetic, indexing and reductions. Use NumPy's functions on it."
        )
    if "read-only" in str(error) and any(map(_is_frozen_alias, frames[-1].f_locals.values())):
        return TracingError(
            "np.asarray of a traced array is read-only, because a write to it could not reach the original.\n"
            "Write to the traced array itself, or write `import owlad.numpy as np`."
        )
    return error


def name_refusal(doubts: Doubts) -> Exception:
    """The error for a refusal that did not get out, which says where it happened."""
    places = [f"{module_of(frame)}.{frame.f_code.co_name}" for frame in doubts.frames if _package(frame) != "numpy"]
    if library := [frame for frame in doubts.frames if is_foreign(module_of(frame))]:
        error = _refusal(library)
    else:
        error = TracingError(f"In {places[-1]}: {doubts.refusal}" if places else str(doubts.refusal))
    return with_cure(error, doubts.frames)


def _package(frame: FrameType) -> str:
    return package_of(module_of(frame))


def _tracing_cause(error: BaseException | None) -> TracingError | None:
    while error is not None and not isinstance(error, TracingError):
        error = error.__cause__
    return error


def _is_of_pandas(name: str | None) -> bool:
    return "pandas" in sys.modules and hasattr(sys.modules["pandas"].Series, name or "")


def _from_numpy_take(error: Exception) -> bool:
    """NumPy's own `take` runs when the array is plain, whatever the index is."""
    frames = frames_of(error)
    return any(
        _package(a) == "numpy" and a.f_code.co_name == "take" and _package(b) == "numpy"
        for a, b in itertools.pairwise(frames)
    )


def _in_batch() -> bool:
    return any(isinstance(level, Batch) for level in open_levels())


def _sees_traced(frame: FrameType) -> bool:
    return any(map(is_live, frame.f_locals.values()))


def _is_frozen_alias(x: Any) -> bool:
    return type(x) is np.ndarray and not x.flags.writeable and holds_traced(x)


def _called(frame: FrameType) -> str:
    """The public name of the function that a frame runs, or that it wraps."""
    variables = frame.f_locals
    closed = [variables.get(name) for name in frame.f_code.co_freevars]
    wrapped = [f for f in closed if type(f) is FunctionType and (f.__module__ or "").startswith(_package(frame))]
    module, name = frame.f_globals["__name__"], frame.f_code.co_name.rpartition("._")[2]
    if "self" in variables and name in ("__init__", "__call__"):
        module, name = type(variables["self"]).__module__, type(variables["self"]).__name__
    elif _package(frame) == "scipy" and (owner := _owner(frame)):
        name = f"{owner}.{name}"
    elif wrapped:
        module, name = wrapped[0].__module__, wrapped[0].__name__
    package, *parts = module.split(".")
    public = package == "scipy" or parts[:1] in (["linalg"], ["fft"], ["testing"])
    public = 2 if package == "scipy" and parts[:2] in _SUBMODULES else int(public)
    return ".".join(["np" if package == "numpy" else package, *parts[:public], name])


def _owner(frame: FrameType) -> str:
    """The name of the distribution or the class of SciPy's whose method a frame runs, if it runs one."""
    owner, _, _ = frame.f_code.co_qualname.rpartition(".")
    receiver = frame.f_locals.get("self")
    if owner.startswith("rv_") and receiver is not None:
        return str(getattr(receiver, "dist", receiver).name)
    return "" if "<" in owner or owner.startswith("_") else re.sub("_(gen|frozen)$", "", owner)


def _has_no_form(message: str) -> bool:
    """Whether this is the refusal of a function of SciPy's that `traceable` would refuse too."""
    name = message.partition(" ")[0]
    return name.startswith("scipy.") and importlib.import_module("owlad.scipy.frame.coverage").is_refused(name)


def _refusal(frames: list[FrameType]) -> TracingError:
    names = [_called(frame) for frame in frames]
    name = next((name for name in names if "._" not in name), names[0])
    return TracingError(f"{name} cannot take traced values, and would lose their derivatives.\n{way_out(name)}")


def way_out(name: str) -> str:
    """What to use in place of a library's function that cannot take traced values."""
    parent, module = name.rpartition(".")[0], ".".join(name.split(".")[:2])
    specific = _REPLACEMENTS.get(name) or _REPLACEMENTS.get(parent)
    replacement = specific or _BY_MODULE.get(parent) or _BY_MODULE.get(module)
    remedy = f"Use {replacement}." if replacement else "Write it with NumPy, or give it rules with owlad.builders."
    return f"{remedy} If no derivative is wanted, pass it owlad.stop_gradient(x)."
