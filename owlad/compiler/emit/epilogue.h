/* None of the settings above reaches a file that includes this one. */
#if defined(__NVCC_DIAG_PRAGMA_SUPPORT__)
#pragma nv_diagnostic pop
#elif defined(__GNUC__)
#pragma GCC diagnostic pop
#endif
#if defined(__clang__) && defined(__x86_64__) && __clang_major__ >= 13 && !defined(__CUDACC__)
#pragma float_control(pop)
#endif
#undef OWLAD_DOUBLE
#undef OWLAD_FLOAT
#undef OWLAD_HIDDEN_ZERO
#undef OWLAD_BEGIN
#undef OWLAD_MUL
#undef OWLAD_MULF
