/* What the functions are made of. Each of these files is read twice: with `real` as double, and as float.
 *
 * `word` is the unsigned integer of the same size. F(exp) is owlad_exp or owlad_expf, and LIBM(sqrt) is sqrt or sqrtf.
 * A real has DIGITS bits after its point, and its exponent is stored with BIAS added. From INTEGRAL = 2^DIGITS on, every
 * real is an integer. Each ?: chooses between values that are already computed, so it becomes a blend, not a jump. */

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA)
#define OWLAD_HAS_FMA 1
#else
#define OWLAD_HAS_FMA 0
#endif

INLINE word F(bits)(real x)
{
    return (union { real x; word bits; }){.x = x}.bits;
}

INLINE real F(from_bits)(word bits)
{
    return (union { real x; word bits; }){.bits = bits}.x;
}

/* NaN passes through. */
INLINE real F(clamp)(real x, real low, real high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* a·b + c. No function relies on its being rounded only once. */
INLINE real F(mul_add)(real a, real b, real c)
{
    return OWLAD_HAS_FMA ? LIBM(fma)(a, b, c) : a * b + c;
}

/* The leading half of the digits. The product of two such halves is exact. */
INLINE real F(head)(real x)
{
    return F(from_bits)(F(bits)(x) & (word)-1 << (DIGITS / 2 + 1));
}

/* What rounding takes from a·b (Dekker, 1971). */
INLINE real F(product_error)(real a, real b)
{
    real a1 = F(head)(a), a2 = a - a1, b1 = F(head)(b), b2 = b - b1;
    return OWLAD_HAS_FMA ? LIBM(fma)(a, b, -(a * b)) : a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2;
}

/* What rounding takes from a + b, where a is 0 or has the larger exponent. */
INLINE real F(sum_error)(real a, real b)
{
    return a - (a + b) + b;
}

/* The integer nearest to a·b. A sum with ROUNDER has no digits after the point, and its last bits are that integer. */
INLINE real F(nearest)(real a, real b)
{
    return F(mul_add)(a, b, ROUNDER) - ROUNDER;
}

/* 2ⁿ, where that is a normal number. */
INLINE real F(two_to)(real n)
{
    return F(from_bits)(F(bits)(n + (ROUNDER + BIAS)) << DIGITS);
}

/* y·2ⁿ, in two steps, so that it may overflow or be subnormal. */
INLINE real F(scaled)(real y, real n)
{
    word both = F(bits)(n + (ROUNDER + 2 * BIAS)), first = both >> 1;
    return y * F(from_bits)(first << DIGITS) * F(from_bits)((both - first) << DIGITS);
}

/* For a positive x = 2ᵏ·m with √½ ≤ m < √2, this gives m − 1 and sets k. */
INLINE real F(fraction)(real x, real *k)
{
    int subnormal = x < F(two_to)(1 - BIAS);
    word root = F(bits)(0.7071067811865476), bits = F(bits)(x * (subnormal ? INTEGRAL : 1));
    word exponent = (bits + (F(bits)(1) - root)) >> DIGITS;
    *k = F(from_bits)(F(bits)(ROUNDER) + exponent) - (subnormal ? ROUNDER + BIAS + DIGITS : ROUNDER + BIAS);
    return F(from_bits)(bits + F(bits)(1) - (exponent << DIGITS)) - 1;
}
