"""Linear algebra at every order: factorisations, solves, spectra, matrix functions and matrix equations.

Leading axes are batch axes. The functions of `np.linalg` use the same ops when they are given traced arrays.

In the source, a *hint* is a factorisation that is computed once, by an op without a derivative. It is passed to
other ops beside the traced matrix, so that their rules can reuse it at every order.
"""

from owlad.former_names import keep_former_names
from owlad.linalg.arguments import AccuracyWarning
from owlad.linalg.composites import block_diag, matrix_power
from owlad.linalg.direct import banded  # noqa: F401  # Its ops are found by label.
from owlad.linalg.direct.cholesky import cho_factor, chol, cholesky
from owlad.linalg.direct.determinants import det, logdet, slogdet
from owlad.linalg.direct.qr_lu import lq, lu, qr
from owlad.linalg.equations.lyapunov import (
    discrete_lyapunov,
    lyapunov,
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
)
from owlad.linalg.equations.riccati import care, dare, solve_continuous_are, solve_discrete_are
from owlad.linalg.equations.sylvester import solve_sylvester, sylvester
from owlad.linalg.least_squares import lstsq, pinv
from owlad.linalg.linear_systems import cho_solve, inv, linsolve, solve, solve_triangular
from owlad.linalg.matrix_functions import expm, logm, sqrtm
from owlad.linalg.norms import cond, norm
from owlad.linalg.spectral.eig import eig, eigvals
from owlad.linalg.spectral.eigh import eigh, eigvalsh
from owlad.linalg.spectral.svd import svd, svdvals

__all__ = [
    "AccuracyWarning",
    "block_diag",
    "care",
    "cho_factor",
    "cho_solve",
    "chol",
    "cholesky",
    "cond",
    "dare",
    "det",
    "discrete_lyapunov",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "linsolve",
    "logdet",
    "logm",
    "lq",
    "lstsq",
    "lu",
    "lyapunov",
    "matrix_power",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_continuous_are",
    "solve_continuous_lyapunov",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "sqrtm",
    "svd",
    "svdvals",
    "sylvester",
]

keep_former_names(__name__)
