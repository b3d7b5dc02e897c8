"""C routines for the LU factorisation, and for what is read from its factors.

The factors are laid out as LAPACK's, so that either can use the other's: entry (i, j) is ``lu[j * n + i]``.
"""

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
    }
    """,
)
