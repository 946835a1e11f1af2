/* The packed network's two hot loops, for x86 CPUs that have AVX2 and lack VNNI. */

#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define LESS(a, b) ((a) < (b) ? (a) : (b))

typedef int64_t size;

/* Linear layers.
 *
 * Widening each pair of byte products to 32 bits takes a second multiplication, which halves the
 * speed. So products are summed in 16 bits over a BLOCK of inputs, in two halves: inputs 0 and 1
 * of every four, and inputs 2 and 3. A half's sum cannot pass the product of its two lengths
 * (Cauchy-Schwarz), and a row's step is chosen to keep that within 16 bits. Weights are stored
 * with OFFSET added. What that adds to a sum may wrap, and is taken out modulo 2^16. */

enum { BLOCK = 64, PANEL = 16, ROWS = 4, OFFSET = 64, L1_BLOCKS = 16, L2_ROWS = 192, LINE = 64 };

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

/* Attention. Decoding waits on memory, so keys and values are float16. A cache is
 * (layers, 2 * kv_heads, room, width), keys first, and width is a multiple of 64. */

enum { QUERIES = 4, KEYS = 64, WIDEST = 256 };

typedef struct {
    uint16_t *prefix, *cache;
    size prefix_room, room, start, row, count;
} Span;

/* A softmax that is summed a run of keys at a time. */
typedef struct {
    float query[WIDEST], sum[WIDEST], peak, total;
} Running;

INLINE __m256 widened(const uint16_t *halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)halves));
}

INLINE void fetch(const uint16_t *sixty_four) {
    _mm_prefetch(sixty_four, _MM_HINT_T0);
    _mm_prefetch(sixty_four + 32, _MM_HINT_T0);
}

/* e to the x, for x <= 0: a power of two, times Taylor's series of what is left. */
INLINE __m256 exponential(__m256 x) {
    __m256 kept = _mm256_cmp_ps(x, _mm256_set1_ps(-60), _CMP_GT_OQ);
    __m256 n = _mm256_round_ps(x * (float)M_LOG2E, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    __m256 rest = x - n * (float)M_LN2, series = _mm256_set1_ps(1);
    UNROLLED for (int i = 6; i; i--) series = series * (rest * (1.0f / i)) + 1;
    __m256i power = _mm256_slli_epi32(_mm256_cvtps_epi32(n + 127), 23);
    return _mm256_and_ps(kept, series * _mm256_castsi256_ps(power));
}

/* Eight dot products, of `queries` queries with 8 / `queries` keys, of which `count` exist. */
INLINE __m256 dots(int queries, const Running *of, const uint16_t *keys, size count, size width,
                   size ahead) {
    __m256 s[8] = {0};
    for (size i = 0; i < width; i += 64)
        UNROLLED for (int k = 0; k < 8 / queries; k++) {
            const uint16_t *key = keys + LESS(k, count - 1) * width + i;
            fetch(key + ahead);
            UNROLLED for (int j = 0; j < 64; j += 8)
                UNROLLED for (int q = 0; q < queries; q++)
                    s[q * 8 / queries + k] += _mm256_loadu_ps(of[q].query + i + j) * widened(key + j);
        }
    __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(s[0], s[1]), _mm256_hadd_ps(s[2], s[3]));
    __m256 high = _mm256_hadd_ps(_mm256_hadd_ps(s[4], s[5]), _mm256_hadd_ps(s[6], s[7]));
    return _mm256_permute2f128_ps(low, high, 0x21) + _mm256_blend_ps(low, high, 0xf0);
}

/* Turn a run's scores into weights, and rescale what was summed before. */
INLINE void weigh(Running *of, float *scores, size seen, size width) {
    for (size k = seen < 0 ? 0 : seen; k < KEYS; k++) scores[k] = -INFINITY;
    __m256 peaks = _mm256_set1_ps(of->peak), totals = _mm256_setzero_ps();
    for (int k = 0; k < KEYS; k += 8) peaks = _mm256_max_ps(peaks, _mm256_loadu_ps(scores + k));
    float peak = peaks[0];
    for (int i = 1; i < 8; i++) peak = peaks[i] > peak ? peaks[i] : peak;
    if (peak > of->peak) {
        float fade = exponential(_mm256_set1_ps(of->peak - peak))[0];
        for (size i = 0; i < width; i++) of->sum[i] *= fade;
        of->total *= fade;
        of->peak = peak;
    }
    for (int k = 0; k < KEYS; k += 8) {
        __m256 weights = exponential(_mm256_loadu_ps(scores + k) - peak);
        _mm256_storeu_ps(scores + k, weights);
        totals += weights;
    }
    for (int i = 0; i < 8; i++) of->total += totals[i];
}

/* Query q sees the first `first_sees` + q of `count` keys. `next` is what will be read next. */
INLINE void take_in(int queries, Running *of, const uint16_t *keys, const uint16_t *values,
                    size count, size first_sees, size width, const uint16_t *next) {
    int each = 8 / queries;
    for (size at = 0; at < count; at += KEYS, keys += KEYS * width, values += KEYS * width) {
        size run = LESS(KEYS, count - at);
        const uint16_t *later = at + KEYS < count ? keys + KEYS * width : next;
        float scores[QUERIES][KEYS];
        for (size k = 0; k < run; k += each) {
            __m256 found = dots(queries, of, keys + k * width, run - k, width, values - keys);
            UNROLLED for (int i = 0; i < 8; i++) scores[i / each][k + i % each] = found[i];
        }
        for (int q = 0; q < queries; q++) weigh(of + q, scores[q], LESS(run, first_sees + q - at), width);
        for (size i = 0; i < width; i += 8 * each) {
            __m256 sums[8] = {0};
            for (size k = 0; k < run; k++) {
                if (i % 64 == 0) fetch(later + k * width + i);
                UNROLLED for (int j = 0; j < 8; j++)
                    sums[j] += widened(values + k * width + i + j % each * 8) * scores[j / each][k];
            }
            UNROLLED for (int j = 0; j < 8; j++) {
                float *sum = of[j / each].sum + i + j % each * 8;
                _mm256_storeu_ps(sum, _mm256_loadu_ps(sum) + sums[j]);
            }
        }
    }
}

/* Store the spans' new keys and values, and attend. `qkv` is (rows, heads + 2 * kv_heads, width),
 * and `y` is (rows, heads, width). */
void attend(size count, const Span *spans, size layer, size heads, size kv_heads, size width,
            const float *qkv, float *y, size threads) {
    size stride = (heads + 2 * kv_heads) * width;
    float scale = 1 / sqrtf(width);
#pragma omp parallel num_threads(threads)
    {
#pragma omp for collapse(2)
        for (size h = 0; h < 2 * kv_heads; h++)
            for (size s = 0; s < count; s++) {
                Span span = spans[s];
                uint16_t *to = span.cache + ((layer * 2 * kv_heads + h) * span.room + span.start) * width;
                for (size t = 0; t < span.count; t++)
                    for (size i = 0; i < width; i += 8, to += 8) {
                        __m256 v = _mm256_loadu_ps(qkv + (span.row + t) * stride + (heads + h) * width + i);
                        _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
                    }
            }
#pragma omp for collapse(2) schedule(guided)
        for (size h = 0; h < heads; h++)
            for (size s = 0; s < count; s++) {
                Span span = spans[s];
                size head = layer * 2 * kv_heads + h / (heads / kv_heads);
                for (size t = 0, queries; t < span.count; t += queries) {
                    queries = span.count - t < QUERIES ? 1 : QUERIES;
                    Running of[QUERIES];
                    for (size q = 0; q < queries; q++) {
                        const float *query = qkv + (span.row + t + q) * stride + h * width;
                        for (size i = 0; i < width; i++) of[q].query[i] = query[i] * scale, of[q].sum[i] = 0;
                        of[q].peak = -INFINITY, of[q].total = 0;
                    }
                    for (int is_own = !span.prefix_room; is_own < 2; is_own++) {
                        size room = is_own ? span.room : span.prefix_room;
                        const uint16_t *keys = (is_own ? span.cache : span.prefix) + head * room * width;
                        const uint16_t *values = keys + kv_heads * room * width;
                        size first = is_own ? span.start + t + 1 : room, last = LESS(room, first + queries - 1);
                        const uint16_t *next = span.cache + head * span.room * width;
                        if (queries == 1) take_in(1, of, keys, values, last, first, width, next);
                        else take_in(QUERIES, of, keys, values, last, first, width, next);
                    }
                    for (size q = 0; q < queries; q++)
                        for (size i = 0; i < width; i++)
                            y[((span.row + t + q) * heads + h) * width + i] = of[q].sum[i] / of[q].total;
                }
            }
    }
}
