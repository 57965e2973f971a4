#include "codegen/lower/access/weights.h"

#include "ir/evaluate/pieces.h"
#include "ir/tensor/tensor.h"
#include "support/integers.h"

#include <limits.h>
#include <string.h>

/*
 * Once the store holds this many bytes of weights, further large ones are not kept in memory. They
 * get a Recipe, which computes them while the output is written.
 */
enum { MOST_HELD_BYTES = 256 << 20, LEAST_UNHELD_BYTES = 1 << 16 };

typedef struct KnownRecipe {
    Recipe recipe;
    const Graph *g;
    Value v;
    const StoredWeights *stored;
} KnownRecipe;

static void produce_known(const Recipe *recipe, int64_t begin, int64_t end, TakeBytes take,
                          void *context)
{
    const KnownRecipe *known = (const KnownRecipe *)recipe;
    if (known->stored->type == known->v->type)
        evaluate_in_pieces(known->g, known->v, begin, end, take, context);
    else
        weights_produce_halves(known->g, known->v, known->stored, begin, end, take, context);
}

static bool append_bytes(const void *bytes, int64_t count, void *cursor)
{
    *(void **)cursor = mempcpy(*(void **)cursor, bytes, (size_t)count);
    return true;
}

static Weights describe(Lowering *lowering, Value v, Type element)
{
    return (Weights){element, .byte_count = constant_count(v->shape) * type_bytes(element),
                     .name =
                         arena_string(lowering->arena, v->origin ? v->origin->tensor_name : "")};
}

/* Gives v a place at the end of the store. */
static const StoredWeights *append_to_store(Lowering *lowering, const Graph *g, Value v)
{
    WeightStore *store = lowering->store;
    StoredWeights *stored = ARENA_NEW(lowering->arena, StoredWeights);
    Type element;
    stored->type = weights_stored_type(lowering, g, v, &element);
    Weights *weights = &stored->weights;
    *weights = describe(lowering, v, element);
    weights->offset = round_up(store->bytes, lowering->program->target.alignment);
    store->bytes = weights->offset + weights->byte_count;

    KnownRecipe known = {{produce_known}, g, v, stored};
    if (lowering->program->target.memory.is_draft ||
        (weights->byte_count >= LEAST_UNHELD_BYTES && store->bytes > MOST_HELD_BYTES)) {
        weights->recipe = &ARENA_COPY(lowering->arena, KnownRecipe, &known, 1)->recipe;
    } else {
        void *bytes = arena_allocate(lowering->arena, (size_t)weights->byte_count, 1);
        produce_known(&known.recipe, 0, weights->byte_count, append_bytes, &(void *){bytes});
        weights->bytes = bytes;
    }
    return stored;
}

static Storage *add_to_program(Lowering *lowering, const Graph *g, Value v, StoredWeights stored)
{
    Program *program = lowering->program;
    Storage *storage = ARENA_NEW(g->arena, Storage);
    *storage = (Storage){REGION_WEIGHTS, program->weights.count, stored.type, .shape = v->shape};
    map_put(&lowering->weights, elements_identity(&lowering->store->constants, v), storage);

    /* Another CPU of the library may have stored them. */
    if (stored.weights.element == TYPE_F16 && !program->target.has_f16_loads)
        stored.weights.element = TYPE_U16;
    LIST_PUSH(lowering->arena, &program->weights, stored.weights);
    program->has_recipes |= stored.weights.recipe != NULL;
    return storage;
}

static Storage *find_in_program(Lowering *lowering, Value v)
{
    return map_get(&lowering->weights, elements_identity(&lowering->store->constants, v));
}

bool weights_are_stored(Lowering *lowering, Value v)
{
    return find_in_program(lowering, v) != NULL;
}

static Storage *find_or_add(Lowering *lowering, const Graph *g, Value v)
{
    Storage *found = find_in_program(lowering, v);
    if (found)
        return found;
    const void *identity = elements_identity(&lowering->store->constants, v);
    Table *stored = &lowering->store->stored;
    if (!map_get(stored, identity))
        map_put(stored, identity, append_to_store(lowering, g, v));
    return add_to_program(lowering, g, v, *(const StoredWeights *)map_get(stored, identity));
}

Place lowering_place(Lowering *lowering, const Graph *g, Value v)
{
    if (!v->is_known)
        return *grouping_place(&lowering->grouping, v);
    /* The storage may have the shape of another value with these elements. */
    Place place = dense_place(&(Storage){.shape = v->shape});
    place.storage = find_or_add(lowering, g, v);
    return place;
}

Value weights_derive(Lowering *lowering, Graph *g, Value product)
{
    Value flat = t_reshape(g, product, SHAPE(shape_count(product->shape)));
    /* A small one has been folded already. */
    if (product->primitive != T_MATMUL || find_in_program(lowering, flat))
        return flat;
    StoredWeights derived = {describe(lowering, flat, flat->type), flat->type};
    Storage *storage = add_to_program(lowering, g, flat, derived);
    storage->shape = product->shape;
    LIST_PUSH(g->arena, &lowering->derivations, (Group){g, product, dense_place(storage), product});
    return flat;
}

void weights_place_derived(Program *program)
{
    for (int i = 0; i < program->weights.count; i++) {
        Weights *weights = &program->weights.items[i];
        if (weights->bytes || weights->recipe)
            continue;
        int64_t end = program->weight_bytes + program->derived_bytes;
        weights->offset = dim_round_up(dim(end), program->target.alignment).constant;
        program->derived_bytes = weights->offset + weights->byte_count - program->weight_bytes;
    }
}

bool weights_share_bytes(Value v)
{
    return v->is_known && CHAR_BIT / type_bits(v->type) > 1 &&
           shape_count(v->shape).constant >= LEAST_NARROWED;
}

/*
 * The axis to pack along. Vectors lie along the last, so any other that is long enough is better.
 */
static int axis_to_share(Shape shape, int sharing)
{
    for (int axis = shape.rank - 2; axis >= 0; axis--)
        if (shape.dims[axis].constant >= sharing)
            return axis;
    return shape.rank - 1;
}

Value weights_as_shared_bytes(Graph *g, Value v, int *axis)
{
    int bits = type_bits(v->type), sharing = CHAR_BIT / bits;
    *axis = axis_to_share(v->shape, sharing);
    Dim extent = v->shape.dims[*axis], count = dim_ceil_div(extent, dim(sharing));
    Shape none = shape_filled(v->shape.rank, dim(0));
    g->origin = v->origin;
    Value parts = t_cast(g, t_bitcast(g, v, bits == 4 ? TYPE_U4 : TYPE_U2), TYPE_U8);
    Value bytes = t_number(g, TYPE_U8, 0);
    parts = t_pad(g, parts, none,
                  shape_with(none, *axis, dim_sub(dim_scale(count, sharing), extent)), bytes);
    for (int i = 0; i < sharing; i++) {
        Value part = t_slice_axis(g, parts, *axis, dim(i), count, sharing);
        part = t_binary(g, OP_SHIFT_LEFT, part, t_number(g, TYPE_U8, i * bits));
        bytes = t_binary(g, OP_OR, part, bytes);
    }
    return bytes;
}

Type weights_element(const Lowering *lowering, const Storage *storage)
{
    return storage->region == REGION_WEIGHTS
               ? lowering->program->weights.items[storage->number].element
               : storage_type(storage->type);
}
