/*
 * The mask is read as the model runs, so this serves causal masks, sliding windows and padding
 * alike, however a model computes them. A row whose first and last keys are visible costs two
 * loads.
 */
#include "codegen/lower/generic/visible.h"

#include "codegen/lower/generic/reduction.h"
#include "codegen/math/float.h"

/* With fewer keys, looking costs more than it saves. */
enum { LEAST_KEYS = 64 };

typedef struct Reach {
    Reduction reduction;
    Shape row;         /* A position in the scores, less its last entry */
    bool is_backwards; /* It counts from the last key. */
} Reach;

/* Exporters hide a key with -inf or the lowest float. Beside any score, its weight is exactly 0. */
static Expr is_hidden(Kernel *k, Shape row, Lanes keys)
{
    const double hidden = -0x1p120;
    Value bias = k->anchor->operands[3];
    Shape position = broadcast_position(bias, shape_join(row, SHAPE(keys.index)));
    return with_real(k->b, K_LESS, kernel_read(k, bias, position, keys), hidden);
}

static Expr as_i32(Builder *b, Dim value)
{
    return k_convert(b, k_dim(b, value), TYPE_I32);
}

static void reach_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *term)
{
    const Reach *reach = (const Reach *)reduction;
    Dim first = lanes_first(lanes);
    Expr count = as_i32(k->b, reach->is_backwards ? dim_sub(reduction->count, first)
                                                  : dim_add(first, lanes.active));
    *term = k_select(k->b, is_hidden(k, reach->row, lanes), k_like(k->b, count, 0), count);
}

/*
 * Raises `most` to the number of keys, from one end, that takes in all of a row's visible ones. A
 * row that hides them all needs them all: with a finite mask, its result is their mean.
 */
static void extend_reach(Kernel *k, Shape row, Dim keys, bool is_backwards, const Variable *most)
{
    Builder *b = k->b;
    Reach reach = {{OP_MAX, TYPE_I32, keys, .term = reach_term}, row, is_backwards};
    Dim farthest = is_backwards ? dim(0) : dim_max(dim_offset(keys, -1), dim(0));
    Expr all = as_i32(b, keys), count;
    K_IF(b, is_hidden(k, row, lanes_at(b, farthest, 1, dim(1)))) {
        reduce_along(k, &reach.reduction, kernel_lanes(k), &count);
        count = k_select(b, with_integer(b, K_LESS_EQUAL, count, 0), all, count);
        k_set(b, most, k_binary(b, K_MAX, k_get(b, most), count));
    }
    K_ELSE(b)
        k_set(b, most, all);
}

KeyRange find_visible_keys(Kernel *k, Shape batch, Dim first, Dim count)
{
    Builder *b = k->b;
    Dim keys = shape_last(k->anchor->operands[1]->shape);
    Value bias = k->anchor->operand_count > 3 ? k->anchor->operands[3] : NULL;
    /* A sum that starts at a later key rounds differently. */
    if (!bias || dim_is(shape_last(bias->shape), 1) || dim_range(keys).max < LEAST_KEYS ||
        k->target->is_exact || k->target->favours_size)
        return (KeyRange){dim(0), keys};

    Expr all = as_i32(b, keys), is_long = k_dim_less(b, dim(LEAST_KEYS - 1), keys), bounds[2];
    for (int is_backwards = 0; is_backwards < 2; is_backwards++) {
        const Variable *most;
        k_declare(b, &most, "reach", k_select(b, is_long, k_like(b, all, 0), all));
        K_FOR(b, query, dim_is(bias->shape.dims[batch.rank], 1) ? dim(1) : count)
            K_IF(b, k_binary(b, K_LESS, k_get(b, most), all))
                extend_reach(k, shape_join(batch, SHAPE(dim_add(first, query))), keys, is_backwards,
                             most);
        k_let(b, &bounds[is_backwards], "bound",
              is_backwards ? k_sub(b, all, k_get(b, most)) : k_get(b, most));
    }
    Dim limit = dim_offset(keys, 1);
    return (KeyRange){k_as_index(b, bounds[1], limit), k_as_index(b, bounds[0], limit)};
}
