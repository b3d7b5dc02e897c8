/* Circular functions, from x = n·π/2 + r with |r| ≤ π/4; and their inverses. */

/* This gives r, and sets `quarter` to a number that ends in the bits of n. π/2 is the sum of four doubles, whose first
 * three have 33 bits, so their products with n are exact while |x| ≤ 2²⁰. A larger x sets `huge`, and its r is wrong. */
INLINE real F(within_quarter)(real x, word *quarter, int *huge)
{
    *huge |= LIBM(fabs)(x) > 0x1p20f;
    double n = owlad_nearest(x, 0x1.45f306dc9c883p-1);
    double r = owlad_mul_add(n, -0x1.0b4611a6p-34, owlad_mul_add(n, -0x1.921fb544p0, x));
    *quarter = F(bits)((real)n + ROUNDER);
    return owlad_mul_add(n, -0x1.b839a252049c1p-104, owlad_mul_add(n, -0x1.3198a2ep-69, r));
}

/* sin(quarter·π/2 + r) */
INLINE real F(turned_sin)(word quarter, real r)
{
    real z = r * r, sine = LIBM(copysign)(F(mul_add)(r * z, F(sin_polynomial)(z), r), r);
    real cosine = F(mul_add)(z, F(cos_polynomial)(z), 1);
    return F(from_bits)(F(bits)(quarter & 1 ? cosine : sine) ^ quarter >> 1 << (8 * sizeof(word) - 1));
}

INLINE real F(sin)(int *huge, real x)
{
    word quarter;
    real r = F(within_quarter)(x, &quarter, huge);
    return F(turned_sin)(quarter, r);
}

INLINE real F(cos)(int *huge, real x)
{
    word quarter;
    real r = F(within_quarter)(x, &quarter, huge);
    return F(turned_sin)(quarter + 1, r);
}

INLINE real F(tan)(int *huge, real x)
{
    return F(sin)(huge, x) / F(cos)(huge, x);
}

/* The angle is a multiple of π/4, plus or minus atan t with |t| ≤ tan(π/8). Near a diagonal, the point is turned by
 * π/4. The scale keeps low + high from overflowing, and the comparison from rounding a subnormal number. */
INLINE real F(atan2)(real y, real x)
{
    real a = LIBM(fabs)(y), b = LIBM(fabs)(x), scale = a + b > INTEGRAL ? (real)0.5 : INTEGRAL;
    real low = (a > b ? b : a) * scale, high = (a > b ? a : b) * scale;
    int diagonal = (low > high * (real)0.4142) | (low == INFINITY);
    real t = (diagonal ? low - high : low) / (diagonal ? low + high : high);
    t = a == b ? 0 : t;
    real eighths = diagonal ? 1 : 0, rest = F(mul_add)(t * t * t, F(atan_polynomial)(t * t), t);
    real steep = a > b ? -1 : 1, side = LIBM(copysign)(1, x); /* Each -1 is a reflection. */
    eighths = 2 + side * (steep * (eighths - 1) - 1);
    rest = F(mul_add)(eighths, QUARTER_PI_TAIL, steep * side * rest);
    return LIBM(copysign)(F(mul_add)(eighths, QUARTER_PI, rest), y);
}

INLINE real F(atan)(real x)
{
    return F(atan2)(x, 1);
}

INLINE real F(asin)(real x)
{
    return F(atan2)(x, LIBM(sqrt)((1 - x) * (1 + x)));
}

INLINE real F(acos)(real x)
{
    return F(atan2)(LIBM(sqrt)((1 - x) * (1 + x)), x);
}
