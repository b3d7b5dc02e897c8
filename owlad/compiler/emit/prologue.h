/* Some values are computed in two loops and then compared, as in the derivative of a maximum. So every
 * operation must be rounded on its own, as in NumPy. These macros see to that under any other flags. */

/* No pragma undoes fast-math in full: comparisons with NaN and infinity stay wrong. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(_M_FP_FAST) \
    || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "owlad: -ffast-math, -Ofast and their parts can make derivatives wrong. Add -fno-fast-math for this file."
#endif

/* x87 registers hold extra digits, until a value is stored. */
#if defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ % 16 != 0 && !defined(__CUDA_ARCH__)
#define OWLAD_DOUBLE volatile double
#define OWLAD_FLOAT volatile float
#else
#define OWLAD_DOUBLE double
#define OWLAD_FLOAT float
#endif

/* A product must not be fused with the sum that uses it, and no pragma stops every compiler. So where there
 * may be a fused multiply-add, the product is added to a -0 that the compiler cannot see. That is exact. */
#define OWLAD_HIDDEN_ZERO volatile float hidden = -0.0f; const float zero = hidden; (void)zero;
#if defined(__CUDA_ARCH__)
#define OWLAD_BEGIN
#define OWLAD_MUL(a, b) __dmul_rn(a, b)
#define OWLAD_MULF(a, b) __fmul_rn(a, b)
#elif defined(__GNUC__) && (defined(__FP_FAST_FMA) || defined(__FMA__) || defined(__FMA4__) || defined(__aarch64__))
#define OWLAD_BEGIN OWLAD_HIDDEN_ZERO
#define OWLAD_MUL(a, b) __builtin_fma(a, b, (double)zero)
#define OWLAD_MULF(a, b) __builtin_fmaf(a, b, zero)
#elif defined(__x86_64__) || defined(__i386__) || (defined(__GNUC__) && !defined(__clang__) && !defined(__FP_FAST_FMAF))
#define OWLAD_BEGIN
#define OWLAD_MUL(a, b) ((a) * (b))
#define OWLAD_MULF(a, b) ((a) * (b))
#else
#define OWLAD_BEGIN OWLAD_HIDDEN_ZERO
#define OWLAD_MUL(a, b) ((a) * (b) + (double)zero)
#define OWLAD_MULF(a, b) ((a) * (b) + zero)
#endif

/* No macro reveals clang's -funsafe-math-optimizations, so it is switched off. */
#if defined(__clang__) && defined(__x86_64__) && __clang_major__ >= 13 && !defined(__CUDACC__)
#pragma float_control(precise, on, push)
#endif

/* The traced function may compare a value with itself, or divide by a constant zero. */
#if defined(__NVCC_DIAG_PRAGMA_SUPPORT__)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 39, 186, 222
#elif defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#endif
