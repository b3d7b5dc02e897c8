/* Exponentials and hyperbolic functions, from eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2; and the error functions. */

/* eʳ − 1 */
INLINE real F(small_expm1)(real r)
{
    return F(mul_add)(r * r, F(exp_polynomial)(r), r);
}

/* This gives r and sets n. LN2_HIGH ends in zeros, so its product with n is exact. */
INLINE real F(reduced)(real x, real *n)
{
    *n = F(nearest)(x, LOG2_E);
    return F(mul_add)(*n, -LN2_LOW, F(mul_add)(*n, -LN2_HIGH, x));
}

/* 2ᵏ·eˣ */
INLINE real F(scaled_exp)(real x, real k)
{
    real n, r = F(reduced)(F(clamp)(x, -BIAS, BIAS), &n);
    return F(scaled)(1 + F(small_expm1)(r), n + k);
}

/* exp(x + tail). It errs by well under half a unit before its last rounding, so a result that is a real is exact. */
INLINE real F(precise_exp)(real x, real tail)
{
    tail = LIBM(fabs)(x) < BIAS ? tail : 0;
    x = F(clamp)(x, -BIAS, BIAS);
    real n = F(nearest)(x, LOG2_E), high = F(mul_add)(n, -LN2_HIGH, x), low = F(mul_add)(n, -LN2_LOW, tail);
    real r = high + low, rest = F(sum_error)(1, r) + F(sum_error)(high, low) * (1 + r);
    return F(scaled)(1 + r + F(mul_add)(r * r, F(exp_polynomial)(r), rest), n);
}

INLINE real F(exp)(real x)
{
    return F(scaled_exp)(x, 0);
}

INLINE real F(exp2)(real x)
{
    x = F(clamp)(x, -1.5 * BIAS, 1.5 * BIAS);
    real n = F(nearest)(x, 1);
    return F(scaled)(1 + F(small_expm1)((x - n) * LN2), n);
}

/* eˣ − 1 = 2ⁿ·(eʳ − 1) + (2ⁿ − 1). Half of that is found first, since 2ⁿ may overflow where eˣ does not. */
INLINE real F(expm1)(real x)
{
    real n, small = F(small_expm1)(F(reduced)(F(clamp)(x, -DIGITS, (BIAS + 1.25) * LN2), &n));
    real half = F(two_to)(n - 1), large = 2 * F(mul_add)(half, small, half - (real)0.5);
    return LIBM(copysign)(n == 0 ? small : large, x);
}

INLINE real F(cosh)(real x)
{
    real half = F(scaled_exp)(LIBM(fabs)(x), -1);
    return half + (real)0.25 / half;
}

INLINE real F(sinh)(real x)
{
    real a = LIBM(fabs)(x), half = F(scaled_exp)(a, -1);
    real near = F(mul_add)(a * a * a, F(sinh_polynomial)(a * a), a), far = half - (real)0.25 / half;
    return LIBM(copysign)(a < 1 ? near : far, x);
}

/* With e = exp(2|x|) − 1, tanh |x| is e / (e + 2), and also 1 − 2 / (e + 2), which is more accurate near 1. */
INLINE real F(tanh)(real x)
{
    real n, small = F(small_expm1)(F(reduced)(2 * F(clamp)(LIBM(fabs)(x), 0, 20), &n));
    real power = F(two_to)(n), e = F(mul_add)(power, small, power - 1), ratio = (e < 2 ? e : 2) / (e + 2);
    return LIBM(copysign)(e < 2 ? ratio : 1 - ratio, x);
}

/* For a ≥ 0, (1 + 2a)·exp(a²)·erfc a is smooth in (a − 3) / (a + 3) (after Shepherd and Laframboise, 1981). */
INLINE real F(positive_erfc)(real a)
{
    a = F(clamp)(a, 0, 28);
    real smooth = F(erfc_polynomial)((a - 3) / (a + 3));
    return smooth / (1 + 2 * a) * F(precise_exp)(-(a * a), -F(product_error)(a, a));
}

INLINE real F(small_erf)(real x)
{
    return F(mul_add)(x, F(erf_polynomial)(x * x), x);
}

INLINE real F(erf)(real x)
{
    real a = LIBM(fabs)(x), near = F(small_erf)(a), far = 1 - F(positive_erfc)(a);
    return LIBM(copysign)(a < 1 ? near : far, x);
}

INLINE real F(erfc)(real x)
{
    real near = 1 - F(small_erf)(x), far = F(positive_erfc)(LIBM(fabs)(x));
    return LIBM(fabs)(x) < (real)0.5 ? near : x < 0 ? 2 - far : far;
}
