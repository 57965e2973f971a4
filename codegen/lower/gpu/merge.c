/*
 * One pass of a merge sort, by merge path. A task makes a fixed stretch of the result: a binary
 * search finds where that stretch begins in the two sorted runs, and it merges from there.
 */
#include "codegen/lower/gpu/gpu.h"

/* A stretch is a power of two. No loop is longer than a bisection of the longest run. */
enum { STRETCH = 16, LONGEST_LOOP = 32 };

/* Positions along a row. Each run ends where its sorted part does. */
typedef struct Pair {
    Dim row;
    Expr left, left_end, right, right_end;
} Pair;

static Expr number(Builder *b, int64_t value)
{
    return k_dim(b, dim(value));
}

static Expr least(Builder *b, Expr x, Expr y)
{
    return k_binary(b, K_MIN, x, y);
}

static Shape position_of(Kernel *k, const Pair *pair, Expr at)
{
    return SHAPE(pair->row, k_as_index(k->b, at, k->anchor->shape.dims[1]));
}

static Expr entry(Kernel *k, const Pair *pair, Expr at)
{
    return kernel_read(k, k->anchor->operands[0], position_of(k, pair, at), ONE_LANE);
}

/* How many of the first `count` merged entries come from the left run. */
static void split(Kernel *k, const Pair *pair, Expr count, Dim halvings, Expr *from_left)
{
    Builder *b = k->b;
    Expr one = number(b, 1), beyond_right = k_sub(b, count, k_sub(b, pair->right_end, pair->right));
    const Variable *low, *high;
    k_declare(b, &low, "low", k_binary(b, K_MAX, beyond_right, number(b, 0)));
    k_declare(b, &high, "high", least(b, count, k_sub(b, pair->left_end, pair->left)));
    K_FOR(b, halving, halvings) {
        K_IF(b, k_binary(b, K_LESS, k_get(b, low), k_get(b, high))) {
            Expr middle, is_taken, sum = k_add(b, k_get(b, low), k_get(b, high));
            k_let(b, &middle, "middle", k_binary(b, K_SHIFT_RIGHT, sum, one));
            Expr after = k_add(b, middle, one), own = entry(k, pair, k_add(b, pair->left, middle));
            Expr rival = entry(k, pair, k_add(b, pair->right, k_sub(b, count, after)));
            k_let(b, &is_taken, "is_taken", k_binary(b, K_LESS_EQUAL, own, rival));
            k_set(b, low, k_select(b, is_taken, after, k_get(b, low)));
            k_set(b, high, k_select(b, is_taken, k_get(b, high), middle));
        }
    }
    k_let(b, from_left, "from_left", k_get(b, low));
}

/* The head of a run. An exhausted run gives INT64_MAX; a tie with a real one is harmless. */
static void offer(Kernel *k, const Pair *pair, const Variable *cursor, Expr end, Expr *head)
{
    Builder *b = k->b;
    Expr at;
    k_let(b, &at, "at", least(b, k_get(b, cursor), k_sub(b, end, number(b, 1))));
    k_let(b, head, "head",
          k_select(b, k_binary(b, K_LESS, k_get(b, cursor), end), entry(k, pair, at),
                   k_integer(b, TYPE_I64, INT64_MAX)));
}

static Dim count_of(Kernel *k, Expr count)
{
    return k_as_index(k->b, count, dim(LONGEST_LOOP + 1));
}

static void merge(Kernel *k, const Pair *pair, Expr first, Expr count, Dim halvings)
{
    Builder *b = k->b;
    Expr skipped = k_sub(b, first, pair->left), from_left;
    split(k, pair, skipped, halvings, &from_left);
    const Variable *left, *right;
    k_declare(b, &left, "left", k_add(b, pair->left, from_left));
    k_declare(b, &right, "right", k_add(b, pair->right, k_sub(b, skipped, from_left)));
    K_FOR(b, i, count_of(k, count)) {
        Expr x, y, step;
        offer(k, pair, left, pair->left_end, &x);
        offer(k, pair, right, pair->right_end, &y);
        kernel_write(k, position_of(k, pair, k_add(b, first, k_dim(b, i))), ONE_LANE,
                     least(b, x, y));
        k_let(b, &step, "step", k_convert(b, k_binary(b, K_LESS, y, x), k->target->index_type));
        k_set(b, left, k_sub(b, k_add(b, k_get(b, left), number(b, 1)), step));
        k_set(b, right, k_add(b, k_get(b, right), step));
    }
}

/* Writes `count` entries from `first` on, all within one pair of runs. */
static void make_piece(Kernel *k, Dim row, Expr run, Expr first, Expr count, Dim halvings)
{
    Builder *b = k->b;
    Expr length = k_dim(b, k->anchor->shape.dims[1]),
         limit = k_dim(b, k->anchor->attributes.extent);
    Expr sorted = least(b, run, limit), merged;
    Pair pair = {row, k_binary(b, K_AND, first, k_unary(b, K_NEG, k_add(b, run, run)))};
    pair.left_end = least(b, k_add(b, pair.left, sorted), length);
    pair.right = least(b, k_add(b, pair.left, run), length);
    pair.right_end = least(b, k_add(b, pair.right, sorted), length);
    Expr wanted = k_binary(b, K_MAX, k_sub(b, limit, k_sub(b, first, pair.left)), number(b, 0));
    k_let(b, &merged, "merged", least(b, wanted, count));
    K_IF(b, k_binary(b, K_LESS, number(b, 0), merged))
        merge(k, &pair, first, merged, halvings);
    K_FOR(b, i, count_of(k, k_sub(b, count, merged))) {
        Expr at = k_add(b, k_add(b, first, merged), k_dim(b, i));
        kernel_write(k, position_of(k, &pair, at), ONE_LANE, entry(k, &pair, at));
    }
}

void schedule_merge(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = k->anchor->shape;
    k->description = "merge";
    k->cycles = dim_scale(shape_count(shape), 12);
    K_FOR_TASKS(k, task, SHAPE(shape.dims[0], dim_ceil_div(shape.dims[1], dim(STRETCH)))) {
        Expr level, given = kernel_read(k, k->anchor->operands[1], SCALAR_SHAPE, ONE_LANE);
        k_let(b, &level, "level", k_convert(b, given, k->target->index_type));
        Expr one = number(b, 1), run = k_binary(b, K_SHIFT_LEFT, one, level);
        Expr span = least(b, k_add(b, run, run), number(b, STRETCH));
        Expr is_inside_pair = k_binary(b, K_LESS_EQUAL, number(b, STRETCH), run);
        Dim halvings = count_of(k, k_select(b, is_inside_pair, k_add(b, level, one), number(b, 0)));

        Dim start = dim_scale(task.dims[1], STRETCH);
        Expr count = k_dim(b, dim_min(dim_sub(shape.dims[1], start), dim(STRETCH)));
        Expr pairs = k_binary(b, K_SHIFT_RIGHT, k_sub(b, count, one), k_add(b, level, one));
        K_FOR(b, piece, count_of(k, k_add(b, pairs, one))) {
            Expr done = k_mul(b, k_dim(b, piece), span);
            make_piece(k, task.dims[0], run, k_add(b, k_dim(b, start), done),
                       least(b, span, k_sub(b, count, done)), halvings);
        }
    }
}
