"""C routines for the QR factorisation. Like NumPy's, it works in double precision, and has LAPACK's signs."""

from owlad.maths.forms import Routine

_REFLECT = """
            double weight = y[j];
            for (long i = j + 1; i < m; i++) weight += MUL64(w[j * m + i], y[i]);
            weight = MUL64(weight, tau[j]);
            y[j] -= weight;
            for (long i = j + 1; i < m; i++) y[i] -= MUL64(weight, w[j * m + i]);"""
"""Apply reflection j to the column `y`."""

FACTORISE = Routine(
    "qr",
    "a[m, n]",
    "q[m, k] r[k, k] rest[m, extra]",
    """
    /* Householder's method. Reflection j is I - tau[j] v v', where v is 1 at j, and the rest of it is kept in the
     * place of the entries that it clears. Column j of the matrix starts at w[j * m]. */
    for (long i = 0; i < m; i++)
        for (long j = 0; j < n; j++) {
            if (!isfinite(a[i * n + j])) return FAILED;
            if (j < k) w[j * m + i] = a[i * n + j];
        }
    for (long j = 0; j < k; j++) {
        const double first = w[j * m + j];
        double peak = 0, squares = 0;
        for (long i = j + 1; i < m; i++)
            if (fabs(w[j * m + i]) > peak) peak = fabs(w[j * m + i]);
        tau[j] = 0;
        if (peak == 0) continue;
        if (fabs(first) > peak) peak = fabs(first);
        for (long i = j; i < m; i++) {
            w[j * m + i] /= peak;
            squares += MUL64(w[j * m + i], w[j * m + i]);
        }
        const double length = copysign(sqrt(squares), first), lead = w[j * m + j] + length;
        for (long i = j + 1; i < m; i++) w[j * m + i] /= lead;
        tau[j] = lead / length;
        w[j * m + j] = -length * peak;
        for (long c = j + 1; c < k; c++) {
            double *y = &w[c * m];"""
    + _REFLECT
    + """
        }
    }
    for (long i = 0; i < k; i++)
        for (long j = 0; j < k; j++) r[i * k + j] = j < i ? 0 : (real)w[j * m + i];
    for (long c = 0; c < k + extra; c++) {
        double *y = column;
        for (long i = 0; i < m; i++) y[i] = i == c;
        for (long j = c < k ? c : k - 1; j >= 0; j--) {"""
    + _REFLECT
    + """
        }
        for (long i = 0; i < m; i++) {
            if (c < k) q[i * k + c] = (real)y[i];
            else rest[i * extra + c - k] = (real)y[i];
        }
    }""",
    scratch="w[k, m]:float64 tau[k]:float64 column[m]:float64",
    sizes=lambda m, n, full, name: {"k": min(m, n), "extra": max(m - n, 0) if full else 0},
)

FULL_RANK = Routine(
    "full_rank",
    "t[m, n] r[k, k]",
    "x[m, n]",
    """
    for (long j = 0; j < k; j++)
        for (long i = 0; i <= j; i++)
            if (fabs(r[j * k + j]) <= 4 * k * EPSILON * fabs(r[i * k + j])) return FAILED;
    for (long i = 0; i < m * n; i++) x[i] = t[i];""",
)
