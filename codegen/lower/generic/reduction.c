#include "codegen/lower/generic/reduction.h"

static Expr combine(Builder *b, const Reduction *reduction, Expr x, Expr y)
{
    return reduction->may_drop_nan ? k_binary(b, K_MAX, x, y) : math_binary(b, reduction->op, x, y);
}

static Expr identity(Builder *b, const Reduction *reduction, int lanes)
{
    Scalar value = scalar_identity(reduction->op, reduction->type);
    return k_splat(b, math_constant(b, reduction->type, value), lanes);
}

static void accumulate(Builder *b, const Reduction *reduction, const Variable *total, Expr term)
{
    k_set(b, total, k_splat(b, combine(b, reduction, k_get(b, total), term), total->type.lanes));
}

/* Reduces the terms first + i * stride, for all i that keep them below `end`. */
static void reduce_in_turn(Kernel *k, const Reduction *reduction, int lanes, Dim first, int stride,
                           Dim end, Expr *result)
{
    const Variable *partial;
    k_declare(k->b, &partial, "partial", identity(k->b, reduction, lanes));
    K_FOR(k->b, i, dim_max(dim_ceil_div(dim_sub(end, first), dim(stride)), dim(0))) {
        Expr term;
        reduction->term(k, reduction, lanes_at(k->b, dim_madd(i, dim(stride), first), 1, dim(1)),
                        &term);
        accumulate(k->b, reduction, partial, term);
    }
    *result = k_get(k->b, partial);
}

/* The tree of partial results, as nested loops of two trips, so the term is emitted once. */
static void reduce_tree(Kernel *k, const Reduction *reduction, int lanes, Dim first, int stride,
                        Dim end, Expr *result)
{
    if (stride == INTERLEAVED || dim_range(reduction->count).max <= stride) {
        reduce_in_turn(k, reduction, lanes, first, stride, end, result);
        return;
    }
    const Variable *both;
    k_declare(k->b, &both, "both", identity(k->b, reduction, lanes));
    K_FOR(k->b, half, dim(2)) {
        Expr part;
        reduce_tree(k, reduction, lanes, dim_madd(half, dim(stride), first), 2 * stride, end,
                    &part);
        accumulate(k->b, reduction, both, part);
    }
    *result = k_get(k->b, both);
}

/* The same tree for a few terms, unrolled. */
static void reduce_few(Kernel *k, const Reduction *reduction, int lanes, int first, int stride,
                       Expr *result)
{
    Builder *b = k->b;
    Expr other;
    if (first + stride >= reduction->count.constant) {
        reduction->term(k, reduction, lanes_at(b, dim(first), 1, dim(1)), &other);
        k_let(b, result, "term", combine(b, reduction, identity(b, reduction, lanes), other));
        return;
    }
    reduce_few(k, reduction, lanes, first, 2 * stride, result);
    reduce_few(k, reduction, lanes, first + stride, 2 * stride, &other);
    *result = combine(b, reduction, *result, other);
}

static Expr halve_to_vector(Builder *b, const Reduction *reduction, Expr *vectors, int count)
{
    for (; count > 1; count /= 2)
        for (int i = 0; i < count / 2; i++)
            vectors[i] = combine(b, reduction, vectors[i], vectors[i + count / 2]);
    return vectors[0];
}

static Expr halve_to_scalar(Builder *b, const Reduction *reduction, Expr *vectors, int count)
{
    Expr vector = halve_to_vector(b, reduction, vectors, count);
    while (vector->type.lanes > 1) {
        Expr low = lanes_half(b, vector, 0);
        vector = combine(b, reduction, low, lanes_half(b, vector, 1));
    }
    return vector;
}

static void accumulate_vector(Kernel *k, const Reduction *reduction, const Variable *partial,
                              Dim first, Dim active)
{
    Expr term;
    Lanes lanes = lanes_at(k->b, first, partial->type.lanes, active);
    reduction->term(k, reduction, lanes, &term);
    lanes.count = partial->type.lanes;
    accumulate(k->b, reduction, partial,
               lanes_mask(k->b, lanes, term, identity(k->b, reduction, lanes.count)));
}

/* The order also decides which of two zeros is the minimum or the maximum. */
static bool has_order(const Kernel *k, const Reduction *reduction)
{
    return type_is_float(reduction->type) &&
           (reduction->op == OP_ADD || reduction->op == OP_MUL || k->target->is_exact);
}

/*
 * How many vectors of partial results to keep. A long reduction that has no order to preserve uses
 * enough of them to hide its latency.
 */
static int count_partials(const Kernel *k, const Reduction *reduction, int lanes)
{
    const int in_flight = 4, least_rounds = 2;
    int count = INTERLEAVED / lanes;
    bool is_long = dim_typical(reduction->count) / lanes / in_flight >= least_rounds;
    bool is_free = reduction->may_drop_nan || !has_order(k, reduction);
    return is_free && is_long && count < in_flight ? in_flight : count;
}

/* The partial results lie in the lanes of one or more vectors. */
static void reduce_vectors(Kernel *k, const Reduction *reduction, int lanes, Dim first, Dim end,
                           Expr *result)
{
    Builder *b = k->b;
    int count = count_partials(k, reduction, lanes);
    ASSERT(count >= 1);
    Dim step = dim((int64_t)count * lanes);
    const Variable *partials[INTERLEAVED];
    for (int j = 0; j < count; j++)
        k_declare(b, &partials[j], "partial", identity(b, reduction, lanes));
    Dim rounds = dim_div(dim_sub(end, first), step);
    K_FOR(b, round, rounds)
        for (int j = 0; j < count; j++)
            accumulate_vector(k, reduction, partials[j],
                              dim_madd(round, step, dim_offset(first, (int64_t)j * lanes)),
                              dim(lanes));

    Expr vectors[INTERLEAVED];
    for (int j = 0; j < count; j++) {
        Dim start = dim_madd(rounds, step, dim_offset(first, (int64_t)j * lanes));
        K_IF(b, k_dim_less(b, start, end))
            accumulate_vector(k, reduction, partials[j], start,
                              dim_min(dim_sub(end, start), dim(lanes)));
        vectors[j] = k_get(b, partials[j]);
    }
    *result = halve_to_scalar(b, reduction, vectors, count);
}

/* Each thread of a team computes one partial result, and then each combines all 16 itself. */
static void reduce_in_team(Kernel *k, const Reduction *reduction, int lanes, Dim first, Dim end,
                           Expr *result)
{
    Builder *b = k->b;
    const Team *team = &k->team;
    Type held = reduction->type == TYPE_BOOL ? TYPE_I32 : reduction->type;
    Buffer *shared = kernel_share(k, "partials", held, team->count * INTERLEAVED * lanes);
    Dim pitch = dim(team->count * lanes), column = dim_scale(team->number, lanes);
    Expr partials[INTERLEAVED];
    reduce_in_turn(k, reduction, lanes, dim_add(first, team->member), INTERLEAVED, end, partials);
    if (dim_range(reduction->count).max > BLOCK_TERMS)
        k_barrier(b);
    k_store(b, shared, dim_madd(team->member, pitch, column), k_convert(b, partials[0], held));
    k_barrier(b);
    for (int i = 0; i < INTERLEAVED; i++)
        partials[i] = k_convert(b, k_load(b, shared, dim_madd(dim(i), pitch, column), lanes),
                                reduction->type);
    *result = halve_to_vector(b, reduction, partials, INTERLEAVED);
}

static void reduce_blocks(Kernel *k, const Reduction *reduction, int lanes, bool is_along,
                          Expr *result)
{
    Builder *b = k->b;
    const Variable *total;
    k_declare(b, &total, "total", identity(b, reduction, is_along ? 1 : lanes));
    K_FOR(b, block, dim_ceil_div(reduction->count, dim(BLOCK_TERMS))) {
        Dim first = dim_scale(block, BLOCK_TERMS);
        Dim end = dim_min(dim_offset(first, BLOCK_TERMS), reduction->count);
        Expr part;
        if (k->team.count)
            reduce_in_team(k, reduction, lanes, first, end, &part);
        else if (is_along)
            reduce_vectors(k, reduction, lanes, first, end, &part);
        else
            reduce_tree(k, reduction, lanes, first, 1, end, &part);
        accumulate(b, reduction, total, part);
    }
    k_let(b, result, "reduced", k_get(b, total));
}

/* So few terms gain no accuracy from the tree, whose loops would cost more than they do. */
enum { SHORT_TERMS = 2 * INTERLEAVED };

static bool is_short_and_free(const Kernel *k, const Reduction *reduction)
{
    return has_order(k, reduction) && !k->target->is_exact && !k->target->is_gpu &&
           dim_typical(reduction->count) <= SHORT_TERMS;
}

static void reduce_short_in_turn(Kernel *k, const Reduction *reduction, int lanes, Expr *result)
{
    Builder *b = k->b;
    const Variable *total;
    k_declare(b, &total, "total", identity(b, reduction, lanes));
    Expr is_long = k_dim_less(b, dim(SHORT_TERMS), reduction->count), part;
    K_IF(b, is_long) {
        reduce_blocks(k, reduction, lanes, false, &part);
        k_set(b, total, part);
    }
    K_IF(b, k_unary(b, K_NOT, is_long)) {
        reduce_in_turn(k, reduction, lanes, dim(0), 1, reduction->count, &part);
        k_set(b, total, part);
    }
    k_let(b, result, "reduced", k_get(b, total));
}

void reduce_across(Kernel *k, const Reduction *reduction, int lanes, Expr *result)
{
    const int64_t few = 8;
    if (dim_is_constant(reduction->count) && reduction->count.constant > 0 &&
        reduction->count.constant <= few && !k->target->favours_size)
        reduce_few(k, reduction, lanes, 0, 1, result);
    else if (is_short_and_free(k, reduction))
        reduce_short_in_turn(k, reduction, lanes, result);
    else if (has_order(k, reduction) || k->team.count)
        reduce_blocks(k, reduction, lanes, false, result);
    else
        reduce_in_turn(k, reduction, lanes, dim(0), 1, reduction->count, result);
}

void reduce_along(Kernel *k, const Reduction *reduction, int lanes, Expr *result)
{
    if (lanes == 1 || k->target->is_gpu)
        reduce_across(k, reduction, 1, result);
    else
        reduce_blocks(k, reduction, lanes, true, result);
}

void reduce_in_teams(Kernel *k, Dim terms, Dim tasks, bool is_across)
{
    if (k->target->is_gpu && dim_range(terms).max > INTERLEAVED)
        k->team = (Team){lanes_for(tasks, is_across ? GPU_THREADS / TEAM_THREADS : 4), is_across};
}

static AxisSet reduced_axes(Value anchor)
{
    return anchor->primitive == T_REDUCE ? anchor->attributes.axes : 1U << anchor->attributes.axis;
}

Shape reduced_shape(Value anchor)
{
    Shape shape = anchor->operands[0]->shape;
    for (int i = 0; i < shape.rank; i++)
        if (!(reduced_axes(anchor) >> i & 1))
            shape.dims[i] = dim(1);
    return shape;
}

Shape term_position(Value anchor, Shape result, Dim term)
{
    Shape position = shape_delinearize(reduced_shape(anchor), term);
    for (int i = 0; i < position.rank; i++)
        if (!(reduced_axes(anchor) >> i & 1))
            position.dims[i] = result.dims[i];
    return position;
}

Expr add_product(Builder *b, Expr sum, Expr x, Expr y)
{
    return type_is_float(sum->type.element) ? k_madd(b, x, y, sum) : k_add(b, k_mul(b, x, y), sum);
}
