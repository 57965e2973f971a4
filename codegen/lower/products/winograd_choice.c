/* Which convolutions use Winograd's method, with which size of square, and at what cost. */
#include "codegen/lower/products/products.h"
#include "codegen/lower/products/winograd.h"
#include "ir/evaluate/evaluate.h"
#include "ir/tensor/tensor.h"
#include "support/integers.h"

#include <math.h>

/* A dilation d makes d interleaved squares of each stretch of d * out_size outputs. */
static Dim count_squares(const Kernel *k, int axis, int out_size)
{
    Dim outputs = k->anchor->shape.dims[axis + 1];
    int64_t dilation = k->anchor->attributes.window->dilation[axis];
    if (dilation == 1)
        return dim_ceil_div(outputs, dim(out_size));
    Dim stretch = dim(dilation * out_size);
    return dim_madd(dim_div(outputs, stretch), dim(dilation),
                    dim_min(dim_mod(outputs, stretch), dim(dilation)));
}

static Dim count_slices(const Window *window)
{
    return window->rank == 1   ? dim_ceil_div(window->size[0], dim(3))
           : window->rank == 2 ? dim(1)
                               : window->size[0];
}

static int count_repeated_taps(const Window *window)
{
    return window->rank == 1 ? (int)(3 * count_slices(window).constant - window->size[0].constant)
                             : 0;
}

Value flat_filter(const Kernel *k)
{
    Graph *g = k->group->graph;
    const Window *window = k->anchor->attributes.window;
    Value filter = k->anchor->operands[1];
    Dim slices = count_slices(window), taps = dim(window->rank == 1 ? 3 : 9);
    Dim channels = filter->shape.dims[window->rank], columns = shape_last(filter->shape);
    Dim repeated = dim(count_repeated_taps(window)), whole = dim_scale(dim_offset(slices, -1), 3);
    g->origin = filter->origin;
    if (!dim_is(repeated, 0)) {
        Value parts[] = {
            t_slice_axis(g, filter, 0, dim(0), whole, 1),
            t_broadcast(g, t_number(g, filter->type, 0), SHAPE(repeated, channels, columns)),
            t_slice_axis(g, filter, 0, whole, dim_sub(taps, repeated), 1)};
        filter = t_concat(g, parts, COUNT_OF(parts), 0);
    }
    if (!dim_is(slices, 1))
        filter = t_move_axis(g, t_reshape(g, filter, SHAPE(slices, taps, channels, columns)), 0, 1);
    return t_reshape(g, filter, SHAPE(taps, dim_mul(slices, channels), columns));
}

/* Sets the fields that follow from the window alone. */
static Winograd measure_squares(const Kernel *k, int out_size)
{
    const Window *window = k->anchor->attributes.window;
    int across = window->rank - 1;
    Winograd w = {(int)window->stride[across], out_size};
    w.patch_size = (out_size - 1) * w.stride + 3;
    w.filter_size = out_size + 2;
    w.out_height = across ? out_size : 1;
    w.patch_height = across ? w.patch_size : 1;
    w.filter_height = across ? w.filter_size : 1;
    w.points = w.patch_height * w.patch_size;
    w.filter_points = w.filter_height * w.filter_size;
    w.taps = across ? 9 : 3;
    w.repeated_taps = count_repeated_taps(window);
    w.slices = count_slices(window);
    w.channels = dim_mul(w.slices, k->anchor->operands[1]->shape.dims[window->rank]);
    w.columns = shape_last(k->anchor->shape);
    w.squares = shape_part(k->anchor->shape, 0, window->rank + 1);
    for (int axis = across ? across - 1 : 0; axis <= across; axis++)
        w.squares.dims[axis + 1] = count_squares(k, axis, out_size);
    return w;
}

Winograd plan_winograd(const Kernel *k, int out_size)
{
    Winograd w = measure_squares(k, out_size);
    Dim squares = shape_count(w.squares);
    Tile tile = choose_tile(k, squares, w.channels, w.columns, MAX_TILE_ROWS);
    /* A direct convolution's order of bytes is of no use to the filter's transform. */
    tile.packing.kr = tile.form->kr;
    tile.packing.steps_per_word = tile.form->steps_per_word;
    w.tile = tile;
    w.steps = gemm_steps(w.tile.form, w.channels);

    /*
     * Large weights are reread from memory for each block, so they want large blocks. Otherwise
     * small blocks are better, since they stay in a nearer cache.
     */
    int64_t weight_bytes = w.filter_points * w.channels.constant * w.columns.constant * 4;
    bool is_heavy = weight_bytes > k->target->l2_bytes / 2 || transforms_in_tasks(k);
    int most = is_heavy ? 56 : 16;
    w.blocks = choose_blocks(k, dim_ceil_div(squares, dim(w.tile.rows)), dim(most / w.tile.rows),
                             dim_ceil_div(w.columns, dim(w.tile.columns)), is_heavy);

    /* The GEMMs, and the transforms of the input and the output. */
    const int64_t instructions_per_point = 8;
    int64_t vectors = (w.channels.constant + w.columns.constant) / w.tile.lanes + 1;
    w.cycles = w.points * (w.tile.cycles + dim_typical(squares) * vectors * instructions_per_point);
    if (transforms_in_tasks(k)) {
        int64_t filters = w.channels.constant * w.columns.constant;
        bool is_integer = w.tile.form->is_integer;
        int64_t instructions_per_row = is_integer ? 8 : k->target->has_f16_loads ? 40 : 64;
        w.cycles += dim_typical(w.blocks.count) * filters / w.tile.lanes * w.filter_height *
                    instructions_per_row;
        weight_bytes = w.taps * filters * (is_integer ? 1 : 2);
    }
    /* At stride 2 most weights serve few points, so arithmetic hides less of their load time. */
    int64_t waiting = weight_bytes / k->target->costs.memory_bytes_per_cycle;
    w.cycles = (w.cycles > waiting ? w.cycles : waiting) + waiting * w.stride / 4;
    return w;
}

/* The fastest out_size, 2 or `largest`, or 0 if direct convolution is faster. */
static int fastest_out_size(const Kernel *whole, int largest)
{
    /*
     * Costs a copy of the kernel at its smallest batch: a dynamic batch is most often 1, where the
     * time to load large weights matters most.
     */
    Node anchor = *whole->anchor;
    anchor.shape.dims[0] = dim(larger(dim_range(anchor.shape.dims[0]).min, 1));
    Kernel least = *whole, *k = &least;
    least.anchor = &anchor;

    const int64_t max_pixels = 1 << 16;
    int rank = anchor.attributes.window->rank;
    /* Along one axis the method saves too little to be taken on trust. */
    if (rank == 1 && dim_typical(anchor.shape.dims[1]) > max_pixels)
        anchor.shape.dims[1] = dim(max_pixels);
    Dim pixels = shape_count(shape_part(anchor.shape, 0, rank + 1));
    if (rank > 1 && dim_typical(pixels) > max_pixels)
        return largest;
    Shape filter = anchor.operands[1]->shape;
    Tile direct = choose_tile(k, pixels, shape_count(shape_part(filter, 0, rank + 1)),
                              shape_last(filter), MAX_INDIRECT_ROWS);
    int64_t small = plan_winograd(k, 2).cycles, large = plan_winograd(k, largest).cycles;
    if (direct.cycles <= small && direct.cycles <= large)
        return 0;
    return small < large ? 2 : largest;
}

/* Streams over a filter as [columns][channels][taps], so that it is never in memory whole. */
typedef struct Surveyor {
    FilterSurvey *survey;
    int64_t taps, channels, weights, connected; /* `connected` counts the nonzero kernels. */
    float kernel_largest;
    bool has_fractions;
    /* Distinct magnitudes. At most nine and zero suggest a box, Sobel or Gauss filter. */
    float magnitudes[10];
    int magnitude_count; /* Stops at one more than the array holds. */
} Surveyor;

static void note_magnitude(Surveyor *s, float size)
{
    if (s->magnitude_count > COUNT_OF(s->magnitudes))
        return;
    for (int i = 0; i < s->magnitude_count; i++)
        if (s->magnitudes[i] == size)
            return;
    if (s->magnitude_count < COUNT_OF(s->magnitudes))
        s->magnitudes[s->magnitude_count] = size;
    s->magnitude_count++;
}

static bool note_weight(double weight, void *surveyor)
{
    Surveyor *s = surveyor;
    float size = isnan(weight) ? INFINITY : fabsf((float)weight);
    note_magnitude(s, size);
    s->has_fractions = s->has_fractions || size != truncf(size);
    s->kernel_largest = size > s->kernel_largest ? size : s->kernel_largest;
    if (++s->weights % s->taps)
        return true;
    float *of_channel = &s->survey->channel_largest[(s->weights / s->taps - 1) % s->channels];
    *of_channel = fmaxf(*of_channel, s->kernel_largest);
    s->survey->largest = fmaxf(s->survey->largest, s->kernel_largest);
    s->connected += s->kernel_largest > 0;
    s->kernel_largest = 0;
    return true;
}

const FilterSurvey *survey_filter(const Kernel *k)
{
    Value filter = flat_filter(k);
    const void *identity = constant_identity(&k->lowering->store->constants, filter);
    FilterSurvey *survey = map_get(&k->lowering->store->filter_surveys, identity);
    if (survey)
        return survey;
    Graph *g = k->group->graph;
    survey = ARENA_NEW(g->arena, FilterSurvey);
    Surveyor s = {survey, filter->shape.dims[0].constant, filter->shape.dims[1].constant};
    survey->channel_largest = ARENA_ARRAY(g->arena, float, s.channels);
    evaluate_all(g, t_transpose(g, filter, PERMUTATION(2, 1, 0)), note_weight, &s);
    survey->is_handcrafted = s.magnitude_count <= COUNT_OF(s.magnitudes) || !s.has_fractions ||
                             8 * s.connected <= s.weights / s.taps;
    map_put(&k->lowering->store->filter_surveys, identity, survey);
    return survey;
}

/*
 * Whether the transforms' extra rounding is harmless. It is not if a direct sum would be exact and
 * the model may rely on that: a handcrafted filter, or a result that feeds a threshold. The weights
 * must also be far from overflow and underflow, since the transforms scale them by up to 2^10
 * either way and the bound in docs/numerics.md assumes relative errors.
 */
static bool tolerates_rounding(const Kernel *k)
{
    if (map_get(&k->lowering->threshold_inputs, k->anchor))
        return false;
    const FilterSurvey *survey = survey_filter(k);
    return !survey->is_handcrafted && survey->largest >= 0x1p-100F && survey->largest <= 0x1p100F;
}

/*
 * Along one axis the method at best halves the products. That pays for transforming each slice of
 * the input only with enough columns, and for a filter twice as large only on a long line.
 */
static bool suits_line(const Kernel *k)
{
    const int64_t least_vectors = 8, least_outputs_per_column = 4;
    int64_t columns = k->anchor->shape.dims[2].constant;
    return columns >= least_vectors * k->target->lanes &&
           dim_typical(k->anchor->shape.dims[1]) >= least_outputs_per_column * columns;
}

static bool has_winograd_window(const Window *window)
{
    const int64_t max_dilation = 64, max_line_taps = 32;
    if (window->rank == 1)
        return window->size[0].constant >= 3 && window->size[0].constant <= max_line_taps &&
               window->stride[0] == 1 && window->dilation[0] <= max_dilation;
    int down = window->rank - 2;
    if (down != 0 && (down != 1 || window->dilation[0] != 1))
        return false;
    int64_t stride = window->stride[down];
    for (int i = down; i < window->rank; i++)
        if (!dim_is(window->size[i], 3) || window->stride[i] != stride ||
            window->dilation[i] > (stride == 1 ? max_dilation : 1))
            return false;
    return stride <= 2;
}

static bool suits_filter(const Kernel *k)
{
    const int64_t min_channels = 8;
    const Window *window = k->anchor->attributes.window;
    Value filter = k->anchor->operands[1];
    return !k->target->skips_winograd && !k->target->favours_size && window && filter->is_known &&
           has_winograd_window(window) && k->anchor->attributes.number == 1 &&
           filter->shape.dims[window->rank].constant >= min_channels;
}

/* The transforms compute four times each sum, which must fit an i32. */
bool has_integer_winograd(const Kernel *k)
{
    const Window *window = k->anchor->attributes.window;
    if (!suits_filter(k) || window->rank != 2 || window->stride[0] != 1)
        return false;
    int64_t channels = k->anchor->operands[1]->shape.dims[2].constant;
    Scalar zero;
    return has_packable_weights(k->anchor) && t_as_scalar(k->anchor->operands[3], &zero) &&
           channels % WORD_BYTES == 0 && channels <= INT32_MAX / (4 * 9 * UINT8_MAX * UINT8_MAX);
}

int winograd_out_size(const Kernel *k)
{
    if (is_integer_product(k->anchor))
        return has_integer_winograd(k) && choose_gemm_form(k)->suits_winograd
                   ? fastest_out_size(k, 2)
                   : 0;
    if (!suits_filter(k) || (k->anchor->attributes.window->rank == 1 && !suits_line(k)))
        return 0;
    int out_size = k->target->is_exact ? 0 : fastest_out_size(k, 4);
    return out_size && tolerates_rounding(k) ? out_size : 0;
}
