/* The compiler builtins that the kernels use, with plain stand-ins for compilers that lack them. */
#pragma once

#if defined(__GNUC__) && !defined(FL_NO_BUILTINS)
/* Without the empty asm, GCC finds that a function which only prefetches has no effect, and drops the calls to it. */
#define fl_prefetch(address) do { __builtin_prefetch(address); __asm__ __volatile__(""); } while (0)
#if defined(__AVX2__)
#define FL_LANES 4
#define fl_widen(p) ((fl_lanes){(p)[0], (p)[1], (p)[2], (p)[3]})
#define fl_total(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#else
#define FL_LANES 2
#define fl_widen(p) ((fl_lanes){(p)[0], (p)[1]})
#define fl_total(v) ((v)[0] + (v)[1])
#endif
typedef double fl_lanes __attribute__((vector_size(8 * FL_LANES), aligned(8), may_alias));
#define fl_zeros() ((fl_lanes){0})
#else
#define fl_prefetch(address) ((void)0)
#define FL_LANES 1
#define fl_widen(p) ((double)*(p))
#define fl_total(v) (v)
typedef double fl_lanes;
#define fl_zeros() 0.0
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define fl_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define fl_has_avx2() 0
#endif
