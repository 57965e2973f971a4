/*
 * A product with so few columns, or by a transposed matrix with so few rows, that a GEMM's tile
 * would be nearly empty. Its vectors run along K instead, and each sum ends by adding their lanes.
 * That is another order than a GEMM's, so an exact target does without.
 */
#include "codegen/lower/access/gemm_shape.h"
#include "codegen/lower/access/weights.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/generic/map.h"
#include "codegen/lower/products/products.h"
#include "ir/evaluate/evaluate.h"

#include <math.h>

enum { FEW = 4, TASK_TERMS = 1 << 15 };

/* The sums that are computed together: all the columns of one row, or all the rows of a column. */
typedef struct Dots {
    GemmShape m;
    bool spans_rows;
    int count, partials; /* Sums, and vectors of partial results for each */
    Value by_column;     /* If not NULL, the weights with their columns first */
    Shape positions[FEW];
    const Variable *acc[FEW][FEW];
} Dots;

static Expr read_rhs(Kernel *k, const Dots *d, Shape position, Shape tap, Lanes lanes)
{
    Dim column = shape_last(position);
    Shape before = d->m.window ? tap : shape_part(position, 0, position.rank - 2);
    Shape at = broadcast_position(d->m.rhs, shape_join(before, SHAPE(lanes.index, column)));
    if (!d->by_column)
        return kernel_read(k, d->m.rhs, at, lanes);
    return kernel_read(k, d->by_column,
                       shape_insert(shape_remove(at, at.rank - 1), 0, shape_last(at)), lanes);
}

static Shape in_lhs(const Dots *d, Shape position, Shape tap, Lanes lanes)
{
    for (int i = 0; i < tap.rank; i++)
        position.dims[i + 1] = window_source(d->m.window, i, position.dims[i + 1], tap.dims[i]);
    position = shape_with(position, position.rank - 1, lanes.index);
    return d->m.window ? position : broadcast_position(d->m.lhs, position);
}

static void accumulate(Kernel *k, const Dots *d, Shape tap, int partial, Lanes lanes)
{
    Builder *b = k->b;
    int width = kernel_lanes(k);
    Expr zero = k_number(b, TYPE_F32, 0);
    Lanes all = lanes;
    all.count = width;
    for (int i = 0; i < d->count; i++) {
        Expr x = kernel_read(k, d->m.lhs, in_lhs(d, d->positions[i], tap, lanes), lanes);
        Expr w = read_rhs(k, d, d->positions[i], tap, lanes);
        k_set(b, d->acc[i][partial],
              k_madd(b, lanes_mask(b, all, x, zero), lanes_mask(b, all, w, zero),
                     k_get(b, d->acc[i][partial])));
    }
}

static void accumulate_tap(Kernel *k, const Dots *d, Shape tap)
{
    Builder *b = k->b;
    int width = kernel_lanes(k);
    Dim step = dim((int64_t)d->partials * width), trips = dim_div(d->m.channels, step);
    K_FOR(b, trip, trips)
        for (int64_t j = 0; j < d->partials; j++)
            accumulate(k, d, tap, (int)j,
                       lanes_at(b, dim_madd(trip, step, dim(j * width)), width, dim(width)));
    K_FOR_LANES(b, lanes, dim_mod(d->m.channels, step), width) {
        Lanes rest = lanes;
        rest.index = dim_madd(trips, step, lanes.index);
        accumulate(k, d, tap, 0, rest);
    }
}

static void accumulate_window(Kernel *k, const Dots *d, Shape tap)
{
    const Window *window = d->m.window;
    int axis = tap.rank;
    if (!window || axis == window->rank) {
        accumulate_tap(k, d, tap);
        return;
    }
    K_FOR(k->b, t, window->size[axis]) {
        Dim at = window_source(window, axis, d->positions[0].dims[axis + 1], t);
        K_IF(k->b, is_inside(k->b, at, d->m.lhs->shape.dims[axis + 1]))
            accumulate_window(k, d, shape_insert(tap, axis, t));
    }
}

static void compute_sums(Kernel *k, const Dots *given)
{
    Builder *b = k->b;
    Dots d = *given;
    for (int i = 0; i < d.count; i++)
        for (int j = 0; j < d.partials; j++)
            k_declare(b, &d.acc[i][j], "sum",
                      k_splat(b, k_number(b, TYPE_F32, 0), kernel_lanes(k)));
    accumulate_window(k, &d, SCALAR_SHAPE);
    for (int i = 0; i < d.count; i++) {
        Expr sum = k_get(b, d.acc[i][0]);
        for (int j = 1; j < d.partials; j++)
            sum = k_add(b, sum, k_get(b, d.acc[i][j]));
        kernel_write(k, d.positions[i], ONE_LANE, lanes_fold(b, K_ADD, sum));
    }
}

static bool is_few(Dim extent)
{
    return dim_is_constant(extent) && extent.constant <= FEW;
}

/* Whether K is contiguous in an operand, whose axis `axis` it is. */
static bool runs_along(Kernel *k, Value v, int axis)
{
    Lanes lanes = lanes_at(k->b, dim(0), kernel_lanes(k), dim(kernel_lanes(k)));
    Shape position = v->shape;
    for (int i = 0; i < position.rank; i++)
        position.dims[i] =
            i == axis ? lanes.index : dim_index(k_symbols(k->b), "probe", v->shape.dims[i]);
    return v->is_known || !kernel_reads_scattered(k, v, position, lanes);
}

bool suits_dots(Kernel *k)
{
    GemmShape m = gemm_shape_of(k->anchor);
    int width = kernel_lanes(k), last = k->anchor->shape.rank - 1;
    if (k->anchor->type != TYPE_F32 || k->target->is_exact || width == 1 || !dim_is(m.groups, 1) ||
        dim_typical(m.channels) < width || dim_typical(m.depth) < (int64_t)2 * width)
        return false;
    /* Padding is skipped, though 0 times an infinite weight is NaN. */
    bool has_few_columns =
        is_few(m.columns) && 2 * m.columns.constant <= width &&
        (!m.window || (m.rhs->is_known && isfinite(evaluate_largest(k->group->graph, m.rhs))));
    bool has_few_rows = !m.window && !m.rhs->is_known && is_few(shape_count(m.rows)) && !k->strip;
    return (has_few_columns || has_few_rows) && runs_along(k, m.lhs, last) &&
           runs_along(k, m.rhs, last - 1);
}

void schedule_dots(Kernel *k)
{
    Graph *g = k->group->graph;
    Dots d = {gemm_shape_of(k->anchor)};
    const GemmShape *m = &d.m;
    d.spans_rows = !is_few(m->columns);
    d.count = (int)(d.spans_rows ? shape_count(m->rows) : m->columns).constant;
    d.partials = FEW / d.count;
    while (d.partials > 1 && dim_typical(m->channels) < (int64_t)d.partials * kernel_lanes(k))
        d.partials /= 2;
    if (m->rhs->is_known && d.count > 1) {
        g->origin = m->rhs->origin;
        d.by_column = t_move_axis(g, m->rhs, m->rhs->shape.rank - 1, 0);
        weights_inherit(k->lowering, d.by_column, m->rhs);
    }
    k->description = m->window ? "conv by dots" : "matmul by dots";
    k->multiply_adds = dim_mul(shape_count(k->anchor->shape), m->depth);
    k->cycles = dim_div(dim_scale(k->multiply_adds, 4), dim(kernel_lanes(k)));

    /* A task takes a stretch of the last axis that the sums do not span. */
    Shape shape = k->anchor->shape;
    int axis = d.spans_rows ? shape.rank - 1 : inner_axis(shape_remove(shape, shape.rank - 1));
    Shape outer = d.spans_rows ? m->outer : shape_part(shape, 0, axis);
    Dim length = shape.dims[axis];
    Dim stretch = dim(TASK_TERMS / (dim_typical(m->depth) + 1) + 1);
    K_FOR_TASKS(k, task, SHAPE(shape_count(outer), dim_ceil_div(length, stretch))) {
        Dim first = dim_mul(task.dims[1], stretch);
        Shape start = shape_delinearize(outer, task.dims[0]);
        K_FOR(k->b, i, dim_min(dim_sub(length, first), stretch)) {
            for (int j = 0; j < d.count; j++) {
                Shape rest = d.spans_rows ? shape_delinearize(m->rows, dim(j))
                                          : shape_filled(shape.rank - 1 - outer.rank, dim(0));
                Shape position = shape_join(shape_join(start, rest), SHAPE(dim(j)));
                d.positions[j] = shape_with(position, axis, dim_add(first, i));
            }
            compute_sums(k, &d);
        }
    }
}
