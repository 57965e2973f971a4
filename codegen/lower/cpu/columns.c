/*
 * A reduction that keeps the last axis, such as a global pool. The interleaved partial results of a
 * band of columns lie in the scratch, so that the input is read in memory order.
 */
#include "codegen/lower/access/scratch.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/generic/reduction.h"
#include "support/integers.h"

#include <limits.h>

/* A band is as wide as leaves enough tasks, within these. */
enum { LEAST_COLUMNS = 128, MOST_COLUMNS = 512, ENOUGH_TASKS = 8 };
/* So many terms of one partial result are added at a time. */
enum { ROUNDS = 4 };

/* One task's columns. */
typedef struct Band {
    Shape outer;   /* The position along the axes before the columns */
    Shape columns; /* The axes after the last that is reduced */
    Dim first;
    Dim count, pitch;
    Dim partials, totals; /* Scratch offsets: INTERLEAVED rows of partials, one of totals. */
} Band;

/* The axis after the last that is reduced. */
static int first_column_axis(Value anchor)
{
    return (int)sizeof(AxisSet) * CHAR_BIT - __builtin_clz(anchor->attributes.axes);
}

bool reduces_long_columns(const Kernel *k)
{
    Shape shape = k->anchor->shape;
    Dim terms = shape_count(reduced_shape(k->anchor));
    Dim columns = shape_count(shape_part(shape, first_column_axis(k->anchor), shape.rank));
    Dim bytes = dim_scale(dim_mul(terms, columns), type_bytes(TYPE_F32));
    return !k->target->favours_size && first_column_axis(k->anchor) < shape.rank &&
           dim_typical(shape_last(shape)) >= kernel_lanes(k) &&
           dim_typical(terms) >= (int64_t)ROUNDS * INTERLEAVED &&
           dim_typical(bytes) > k->target->l1_bytes;
}

static Shape column_position(const Band *band, Lanes lanes)
{
    return shape_join(band->outer,
                      shape_delinearize(band->columns, dim_add(band->first, lanes.index)));
}

static Expr recall(Kernel *k, Dim row, Lanes lanes)
{
    return lanes_load(k->b, k->scratch, dim_add(row, lanes.index), lanes);
}

static void accumulate(Kernel *k, Dim row, Lanes lanes, Expr term)
{
    lanes_store(k->b, k->scratch, dim_add(row, lanes.index), lanes,
                math_binary(k->b, k->anchor->attributes.op, recall(k, row, lanes), term));
}

static void clear(Kernel *k, Dim start, Dim count)
{
    Scalar identity = scalar_identity(k->anchor->attributes.op, TYPE_F32);
    scratch_fill(k, start, count, math_constant(k->b, TYPE_F32, identity));
}

/* Adds to one row of partial results the terms from `first` on, INTERLEAVED apart. */
static void add_terms(Kernel *k, const Band *band, Dim partial, Dim first, int count)
{
    Dim row = dim_madd(partial, band->pitch, band->partials);
    K_FOR_LANES(k->b, lanes, band->count, kernel_lanes(k)) {
        Expr total = recall(k, row, lanes);
        for (int64_t i = 0; i < count; i++) {
            Shape position = term_position(k->anchor, column_position(band, lanes),
                                           dim_offset(first, i * INTERLEAVED));
            total = math_binary(k->b, k->anchor->attributes.op, total,
                                kernel_read(k, k->anchor->operands[0], position, lanes));
        }
        lanes_store(k->b, k->scratch, dim_add(row, lanes.index), lanes, total);
    }
}

static void reduce_block(Kernel *k, const Band *band, Dim first, Dim terms)
{
    Builder *b = k->b;
    int width = kernel_lanes(k);
    Dim step = dim((int64_t)ROUNDS * INTERLEAVED), trips = dim_div(terms, step);
    clear(k, band->partials, dim_scale(band->pitch, INTERLEAVED));
    K_FOR(b, trip, trips)
        K_FOR(b, i, dim(INTERLEAVED))
            add_terms(k, band, i, dim_madd(trip, step, dim_add(first, i)), ROUNDS);
    K_FOR_RANGE(b, i, dim_mul(trips, step), terms)
        add_terms(k, band, dim_mod(i, dim(INTERLEAVED)), dim_add(first, i), 1);
    for (int half = INTERLEAVED / 2; half; half /= 2) {
        Dim upper = dim_scale(band->pitch, half);
        K_FOR_LANES(b, lanes, upper, width)
            accumulate(k, band->partials, lanes, recall(k, dim_add(band->partials, upper), lanes));
    }
    K_FOR_LANES(b, lanes, band->pitch, width)
        accumulate(k, band->totals, lanes, recall(k, band->partials, lanes));
}

/* Several axes are walked as one, unless that makes the reads go lane by lane. */
static int choose_split(Kernel *k)
{
    Shape shape = k->anchor->shape;
    int split = first_column_axis(k->anchor), width = kernel_lanes(k);
    Band band = {shape_filled(split, dim(0)), shape_part(shape, split, shape.rank)};
    band.first = dim_scale(dim_index(k_symbols(k->b), "probe", shape_count(band.columns)), width);
    Lanes lanes = lanes_at(k->b, dim(0), width, dim(width));
    bool is_broken =
        kernel_reads_scattered(k, k->anchor->operands[0], column_position(&band, lanes), lanes) ||
        kernel_count_scattered(k, column_position(&band, lanes), lanes);
    return is_broken ? shape.rank - 1 : split;
}

void schedule_columns(Kernel *k)
{
    Shape shape = k->anchor->shape, outer = shape_part(shape, 0, choose_split(k));
    Band band = {.columns = shape_part(shape, outer.rank, shape.rank)};
    Dim length = shape_count(band.columns), terms = shape_count(reduced_shape(k->anchor));
    int width = kernel_lanes(k);
    int64_t typical = larger(dim_typical(length), 1);
    int64_t most = dim_typical(shape_count(shape)) / ENOUGH_TASKS;
    most = larger(smaller(most, MOST_COLUMNS), LEAST_COLUMNS);
    band.pitch = dim(round_up(ceil_div(typical, ceil_div(typical, most)), width));
    band.partials = scratch_reserve_words(k, dim_scale(band.pitch, INTERLEAVED));
    band.totals = scratch_reserve_words(k, band.pitch);
    k->description = "reduce columns";
    k->cycles = dim_div(dim_scale(dim_mul(shape_count(shape), terms), 2), dim(width));

    K_FOR_TASKS(k, task, SHAPE(shape_count(outer), dim_ceil_div(length, band.pitch))) {
        band.outer = shape_delinearize(outer, task.dims[0]);
        band.first = dim_mul(task.dims[1], band.pitch);
        band.count = dim_min(dim_sub(length, band.first), band.pitch);
        clear(k, band.totals, band.pitch);
        K_FOR(k->b, block, dim_ceil_div(terms, dim(BLOCK_TERMS))) {
            Dim first = dim_scale(block, BLOCK_TERMS);
            reduce_block(k, &band, first, dim_min(dim_sub(terms, first), dim(BLOCK_TERMS)));
        }
        K_FOR_LANES(k->b, lanes, band.count, width)
            kernel_write(k, column_position(&band, lanes), lanes, recall(k, band.totals, lanes));
    }
}
