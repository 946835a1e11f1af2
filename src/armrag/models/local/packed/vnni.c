/* Linear layers in int8, for x86 CPUs that have AVX-512 with VNNI.
 *
 * VNNI multiplies unsigned bytes by signed ones. So inputs are stored with OFFSET added, and each
 * output's sum starts from minus what that adds to it. */

#include "common.h"

enum { BLOCK = 64, PANEL = 64, VECTORS = 4, ROWS = 6, OFFSET = 128, RUN = 2048, L2_ROWS = 192 };

/* Some ROWS are stored together, four inputs of each in turn. */
typedef int32_t Fours[ROWS];

static float quantise(const float *x, size inputs, Fours *fours, int row) {
    __m512 peaks = _mm512_set1_ps(1e-12f), zero_or_nan = _mm512_setzero_ps();
    for (size i = 0; i < inputs; i += 16) {
        __m512 v = _mm512_loadu_ps(x + i);
        peaks = _mm512_max_ps(peaks, _mm512_abs_ps(v)), zero_or_nan += v - v;
    }
    float step = _mm512_reduce_max_ps(peaks) / 127 + _mm512_reduce_add_ps(zero_or_nan), inverse = 1 / step;
    for (size i = 0; i < inputs; i += 16) {
        __m512i whole = _mm512_cvtps_epi32(_mm512_loadu_ps(x + i) * inverse);
        __v4si bytes = (__v4si)_mm512_cvtepi32_epi8(_mm512_add_epi32(whole, _mm512_set1_epi32(OFFSET)));
        UNROLLED for (int j = 0; j < 4; j++) fours[i / 4 + j][row] = bytes[j];
    }
    return step;
}

/* Add `count` inputs of one panel to `totals`, and fetch `lines` of later weights for each BLOCK. */
INLINE void multiply(int rows, const Fours *fours, const __m512i *weights, size count,
                     __m512i (*totals)[VECTORS], const char *later, size lines) {
    __m512i sums[ROWS][VECTORS];
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = totals[r][v];
    for (size owed = 0; count; count -= 4, fours++, weights += VECTORS) {
        for (owed += lines; owed >= BLOCK / 4; owed -= BLOCK / 4, later += LINE) _mm_prefetch(later, _MM_HINT_T1);
        __m512i now[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) now[v] = _mm512_loadu_si512(weights + v);
        UNROLLED for (int r = 0; r < rows; r++) {
            __m512i inputs = _mm512_set1_epi32((*fours)[r]);
            /* With the intrinsic, the compiler copies each sum to another register and back. */
            UNROLLED for (int v = 0; v < VECTORS; v++)
                __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[r][v]) : "v"(inputs), "v"(now[v]));
        }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < VECTORS; v++) totals[r][v] = sums[r][v];
}

static void panel(const Fours *fours, const float *steps, size rows, const char *weights,
                  const float *scales, const int32_t *starts, size inputs, float *y, size outputs) {
    __m512i totals[L2_ROWS][VECTORS];
    for (size r = 0; r < rows; r++) memcpy(totals[r], starts, sizeof *totals);
    size groups = (rows + ROWS - 1) / ROWS, lines = (BLOCK * PANEL / LINE + groups - 1) / groups;
    for (size i = 0; i < inputs; i += RUN) {
        size count = LESS(RUN, inputs - i);
        const __m512i *now = (const __m512i *)(weights + i * PANEL);
        const char *later = weights + (i + count) * PANEL;
        for (size r = 0; r < rows; r += ROWS, later += count / BLOCK * lines * LINE) {
            const Fours *own = fours + (r / ROWS * inputs + i) / 4;
            switch (rows - r) {
            case 1: multiply(1, own, now, count, totals + r, later, lines); break;
            case 2: multiply(2, own, now, count, totals + r, later, lines); break;
            case 3: multiply(3, own, now, count, totals + r, later, lines); break;
            case 4: multiply(4, own, now, count, totals + r, later, lines); break;
            case 5: multiply(5, own, now, count, totals + r, later, lines); break;
            default: multiply(ROWS, own, now, count, totals + r, later, lines);
            }
            for (size done = r; i + count == inputs && done < LESS(rows, r + ROWS); done++)
                UNROLLED for (int v = 0; v < VECTORS; v++) {
                    __m512 scale = _mm512_loadu_ps(scales + 16 * v) * steps[done];
                    _mm512_storeu_ps(y + done * outputs + 16 * v, _mm512_cvtepi32_ps(totals[done][v]) * scale);
                }
        }
    }
}

/* `weights` is (panels, inputs / 4, PANEL, 4). `fours` and `steps` are room to work in. */
void linear(size rows, size blocks, size panels, const float *x, const char *weights,
            const float *scales, const int32_t *starts, Fours *fours, float *steps, float *y,
            size threads) {
    size inputs = blocks * BLOCK, outputs = panels * PANEL;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (size r = 0; r < rows; r += ROWS)
            for (size own = r; own < LESS(rows, r + ROWS); own++)
                steps[own] = quantise(x + own * inputs, inputs, fours + r / ROWS * inputs / 4, own - r);
        for (size r = 0; r < rows; r += L2_ROWS) {
#pragma omp for schedule(guided) nowait
            for (size p = 0; p < panels; p++)
                panel(fours + r / ROWS * inputs / 4, steps + r, LESS(L2_ROWS, rows - r), weights + p * inputs * PANEL,
                      scales + p * PANEL, starts + p * PANEL, inputs, y + r * outputs + p * PANEL, outputs);
        }
    }
}
