#include "codegen/lower/access/weights.h"

#include "ir/evaluate/pieces.h"
#include "ir/tensor/tensor.h"

#include <limits.h>
#include <string.h>

/*
 * Once a program holds this many bytes of weights, further large ones are not kept in memory. They
 * get a Recipe, which computes them while the output is written.
 */
enum { MOST_HELD_BYTES = 256 << 20, LEAST_UNHELD_BYTES = 1 << 16 };

typedef struct KnownRecipe {
    Recipe recipe;
    const Graph *g;
    Value v;
} KnownRecipe;

static void produce_known(const Recipe *recipe, int64_t begin, int64_t end, TakeBytes take,
                          void *context)
{
    const KnownRecipe *known = (const KnownRecipe *)recipe;
    evaluate_in_pieces(known->g, known->v, begin, end, take, context);
}

static bool append_bytes(const void *bytes, int64_t count, void *cursor)
{
    *(void **)cursor = mempcpy(*(void **)cursor, bytes, (size_t)count);
    return true;
}

/* Fills in the element type and the bytes of `weights`. Returns the type in which v is stored. */
static Type compute(Lowering *lowering, const Graph *g, Value v, Weights *weights)
{
    size_t size = (size_t)shape_count(v->shape).constant * (size_t)type_bytes(v->type);
    bool may_halve = v->type == TYPE_F32 &&
                     (lowering->program->target.halves_weights || type_is_half(t_source_type(v)));
    weights->element = storage_type(v->type);
    if (!may_halve && size >= LEAST_UNHELD_BYTES &&
        (size_t)lowering->program->weight_bytes + size > MOST_HELD_BYTES) {
        KnownRecipe known = {{produce_known}, g, v};
        weights->recipe = &ARENA_COPY(lowering->arena, KnownRecipe, &known, 1)->recipe;
        lowering->program->has_recipes = true;
        return v->type;
    }
    Arena *arena = may_halve ? arena_create() : lowering->arena;
    void *elements = arena_allocate(arena, size, 1);
    evaluate_in_pieces(g, v, 0, (int64_t)size, append_bytes, &(void *){elements});
    weights->bytes = elements;
    if (!may_halve)
        return v->type;
    Type type = weights_halve(lowering, v, elements, weights);
    if (type == TYPE_F32)
        weights->bytes = arena_copy(lowering->arena, elements, size, 1);
    arena_destroy(arena);
    return type;
}

static const Place *add_weights(Lowering *lowering, const Graph *g, Value v, Type type,
                                Weights weights)
{
    Program *program = lowering->program;
    Storage *storage = ARENA_NEW(g->arena, Storage);
    *storage = (Storage){REGION_WEIGHTS, program->weights.count, type, .shape = v->shape};
    Place place = dense_place(storage);
    const Place *kept = ARENA_COPY(g->arena, Place, &place, 1);
    map_put(&lowering->weights, constant_identity(&lowering->constants, v), kept);

    weights.name = arena_string(lowering->arena, v->origin ? v->origin->tensor_name : "");
    weights.byte_count = storage_bytes(storage).constant;
    if (weights.bytes || weights.recipe) {
        weights.offset =
            dim_round_up(dim(program->weight_bytes), program->target.alignment).constant;
        program->weight_bytes = weights.offset + weights.byte_count;
    }
    LIST_PUSH(lowering->arena, &program->weights, weights);
    return kept;
}

static const Place *find_weights(Lowering *lowering, Value v)
{
    return map_get(&lowering->weights, constant_identity(&lowering->constants, v));
}

const Place *lowering_place(Lowering *lowering, const Graph *g, Value v)
{
    const Place *found =
        v->is_known ? find_weights(lowering, v) : grouping_place(&lowering->grouping, v);
    if (found)
        return found;
    ASSERT(v->is_known);
    Weights weights = {0};
    Type type = compute(lowering, g, v, &weights);
    return add_weights(lowering, g, v, type, weights);
}

Value weights_derive(Lowering *lowering, Graph *g, Value product)
{
    Value flat = t_reshape(g, product, SHAPE(shape_count(product->shape)));
    /* A small one has been folded already. */
    if (product->primitive != T_MATMUL || find_weights(lowering, flat))
        return flat;
    Storage *storage =
        add_weights(lowering, g, flat, flat->type, (Weights){.element = flat->type})->storage;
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
