#include "codegen/lower/cpu/forest_crown.h"

#include "support/integers.h"

#include <string.h>

/* One for each bit of a lane. */
enum { MOST_EXITS = 32 };

typedef struct Survey {
    Value nodes;
    int column_bits, pitch;
    int *depths; /* By node: the longest walk from it */
} Survey;

typedef struct Crown {
    uint32_t sizes[CROWN_FIELDS];
    uint32_t splits[MOST_EXITS - 1][SPLIT_FIELDS];
    uint32_t exits[MOST_EXITS];
} Crown;

static int64_t field_of(Value table, int64_t row, int field)
{
    int64_t index = row * shape_last(table->shape).constant + field;
    return scalar_load(table->type, table->attributes.elements, index).integer;
}

static int64_t low_child(const Survey *survey, int64_t node)
{
    return node + (field_of(survey->nodes, node, NODE_LINK) >> survey->column_bits);
}

static void measure_depths(Survey *survey)
{
    int *depths = survey->depths;
    for (int64_t node = survey->nodes->shape.dims[0].constant - 1; node >= 0; node--) {
        int64_t low = low_child(survey, node);
        depths[node] = low == node ? 0 : (int)larger(depths[low], depths[low + 1]) + 1;
    }
}

/* Also sets the crown's depth. */
static int find_deepest_exit(const Survey *survey, Crown *crown)
{
    int deepest = 0;
    for (int i = 1; i <= (int)crown->sizes[CROWN_SPLITS]; i++)
        if (survey->depths[crown->exits[i]] > survey->depths[crown->exits[deepest]])
            deepest = i;
    crown->sizes[CROWN_DEPTH] = (uint32_t)survey->depths[crown->exits[deepest]];
    return deepest;
}

/* Takes the split at an exit into the crown. Its children become that exit and the next. */
static void grow(const Survey *survey, Crown *crown, int exit)
{
    int count = (int)crown->sizes[CROWN_SPLITS]++;
    for (int i = 0; i < count; i++) {
        uint32_t *mask = &crown->splits[i][SPLIT_RULES_OUT];
        *mask = (*mask & ((2U << exit) - 1)) | *mask >> exit << (exit + 1);
    }
    uint32_t node = crown->exits[exit], *split = crown->splits[count];
    int64_t column = field_of(survey->nodes, node, NODE_LINK) % (1LL << survey->column_bits);
    split[SPLIT_COLUMN] = (uint32_t)(column * survey->pitch);
    split[SPLIT_THRESHOLD] = (uint32_t)field_of(survey->nodes, node, NODE_VALUE) ^ CROWN_FLIP;
    split[SPLIT_RULES_OUT] = 1U << exit;
    for (int i = count; i > exit; i--)
        crown->exits[i + 1] = crown->exits[i];
    crown->exits[exit] = (uint32_t)low_child(survey, node);
    crown->exits[exit + 1] = crown->exits[exit] + 1;
}

static double crown_cycles(const Crown *crown, int lanes)
{
    /* Reading a leaf costs about as much as a step. */
    return (double)crown->sizes[CROWN_SPLITS] * SPLIT_CYCLES / lanes +
           (crown->sizes[CROWN_DEPTH] + 1) * STEP_CYCLES;
}

/* Grows the crown toward the deepest leaves, and keeps the size that was cheapest. */
static Crown best_crown(const Survey *survey, int64_t root, int lanes)
{
    Crown crown = {.exits = {(uint32_t)root}};
    int exit = find_deepest_exit(survey, &crown);
    Crown best = crown;
    for (int exits = 1; lanes > 1 && exits < MOST_EXITS && crown.sizes[CROWN_DEPTH]; exits++) {
        grow(survey, &crown, exit);
        exit = find_deepest_exit(survey, &crown);
        if (crown_cycles(&crown, lanes) < crown_cycles(&best, lanes))
            best = crown;
    }
    return best;
}

/* Makes a table of the first elements of one member of each crown. */
static Value tabulate(Kernel *k, const Crown *crowns, size_t member, Shape each)
{
    Graph *g = k->group->graph;
    Shape trees = shape_part(k->anchor->operands[FOREST_TREES]->shape, 0, 2);
    size_t count = (size_t)constant_count(trees);
    size_t size = (size_t)constant_count(each) * sizeof(int32_t);
    char *bytes = arena_allocate(g->arena, count, size);
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + i * size, (const char *)&crowns[i] + member, size);
    g->origin = k->anchor->origin;
    return t_constant(g, TYPE_I32, shape_join(trees, each), bytes);
}

Crowns choose_crowns(Kernel *k, int pitch)
{
    Value nodes = k->anchor->operands[FOREST_NODES], trees = k->anchor->operands[FOREST_TREES];
    ASSERT(nodes->primitive == T_CONSTANT && trees->primitive == T_CONSTANT);
    Arena *scratch = arena_create();
    Survey survey = {nodes, k->anchor->attributes.number, pitch,
                     ARENA_ARRAY(scratch, int, nodes->shape.dims[0].constant)};
    measure_depths(&survey);

    int lanes = nodes->type == TYPE_U32 ? k->target->lanes : 1;
    int64_t count = constant_count(trees->shape) / TREE_FIELDS;
    Crown *all = ARENA_ARRAY(scratch, Crown, count);
    Crowns crowns = {0};
    for (int64_t i = 0; i < count; i++) {
        all[i] = best_crown(&survey, field_of(trees, i, TREE_ROOT), lanes);
        crowns.most_splits = (int)larger(crowns.most_splits, all[i].sizes[CROWN_SPLITS]);
        crowns.most_depth = (int)larger(crowns.most_depth, all[i].sizes[CROWN_DEPTH]);
        crowns.cycles += crown_cycles(&all[i], lanes);
    }
    crowns.sizes = tabulate(k, all, offsetof(Crown, sizes), SHAPE(dim(CROWN_FIELDS)));
    crowns.splits = tabulate(k, all, offsetof(Crown, splits),
                             SHAPE(dim(crowns.most_splits), dim(SPLIT_FIELDS)));
    crowns.exits = tabulate(k, all, offsetof(Crown, exits), SHAPE(dim(crowns.most_splits + 1)));
    arena_destroy(scratch);
    return crowns;
}
