/* Logarithms, from log x = k·ln 2 + log(1 + f); and powers, roots and inverse hyperbolic functions. */

/* With s = f / (2 + f), log(1 + f) = 2·atanh s = 2s + s³·P(s²), and 2s = f − s·f. */
INLINE real F(small_log1p)(real f)
{
    real s = f / (2 + f), z = s * s;
    return F(mul_add)(s, F(mul_add)(z, F(log_polynomial)(z), -f), f);
}

/* `y` where x is positive and finite, and elsewhere the logarithm of x. */
INLINE real F(log_limits)(real x, real y)
{
    y = x < INFINITY ? y : x;
    y = x == 0 ? -INFINITY : y;
    return x < 0 ? NAN : y;
}

/* The logarithm to a base in which that of 2 is high + low, and that of e is `unit`. */
INLINE real F(logarithm)(real x, real high, real low, real unit)
{
    real k, small = F(small_log1p)(F(fraction)(x, &k));
    return F(log_limits)(x, F(mul_add)(k, high, F(mul_add)(k, low, small * unit)));
}

INLINE real F(log)(real x)
{
    return F(logarithm)(x, LN2_HIGH, LN2_LOW, 1);
}

INLINE real F(log2)(real x)
{
    return F(logarithm)(x, 1, 0, LOG2_E);
}

INLINE real F(log10)(real x)
{
    return F(logarithm)(x, LOG10_2_HIGH, LOG10_2_LOW, LOG10_E);
}

/* 1 + x = u + d, where d is lost in rounding, and log(u + d) ≈ log u + d / u. */
INLINE real F(log1p)(real x)
{
    real u = 1 + x, k, small = F(small_log1p)(F(fraction)(u, &k));
    real y = F(mul_add)(k, LN2_HIGH, small + F(mul_add)(k, LN2_LOW, (x - (u - 1)) / u));
    return F(log_limits)(u, LIBM(copysign)(y, x));
}

/* For large a, where a square might overflow, both asinh a and acosh a are log a + ln 2. */
INLINE real F(asinh)(real x)
{
    real a = LIBM(fabs)(x), near = a + a * a / (1 + LIBM(sqrt)(F(mul_add)(a, a, 1)));
    return LIBM(copysign)(F(log1p)(a > INTEGRAL ? a : near) + (a > INTEGRAL ? LN2 : 0), x);
}

INLINE real F(acosh)(real x)
{
    real t = x - 1, near = t + LIBM(sqrt)(F(mul_add)(t, t, 2 * t));
    real y = F(log1p)(x > INTEGRAL ? x : near) + (x > INTEGRAL ? LN2 : 0);
    return x < 1 ? NAN : y;
}

INLINE real F(atanh)(real x)
{
    real a = LIBM(fabs)(x);
    return LIBM(copysign)(F(log1p)(2 * a / (1 - a)) / 2, x);
}

/* log x = result + tail, with a dozen more bits than a real holds. The terms 2s and 2s³/3 need tails of their own. */
INLINE real F(precise_log)(real x, real *tail)
{
    real k, f = F(fraction)(x, &k), sum = 2 + f, s = f / sum, z = s * s, cube = s * z;
    real s_tail = (f - s * sum - F(product_error)(s, sum) - s * F(sum_error)(2, f)) / sum;
    real cube_tail = F(product_error)(s, z) + s * F(product_error)(s, s);
    real third = cube * TWO_THIRDS, first = 2 * s + third, second = k * LN2_HIGH + first;
    real third_tail = F(product_error)(cube, TWO_THIRDS) + cube * TWO_THIRDS_TAIL + cube_tail * TWO_THIRDS;
    real rest = third_tail + 2 * s_tail * (1 + z) + F(sum_error)(2 * s, third) + F(sum_error)(k * LN2_HIGH, first);
    rest = F(mul_add)(k, LN2_LOW, F(mul_add)(cube * z, F(precise_log_polynomial)(z), rest));
    *tail = F(sum_error)(second, rest);
    return second + rest;
}

/* |x|ʸ = exp(y·log |x|). Past the clamp, y is even, and the power is 0, 1 or infinite. */
INLINE real F(pow)(real x, real y)
{
    real a = LIBM(fabs)(x), tail, logarithm = F(log_limits)(a, F(precise_log)(a, &tail));
    y = F(clamp)(y, -4096 * INTEGRAL, 4096 * INTEGRAL);
    real power = F(precise_exp)(y * logarithm, F(mul_add)(y, tail, F(product_error)(y, logarithm)));
    real parity = LIBM(fabs)(y - 2 * LIBM(rint)(y / 2)); /* 0 if y is even, 1 if it is odd, and else between. */
    power = LIBM(copysign)(power, parity == 1 ? x : 1);
    power = (x < 0) & (a < INFINITY) & (parity != 0) & (parity != 1) ? NAN : power;
    return (x == 1) | (y == 0) ? 1 : power;
}

/* One step of Newton's method restores the digits that the logarithm loses. */
INLINE real F(cbrt)(real x)
{
    real a = LIBM(fabs)(x), y = F(exp2)(F(log2)(a) * (TWO_THIRDS / 2));
    y = F(mul_add)(a / (y * y) - y, TWO_THIRDS / 2, y);
    return (a > 0) & (a < INFINITY) ? LIBM(copysign)(y, x) : x;
}

/* Operands whose squares might overflow or underflow are scaled by a power of two. */
INLINE real F(hypot)(real x, real y)
{
    real a = LIBM(fabs)(x), b = LIBM(fabs)(y), large = F(two_to)(BIAS / 3);
    real n = a + b > large ? -(BIAS * 3 / 4) : a + b < 1 / large ? BIAS * 3 / 4 : 0;
    real u = a * F(two_to)(n), v = b * F(two_to)(n), length = LIBM(sqrt)(F(mul_add)(u, u, v * v)) * F(two_to)(-n);
    return (a == INFINITY) | (b == INFINITY) ? INFINITY : length;
}
