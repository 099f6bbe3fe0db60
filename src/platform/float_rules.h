/* Makes each floating-point operation that follows round once, to its own type, in the order that
 * it is written, whatever the compiler's flags. The error bound and the same bits depend on that.
 * It has to come before any inline function, so compiler.h includes it first. */
#ifndef NORMOPS_PLATFORM_FLOAT_RULES_H
#define NORMOPS_PLATFORM_FLOAT_RULES_H

/* No pragma undoes these two, since they also change what the C library's headers declare. */
#if defined(__FAST_MATH__) || defined(_M_FP_FAST) ||                                               \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "normops needs exact arithmetic: add -fno-fast-math after -Ofast or -ffast-math"
#endif

#ifdef __clang__
/* Clang's other unsafe flags define no macro, and no pragma undoes all their effects. But it
 * refuses the first pragma here under any of them, on the CPUs for which it has that pragma. */
#pragma clang diagnostic ignored "-Wignored-pragmas"
#if __clang_major__ >= 13 && !defined(__FAST_MATH__)
#pragma float_control(except, on, push) /* normops needs exact arithmetic: add -fno-fast-math */
#pragma float_control(pop)
#pragma clang fp reassociate(off)
#endif
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off", "no-unsafe-math-optimizations", "no-associative-math",     \
                     "no-reciprocal-math", "signed-zeros")
#endif

/* Excess precision. The x87 computes everything in 80 bits, so x86 has to use SSE2. On s390x, GCC
 * computes floats in double under -std=c11, and has a pragma against that only from version 11. So
 * an expression with several float operations also casts each result that must be rounded. */
#if (defined(__i386__) || defined(__x86_64__)) && !defined(__SSE2_MATH__)
#ifdef __clang__
#error "normops needs SSE2 arithmetic on x86: add -msse2"
#else
#pragma GCC target("sse2,fpmath=sse")
/* GCC 12's immintrin.h would include two unused headers, whose _Float16 needs the flag. */
#define __AVX512FP16INTRIN_H_INCLUDED
#define __AVX512FP16VLINTRIN_H_INCLUDED
#endif
#elif defined(__s390__) && !defined(__clang__) && __GNUC__ >= 11
#pragma GCC optimize("excess-precision=fast")
#elif defined(__m68k__)
#error "normops cannot round correctly on a CPU that computes only in 80 bits"
#endif

#endif
