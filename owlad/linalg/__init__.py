"""Linear algebra at every order: factorisations, solves, spectra, matrix functions and matrix equations.

Leading axes are batch axes. `np.linalg` reaches the same ops.
"""

from owlad.linalg.definite import cho_factor, chol, cholesky
from owlad.linalg.determinants import det, logdet, slogdet
from owlad.linalg.eigen import eig, eigvals
from owlad.linalg.factors import lq, lu, qr
from owlad.linalg.functions import expm, logm, sqrtm
from owlad.linalg.hermitian import eigh, eigvalsh
from owlad.linalg.inputs import AccuracyWarning
from owlad.linalg.leastsquares import lstsq, pinv
from owlad.linalg.lyapunov_equations import (
    discrete_lyapunov,
    lyapunov,
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
)
from owlad.linalg.norms import cond, norm
from owlad.linalg.products import block_diag, matrix_power
from owlad.linalg.riccati import care, dare, solve_continuous_are, solve_discrete_are
from owlad.linalg.singular import svd, svdvals
from owlad.linalg.solves import cho_solve, inv, linsolve, solve, solve_triangular
from owlad.linalg.sylvester_equation import solve_sylvester, sylvester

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
