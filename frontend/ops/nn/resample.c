#include "frontend/ops/nn/resample.h"

/* Up to this many taps become a sum of gathers, which fuses with its neighbours. */
enum { MAX_UNROLLED_TAPS = 4 };

/* A coordinate this close to a half is a tie that rounding errors have moved. */
#define TIE_TOLERANCE 1e-6

static Value real(Graph *g, double value)
{
    return t_number(g, TYPE_F32, value);
}

static Value times(Graph *g, Value x, double value)
{
    return t_mul(g, x, real(g, value));
}

static Value less(Graph *g, Value x, Value y)
{
    return t_binary(g, OP_LESS, x, y);
}

Value real_length(Graph *g, Dim length)
{
    return t_cast(g, t_dim(g, length), TYPE_F32);
}

/* The coordinate in the input of each position of the output. */
static Value coordinates(Graph *g, Mapping mapping, const ResizedAxis *axis, Dim input)
{
    Value position = t_cast(g, t_iota(g, axis->output), TYPE_F32);
    Value length = real_length(g, input), output = real_length(g, axis->output);
    Value last = plus(g, length, -1), last_output = plus(g, output, -1);
    Value has_several = less(g, real(g, 1), output);
    Value center = t_div(g, plus(g, position, 0.5), axis->scale);

    switch (mapping) {
    case MAP_HALF_PIXEL:
        return plus(g, center, -0.5);
    case MAP_HALF_PIXEL_SYMMETRIC: {
        Value lost = t_sub(g, real(g, 1), t_div(g, output, t_mul(g, axis->scale, length)));
        return plus(g, t_add(g, t_mul(g, times(g, length, 0.5), lost), center), -0.5);
    }
    case MAP_PYTORCH_HALF_PIXEL:
        return t_select(g, has_several, plus(g, center, -0.5), real(g, 0));
    case MAP_TF_HALF_PIXEL:
        return t_select(g, t_binary(g, OP_EQUAL, axis->scale, real(g, 1)), position, center);
    case MAP_ALIGN_CORNERS:
        return t_div(g, t_mul(g, position, last), t_binary(g, OP_MAX, last_output, real(g, 1)));
    case MAP_ASYMMETRIC:
        return t_div(g, position, axis->scale);
    case MAP_CROP: {
        Value along = t_mul(g, t_mul(g, position, t_sub(g, axis->end, axis->start)), last);
        Value spread = t_add(g, t_mul(g, axis->start, last), t_div(g, along, last_output));
        Value middle = t_mul(g, times(g, t_add(g, axis->start, axis->end), 0.5), last);
        return t_select(g, has_several, spread, middle);
    }
    }
    BUG("unknown mapping %d", (int)mapping);
}

static Value rounded(Graph *g, Rounding rounding, Value coordinate, Value scale)
{
    Value down = t_unary(g, OP_FLOOR, coordinate), up = t_unary(g, OP_CEIL, coordinate);
    Value past_half = plus(g, t_sub(g, coordinate, down), -0.5);
    switch (rounding) {
    case ROUND_HALF_DOWN:
        return t_select(g, less(g, real(g, TIE_TOLERANCE), past_half), up, down);
    case ROUND_HALF_UP:
        return t_select(g, less(g, past_half, real(g, -TIE_TOLERANCE)), down, up);
    case ROUND_DOWN:
        return down;
    case ROUND_UP:
        return up;
    case ROUND_BY_SCALE:
        return t_select(g, less(g, scale, real(g, 1)), up, down);
    }
    BUG("unknown rounding %d", (int)rounding);
}

static Value is_outside(Graph *g, Value coordinate, Dim input)
{
    Value last = real_length(g, dim_offset(input, -1));
    return t_binary(g, OP_OR, less(g, coordinate, real(g, 0)), less(g, last, coordinate));
}

/* Positions beyond the input read its edge. */
static Value indices_of(Graph *g, Value positions, Dim input)
{
    Value indices = t_cast(g, positions, TYPE_I64);
    indices = t_binary(g, OP_MIN, indices, t_dim(g, dim_offset(input, -1)));
    return t_binary(g, OP_MAX, indices, t_dim(g, dim(0)));
}

/* A vector, shaped to broadcast along one axis of x. */
static Value along_axis(Graph *g, Value vector, Value x, int axis)
{
    Shape shape = shape_filled(x->shape.rank, dim(1));
    return t_reshape(g, vector, shape_with(shape, axis, vector->shape.dims[0]));
}

/* The weight of an element at distance d >= 0: a triangle, or Keys' cubic with parameter a. */
static Value filter_weight(Graph *g, const Resampling *how, Value d)
{
    if (how->filter == FILTER_LINEAR)
        return t_binary(g, OP_MAX, t_sub(g, real(g, 1), d), real(g, 0));
    /* Factored at their roots, both pieces are exactly zero at whole distances. */
    double a = how->cubic_a;
    Value from_one = plus(g, d, -1), from_two = plus(g, d, -2);
    Value near = plus(g, t_mul(g, plus(g, times(g, d, a + 2), -1), d), -1);
    Value far = times(g, t_mul(g, from_two, from_two), a);
    Value weight = t_mul(g, from_one, t_select(g, less(g, d, real(g, 1)), near, far));
    return t_select(g, less(g, d, real(g, 2)), weight, real(g, 0));
}

/* Both are [taps, outputs]. */
typedef struct TapTables {
    Value indices, weights;
} TapTables;

static TapTables tap_tables(Graph *g, const Resampling *how, const ResizedAxis *axis, Dim input)
{
    int64_t radius = how->filter == FILTER_LINEAR ? 1 : 2;
    Dim reach = dim(radius);
    /* Antialiasing widens the filter by the factor that the axis shrinks. */
    Value shrink = real(g, 1);
    if (how->antialias) {
        shrink = t_binary(g, OP_MIN, axis->scale, shrink);
        Value widened_radius = t_unary(g, OP_CEIL, t_div(g, real(g, (double)radius), shrink));
        /* The limit only gives the radius a bound: no scale is that small unless the output is
         * empty. */
        Dim widest = dim_scale(dim_offset(input, 1), 2 * radius);
        Value limit = t_dim(g, widest);
        reach = t_define(g, t_binary(g, OP_MIN, t_cast(g, widened_radius, TYPE_I64), limit),
                         up_to(widest), "the radius of the filter");
        /* This bound only shows the schedules that the radius is usually small. */
        reach =
            dim_min(reach, dim_offset(dim_div(widest, dim_max(axis->output, dim(1))), 2 * radius));
    }

    Value coordinate = coordinates(g, how->mapping, axis, input);
    Value offsets = t_sub(g, t_iota(g, dim_scale(reach, 2)), t_dim(g, dim_offset(reach, -1)));
    offsets = t_insert_axis(g, t_cast(g, offsets, TYPE_F32), 1);
    Value positions = t_add(g, t_unary(g, OP_FLOOR, coordinate), offsets);
    Value distances = t_unary(g, OP_ABS, t_sub(g, positions, coordinate));
    Value weights = filter_weight(g, how, t_mul(g, distances, shrink));
    if (how->exclude_outside)
        weights = t_select(g, is_outside(g, positions, input), real(g, 0), weights);
    if (how->exclude_outside || how->antialias)
        weights = t_div(g, weights, t_reduce(g, OP_ADD, weights, axis_range(0, 1)));
    return (TapTables){indices_of(g, positions, input), weights};
}

static Value interpolate(Graph *g, Value x, int axis, TapTables tables)
{
    Value weights = t_cast(g, tables.weights, x->type);
    Dim taps = weights->shape.dims[0];
    if (!dim_is_constant(taps) || taps.constant < 1 || taps.constant > MAX_UNROLLED_TAPS) {
        Shape trailing = shape_filled(x->shape.rank - axis - 1, dim(1));
        weights = t_reshape(g, weights, shape_join(weights->shape, trailing));
        Value terms = t_mul(g, t_gather(g, x, tables.indices, axis), weights);
        return t_pick(g, t_reduce(g, OP_ADD, terms, axis_range(axis, axis + 1)), axis, dim(0));
    }
    Value sum = NULL;
    for (int tap = 0; tap < taps.constant; tap++) {
        Value elements = t_gather(g, x, t_pick(g, tables.indices, 0, dim(tap)), axis);
        Value term = t_mul(g, elements, along_axis(g, t_pick(g, weights, 0, dim(tap)), x, axis));
        sum = sum ? t_add(g, sum, term) : term;
    }
    return sum;
}

/* If the nearest element is always that at position / f, for a whole factor f: that factor. Else 0.
 */
static int64_t repeat_factor(const Resampling *how, const ResizedAxis *axis, Dim input)
{
    const double most = 256;
    Scalar scale;
    if (!t_as_scalar(axis->scale, &scale) || !(scale.real >= 2 && scale.real <= most) ||
        !t_is_number(axis->scale, (double)(int64_t)scale.real) ||
        !dim_equal(axis->output, dim_scale(input, (int64_t)scale.real)))
        return 0;
    bool is_centered = how->mapping == MAP_HALF_PIXEL || how->mapping == MAP_PYTORCH_HALF_PIXEL;
    bool floors = how->rounding == ROUND_DOWN || how->rounding == ROUND_BY_SCALE;
    bool repeats = is_centered ? how->rounding == ROUND_HALF_DOWN || how->rounding == ROUND_HALF_UP
                               : how->mapping == MAP_ASYMMETRIC && floors;
    return repeats ? (int64_t)scale.real : 0;
}

static Value resample_axis(Graph *g, Value x, const Resampling *how, const ResizedAxis *axis)
{
    Dim input = x->shape.dims[axis->axis];
    t_require_at_most(g, dim_min(axis->output, dim(1)), input, "the length of a resized axis");
    if (how->filter == FILTER_NEAREST) {
        int64_t factor = repeat_factor(how, axis, input);
        if (factor)
            return t_gather(g, x, t_div(g, t_iota(g, axis->output), t_dim(g, dim(factor))),
                            axis->axis);
        Value coordinate = coordinates(g, how->mapping, axis, input);
        Value nearest = rounded(g, how->rounding, coordinate, axis->scale);
        return t_gather(g, x, indices_of(g, nearest, input), axis->axis);
    }
    TapTables tables = tap_tables(g, how, axis, input);
    return failed(g->diagnostic) ? x : interpolate(g, x, axis->axis, tables);
}

/* A float type that holds every value of the type. */
static Type interpolation_type(Type type)
{
    return computed_type(type) == TYPE_F32 || type_bytes(type) < 4 ? TYPE_F32 : TYPE_F64;
}

Value resample(Graph *g, Value x, const Resampling *how)
{
    if (how->axis_count == 0)
        return x;
    Value y = how->filter == FILTER_NEAREST ? x : t_cast(g, x, interpolation_type(x->type));
    /* An open batch may be listed though it keeps its size, and is then best taken last. */
    int count = how->axis_count, skipped = how->axes[0].axis == 0 && x->shape.rank > 2;
    for (int i = 0; i < count && !failed(g->diagnostic); i++)
        y = resample_axis(g, y, how,
                          &how->axes[how->enlarges ? count - 1 - i : (i + skipped) % count]);
    if (type_is_float(y->type) && !type_is_float(x->type))
        y = t_unary(g, OP_ROUND, y);
    y = t_cast(g, y, x->type);

    for (int i = 0; how->mapping == MAP_CROP && i < how->axis_count; i++) {
        const ResizedAxis *axis = &how->axes[i];
        Dim input = x->shape.dims[axis->axis];
        Value outside = is_outside(g, coordinates(g, MAP_CROP, axis, input), input);
        y = t_select(g, along_axis(g, outside, x, axis->axis),
                     number_like(g, x, how->extrapolation), y);
    }
    return y;
}
