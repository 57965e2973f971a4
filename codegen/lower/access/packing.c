#include "codegen/lower/access/packing.h"

#include "ir/tensor/tensor.h"

Dim packed_columns(Packing packing, Dim columns)
{
    return dim_round_up(columns, packing.multiple);
}

Value pack_matrices(Graph *g, Value matrices, Packing packing)
{
    const Dim *dims = matrices->shape.dims;
    Dim columns = packed_columns(packing, dims[2]), width = dim(packing.width);
    Dim words = dim_div(dims[1], dim((int64_t)packing.kr * packing.steps_per_word));
    g->origin = matrices->origin;
    Value packed =
        t_pad(g, matrices, shape_filled(3, dim(0)),
              SHAPE(dim(0), dim(0), dim_sub(columns, dims[2])), t_number(g, matrices->type, 0));
    packed = t_reshape(g, packed,
                       SHAPE(dims[0], words, dim(packing.steps_per_word), dim(packing.kr),
                             dim_div(columns, width), width));
    packed = t_transpose(g, packed, PERMUTATION(0, 4, 1, 5, 3, 2));
    return t_reshape(g, packed, SHAPE(shape_count(packed->shape)));
}

Dim packed_index(Packing packing, Dim depth, Dim row, Dim column)
{
    Dim width = dim(packing.width), kr = dim(packing.kr), steps = dim(packing.steps_per_word);
    Dim per_word = dim_mul(kr, steps);
    Dim word = dim_madd(dim_div(column, width), dim_div(depth, per_word), dim_div(row, per_word));
    Dim within = dim_madd(dim_mod(row, kr), steps, dim_mod(dim_div(row, kr), steps));
    return dim_madd(dim_madd(word, width, dim_mod(column, width)), per_word, within);
}

/* What the readers of some weights have in common. */
typedef struct Readers {
    Packing packing; /* Its width is 0 until it is settled. */
    int64_t rows;    /* The typical M of the last one that the survey saw, or 0 */
    bool is_contested;
} Readers;

/* Small weights are not worth a worse tile, so each reader of those has a record of its own. */
static Readers *readers_of(Lowering *lowering, Graph *g, Value weights)
{
    WeightStore *store = lowering->store;
    Dim count = shape_count(weights->shape), columns = shape_last(weights->shape);
    if (!weights->is_known || count.constant <= MAX_SMALL_ELEMENTS)
        return ARENA_NEW(g->arena, Readers);
    g->origin = weights->origin;
    Value matrix = t_reshape(g, weights, SHAPE(dim_div(count, columns), columns));
    const void *identity = constant_identity(&store->constants, matrix);
    if (!map_get(&store->readers, identity))
        map_put(&store->readers, identity, ARENA_NEW(g->arena, Readers));
    return map_get(&store->readers, identity);
}

const Packing *packing_find(Lowering *lowering, Graph *g, Value weights)
{
    const Readers *readers = readers_of(lowering, g, weights);
    return readers->packing.width ? &readers->packing : NULL;
}

void packing_settle(Lowering *lowering, Graph *g, Value weights, Packing packing)
{
    Readers *readers = readers_of(lowering, g, weights);
    if (!readers->packing.width)
        readers->packing = packing;
}

void packing_survey(Lowering *lowering)
{
    for (int i = 0; i < lowering->grouping.steps.count; i++) {
        const Step *step = &lowering->grouping.steps.items[i];
        Value anchor = step->kind == STEP_KERNEL ? step->group->anchor : NULL;
        if (!anchor || (anchor->primitive != T_MATMUL && anchor->primitive != T_CONV))
            continue;
        Readers *readers = readers_of(lowering, step->group->graph, anchor->operands[1]);
        int64_t rows =
            dim_typical(shape_count(shape_remove(anchor->shape, anchor->shape.rank - 1)));
        readers->is_contested |= readers->rows && readers->rows != rows;
        readers->rows = rows;
    }
}

bool packing_is_contested(Lowering *lowering, Graph *g, Value weights)
{
    return readers_of(lowering, g, weights)->is_contested;
}
