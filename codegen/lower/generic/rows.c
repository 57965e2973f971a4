/* Softmax and normalization: a task is one row, which is reduced and then rewritten. */
#include "codegen/lower/generic/rows.h"

#include "codegen/lower/access/scratch.h"
#include "codegen/lower/generic/generic.h"

static Expr read_row(Kernel *k, Shape position, Lanes lanes)
{
    return kernel_read(k, k->anchor->operands[0],
                       shape_with(position, position.rank - 1, lanes.index), lanes);
}

/* Returns the grid of rows. Also sets the kernel's cost and, on a GPU, its teams. */
static Shape rows_of(Kernel *k, int instructions)
{
    Shape shape = k->anchor->shape;
    k->cycles = dim_div(dim_scale(shape_count(shape), instructions + k->group->epilogue_cost),
                        dim(kernel_lanes(k)));
    Shape rows = shape_with(shape, shape.rank - 1, dim(1));
    reduce_in_teams(k, shape_last(shape), shape_count(rows), false);
    return rows;
}

static void write_scaled(Kernel *k, const Reduction *row, Shape position, Lanes lanes, Expr scale)
{
    Expr terms;
    row->term(k, row, lanes, &terms);
    kernel_write(k, shape_with(position, position.rank - 1, lanes.index), lanes,
                 k_mul(k->b, terms, scale));
}

/* Writes each of the row's terms, divided by `divisor`. */
static void write_row(Kernel *k, const Reduction *row, Shape position, Expr divisor)
{
    Builder *b = k->b;
    Expr scale;
    k_let(b, &scale, "scale", math_binary(b, OP_DIV, k_like(b, divisor, 1), divisor));
    if (!k->team.count) {
        int width = kernel_lanes_along(k, row->count);
        K_FOR_LANES(b, lanes, row->count, width)
            write_scaled(k, row, position, lanes, scale);
        return;
    }
    Dim size = dim(TEAM_THREADS), turns = dim_ceil_div(dim_sub(row->count, k->team.member), size);
    K_IF(b, k_dim_less(b, dim(0), k->team.has_task))
        K_FOR(b, turn, turns)
            write_scaled(k, row, position,
                         lanes_at(b, dim_madd(turn, size, k->team.member), 1, dim(1)), scale);
}

/* A load soon after a partial store waits until that has reached the cache. */
static Lanes kept_lanes(const SoftmaxRow *row, Lanes lanes)
{
    lanes.active = row->is_padded ? dim(lanes.count) : lanes.active;
    return lanes;
}

static void keep(Kernel *k, const SoftmaxRow *row, Lanes lanes, Expr *value)
{
    if (!row->is_kept)
        return;
    k_let(k->b, value, "kept", *value);
    lanes_store(k->b, k->scratch, dim_add(row->kept, lanes.index), kept_lanes(row, lanes), *value);
}

static Expr recall(Kernel *k, const SoftmaxRow *row, Lanes lanes)
{
    return lanes_load(k->b, k->scratch, dim_add(row->kept, lanes.index), kept_lanes(row, lanes));
}

static void score_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *score)
{
    const SoftmaxRow *row = (const SoftmaxRow *)reduction;
    *score = row->score ? row->score(k, row, lanes) : recall(k, row, lanes);
    if (row->score)
        keep(k, row, lanes, score);
}

static void exponential_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *exponential)
{
    const SoftmaxRow *row = (const SoftmaxRow *)reduction;
    Expr score = row->is_kept ? recall(k, row, lanes) : row->score(k, row, lanes);
    score = k_sub(k->b, score, row->greatest);
    /* An exact target must match a GPU, which expands a long softmax with the ordinary exp. */
    *exponential =
        k->target->is_exact ? math_unary(k->b, OP_EXP, score) : math_exp_nonpositive(k->b, score);
    keep(k, row, lanes, exponential);
}

/* The maximum may drop a NaN, since that score's own exponential makes the sum NaN. */
void softmax_sum(Kernel *k, SoftmaxRow *row, Expr *sum)
{
    Type type = register_type(k->anchor->type);
    row->reduction = (Reduction){OP_MAX, type, row->length, true, score_term};
    reduce_along(k, &row->reduction, kernel_lanes(k), &row->greatest);
    row->reduction = (Reduction){OP_ADD, type, row->length, false, exponential_term};
    reduce_along(k, &row->reduction, kernel_lanes(k), sum);
}

static Expr operand_score(Kernel *k, const SoftmaxRow *row, Lanes lanes)
{
    return read_row(k, row->position, lanes);
}

static void kept_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *exponential)
{
    *exponential = recall(k, (const SoftmaxRow *)reduction, lanes);
}

static void softmax(Kernel *k, SoftmaxRow row)
{
    row.length = shape_last(k->anchor->shape);
    row.score = operand_score;
    K_FOR_TASKS(k, task, rows_of(k, 24)) {
        Expr sum;
        row.position = task;
        softmax_sum(k, &row, &sum);
        row.reduction.term = row.is_kept ? kept_term : exponential_term;
        write_row(k, &row.reduction, task, sum);
    }
}

void schedule_generic_softmax(Kernel *k)
{
    k->description = "generic softmax";
    softmax(k, (SoftmaxRow){0});
}

void schedule_softmax(Kernel *k)
{
    k->description = "softmax";
    softmax(k, (SoftmaxRow){.is_kept = true,
                            .is_padded = true,
                            .kept = scratch_reserve_words(k, shape_last(k->anchor->shape))});
}

typedef struct Moment {
    Reduction reduction;
    Shape position;
    Expr mean; /* NULL until it is known, and if the row is not centered. */
    bool is_squared;
} Moment;

static Expr deviation(Kernel *k, const Moment *moment, Lanes lanes)
{
    Expr x = read_row(k, moment->position, lanes);
    return moment->mean ? k_sub(k->b, x, moment->mean) : x;
}

static void moment_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *term)
{
    const Moment *moment = (const Moment *)reduction;
    Expr x = deviation(k, moment, lanes);
    *term = moment->is_squared ? k_mul(k->b, x, x) : x;
}

static void average(Kernel *k, const Moment *moment, Expr *result)
{
    Expr sum;
    reduce_along(k, &moment->reduction, kernel_lanes(k), &sum);
    Expr count = k_convert(k->b, k_dim(k->b, moment->reduction.count), moment->reduction.type);
    k_let(k->b, result, "average", math_binary(k->b, OP_DIV, sum, count));
}

/* The variance is taken about the mean, in a pass of its own, so a large mean cannot cancel it. */
void schedule_normalize(Kernel *k)
{
    Builder *b = k->b;
    Dim length = shape_last(k->anchor->shape);
    Reduction sum = {OP_ADD, register_type(k->anchor->type), length, false, moment_term};
    k->description = "normalize";
    K_FOR_TASKS(k, task, rows_of(k, 8)) {
        Moment moment = {.reduction = sum, .position = task};
        Expr mean = NULL, variance;
        if (k->anchor->attributes.centered)
            average(k, &moment, &mean);
        moment.mean = mean;
        moment.is_squared = true;
        average(k, &moment, &variance);
        variance = k_add(b, variance, k_like(b, variance, k->anchor->attributes.epsilon));
        moment.is_squared = false;
        write_row(k, &moment.reduction, task, math_unary(b, OP_SQRT, variance));
    }
}
