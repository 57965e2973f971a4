#include "cli/verify/seeds.h"

#include "driver/made_up.h"
#include "support/integers.h"

/* The values of the inputs' symbols, and the model's checks on them. */
typedef struct Sizes {
    int64_t *values;         /* By symbol id */
    LIST(const Atom *) free; /* Those that no given tensor sets */
    LIST(Effect) checks;
} Sizes;

/* Sets the symbol of an axis so that the axis is as near to `extent` as its step and bounds allow.
 */
static void choose_symbol(Sizes *sizes, Dim axis, int64_t extent, bool is_free, Table *chosen)
{
    const Atom *symbol = dim_stepped_symbol(axis);
    if (!symbol || map_get(chosen, symbol))
        return;
    int64_t steps = ceil_div(extent, axis.sum->terms->coefficient);
    sizes->values[symbol->id] = larger(smaller(steps, symbol->range.max), symbol->range.min);
    map_put(chosen, symbol, symbol);
    if (is_free)
        LIST_PUSH(chosen->arena, &sizes->free, symbol);
}

/* The given tensors set their symbols first. Of the rest, a batch is 1 and any other is `usual`. */
static void choose_symbols(Sizes *sizes, const Graph *g, const Tensor *tensors, int64_t usual,
                           Arena *arena)
{
    Table chosen = {.arena = arena};
    for (int i = 0; i < g->inputs.count; i++) {
        Shape shape = g->inputs.items[i].value->shape, given = tensors[i].shape;
        for (int axis = 0; tensors[i].elements && axis < shape.rank && axis < given.rank; axis++)
            choose_symbol(sizes, shape.dims[axis], given.dims[axis].constant, false, &chosen);
    }
    for (int i = 0; i < g->inputs.count; i++) {
        Shape shape = g->inputs.items[i].value->shape;
        for (int axis = 0; !tensors[i].elements && axis < shape.rank; axis++) {
            bool is_batch = axis == 0 && shape.rank > 1;
            choose_symbol(sizes, shape.dims[axis], is_batch ? 1 : usual, true, &chosen);
        }
    }
}

/* Lists the model's shape checks that involve no data-dependent size. */
static void list_checks(Sizes *sizes, const Graph *g, Arena *arena)
{
    LIST(const Atom *) defined = {0};
    for (int i = 0; i < g->effects.count; i++) {
        Effect effect = g->effects.items[i];
        const Loop *loop = effect.kind == EFFECT_LOOP ? effect.value->attributes.loop : NULL;
        for (int j = 0; loop && j < loop->sizes.count; j++)
            LIST_PUSH(arena, &defined, loop->sizes.items[j].symbol);
        if (effect.kind == EFFECT_DEFINE && dim_as_symbol(effect.left))
            LIST_PUSH(arena, &defined, dim_as_symbol(effect.left));
        bool is_early = !effect.value;
        for (int j = 0; j < defined.count && is_early; j++)
            is_early = !dim_mentions(effect.left, defined.items[j]) &&
                       !dim_mentions(effect.right, defined.items[j]);
        if (is_early)
            LIST_PUSH(arena, &sizes->checks, effect);
    }
}

static int count_passed(const Sizes *sizes)
{
    for (int i = 0; i < sizes->checks.count; i++) {
        const Effect *check = &sizes->checks.items[i];
        int64_t left = dim_evaluate(check->left, sizes->values);
        int64_t right = dim_evaluate(check->right, sizes->values);
        if (!check_holds(check, left, right))
            return i;
    }
    return sizes->checks.count;
}

/* Changes one symbol by the least amount that passes the first failing check. */
static bool pass_one_more(Sizes *sizes, int passed)
{
    enum { FARTHEST = 4096 };
    const Effect *check = &sizes->checks.items[passed];
    /* By +1, -1, +2, -2 and so on */
    for (int turn = 2; turn < 2 * FARTHEST; turn++) {
        for (int i = sizes->free.count - 1; i >= 0; i--) {
            const Atom *symbol = sizes->free.items[i];
            int64_t *value = &sizes->values[symbol->id], old = *value;
            *value += turn % 2 ? -(turn / 2) : turn / 2;
            if (*value > 0 && *value >= symbol->range.min && *value <= symbol->range.max &&
                (dim_mentions(check->left, symbol) || dim_mentions(check->right, symbol)) &&
                count_passed(sizes) > passed)
                return true;
            *value = old;
        }
    }
    return false;
}

static Sizes choose_sizes(const Graph *g, const Tensor *tensors, int attempt, Arena *arena)
{
    static const int64_t usual_sizes[SEED_ATTEMPTS] = {64, 64, 8, 1};
    Sizes sizes = {ARENA_ARRAY(arena, int64_t, symbols_count(g->symbols) + 1)};
    choose_symbols(&sizes, g, tensors, usual_sizes[attempt], arena);
    list_checks(&sizes, g, arena);
    for (int passed; (passed = count_passed(&sizes)) < sizes.checks.count;)
        if (!pass_one_more(&sizes, passed))
            break;
    return sizes;
}

/* The length of the shortest axis that an input's elements index, or 0 if there is none. */
static int64_t index_limit(Value input, Values order, const Sizes *sizes, Arena *arena)
{
    Table derived = {.arena = arena};
    int64_t limit = 0;
    map_put(&derived, input, input);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        int carriers = v->primitive == T_GATHER ? 1 : v->operand_count;
        bool is_derived = false;
        for (int j = 0; j < carriers; j++)
            is_derived |= map_get(&derived, v->operands[j]) != NULL;
        if (is_derived && v->primitive == T_CHECK_INDEX) {
            int64_t extent = dim_evaluate(v->attributes.extent, sizes->values);
            limit = !limit || extent < limit ? extent : limit;
        } else if (is_derived && type_is_integer(v->type)) {
            map_put(&derived, v, v);
        }
    }
    return limit;
}

/* Integers that are neither indices nor bytes may be masks, lengths or counts, so most are 1. */
static Scalar draw(Type type, uint64_t bits, int64_t limit, int attempt, bool is_alone)
{
    double unit = (double)(bits >> 11) * 0x1p-53;
    if (type_is_float(type))
        return scalar_of(type, attempt ? unit : 2 * unit - 1);
    if (attempt == SEED_ATTEMPTS - 1)
        return (Scalar){.integer = 0};
    if (limit > 0)
        return (Scalar){.integer = (int64_t)(unit * (double)limit / (attempt ? 2 : 1))};
    if (type != TYPE_BOOL && type_bits(type) <= 16 && !attempt)
        return scalar_narrow(type, (Scalar){.integer = (int64_t)(bits >> 32)});
    return (Scalar){.integer = is_alone || attempt > 1 || unit < 0.875};
}

bool seed_inputs(Tensor *tensors, const Model *model, int attempt)
{
    Arena *arena = model->arena;
    const Graph *g = model->onnx->imported.graph;
    Sizes sizes = choose_sizes(g, tensors, attempt, arena);
    Values order = graph_order(g, arena);
    for (int i = 0; i < g->inputs.count; i++) {
        Value input = g->inputs.items[i].value;
        if (tensors[i].elements)
            continue;
        tensors[i] = (Tensor){input->type, input->shape};
        for (int axis = 0; axis < input->shape.rank; axis++)
            tensors[i].shape.dims[axis] = dim(dim_evaluate(input->shape.dims[axis], sizes.values));
        void *elements = make_room_for(&tensors[i], g->inputs.items[i].name, model->diagnostic);
        if (!elements)
            return false;
        int64_t count = shape_count(tensors[i].shape).constant;
        int64_t limit = input->type == TYPE_STRING     ? model->strings->texts.count
                        : type_is_integer(input->type) ? index_limit(input, order, &sizes, arena)
                                                       : 0;
        uint64_t seed = hash_integer((uint64_t)model->options->seed, (uint64_t)i);
        for (int64_t j = 0; j < count; j++)
            scalar_store(input->type, elements, j,
                         draw(input->type, hash_integer(hash_integer(seed, (uint64_t)j), 0), limit,
                              attempt, count == 1));
    }
    return true;
}
