/* Attention. Decoding waits on memory, so keys and values are float16. A cache is
 * (layers, 2 * kv_heads, room, width), keys first, and width is a multiple of 64. */

#include "common.h"

enum { QUERIES = 4, KEYS = 64, WIDEST = 256 };

#ifdef __AVX512F__
enum { LANES = 16, VECTORS = 4, SUMS = 16 };
#define GREATER _mm512_max_ps
#define widened(halves) ((Floats)_mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(halves))))
#define folded(v) (_mm512_castps512_ps256(v) + (__m256)_mm512_extractf64x4_pd((__m512d)(v), 1))
#else
enum { LANES = 8, VECTORS = 2, SUMS = 8 };
#define GREATER _mm256_max_ps
#define widened(halves) ((Floats)_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(halves))))
#define folded(v) (v)
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Wholes __attribute__((vector_size(4 * LANES)));

typedef struct {
    uint16_t *prefix, *cache;
    size prefix_room, room, start, row, count;
} Span;

/* A softmax that is summed a run of keys at a time. */
typedef struct {
    _Alignas(LINE) float query[WIDEST], sum[WIDEST];
    float peak, total;
} Running;

INLINE void fetch(const uint16_t *sixty_four) {
    _mm_prefetch(sixty_four, _MM_HINT_T0);
    _mm_prefetch(sixty_four + 32, _MM_HINT_T0);
}

/* e to the x, for x <= 0: a power of two, times Taylor's series of what is left. */
INLINE Floats exponentials(Floats x) {
    const float rounder = 3 << 22; /* adding it leaves the nearest whole number in the low bits */
    Floats shifted = x * (float)M_LOG2E + rounder, rest = x - (shifted - rounder) * (float)M_LN2;
    Floats series = (Floats){0} + 1;
    UNROLLED for (int i = 6; i; i--) series = series * (rest * (1.0f / i)) + 1;
    return (Floats)((x > -60) & (Wholes)(series * (Floats)(((Wholes)shifted + 127) << 23)));
}

/* Eight dot products, of `queries` queries with 8 / `queries` keys, of which `count` exist. */
INLINE __m256 dots(int queries, const Running *of, const uint16_t *keys, size count, size width,
                   size ahead) {
    Floats sums[8] = {0};
    for (size i = 0; i < width; i += 64)
        UNROLLED for (int k = 0; k < 8 / queries; k++) {
            const uint16_t *key = keys + LESS(k, count - 1) * width + i;
            fetch(key + ahead);
            UNROLLED for (int j = 0; j < 64; j += LANES)
                UNROLLED for (int q = 0; q < queries; q++)
                    sums[q * 8 / queries + k] += *(Floats *)(of[q].query + i + j) * widened(key + j);
        }
    __m256 s[8];
    UNROLLED for (int i = 0; i < 8; i++) s[i] = folded(sums[i]);
    __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(s[0], s[1]), _mm256_hadd_ps(s[2], s[3]));
    __m256 high = _mm256_hadd_ps(_mm256_hadd_ps(s[4], s[5]), _mm256_hadd_ps(s[6], s[7]));
    return _mm256_permute2f128_ps(low, high, 0x21) + _mm256_blend_ps(low, high, 0xf0);
}

/* Turn a run's scores into weights, and rescale what was summed before. */
INLINE void weigh(Running *of, float *scores, size seen, size width) {
    for (size k = seen < 0 ? 0 : seen; k < KEYS; k++) scores[k] = -INFINITY;
    Floats *runs = (Floats *)scores, peaks = (Floats){0} + of->peak, totals = {0};
    for (int k = 0; k < KEYS / LANES; k++) peaks = GREATER(peaks, runs[k]);
    __m256 greatest = _mm256_max_ps(((__m256 *)&peaks)[0], ((__m256 *)&peaks)[LANES / 8 - 1]);
    float peak = greatest[0];
    for (int i = 1; i < 8; i++) peak = greatest[i] > peak ? greatest[i] : peak;
    if (peak > of->peak) {
        float fade = exponentials((Floats){of->peak - peak})[0];
        for (size i = 0; i < width; i++) of->sum[i] *= fade;
        of->total *= fade;
        of->peak = peak;
    }
    for (int k = 0; k < KEYS / LANES; k++) totals += runs[k] = exponentials(runs[k] - peak);
    for (int i = 0; i < 8; i++) of->total += folded(totals)[i];
}

/* Query q sees the first `sees[q]` keys, and the last sees most. `next` is what will be read next. */
INLINE void take_in(int queries, Running *of, const uint16_t *keys, const uint16_t *values,
                    const size *sees, size width, const uint16_t *next) {
    int each = 8 / queries, across = LESS(SUMS / queries, 64 / LANES);
    size count = sees[queries - 1];
    for (size at = 0; at < count; at += KEYS, keys += KEYS * width, values += KEYS * width) {
        size run = LESS(KEYS, count - at);
        const uint16_t *later = at + KEYS < count ? keys + KEYS * width : next;
        _Alignas(LINE) float scores[QUERIES][KEYS];
        for (size k = 0; k < run; k += each) {
            __m256 found = dots(queries, of, keys + k * width, run - k, width, values - keys);
            UNROLLED for (int i = 0; i < 8; i++) scores[i / each][k + i % each] = found[i];
        }
        for (int q = 0; q < queries; q++) weigh(of + q, scores[q], LESS(run, sees[q] - at), width);
        for (size i = 0; i < width; i += LANES * across) {
            Floats sums[SUMS] = {0};
            for (size k = 0; k < run; k++) {
                if (i % 64 == 0) fetch(later + k * width + i);
                UNROLLED for (int j = 0; j < queries * across; j++)
                    sums[j] += widened(values + k * width + i + j % across * LANES) * scores[j / across][k];
            }
            UNROLLED for (int j = 0; j < queries * across; j++)
                *(Floats *)(of[j / across].sum + i + j % across * LANES) += sums[j];
        }
    }
}

/* A prompt's many queries lie side by side, one in each lane, so nothing is summed across lanes. */

enum { ABREAST = LANES * VECTORS, AT_ONCE = 4, RUN = 32, MANY = ABREAST / 3 + 4 };

typedef struct {
    Floats query[WIDEST][VECTORS], sum[WIDEST][VECTORS], peak[VECTORS], total[VECTORS];
} Abreast;

/* to[i] = to[i] * fade + the sum over j of from[j] * by[i * across + j * along], for AT_ONCE i. */
INLINE void mix(Floats (*to)[VECTORS], const Floats *fade, Floats (*from)[VECTORS], size count,
                const float *by, size across, size along) {
    Floats sums[AT_ONCE][VECTORS];
    UNROLLED for (int i = 0; i < AT_ONCE; i++)
        UNROLLED for (int v = 0; v < VECTORS; v++) sums[i][v] = fade ? to[i][v] * fade[v] : (Floats){0};
    for (size j = 0; j < count; j++)
        UNROLLED for (int i = 0; i < AT_ONCE; i++)
            UNROLLED for (int v = 0; v < VECTORS; v++) sums[i][v] += from[j][v] * by[i * across + j * along];
    UNROLLED for (int i = 0; i < AT_ONCE; i++)
        UNROLLED for (int v = 0; v < VECTORS; v++) to[i][v] = sums[i][v];
}

/* As `take_in`. */
static void take_in_abreast(Abreast *of, const uint16_t *keys, const uint16_t *values, const size *sees, size width) {
    size count = sees[ABREAST - 1];
    for (size at = 0; at < count; at += RUN, keys += RUN * width, values += RUN * width) {
        size run = LESS(RUN, count - at);
        _Alignas(LINE) float wide[RUN * WIDEST];
        Floats scores[RUN][VECTORS], fade[VECTORS];
        for (size i = 0; i < run * width; i += LANES) *(Floats *)(wide + i) = widened(keys + i);
        memset(wide + run * width, 0, (-run & (AT_ONCE - 1)) * width * sizeof *wide);
        for (size k = 0; k < run; k += AT_ONCE) mix(scores + k, NULL, of->query, width, wide + k * width, width, 1);
        for (size q = 0; q < ABREAST && sees[q] < at + run; q++)
            for (size k = sees[q] > at ? sees[q] - at : 0; k < run; k++) ((float *)scores[k])[q] = -INFINITY;
        for (int v = 0; v < VECTORS; v++) {
            Floats peak = of->peak[v], total = {0};
            for (size k = 0; k < run; k++) peak = GREATER(peak, scores[k][v]);
            for (size k = 0; k < run; k++) total += scores[k][v] = exponentials(scores[k][v] - peak);
            fade[v] = exponentials(of->peak[v] - peak);
            of->peak[v] = peak, of->total[v] = of->total[v] * fade[v] + total;
        }
        for (size i = 0; i < run * width; i += LANES) *(Floats *)(wide + i) = widened(values + i);
        for (size i = 0; i < width; i += AT_ONCE) mix(of->sum + i, fade, scores, run, wide + i, 1, width);
    }
}

/* The queries of one span that share a head of keys: `group` heads of each token in turn. */
typedef struct {
    Span span;
    const float *query;
    float *y;
    size query_stride, y_stride, width, group, head, kv_heads;
} Group;

INLINE size place(Group of, size q, size stride) { return q / of.group * stride + q % of.group * of.width; }

INLINE const uint16_t *keys_of(Group of, int is_own) {
    Span span = of.span;
    return is_own ? span.cache + of.head * span.room * of.width : span.prefix + of.head * span.prefix_room * of.width;
}

/* Fill in how many keys each of some queries sees, and return where the values are. */
INLINE const uint16_t *seen(Group of, int is_own, size first, size queries, size lanes, size *sees) {
    for (size q = 0; q < lanes; q++)
        sees[q] = is_own ? of.span.start + (first + LESS(q, queries - 1)) / of.group + 1 : of.span.prefix_room;
    return keys_of(of, is_own) + of.kv_heads * (is_own ? of.span.room : of.span.prefix_room) * of.width;
}

/* Attend with at most `lanes` queries, which is 1 or QUERIES. Spare lanes repeat the last one. */
INLINE void attend_few(Group group, size first, size queries, int lanes) {
    size width = group.width, sees[QUERIES];
    float scale = 1 / sqrtf(width);
    Running of[QUERIES];
    for (size q = 0; q < lanes; q++) {
        const float *query = group.query + place(group, first + LESS(q, queries - 1), group.query_stride);
        for (size i = 0; i < width; i++) of[q].query[i] = query[i] * scale, of[q].sum[i] = 0;
        of[q].peak = -INFINITY, of[q].total = 0;
    }
    for (int is_own = !group.span.prefix_room; is_own < 2; is_own++) {
        const uint16_t *values = seen(group, is_own, first, queries, lanes, sees);
        take_in(lanes, of, keys_of(group, is_own), values, sees, width, keys_of(group, 1));
    }
    for (size q = 0; q < queries; q++) {
        float *y = group.y + place(group, first + q, group.y_stride);
        for (size i = 0; i < width; i++) y[i] = of[q].sum[i] / of[q].total;
    }
}

/* The same, with at most ABREAST. */
static void attend_many(Group group, size first, size queries) {
    size width = group.width, sees[ABREAST];
    float scale = 1 / sqrtf(width);
    Abreast of;
    float (*query)[ABREAST] = (void *)of.query, (*sum)[ABREAST] = (void *)of.sum;
    memset(query, 0, width * sizeof *query), memset(sum, 0, width * sizeof *sum);
    for (size q = 0; q < queries; q++) {
        const float *given = group.query + place(group, first + q, group.query_stride);
        for (size i = 0; i < width; i++) query[i][q] = given[i] * scale;
    }
    for (int v = 0; v < VECTORS; v++) of.total[v] = (Floats){0}, of.peak[v] = of.total[v] - INFINITY;
    for (int is_own = !group.span.prefix_room; is_own < 2; is_own++) {
        const uint16_t *values = seen(group, is_own, first, queries, ABREAST, sees);
        take_in_abreast(&of, keys_of(group, is_own), values, sees, width);
    }
    for (size i = 0; i < width; i++)
        for (int v = 0; v < VECTORS; v++) of.sum[i][v] /= of.total[v];
    for (size q = 0; q < queries; q++) {
        float *y = group.y + place(group, first + q, group.y_stride);
        for (size i = 0; i < width; i++) y[i] = sum[i][q];
    }
}

/* Store the spans' new keys and values, and attend. `qkv` is (rows, heads + 2 * kv_heads, width),
 * and `y` is (rows, heads, width). */
void attend(size count, const Span *spans, size layer, size heads, size kv_heads, size width,
            const float *qkv, float *y, size threads) {
    size stride = (heads + 2 * kv_heads) * width;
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
        for (size h = 0; h < kv_heads; h++)
            for (size s = 0; s < count; s++) {
                Span span = spans[s];
                size each = heads / kv_heads, queries = span.count * each, q = 0;
                Group group = {span, qkv + span.row * stride + h * each * width, y + (span.row * heads + h * each) * width,
                               stride, heads * width, width, each, layer * 2 * kv_heads + h, kv_heads};
                for (; queries - q >= MANY; q += ABREAST) attend_many(group, q, LESS(ABREAST, queries - q));
                for (; queries - q > 1; q += QUERIES) attend_few(group, q, LESS(QUERIES, queries - q), QUERIES);
                if (q < queries) attend_few(group, q, 1, 1);
            }
    }
}
