/* Linear layers in int8, for x86 CPUs that have AVX2 and lack VNNI.
 *
 * Widening each pair of byte products to 32 bits takes a second multiplication, which halves the
 * speed. So products are summed in 16 bits over a BLOCK of inputs, in two halves: inputs 0 and 1
 * of every four, and inputs 2 and 3. A half's sum cannot pass the product of its two lengths
 * (Cauchy-Schwarz), and a row's step is chosen to keep that within 16 bits. Weights are stored
 * with OFFSET added. What that adds to a sum may wrap, and is taken out modulo 2^16. */

#include "common.h"

enum { BLOCK = 64, PANEL = 16, ROWS = 4, OFFSET = 64, L1_BLOCKS = 16, L2_ROWS = 192 };

typedef struct {
    int8_t inputs[ROWS][BLOCK];
    int16_t starts[ROWS][2];
} Tile;

/* `lengths` holds the greatest length of any output's weights in each half block. */
static float quantise(const float *x, size blocks, const float *lengths, Tile *tiles, int row) {
    float step = 1e-12f;
    for (size b = 0; b < blocks; b++) {
        __m256 squares = _mm256_setzero_ps(), peaks = squares;
        for (int i = 0; i < BLOCK; i += 8) {
            __m256 v = _mm256_loadu_ps(x + b * BLOCK + i);
            squares = _mm256_fmadd_ps(v, v, squares);
            peaks = _mm256_max_ps(peaks, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), v));
        }
        for (int half = 0; half < 2; half++) {
            int i = 2 * half;
            float length = sqrtf(squares[i] + squares[i + 1] + squares[i + 4] + squares[i + 5]);
            float weights = lengths[2 * b + half];
            /* Rounding lengthens a half by at most sqrt(32) / 2. */
            float least = length * weights / (INT16_MAX - 3 * weights);
            step = least > step || isnan(least) ? least : step;
        }
        for (int i = 0; i < 8; i++) step = peaks[i] / 127 > step ? peaks[i] / 127 : step;
    }
    float inverse = 1 / step;
    for (size b = 0; b < blocks; b++) {
        __m128i sums = _mm_setzero_si128();
        for (int i = 0; i < BLOCK; i += 8) {
            __m256i v = _mm256_cvtps_epi32(_mm256_loadu_ps(x + b * BLOCK + i) * inverse);
            __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
            _mm_storel_epi64((__m128i *)(tiles[b].inputs[row] + i), _mm_packs_epi16(words, words));
            sums = _mm_add_epi32(sums, _mm_madd_epi16(words, _mm_set1_epi16(-OFFSET)));
        }
        __v4si pairs = (__v4si)sums;
        tiles[b].starts[row][0] = (int16_t)(pairs[0] + pairs[2]);
        tiles[b].starts[row][1] = (int16_t)(pairs[1] + pairs[3]);
    }
    return step;
}

INLINE __m256i broadcast(const void *four_bytes) {
    int32_t value;
    memcpy(&value, four_bytes, sizeof value);
    return _mm256_set1_epi32(value);
}

/* Add some blocks of one panel to `totals`, and fetch `lines` of later weights for each block. */
INLINE void multiply(int rows, const Tile *tile, const __m256i *weights, size blocks,
                     __m256i (*totals)[2], const char *later, size lines) {
    for (; blocks--; tile++) {
        for (size i = 0; i < lines; i++, later += LINE) _mm_prefetch(later, _MM_HINT_T1);
        __m256i sums[ROWS][2];
        UNROLLED for (int r = 0; r < rows; r++) sums[r][0] = sums[r][1] = broadcast(tile->starts[r]);
        UNROLLED for (int i = 0; i < BLOCK; i += 4, weights += 2) {
            __m256i left = _mm256_loadu_si256(weights), right = _mm256_loadu_si256(weights + 1);
            __asm__("" : "+x"(left), "+x"(right)); /* or each row loads them again */
            UNROLLED for (int r = 0; r < rows; r++) {
                __m256i inputs = broadcast(tile->inputs[r] + i);
                sums[r][0] = _mm256_add_epi16(sums[r][0], _mm256_maddubs_epi16(left, inputs));
                sums[r][1] = _mm256_add_epi16(sums[r][1], _mm256_maddubs_epi16(right, inputs));
                /* Or the compiler regroups the additions, and runs out of registers. */
                __asm__ volatile("" : "+x"(sums[r][0]), "+x"(sums[r][1]));
            }
        }
        UNROLLED for (int i = 0; i < 2 * rows; i++) {
            __m256i wide = _mm256_madd_epi16(sums[i / 2][i % 2], _mm256_set1_epi16(1));
            totals[i / 2][i % 2] = _mm256_add_epi32(totals[i / 2][i % 2], wide);
        }
    }
}

static void panel(const Tile *tiles, const float *steps, size rows, const char *weights,
                  const float *scales, size blocks, float *y, size outputs) {
    __m256i totals[L2_ROWS][2];
    memset(totals, 0, rows * sizeof *totals);
    size groups = (rows + ROWS - 1) / ROWS, lines = (BLOCK * PANEL / LINE + groups - 1) / groups;
    for (size b = 0; b < blocks; b += L1_BLOCKS) {
        size count = LESS(L1_BLOCKS, blocks - b);
        const __m256i *now = (const __m256i *)(weights + b * BLOCK * PANEL);
        const char *later = weights + (b + count) * BLOCK * PANEL;
        for (size r = 0; r < rows; r += ROWS, later += count * lines * LINE) {
            const Tile *tile = tiles + r / ROWS * blocks + b;
            switch (rows - r) {
            case 1: multiply(1, tile, now, count, totals + r, later, lines); break;
            case 2: multiply(2, tile, now, count, totals + r, later, lines); break;
            case 3: multiply(3, tile, now, count, totals + r, later, lines); break;
            default: multiply(ROWS, tile, now, count, totals + r, later, lines);
            }
            for (size done = r; b + count == blocks && done < LESS(rows, r + ROWS); done++)
                for (int i = 0; i < 2; i++) {
                    __m256 scale = _mm256_loadu_ps(scales + 8 * i) * steps[done];
                    __m256 total = _mm256_cvtepi32_ps(totals[done][i]);
                    _mm256_storeu_ps(y + done * outputs + 8 * i, total * scale);
                }
        }
    }
}

/* `weights` is (panels, inputs / 4, PANEL, 4). `tiles` and `steps` are room to work in. */
void linear(size rows, size blocks, size panels, const float *x, const char *weights,
            const float *scales, const float *lengths, Tile *tiles, float *steps, float *y,
            size threads) {
    size outputs = panels * PANEL;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (size r = 0; r < rows; r++)
            steps[r] = quantise(x + r * blocks * BLOCK, blocks, lengths, tiles + r / ROWS * blocks, r % ROWS);
        for (size r = 0; r < rows; r += L2_ROWS) {
#pragma omp for schedule(guided, 2) nowait
            for (size p = 0; p < panels; p++)
                panel(tiles + r / ROWS * blocks, steps + r, LESS(L2_ROWS, rows - r),
                      weights + p * blocks * BLOCK * PANEL, scales + p * PANEL, blocks,
                      y + r * outputs + p * PANEL, outputs);
        }
    }
}
