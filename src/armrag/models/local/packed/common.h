/* What the compiled kernels share. */

#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define LESS(a, b) ((a) < (b) ? (a) : (b))

typedef int64_t size;

enum { LINE = 64 };
