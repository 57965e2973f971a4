/*
 * A short transform is one matmul with a table. A longer one of fixed length splits off a factor at
 * a time, down to such matmuls. An open length that is a power of two takes a loop of butterflies.
 * Any other length, or a large prime, becomes a convolution by Bluestein's method.
 */
#include "frontend/ops/math/fourier.h"

#include "ir/tensor/repeat.h"

#include <math.h>

enum { MAX_DIRECT = 64, MAX_DIRECT_PRIME = 256, RADIX = 32 };

Value cosine_of_turn(Graph *g, Value j, Dim n, Type type)
{
    Value whole = t_dim(g, n);
    j = t_binary(g, OP_REM, j, whole);
    j = t_binary(g, OP_MIN, j, t_sub(g, whole, j));
    Value quarters = t_cast(g, t_sub(g, whole, scaled(g, j, 4)), type);
    return t_unary(g, OP_SIN, scaled(g, t_div(g, quarters, t_cast(g, whole, type)), M_PI / 2));
}

Value with_length(Graph *g, Value x, Dim length)
{
    Dim kept = dim_min(x->shape.dims[2], length);
    Shape none = shape_filled(3, dim(0));
    return t_pad(g, t_slice_axis(g, x, 2, dim(0), kept, 1), none,
                 shape_with(none, 2, dim_sub(length, kept)), number_like(g, x, 0));
}

/* The two parts of exp(-2 pi i turns / n), or of its conjugate. */
static void roots_of_unity(Graph *g, Value turns, Dim n, bool is_inverse, Type type, Value *parts)
{
    Value quarter_on = t_add(g, scaled(g, turns, 4), t_dim(g, dim_scale(n, is_inverse ? 3 : 1)));
    parts[0] = cosine_of_turn(g, turns, n, type);
    parts[1] = cosine_of_turn(g, quarter_on, dim_scale(n, 4), type);
}

/* j * k, for the positions in a matrix. */
static Value products_of_positions(Graph *g, Shape shape)
{
    return t_mul(g, positions_along(g, shape, 0), positions_along(g, shape, 1));
}

static Value part_of(Graph *g, Value x, int part)
{
    return t_slice_axis(g, x, 1, dim(part), dim(1), 1);
}

/* The complex product of signals and of a factor whose two parts broadcast to one of theirs. */
static Value times_complex(Graph *g, Value x, const Value *factor)
{
    Value real = part_of(g, x, 0), parts[] = {t_mul(g, real, factor[0]), t_mul(g, real, factor[1])};
    if (!failed(g->diagnostic) && dim_is(x->shape.dims[1], 2)) {
        parts[0] = t_sub(g, parts[0], t_mul(g, part_of(g, x, 1), factor[1]));
        parts[1] = t_add(g, parts[1], t_mul(g, part_of(g, x, 1), factor[0]));
    }
    return t_concat(g, parts, 2, 1);
}

/* The first `count` frequencies, as one matmul with the DFT matrix. */
static Value direct_transform(Graph *g, Value x, Dim count, bool is_inverse)
{
    Dim batch = x->shape.dims[0], parts = x->shape.dims[1], length = x->shape.dims[2];
    Value roots[2], rows[2];
    roots_of_unity(g, products_of_positions(g, SHAPE(length, count)), length, is_inverse, x->type,
                   roots);
    rows[0] = t_concat(g, roots, 2, 1);
    rows[1] = t_concat(g, (Value[]){t_unary(g, OP_NEG, roots[1]), roots[0]}, 2, 1);
    Value table = t_concat(g, rows, (int)parts.constant, 0);
    Value y = t_matmul(g, t_reshape(g, x, SHAPE(batch, dim_mul(parts, length))), table);
    return t_reshape(g, y, SHAPE(batch, dim(2), count));
}

/* The greatest factor up to RADIX, or else the least one. It is 1 for a prime. */
static int64_t choose_factor(int64_t length)
{
    int64_t best = 1;
    for (int64_t factor = 2; factor <= length / factor && (factor <= RADIX || best == 1); factor++)
        best = length % factor ? best : factor;
    return best;
}

/*
 * Cooley and Tukey. With n = r m, y[c + r d] is the transform over b, at d, of
 * exp(-2 pi i b c / n) times the transform over a, at c, of x[a m + b].
 */
static Value split_transform(Graph *g, Value x, Dim r, bool is_inverse)
{
    Dim batch = x->shape.dims[0], parts = x->shape.dims[1], n = x->shape.dims[2], m = dim_div(n, r);
    x = t_move_axis(g, t_reshape(g, x, SHAPE(batch, parts, r, m)), 3, 1);
    x = fourier_transform(g, t_reshape(g, x, SHAPE(dim_mul(batch, m), parts, r)), r, is_inverse);
    x = t_move_axis(g, t_reshape(g, x, SHAPE(batch, m, dim(2), r)), 2, 1);

    Value roots[2];
    roots_of_unity(g, products_of_positions(g, SHAPE(m, r)), n, is_inverse, x->type, roots);
    x = t_move_axis(g, times_complex(g, x, roots), 3, 1);
    x = fourier_transform(g, t_reshape(g, x, SHAPE(dim_mul(batch, r), dim(2), m)), m, is_inverse);
    x = t_move_axis(g, t_reshape(g, x, SHAPE(batch, r, dim(2), m)), 1, 3);
    return t_reshape(g, x, SHAPE(batch, dim(2), n));
}

static Value with_bits(Graph *g, ScalarOp op, Value x, int64_t y)
{
    return t_binary(g, op, x, t_scalar(g, x->type, (Scalar){.integer = y}));
}

/* 0 .. count - 1, each with its low `bits` bits in reverse order. */
static Value bit_reversed(Graph *g, Dim count, Dim bits)
{
    Value x = t_cast(g, t_iota(g, count), TYPE_U32);
    for (int shift = 1; shift < 32; shift *= 2) {
        int64_t mask = UINT32_MAX / (((int64_t)1 << shift) + 1);
        Value low = with_bits(g, OP_SHIFT_LEFT, with_bits(g, OP_AND, x, mask), shift);
        Value high = with_bits(g, OP_AND, with_bits(g, OP_SHIFT_RIGHT, x, shift), mask);
        x = t_binary(g, OP_OR, low, high);
    }
    x = t_binary(g, OP_SHIFT_RIGHT, x, dim_like(g, x, dim_sub(dim(32), bits)));
    return t_cast(g, x, TYPE_I32);
}

/*
 * Pease's radix-2 FFT of a length 2 h, whose passes all have one shape:
 *
 *     y[j], y[h + j] = x[2 j] + w x[2 j + 1], x[2 j] - w x[2 j + 1]
 *
 * In pass s of p, w is the root of unity of j with its low p - 1 - s bits cleared.
 */
static Value butterflies(Graph *g, Value x, bool is_inverse)
{
    static const int8_t signs[] = {1, -1};
    if (failed(g->diagnostic))
        return x;
    Dim length = x->shape.dims[2], half = dim_div(length, dim(2));
    Dim passes = dim_alias("passes", doublings_to_reach(length));
    Value roots[2];
    roots_of_unity(g, t_insert_axis(g, t_iota(g, half), 0), length, is_inverse, x->type, roots);
    Value table = t_concat(g, (Value[]){t_unary(g, OP_NEG, roots[1]), roots[0], roots[1]}, 3, 0);
    x = t_gather(g, x, bit_reversed(g, length, passes), 2);
    Shape none = shape_filled(3, dim(0));
    x = t_pad(g, x, none, shape_with(none, 1, dim_sub(dim(2), x->shape.dims[1])),
              number_like(g, x, 0));

    Repeat loop = repeat_begin(g, passes);
    Graph *body = loop.body;
    x = repeat_carry(&loop, x);
    Value j = t_cast(body, t_iota(body, half), TYPE_I32);
    Value cleared = dim_like(body, j, dim_offset(dim_sub(passes, loop.trip), -1));
    j = t_binary(body, OP_SHIFT_LEFT, t_binary(body, OP_SHIFT_RIGHT, j, cleared), cleared);
    Value w = t_gather(body, repeat_use(&loop, table), j, 1);
    Value odd = t_slice_axis(body, x, 2, dim(1), half, 2);
    Value turned =
        t_add(body, t_mul(body, part_of(body, odd, 0), t_slice_axis(body, w, 0, dim(1), dim(2), 1)),
              t_mul(body, part_of(body, odd, 1), t_slice_axis(body, w, 0, dim(0), dim(2), 1)));
    Value sign = t_cast(body, t_constant(body, TYPE_I8, SHAPE(dim(2), dim(1)), signs), x->type);
    Value even = t_insert_axis(body, t_slice_axis(body, x, 2, dim(0), half, 2), 2);
    Value y = t_add(body, even, t_mul(body, t_insert_axis(body, turned, 2), sign));
    y = t_reshape(body, y, x->shape);
    repeat_end(&loop, &y, 1);
    return y;
}

static Value whole_transform(Graph *g, Value x, bool is_inverse)
{
    Dim length = shape_last(x->shape);
    return dim_is_constant(length) ? fourier_transform(g, x, length, is_inverse)
                                   : butterflies(g, x, is_inverse);
}

/* Both spectra. A fixed filter's is a constant, and an open one's shares the signals' loop. */
static void transform_both(Graph *g, Value *x, Value *filter)
{
    Dim batch = (*x)->shape.dims[0];
    if (dim_is_constant(shape_last((*x)->shape))) {
        *x = whole_transform(g, *x, false);
        *filter = whole_transform(g, *filter, false);
        return;
    }
    Value both = whole_transform(g, t_concat(g, (Value[]){*x, *filter}, 2, 0), false);
    *x = t_slice_axis(g, both, 0, dim(0), batch, 1);
    *filter = t_slice_axis(g, both, 0, batch, dim(1), 1);
}

/*
 * Bluestein. Since 2 j k = j^2 + k^2 - (k - j)^2, a transform is a convolution between two products
 * by the chirp exp(-pi i j^2 / n). That is done by transforms of `size`, at least 2 n - 1.
 */
static Value chirp_transform(Graph *g, Value x, Dim count, Dim size, bool is_inverse)
{
    Dim n = x->shape.dims[2];
    Value j = t_with_rank(g, t_iota(g, size), 3), chirp[2], head[2], wanted[2];
    j = t_binary(g, OP_MIN, j, t_sub(g, t_dim(g, size), j));
    Value turns = t_binary(g, OP_REM, t_mul(g, j, j), t_dim(g, dim_scale(n, 2)));
    roots_of_unity(g, turns, dim_scale(n, 2), is_inverse, x->type, chirp);
    for (int i = 0; i < 2; i++) {
        head[i] = t_slice_axis(g, chirp[i], 2, dim(0), n, 1);
        wanted[i] = t_div(g, t_slice_axis(g, chirp[i], 2, dim(0), count, 1), dim_like(g, x, size));
    }
    Value filter = t_concat(g, (Value[]){chirp[0], t_unary(g, OP_NEG, chirp[1])}, 2, 1);
    x = times_complex(g, x, head);
    if (failed(g->diagnostic))
        return x;
    x = t_slice_axis(g, with_length(g, x, size), 2, dim(0), size, 1);
    transform_both(g, &x, &filter);
    x = times_complex(g, x, (Value[]){part_of(g, filter, 0), part_of(g, filter, 1)});
    x = t_slice_axis(g, whole_transform(g, x, true), 2, dim(0), count, 1);
    return times_complex(g, x, wanted);
}

/* At least `least`, with small factors only. */
static Dim smooth_size(int64_t least)
{
    int64_t step = 1;
    while (16 * step < least)
        step *= 2;
    return dim_round_up(dim(least), step);
}

/* `size` in the runs where `truth` is 1, and otherwise 0. */
static Dim size_if(Dim truth, Dim size)
{
    return dim_alias("size", dim_min(size, dim_scale(truth, DIM_LIMIT)));
}

/* The length decides among three methods as the model runs. The other two work on empty signals. */
static Value open_transform(Graph *g, Value x, Dim count, bool is_inverse)
{
    Dim n = x->shape.dims[2], is_long = dim_test_less(dim(MAX_DIRECT), n);
    Dim power = power_of_two_to_reach(n);
    Dim is_between = dim_alias("chirps", dim_min(is_long, dim_test_less(n, power)));
    Dim is_power = dim_sub(is_long, is_between), is_short = dim_sub(dim(1), is_long);
    Dim most = dim(MAX_DIRECT), parts[3];
    Value results[3];

    Value signals = t_slice_axis(g, x, 2, dim(0), size_if(is_short, dim_min(n, most)), 1);
    parts[0] = size_if(is_short, dim_min(count, most));
    results[0] = direct_transform(g, signals, parts[0], is_inverse);

    Dim half = size_if(dim_max(is_power, dim(0)), dim_div(n, dim(2)));
    signals = t_slice_axis(g, x, 2, dim(0), dim_scale(half, 2), 1);
    parts[1] = size_if(dim_max(is_power, dim(0)), count);
    results[1] = t_slice_axis(g, butterflies(g, signals, is_inverse), 2, dim(0), parts[1], 1);

    signals = t_slice_axis(g, x, 2, dim(0), size_if(is_between, n), 1);
    parts[2] = size_if(is_between, count);
    results[2] =
        chirp_transform(g, signals, parts[2], dim_scale(size_if(is_between, power), 2), is_inverse);
    return t_slice_axis(g, t_concat(g, results, 3, 2), 2, dim(0), count, 1);
}

Value fourier_transform(Graph *g, Value x, Dim count, bool is_inverse)
{
    if (failed(g->diagnostic))
        return x;
    Dim n = x->shape.dims[2];
    if (dim_range(n).max <= MAX_DIRECT)
        return direct_transform(g, x, count, is_inverse);
    if (!dim_is_constant(n))
        return open_transform(g, x, count, is_inverse);
    int64_t factor = choose_factor(n.constant);
    if (factor > 1)
        return t_slice_axis(g, split_transform(g, x, dim(factor), is_inverse), 2, dim(0), count, 1);
    return n.constant <= MAX_DIRECT_PRIME
               ? direct_transform(g, x, count, is_inverse)
               : chirp_transform(g, x, count, smooth_size(2 * n.constant - 1), is_inverse);
}
