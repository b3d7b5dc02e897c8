"""C routines for the matrix exponential, by scaling and squaring."""

import re

from owlad.maths.forms import Routine

_PRODUCT = r"""\1for (long i = 0; i < n; i++) {
\1    for (long j = 0; j < n; j++) \2[i * n + j] = 0;
\1    for (long t = 0; t < n; t++)
\1        for (long j = 0; j < n; j++) \2[i * n + j] += MULTIPLY(\3[i * n + t], \4[t * n + j]);
\1}"""


def _with_products(body: str, multiply: str) -> str:
    """`body`, with loops in place of each line ``c = a @ b;``."""
    return re.sub(r"( +)(\w+) = (\w+) @ (\w+);", _PRODUCT.replace("MULTIPLY", multiply), body)


_SIZE_SCRATCH = "sums[n]:float64 next[n]:float64"
_SIZE = """
    /* The eighth root of the norm of |a|^8 is below 2^exponent. It bounds the high powers of a. */
    double peak = 0, largest = 0;
    int exponent;
    for (long i = 0; i < n * n; i++) {
        if (!isfinite(a[i])) return FAILED;
        if (fabs(a[i]) > peak) peak = fabs(a[i]);
    }
    for (long i = 0; i < n; i++) sums[i] = 1;
    for (long power = 0; power < 8 && peak > 0; power++) {
        for (long i = 0; i < n; i++) {
            next[i] = 0;
            for (long j = 0; j < n; j++) next[i] += MUL64(fabs(a[i * n + j]) / peak, sums[j]);
        }
        for (long i = 0; i < n; i++) sums[i] = next[i];
    }
    for (long i = 0; i < n; i++)
        if (sums[i] > largest) largest = sums[i];
    const double size = peak * sqrt(sqrt(sqrt(largest)));
    if (!isfinite(size)) return FAILED;
    (void)frexp(size, &exponent);"""

EXPONENTIAL = Routine(
    "exponential",
    "a[n, n]",
    "result[n, n]",
    _SIZE
    + _with_products(
        """
    const int halvings = exponent > 0 ? exponent : 0;
    const double scale = ldexp(1.0, -halvings);
    int above = 0, below = 0;
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            a1[i * n + j] = scale * a[i * n + j];
            x[i * n + j] = i == j;
            above |= j > i && a[i * n + j] != 0;
            below |= j < i && a[i * n + j] != 0;
        }
    /* Taylor's series to degree 18, by Horner's rule in the third power. */
    a2 = a1 @ a1;
    a3 = a2 @ a1;
    for (long k = 15; k >= 0; k -= 3) {
        const double c1 = 1.0 / (k + 1), c2 = c1 / (k + 2), c3 = c2 / (k + 3);
        y = a3 @ x;
        for (long i = 0; i < n * n; i++) x[i] = MUL64(c3, y[i]) + MUL64(c2, a2[i]) + MUL64(c1, a1[i]);
        for (long i = 0; i < n; i++) x[i * n + i] += 1;
    }
    for (int k = 1; k <= halvings; k++) {
        y = x @ x;
        for (long i = 0; i < n * n; i++) x[i] = y[i];
        /* A triangular matrix's diagonal is known, so its errors need not grow (Al-Mohy and Higham). */
        if (!above || !below)
            for (long i = 0; i < n; i++) x[i * n + i] = exp(ldexp((double)a[i * n + i], k - halvings));
    }
    for (long i = 0; i < n * n; i++) {
        result[i] = (real)x[i];
        if (!isfinite(result[i])) return FAILED;
    }""",
        "MUL64",
    ),
    scratch=" ".join([_SIZE_SCRATCH, *(f"{name}[n, n]:float64" for name in ("a1", "a2", "a3", "x", "y"))]),
)

HALVINGS = Routine(
    "halvings",
    "a[n, n]",
    "count[]:int64",
    _SIZE
    + """
    *count = exponent - log2_radius > least ? exponent - log2_radius : least;""",
    scratch=_SIZE_SCRATCH,
)

SQUARINGS = Routine(
    "squarings",
    "a[n, n] count[]:int64",
    "x[n, n]",
    _with_products(
        """
    for (long i = 0; i < n * n; i++) x[i] = a[i];
    for (int64_t k = 0; k < *count; k++) {
        y = x @ x;
        for (long i = 0; i < n * n; i++) x[i] = y[i];
    }""",
        "MUL",
    ),
    scratch="y[n, n]",
)
