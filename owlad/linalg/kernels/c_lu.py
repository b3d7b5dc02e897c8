"""C routines for the LU factorisation, and for the solves and the inverse that use its factors.

The factors are laid out as LAPACK's, so that either can use the other's: entry (i, j) is ``lu[j * n + i]``.
"""

from string import Template

from owlad.linalg.kernels.c_triangular import COPY_SIDES, PIVOT_SCRATCH, SUBSTITUTE, check_pivot
from owlad.maths.forms import Routine

FACTORISE = Routine(
    "lu",
    "a[n, n]",
    "lu[n, n] pivots[n]:int32",
    """
    /* Gaussian elimination with partial pivoting. Entry (i, j) of the factors is lu[j * n + i]. */
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            if (!isfinite(a[i * n + j])) return FAILED;
            lu[j * n + i] = a[i * n + j];
        }
    for (long k = 0; k < n; k++) {
        long p = k;
        for (long i = k + 1; i < n; i++)
            if (fabs(lu[k * n + i]) > fabs(lu[k * n + p])) p = i;
        pivots[k] = (int32_t)p;
        if (p != k)
            for (long j = 0; j < n; j++) {
                real kept = lu[j * n + k];
                lu[j * n + k] = lu[j * n + p];
                lu[j * n + p] = kept;
            }
        if (lu[k * n + k] == 0) continue;
        for (long i = k + 1; i < n; i++) lu[k * n + i] /= lu[k * n + k];
        for (long j = k + 1; j < n; j++)
            for (long i = k + 1; i < n; i++) lu[j * n + i] -= MUL(lu[k * n + i], lu[j * n + k]);
    }""",
)

_REQUIRE_INVERTIBLE = (
    """
    for (long k = 0; k < n; k++) {
        const real pivot = lu[k * n + k];
        if (!isfinite(pivot)) return FAILED;"""
    + check_pivot("lu[t * n + {i}]", "lu[{i} * n + t]", unit=True)
    + """
    }"""
)

_EXCHANGE = Template("""
    for (long s = 0; s < n; s++) {
        const long i = $row, p = pivots[i];
        if ($needed && p != i)
            for (long c = 0; c < m; c++) {
                const real kept = x[i * m + c];
                x[i * m + c] = x[p * m + c];
                x[p * m + c] = kept;
            }
    }""")

# PA = LU. So A⁻¹B exchanges rows, and then divides by L and by U. A⁻ᵀB divides by Uᵀ and Lᵀ, and exchanges them back.
_ENTRY = "lu[back ? i * n + j : j * n + i]"
_DIVIDE = (
    _EXCHANGE.substitute(needed="!back", row="s")
    + SUBSTITUTE.substitute(lower=1, entry=_ENTRY, pivot="back ? lu[i * n + i] : 1")
    + SUBSTITUTE.substitute(lower=0, entry=_ENTRY, pivot="back ? 1 : lu[i * n + i]")
    + _EXCHANGE.substitute(needed="back", row="n - 1 - s")
)

SOLVE = Routine(
    "solve",
    "_[n, n] b[n, m] lu[n, n] pivots[n]:int32",
    "x[n, m]",
    _REQUIRE_INVERTIBLE + COPY_SIDES + _DIVIDE,
    scratch=PIVOT_SCRATCH,
)

INVERT = Routine(
    "inverse",
    "_[n, n] lu[n, n] pivots[n]:int32",
    "x[n, n]",
    _REQUIRE_INVERTIBLE
    + """
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) x[i * n + j] = i == j;"""
    + _DIVIDE,
    scratch=PIVOT_SCRATCH,
    sizes=lambda n, name: {"m": n, "back": 0},
)
