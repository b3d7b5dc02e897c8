"""C routines for solves and products with a triangular matrix, and for the Cholesky factorisation."""

from string import Template

from owlad.maths.forms import Routine

PIVOT_SCRATCH = "left[n]:float64 right[n]:float64"
_CHECK_PIVOT = Template("""
        double cancelled = 0, noise = 0;
        for (long t = 0; t < k; t++) cancelled += fabs($lower_k * $upper_k);
        if (!(fabs(pivot) > 0.01 * cancelled)) {
            /* Fail if rounding could account for the pivot. It is left' LU right, for these two vectors. */
            left[k] = right[k] = 1;
            for (long t = k - 1; t >= 0; t--) {
                double down = 0, across = 0, all_down = 0, all_across = 0;
                for (long i = t + 1; i <= k; i++) {
                    down += MUL64(left[i], $lower_i), all_down += fabs(left[i] * $lower_i);
                    across += MUL64(right[i], $upper_i), all_across += fabs(right[i] * $upper_i);
                }
                left[t] = -down / $lower_t, right[t] = -across / $upper_t;
                noise += MUL64(all_down + fabs(down), all_across + fabs(across));
            }
            if (!(fabs(pivot) > EPSILON * noise)) return FAILED;
        }""")


def check_pivot(lower: str, upper: str, unit: bool) -> str:
    """Statements that check `pivot` k of LU, given L[{i}, t] and U[t, {i}]. With `unit`, L has ones on its diagonal.

    A pivot that is within its own rounding error may be exactly 0 in LAPACK, which rounds in another order. The bound
    is entry by entry, so scaling the rows or the columns does not affect it.
    """
    entries = {f"{name}_{i}": text.format(i=i) for name, text in (("lower", lower), ("upper", upper)) for i in "ikt"}
    return _CHECK_PIVOT.substitute(entries | ({"lower_t": "1"} if unit else {}))


SUBSTITUTE = Template("""
    for (long s = 0; s < n; s++) {
        const long i = $lower ? s : n - 1 - s;
        for (long t = 0; t < s; t++) {
            const long j = $lower ? t : n - 1 - t;
            for (long c = 0; c < m; c++) x[i * m + c] -= MUL($entry, x[j * m + c]);
        }
        for (long c = 0; c < m; c++) x[i * m + c] /= $pivot;
    }""")
"""Divide ``x[n, m]`` by a triangular matrix, given expressions for its `entry` (i, j) and its `pivot` (i, i)."""

COPY_SIDES = """
    for (long i = 0; i < n * m; i++) {
        if (given && !isfinite(b[i])) return FAILED;
        x[i] = b[i];
    }"""

SOLVE = Routine(
    "solve_triangular",
    "a[n, n] b[n, m]",
    "x[n, m]",
    """
    for (long i = 0; i < n; i++) {
        if (!unit && a[i * n + i] == 0) return FAILED;
        for (long j = 0; j < i + !unit; j++)
            if (given && !isfinite(a[lower ? i * n + j : j * n + i])) return FAILED;
    }"""
    + COPY_SIDES
    + SUBSTITUTE.substitute(
        lower="lower != back", entry="a[back ? j * n + i : i * n + j]", pivot="unit ? 1 : a[i * n + i]"
    ),
)

MULTIPLY = Routine(
    "multiply_triangular",
    "a[n, n] b[n, m]",
    "x[n, m]",
    """
    for (long i = 0; i < n; i++) {
        const long first = lower != back ? 0 : i, last = lower != back ? i : n - 1;
        for (long c = 0; c < m; c++) x[i * m + c] = 0;
        for (long j = first; j <= last; j++)
            for (long c = 0; c < m; c++) x[i * m + c] += MUL(a[back ? j * n + i : i * n + j], b[j * m + c]);
    }""",
)

CHOLESKY = Routine(
    "cholesky",
    "a[n, n]",
    "l[n, n]",
    """
    /* The lower factor, column by column, from the lower triangle. */
    for (long k = 0; k < n; k++) {
        real pivot = a[k * n + k];
        for (long t = 0; t < k; t++) pivot -= MUL(l[k * n + t], l[k * n + t]);
        if (!(pivot > 0) || !isfinite(pivot)) return FAILED;"""
    + check_pivot("l[{i} * n + t]", "l[{i} * n + t]", unit=False)
    + """
        l[k * n + k] = (real)sqrt(pivot);
        for (long i = k + 1; i < n; i++) {
            real rest = a[i * n + k];
            for (long t = 0; t < k; t++) rest -= MUL(l[i * n + t], l[k * n + t]);
            l[i * n + k] = rest / l[k * n + k];
            l[k * n + i] = 0;
        }
    }""",
    scratch=PIVOT_SCRATCH,
)
