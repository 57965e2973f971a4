/*
 * A matmul of a few rows by a matrix that is not constant. Packing that matrix would take longer
 * than the arithmetic, so it is read once, in place, row after row. A task takes a band of columns,
 * whose accumulators lie in the scratch:
 *
 *     for a few k at a time
 *         for each row i
 *             acc[i][band] += lhs[i][k] * rhs[k][band]
 *
 * Each sum ascends over k, as in gemm.c, so both give the same bits.
 */
#include "codegen/lower/products/gemm.h"
#include "codegen/lower/products/products.h"
#include "support/integers.h"

enum { MAX_ROWS = 8, MAX_BAND = 1024, K_UNROLL = 4 };

static Shape rhs_position(const GemmShape *m, Shape outer, Dim depth, Dim column)
{
    Shape batch = shape_join(outer, shape_filled(m->rows.rank - 1, dim(0)));
    return broadcast_position(m->rhs, shape_join(batch, SHAPE(depth, column)));
}

/* In the anchor, or with k in place of the column, in the lhs. */
static Shape position_in_row(const Band *band, Dim row, Dim column)
{
    return shape_join(shape_join(band->outer, shape_delinearize(band->m.rows, row)), SHAPE(column));
}

static bool has_contiguous_columns(Kernel *k, const GemmShape *m)
{
    int width = kernel_lanes(k);
    Lanes lanes = lanes_at(k->b, dim(0), width, dim(width));
    Shape outer = shape_filled(m->outer.rank, dim(0));
    return !kernel_reads_scattered(k, m->rhs, rhs_position(m, outer, dim(0), lanes.index), lanes);
}

bool suits_gemv(Kernel *k)
{
    GemmShape m = gemm_shape_of(k->anchor);
    return k->anchor->type == TYPE_F32 && !m.rhs->is_known && kernel_lanes(k) > 1 &&
           dim_range(m.columns).max >= kernel_lanes(k) && gemm_may_have_few_rows(&m, MAX_ROWS) &&
           has_contiguous_columns(k, &m) && gemm_assumes_few_rows(k, &m, MAX_ROWS);
}

static Expr read_lhs(Kernel *k, const Band *band, Dim row, Dim depth)
{
    Value lhs = band->m.lhs;
    if (!lhs)
        return k_load(k->b, k->scratch, dim_madd(row, band->lhs_pitch, dim_add(band->lhs, depth)),
                      1);
    return kernel_read(k, lhs, broadcast_position(lhs, position_in_row(band, row, depth)),
                       ONE_LANE);
}

static Dim sums_at(const Band *band, Dim row, Lanes columns)
{
    return dim_madd(row, band->pitch, dim_add(band->acc, lanes_first(columns)));
}

Expr band_sums(Kernel *k, const Band *band, Dim row, Lanes columns)
{
    return scratch_load_words(k, sums_at(band, row, columns), columns.count);
}

/* Adds the products of `count` elements of K, from `first` on. */
static void accumulate(Kernel *k, const Band *band, Dim first, int count)
{
    Builder *b = k->b;
    const GemmShape *m = &band->m;
    Dim line = dim(LINE_BYTES / WORD_BYTES);
    for (int i = 0; band->lead && i < count; i++)
        K_FOR(b, number, dim_ceil_div(band->columns, line))
            kernel_prefetch_at(k, m->rhs,
                               rhs_position(m, band->outer, dim_offset(first, band->lead + i),
                                            dim_madd(number, line, band->first_column)));
    K_FOR(b, row, band->rows) {
        Expr x[K_UNROLL];
        for (int i = 0; i < count; i++)
            k_let(b, &x[i], "x", read_lhs(k, band, row, dim_offset(first, i)));
        K_FOR_LANES(b, lanes, band->columns, kernel_lanes(k)) {
            Dim column = dim_add(band->first_column, lanes.index);
            Expr acc = band_sums(k, band, row, lanes);
            for (int i = 0; i < count; i++) {
                Shape position = rhs_position(m, band->outer, dim_offset(first, i), column);
                acc = k_madd(b, x[i], kernel_read(k, m->rhs, position, lanes), acc);
            }
            scratch_store_words(k, sums_at(band, row, lanes), acc);
        }
    }
}

void multiply_band(Kernel *k, const Band *band, Dim begin, Dim end)
{
    Builder *b = k->b;
    K_FOR(b, row, band->rows)
        scratch_fill(k, dim_madd(row, band->pitch, band->acc),
                     dim_round_up(band->columns, kernel_lanes(k)), k_number(b, TYPE_F32, 0));
    Dim trips = dim_div(dim_max(dim_sub(end, begin), dim(0)), dim(K_UNROLL));
    K_FOR(b, trip, trips)
        accumulate(k, band, dim_madd(trip, dim(K_UNROLL), begin), K_UNROLL);
    K_FOR_RANGE(b, depth, dim_madd(trips, dim(K_UNROLL), begin), end)
        accumulate(k, band, depth, 1);
}

void schedule_gemv(Kernel *k)
{
    Builder *b = k->b;
    Band band = {gemm_shape_of(k->anchor)};
    const GemmShape *m = &band.m;
    int width = kernel_lanes(k);
    band.rows = dim_min(shape_count(m->rows), dim(MAX_ROWS));
    band.pitch = dim(round_up(smaller(dim_range(m->columns).max, MAX_BAND), width));
    band.acc = scratch_reserve_words(k, dim_scale(band.pitch, dim_range(band.rows).max));
    k->description = "matmul in place";
    k->multiply_adds = dim_mul(shape_count(k->anchor->shape), m->depth);
    k->cycles = dim_div(dim_scale(k->multiply_adds, 4), dim(width));

    K_FOR_TASKS(k, task, SHAPE(shape_count(m->outer), dim_ceil_div(m->columns, band.pitch))) {
        band.outer = shape_delinearize(m->outer, task.dims[0]);
        band.first_column = dim_mul(task.dims[1], band.pitch);
        band.columns = dim_min(dim_sub(m->columns, band.first_column), band.pitch);
        multiply_band(k, &band, dim(0), m->depth);
        K_FOR(b, row, band.rows)
            K_FOR_LANES(b, lanes, band.columns, width)
                kernel_write(k,
                             position_in_row(&band, row, dim_add(band.first_column, lanes.index)),
                             lanes, band_sums(k, &band, row, lanes));
    }
}
