/* Reductions, arg reductions and running sums along any axes. */
#include "codegen/lower/generic/generic.h"
#include "codegen/lower/generic/map.h"
#include "codegen/lower/generic/reduction.h"

typedef struct AxesReduction {
    Reduction reduction;
    Shape position;
    Lanes across;
    Expr extreme; /* In an arg reduction's second pass */
} AxesReduction;

static void reduced_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *term)
{
    const AxesReduction *axes = (const AxesReduction *)reduction;
    Shape position = term_position(k->anchor, axes->position, lanes.index);
    *term =
        kernel_read(k, k->anchor->operands[0], position, lanes.count > 1 ? lanes : axes->across);
}

/* Whether vectors run along the terms. Rows too short for that are taken several at a time. */
static bool reduces_rows(const Kernel *k)
{
    const int64_t short_row = 4;
    Shape terms = reduced_shape(k->anchor);
    if (dim_is(terms.dims[inner_axis(k->anchor->operands[0]->shape)], 1))
        return false;
    return k->target->is_gpu || dim_range(shape_count(terms)).max > short_row;
}

static AxesReduction reduction_at(const Kernel *k, Shape position, Lanes lanes)
{
    Reduction reduction = {.op = k->anchor->attributes.op,
                           .type = register_type(k->anchor->operands[0]->type),
                           .count = shape_count(reduced_shape(k->anchor)),
                           .term = reduced_term};
    return (AxesReduction){reduction, position, lanes};
}

static void reduce(Kernel *k, Shape position, Lanes lanes, Expr *result)
{
    AxesReduction axes = reduction_at(k, position, lanes);
    if (reduces_rows(k))
        reduce_along(k, &axes.reduction, kernel_lanes(k), result);
    else
        reduce_across(k, &axes.reduction, lanes.count, result);
}

/* `instructions` are those of one term, or of one vector of them. */
static void map_reductions(Kernel *k, bool is_along, int instructions, Element element)
{
    Dim cost = dim_scale(shape_count(reduced_shape(k->anchor)), instructions);
    int width = kernel_lanes(k), axis = inner_axis(kernel_domain(k));
    if (is_along)
        map_elements(k, walk_from(k, axis, 1), dim_offset(dim_div(cost, dim(width)), 8), element);
    else
        map_elements(k, walk_from(k, axis, width), cost, element);
}

void schedule_reduce(Kernel *k)
{
    Dim terms = shape_count(reduced_shape(k->anchor));
    k->description = "reduce";
    reduce_in_teams(k, terms, shape_count(kernel_domain(k)), !reduces_rows(k));
    map_reductions(k, reduces_rows(k), 1, reduce);
}

/* Whether `challenger` beats `holder`: a NaN beats any number. */
static Expr beats(Builder *b, ScalarOp op, Expr challenger, Expr holder)
{
    if (challenger->type.element == TYPE_BOOL) {
        Expr ahead = op == OP_MAX ? challenger : holder,
             behind = op == OP_MAX ? holder : challenger;
        return k_binary(b, K_AND, ahead, k_unary(b, K_NOT, behind));
    }
    Expr loses = op == OP_MAX ? k_binary(b, K_LESS_EQUAL, challenger, holder)
                              : k_binary(b, K_LESS_EQUAL, holder, challenger);
    Expr wins = k_unary(b, K_NOT, loses);
    if (!type_is_float(holder->type.element))
        return wins;
    return k_binary(b, K_AND, wins, k_binary(b, K_EQUAL, holder, holder));
}

static void arg_reduce(Kernel *k, Shape position, Lanes lanes, Expr *result)
{
    Builder *b = k->b;
    const Attributes *attributes = &k->anchor->attributes;
    Value x = k->anchor->operands[0];
    Dim count = x->shape.dims[attributes->axis];
    const Variable *best, *winner;
    Expr worst = math_constant(b, x->type, scalar_identity(attributes->op, x->type));
    Dim start = attributes->last_wins ? dim_max(dim_offset(count, -1), dim(0)) : dim(0);
    k_declare(b, &best, "best", k_splat(b, worst, lanes.count));
    k_declare(b, &winner, "winner",
              k_splat(b, k_convert(b, k_dim(b, start), TYPE_I64), lanes.count));
    K_FOR(b, turn, count) {
        Dim i = attributes->last_wins ? dim_sub(dim_offset(count, -1), turn) : turn;
        Expr element, wins;
        k_let(b, &element, "element",
              kernel_read(k, x, shape_with(position, attributes->axis, i), lanes));
        k_let(b, &wins, "wins", beats(b, attributes->op, element, k_get(b, best)));
        k_set(b, best, k_select(b, wins, element, k_get(b, best)));
        Expr here = k_convert(b, k_dim(b, i), TYPE_I64);
        k_set(b, winner, k_select(b, wins, here, k_get(b, winner)));
    }
    *result = k_get(b, winner);
}

/* Of a position that holds the extreme, its number; of any other, one that loses to them all. */
static void winner_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *term)
{
    Builder *b = k->b;
    Expr x;
    reduced_term(k, reduction, lanes, &x);
    Expr wins = k_binary(b, K_EQUAL, x, ((const AxesReduction *)reduction)->extreme);
    if (type_is_float(x->type.element))
        wins = k_binary(b, K_OR, wins, k_binary(b, K_NOT_EQUAL, x, x));
    Expr first = k_convert(b, k_dim(b, lanes_first(lanes)), TYPE_I32);
    Expr none = math_constant(b, TYPE_I32, scalar_identity(reduction->op, TYPE_I32));
    *term = k_select(b, wins, k_add(b, first, lane_numbers(b, TYPE_I32, lanes.count)), none);
}

/* Two passes in vectors along the row: one finds the extreme, and the other its position. */
static void arg_reduce_row(Kernel *k, Shape position, Lanes lanes, Expr *result)
{
    Builder *b = k->b;
    AxesReduction axes = reduction_at(k, position, lanes);
    Expr winner, zero = k_integer(b, TYPE_I32, 0);
    reduce_along(k, &axes.reduction, kernel_lanes(k), &axes.extreme);
    axes.reduction.op = k->anchor->attributes.last_wins ? OP_MAX : OP_MIN;
    axes.reduction.type = TYPE_I32;
    axes.reduction.term = winner_term;
    reduce_along(k, &axes.reduction, kernel_lanes(k), &winner);
    winner = k_select(b, k_dim_less(b, dim(0), axes.reduction.count), winner, zero);
    *result = k_convert(b, winner, TYPE_I64);
}

void schedule_arg_reduce(Kernel *k)
{
    Value x = k->anchor->operands[0];
    bool is_along = reduces_rows(k) && !k->target->is_gpu && kernel_lanes(k) > 1 &&
                    x->type != TYPE_BOOL &&
                    dim_range(x->shape.dims[k->anchor->attributes.axis]).max <= DIM_LIMIT;
    k->description = "arg reduce";
    if (is_along || !reduces_rows(k))
        map_reductions(k, is_along, 4, is_along ? arg_reduce_row : arg_reduce);
    else
        map_elements(k, walk_from(k, inner_axis(kernel_domain(k)), 1),
                     dim_scale(shape_count(reduced_shape(k->anchor)), 4), arg_reduce);
}

enum { MAX_TOTALS = 8 };

/* The running sums of `count` vectors side by side, so that a step reads whole cache lines. */
static void cumulate(Kernel *k, Shape outer, Shape inner, Lanes lanes, int count)
{
    Builder *b = k->b;
    Value x = k->anchor->operands[0];
    ScalarOp op = k->anchor->attributes.op;
    const Variable *totals[MAX_TOTALS];
    Expr start = math_constant(b, x->type, scalar_identity(op, x->type));
    for (int j = 0; j < count; j++)
        k_declare(b, &totals[j], "total", k_splat(b, start, lanes.count));
    K_FOR(b, i, x->shape.dims[outer.rank]) {
        for (int64_t j = 0; j < count; j++) {
            Shape position =
                shape_join(shape_insert(outer, outer.rank, i),
                           shape_delinearize(inner, dim_offset(lanes.index, j * lanes.count)));
            Expr element = kernel_read(k, x, position, lanes);
            k_set(b, totals[j], math_binary(b, op, k_get(b, totals[j]), element));
            kernel_write(k, position, lanes, k_get(b, totals[j]));
        }
    }
}

void schedule_cumulate(Kernel *k)
{
    Shape shape = k->anchor->shape;
    int axis = k->anchor->attributes.axis;
    Shape outer = shape_part(shape, 0, axis), inner = shape_part(shape, axis + 1, shape.rank);
    Dim length = shape_count(inner);
    int width = kernel_lanes_along(k, length);
    k->description = "cumulate";
    k->cycles = dim_div(dim_scale(shape_count(shape), 4), dim(width));
    if (k->target->is_gpu) {
        K_FOR_TASKS(k, task, SHAPE(shape_count(outer), dim_div(length, dim(width))))
            cumulate(k, shape_delinearize(outer, task.dims[0]), inner,
                     lanes_at(k->b, dim_scale(task.dims[1], width), width, dim(width)), 1);
        return;
    }
    int together = k->target->favours_size
                       ? 1
                       : lanes_for(dim(dim_typical(length) / width / 2 + 1), MAX_TOTALS);
    Dim step = dim((int64_t)together * width),
        groups = together > 1 ? dim_div(length, step) : dim(0);
    K_FOR_TASKS(k, task, outer) {
        K_FOR(k->b, group, groups)
            cumulate(k, task, inner, lanes_at(k->b, dim_mul(group, step), width, dim(width)),
                     together);
        K_FOR_LANES(k->b, lanes, dim_sub(length, dim_mul(groups, step)), width) {
            Lanes rest = lanes;
            rest.index = dim_madd(groups, step, lanes.index);
            cumulate(k, task, inner, rest, 1);
        }
    }
}
