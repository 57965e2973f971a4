#include "codegen/lower/access/ties.h"

#include "codegen/lower/access/weights.h"
#include "codegen/lower/plan/chain.h"
#include "ir/evaluate/pieces.h"
#include "ir/tensor/tensor.h"

#include <string.h>

enum { LEAST_TIED_ELEMENTS = 1 << 14, SAMPLE_BYTES = 1 << 12 };

typedef struct Candidate {
    Graph *graph;
    Value v;
} Candidate;

typedef struct Candidates {
    LIST(Candidate) tables, weights;
} Candidates;

/* Whether v is one large known matrix. Elements that share a byte are read in a way of their own.
 */
static bool is_large_matrix(Value v)
{
    int rank = v->shape.rank;
    return v->is_known && v->primitive != T_BROADCAST && rank >= 2 && type_bits(v->type) >= 8 &&
           constant_count(shape_part(v->shape, 0, rank - 2)) == 1 &&
           shape_last(v->shape).constant >= LEAST_ROW &&
           constant_count(v->shape) >= LEAST_TIED_ELEMENTS;
}

static void collect(Candidates *found, Graph *g)
{
    Values order = graph_order(g, g->arena);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        if (v->primitive == T_LOOP)
            collect(found, v->attributes.loop->body);
        if (v->is_known)
            continue;
        if (v->primitive == T_MATMUL && is_large_matrix(v->operands[1]))
            LIST_PUSH(g->arena, &found->weights, (Candidate){g, v->operands[1]});
        if (v->primitive == T_GATHER && v->attributes.axis == 0 &&
            v->operands[0]->shape.rank == 2 && is_large_matrix(v->operands[0]))
            LIST_PUSH(g->arena, &found->tables, (Candidate){g, v->operands[0]});
    }
}

/* The weights in the shape and the type of the table, or NULL if they cannot be its transpose. */
static Value as_table(Candidate weights, Value table)
{
    Value v = weights.v;
    Shape shape = shape_part(v->shape, v->shape.rank - 2, v->shape.rank);
    /* A table of halves is widened only after the gather. */
    if (type_is_half(table->type) && v->primitive == T_ELEMENTWISE && v->attributes.op == OP_CAST)
        v = v->operands[0];
    if (v->type != table->type || !shape_equal(table->shape, SHAPE(shape.dims[1], shape.dims[0])))
        return NULL;
    weights.graph->origin = v->origin;
    return t_transpose(weights.graph, t_reshape(weights.graph, v, shape), PERMUTATION(1, 0));
}

static bool add_to_hash(const void *bytes, int64_t count, void *hash)
{
    *(uint64_t *)hash = hash_bytes(*(uint64_t *)hash, bytes, (size_t)count);
    return true;
}

/* What is remembered of a matrix, so that many layers of one shape cost no more than one each. */
typedef struct Sample {
    uint64_t hash;             /* Of its first bytes */
    const struct Sample *twin; /* That of a matrix that has been found equal */
} Sample;

static Sample *sample_of(WeightStore *store, const Graph *g, Value v)
{
    const void *identity = constant_identity(&store->constants, v);
    Sample *sample = map_get(&store->samples, identity);
    if (sample)
        return sample;
    sample = ARENA_NEW(g->arena, Sample);
    evaluate_in_pieces(g, v, 0, SAMPLE_BYTES, add_to_hash, &sample->hash);
    map_put(&store->samples, identity, sample);
    return sample;
}

typedef struct Comparison {
    const Graph *g;
    Value other;
    int64_t position;
    const char *expected;
} Comparison;

static bool is_expected(const void *bytes, int64_t count, void *context)
{
    Comparison *c = context;
    c->expected += count;
    return memcmp(c->expected - count, bytes, (size_t)count) == 0;
}

static bool compare_with_other(const void *bytes, int64_t count, void *context)
{
    Comparison *c = context;
    c->expected = bytes;
    c->position += count;
    return evaluate_in_pieces(c->g, c->other, c->position - count, c->position, is_expected, c);
}

static bool are_equal(WeightStore *store, const Graph *g, Value a, Value b)
{
    Sample *ours = sample_of(store, g, a), *theirs = sample_of(store, g, b);
    if (ours == theirs || ours->twin == theirs)
        return true;
    if (ours->hash != theirs->hash ||
        !evaluate_in_pieces(g, a, 0, constant_count(a->shape) * type_bytes(a->type),
                            compare_with_other, &(Comparison){g, b}))
        return false;
    ours->twin = theirs;
    return true;
}

void ties_find(Lowering *lowering, Graph *g)
{
    Candidates found = {0};
    collect(&found, g);
    for (int i = 0; i < found.tables.count; i++) {
        Value table = found.tables.items[i].v;
        for (int j = 0; j < found.weights.count && !map_get(&lowering->tied_tables, table); j++) {
            Value weights = found.weights.items[j].v;
            Value transposed = as_table(found.weights.items[j], table);
            if (!transposed || !are_equal(lowering->store, g, table, transposed))
                continue;
            if (!map_get(&lowering->tied_weights, weights))
                map_put(&lowering->tied_weights, weights,
                        ARENA_COPY(g->arena, Tie, &(Tie){weights}, 1));
            map_put(&lowering->tied_tables, table, map_get(&lowering->tied_weights, weights));
        }
    }
}

bool ties_wait_for(const Lowering *lowering, const Group *group)
{
    for (int i = 0; group->chain && i < group->chain->stages.count; i++)
        if (ties_wait_for(lowering, group->chain->stages.items[i].group))
            return true;
    return group->anchor && group->anchor->primitive == T_MATMUL &&
           map_get(&lowering->tied_weights, group->anchor->operands[1]);
}

void ties_follow(Lowering *lowering, Value weights, Value packed, Packing packing)
{
    Tie *tie = map_get(&lowering->tied_weights, weights);
    if (tie && !tie->packed)
        *tie = (Tie){weights, packed, packing};
}

const Tie *tie_of_table(Lowering *lowering, Value table)
{
    const Tie *tie = map_get(&lowering->tied_tables, table);
    return tie && (tie->packed || weights_are_stored(lowering, tie->weights)) ? tie : NULL;
}
