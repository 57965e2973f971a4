/*
 * An output must depend only on the inputs in its own window, but Winograd's transforms mix the
 * whole patch. A NaN or an infinity would reach every output of the square, a raster's no-data
 * value would drown its neighbours in rounding error, and a window of zeros would not sum to zero.
 *
 * So the input transform also compares the patch's largest magnitude with the largest in each of
 * four *cores*, or two in 1-D. A core lies within all the windows of one quarter of the square's
 * outputs, and no two overlap, so a lone outlier is missing from at least three. If the patch's
 * magnitude is far larger than a core's, or not finite, the square is convolved directly. Each
 * channel is scaled by its largest weight, since two channels' units may differ by any factor.
 */
#include "codegen/lower/access/window.h"
#include "codegen/lower/products/winograd.h"
#include "codegen/math/float.h"
#include "ir/tensor/tensor.h"

#include <math.h>

enum { MAX_DYNAMIC_RANGE = 64 };

/* A floor on each channel's scale, so that the scaled magnitudes also bound the unscaled ones. */
static const float MIN_CHANNEL_WEIGHT = 0x1p-24F;

/* Along one side of the patch: which of the two cores holds this position, or -1. */
static int core_at(const Winograd *w, int position)
{
    for (int core = 0; core < 2; core++) {
        /* The centre of one output's window, or what the windows of two outputs share. */
        int start = core * w->out_size / 2 * w->stride;
        if (w->out_size == 2 ? position == start + 1
                             : position >= start + w->stride && position <= start + 2)
            return core;
    }
    return -1;
}

void guard_begin(Builder *b, const Winograd *w, Guard *guard, int lanes)
{
    *guard = (Guard){w->patch_height > 1 ? GUARD_REGIONS : 3};
    for (int i = 0; i < guard->regions; i++)
        k_declare(b, &guard->largest[i], "largest", k_splat(b, k_integer(b, TYPE_I32, 0), lanes));
}

static Expr magnitude_bits(Builder *b, Expr x)
{
    return with_integer(b, K_AND, k_bitcast(b, x, TYPE_I32), INT32_MAX);
}

void guard_see(Builder *b, const Winograd *w, Guard *guard, int i, int j, Expr pixel)
{
    int down = w->patch_height > 1 ? core_at(w, i) : 0, across = core_at(w, j);
    Expr *pending = &guard->pending[down < 0 || across < 0 ? 0 : 1 + 2 * down + across];
    Expr bits = magnitude_bits(b, pixel);
    k_let(b, pending, "size", *pending ? k_binary(b, K_MAX, *pending, bits) : bits);
}

static Value channel_weights(Kernel *k, const Winograd *w)
{
    Graph *g = k->group->graph;
    const FilterSurvey *survey = survey_filter(k);
    float *weights = ARENA_ARRAY(g->arena, float, w->channels.constant);
    for (int64_t i = 0; i < w->channels.constant; i++)
        weights[i] = fmaxf(survey->channel_largest[i] / survey->largest, MIN_CHANNEL_WEIGHT);
    return t_constant(g, TYPE_F32, SHAPE(w->channels), weights);
}

void guard_end_vector(Kernel *k, const Winograd *w, Guard *guard, Dim slice, Lanes lanes)
{
    Builder *b = k->b;
    Dim channel = dim_madd(slice, dim_div(w->channels, w->slices), lanes.index);
    Expr weight = kernel_read(k, channel_weights(k, w), SHAPE(channel), lanes);
    Expr none = k_integer(b, TYPE_I32, 0);
    /* The slices of a 1-D patch overlap, so only the middle one has cores. */
    bool overlaps = w->patch_height == 1 && !dim_is(w->slices, 1);
    Expr has_cores = k_binary(b, K_EQUAL, k_dim(b, slice), k_dim(b, dim_div(w->slices, dim(2))));
    for (int i = 0; i < guard->regions; i++) {
        /* A multiplication may set the sign of a NaN, so clear it again. */
        Expr magnitude =
            magnitude_bits(b, k_mul(b, k_bitcast(b, guard->pending[i], TYPE_F32), weight));
        magnitude = lanes_mask(b, lanes, magnitude, none);
        if (i && overlaps) {
            k_set(b, guard->largest[0], k_binary(b, K_MAX, k_get(b, guard->largest[0]), magnitude));
            magnitude = k_select(b, has_cores, magnitude, none);
        }
        k_set(b, guard->largest[i], k_binary(b, K_MAX, k_get(b, guard->largest[i]), magnitude));
        guard->pending[i] = NULL;
    }
}

/* Below this weighted magnitude, neither a point of the input nor a sum of products overflows. */
static double safe_magnitude(const Kernel *k, const Winograd *w)
{
    const double input_gain = 0x1p7, output_gain = 0x1p9;
    double sum_gain = output_gain * (double)w->channels.constant * survey_filter(k)->largest;
    return 0x1p127 / input_gain * fmin(MIN_CHANNEL_WEIGHT, 1 / sum_gain);
}

Expr guard_needs_direct(Kernel *k, const Winograd *w, const Guard *guard)
{
    Builder *b = k->b;
    Expr patch = k_get(b, guard->largest[0]), least = NULL;
    for (int i = 1; i < guard->regions; i++) {
        Expr core = k_get(b, guard->largest[i]), magnitude = lanes_fold(b, K_MAX, core);
        patch = k_binary(b, K_MAX, patch, core);
        least = least ? k_binary(b, K_MIN, least, magnitude) : magnitude;
    }
    Expr limit = with_real(b, K_MUL, k_bitcast(b, least, TYPE_F32), MAX_DYNAMIC_RANGE);
    limit = with_real(b, K_MIN, limit, safe_magnitude(k, w));
    return k_binary(b, K_LESS, k_bitcast(b, limit, TYPE_I32), lanes_fold(b, K_MAX, patch));
}

/* Copies the channels of the input's `pixel` to the scratch, or zeros if it is in the padding. */
static void stage_pixel(Kernel *k, Shape pixel, Dim to)
{
    Builder *b = k->b;
    Value image = k->anchor->operands[0];
    Dim channels = shape_last(image->shape);
    Expr is_real = k_integer(b, TYPE_BOOL, 1);
    for (int i = 1; i < pixel.rank; i++)
        is_real = k_binary(b, K_AND, is_real, is_inside(b, pixel.dims[i], image->shape.dims[i]));
    K_IF(b, is_real) {
        K_FOR_LANES(b, lanes, channels, lanes_for(channels, kernel_lanes(k)))
            lanes_store(b, k->scratch, dim_add(to, lanes.index), lanes,
                        kernel_read(k, image, shape_join(pixel, SHAPE(lanes.index)), lanes));
    }
    K_ELSE(b)
        scratch_fill(k, to, channels, k_number(b, TYPE_F32, 0));
}

void stage_patch(Kernel *k, const Winograd *w, Shape square, Dim to)
{
    Builder *b = k->b;
    K_FOR(b, i, dim(w->patch_height)) {
        K_FOR(b, j, dim(w->patch_size)) {
            Dim start = dim_madd(dim_madd(i, dim(w->patch_size), j), w->input_pitch, to);
            K_FOR(b, slice, w->slices)
                stage_pixel(k,
                            pixel_of(w, patch_image(k, square, slice),
                                     patch_input(k, w, 0, square, slice, i),
                                     patch_input(k, w, 1, square, slice, j)),
                            dim_madd(slice, dim_div(w->channels, w->slices), start));
        }
    }
}

/* Accumulates one tap for a few neighbouring outputs, the first of which reads `pixel`. */
static void multiply_tap(Kernel *k, const Winograd *w, const Accumulators *acc, Dim panel_number,
                         Dim tap, Dim pixel)
{
    Builder *b = k->b;
    /* A repeated tap is left out, since its weight of 0 would turn an infinity into NaN. */
    Dim is_repeated = dim_clamp(dim_sub(dim(w->repeated_taps), tap), dim(0), dim(1));
    K_FOR(b, channel, dim_sub(w->channels, dim_mul(is_repeated, dim_div(w->channels, w->slices)))) {
        Expr x, weights[MAX_TILE_VECTORS];
        for (int j = 0; j < acc->tile.vectors; j++)
            k_let(b, &weights[j], "w", read_tap(k, w, panel_number, tap, channel, j));
        for (int i = 0; i < acc->tile.rows; i++) {
            Dim start = dim_madd(dim((int64_t)i * w->stride), w->input_pitch, pixel);
            k_let(b, &x, "x",
                  k_splat(b, k_load(b, k->scratch, dim_add(start, channel), 1), acc->tile.lanes));
            for (int j = 0; j < acc->tile.vectors; j++)
                k_set(b, acc->at[i][j], k_madd(b, x, weights[j], k_get(b, acc->at[i][j])));
        }
    }
}

void convolve_patch(Kernel *k, const Winograd *w, Dim panel_number, Dim from, Dim to)
{
    Builder *b = k->b;
    Tile tile = w->tile;
    for (tile.rows = w->out_size; tile.rows > w->tile.rows;)
        tile.rows /= 2;
    Dim out_size = dim(w->out_size), stride = dim(w->stride);
    K_FOR(b, i, dim(w->out_height)) {
        K_FOR(b, run, dim(w->out_size / tile.rows)) {
            Dim j = dim_scale(run, tile.rows);
            Accumulators acc;
            acc_init(b, &acc, tile, NULL);
            K_FOR(b, tap, dim(w->taps)) {
                Dim y = dim_madd(i, stride, dim_div(tap, dim(3)));
                Dim x = dim_madd(j, stride, dim_mod(tap, dim(3)));
                multiply_tap(k, w, &acc, panel_number, tap,
                             dim_madd(dim_madd(y, dim(w->patch_size), x), w->input_pitch, from));
            }
            acc_to_scratch(k, &acc, dim_madd(dim_madd(i, out_size, j), w->product_pitch, to),
                           w->product_pitch);
        }
    }
}
