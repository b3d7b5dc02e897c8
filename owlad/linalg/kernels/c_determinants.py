"""C routines for determinants. Where a matrix may be singular, complete pivoting takes the place of the SVD."""

from owlad.maths.forms import Routine

GAP = 1e-2
"""Below this ratio of neighbouring singular values, the derivative of det·inv loses digits to cancellation."""

SLOGDET = Routine(
    "slogdet",
    "_[n, n] lu[n, n] pivots[n]:int32",
    "sign[] size[]",
    """
    int product = 1;
    double total = 0;
    for (long i = 0; i < n; i++) {
        const double pivot = lu[i * n + i];
        if (!isfinite(pivot)) return FAILED;
        product *= ((pivot > 0) - (pivot < 0)) * (pivots[i] == i ? 1 : -1);
        total += log(fabs(pivot));
    }
    *sign = (real)product;
    *size = (real)total;""",
)

LOG_SIGN = Routine(
    "log_sign",
    "sign[]",
    "logarithm[]",
    """
    if (*sign < 0) return FAILED;
    *logarithm = 0 * *sign;""",
)

_REVEALING_SCRATCH = "w[n, n]:float64 rows[n]:int32 columns[n]:int32"
_REVEAL_RANK = """
    /* With its rows and columns reordered, a is LDU. L and U have unit diagonals and no entry above 1, so D has all
     * that is small. The three share w. */
    for (long i = 0; i < n * n; i++) {
        if (!isfinite(a[i])) return FAILED;
        w[i] = a[i];
    }
    for (long i = 0; i < n; i++) rows[i] = columns[i] = (int32_t)i;
    for (long k = 0; k < n; k++) {
        long p = k, q = k;
        for (long i = k; i < n; i++)
            for (long j = k; j < n; j++)
                if (fabs(w[i * n + j]) > fabs(w[p * n + q])) p = i, q = j;
        const double pivot = w[p * n + q];
        if (pivot == 0) break;
        for (long j = 0; j < n; j++) {
            const double kept = w[k * n + j];
            w[k * n + j] = w[p * n + j], w[p * n + j] = kept;
        }
        for (long i = 0; i < n; i++) {
            const double kept = w[i * n + k];
            w[i * n + k] = w[i * n + q], w[i * n + q] = kept;
        }
        const int32_t row = rows[k], column = columns[k];
        rows[k] = rows[p], rows[p] = row;
        columns[k] = columns[q], columns[q] = column;
        for (long i = k + 1; i < n; i++) {
            w[i * n + k] /= pivot;
            for (long j = k + 1; j < n; j++) w[i * n + j] -= MUL64(w[i * n + k], w[k * n + j]);
        }
        for (long j = k + 1; j < n; j++) w[k * n + j] /= pivot;
    }"""

ADJUGATE = Routine(
    "adjugate",
    "a[n, n] _[n, n] _[n]:int32",
    "x[n, n]",
    _REVEAL_RANK
    + """
    /* The adjugate of LDU is inv(U) adj(D) inv(L), and each entry of adj(D) is the product of D's other entries. */
    double parity = 1;
    for (long i = 0; i < n; i++)
        for (long j = 0; j < i; j++)
            if ((rows[j] > rows[i]) != (columns[j] > columns[i])) parity = -parity;
    for (long i = 0; i < n; i++) {
        double fraction = parity;
        int exponent = 0, part;
        for (long j = 0; j < n; j++)
            if (j != i) {
                fraction = frexp(fraction * w[j * n + j], &part);
                exponent += part;
            }
        others[i] = ldexp(fraction, exponent);
    }
    for (long c = 0; c < n; c++) {
        for (long i = 0; i < n; i++) {
            v[i] = i == c;
            for (long j = c; j < i; j++) v[i] -= MUL64(w[i * n + j], v[j]);
        }
        for (long i = n - 1; i >= 0; i--) {
            v[i] = MUL64(v[i], others[i]);
            for (long j = i + 1; j < n; j++) v[i] -= MUL64(w[i * n + j], v[j]);
            if (!isfinite(v[i])) return FAILED;
            x[columns[i] * n + rows[c]] = (real)v[i];
        }
    }""",
    scratch=f"{_REVEALING_SCRATCH} others[n]:float64 v[n]:float64",
)

LIFT = Routine(
    "lift",
    "a[n, n] _[n, n] _[n]:int32",
    "x[n, n]",
    _REVEAL_RANK
    + """
    /* Raise the pivots that are zero, or up to three that are isolated and small, to the one before them. */
    long kept = n;
    while (kept > 0 && fabs(w[(kept - 1) * (n + 1)]) <= 10 * n * EPSILON * fabs(w[0])) kept--;
    for (long i = n - 1; i > 0 && i >= n - 3; i--)
        if (i < kept && gap * fabs(w[i * (n + 1)]) <= fabs(w[(i - 1) * (n + 1)])) kept = i;
    if (n - kept > degree && n - 1 > degree) return FAILED;
    for (long i = 0; i < n * n; i++) x[i] = 0;
    for (long i = kept; i < n; i++) x[rows[i] * n + columns[i]] = kept ? (real)w[(kept - 1) * (n + 1)] : 1;""",
    scratch=_REVEALING_SCRATCH,
    sizes=lambda n, degree: {"gap": round(1 / GAP)},
)
