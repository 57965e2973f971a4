/* Turns positions into addresses, through views, and computes a group's elementwise members. */
#include "codegen/lower/access/kernel.h"

#include "codegen/lower/access/strided.h"
#include "codegen/lower/access/ties.h"
#include "codegen/lower/access/variants.h"
#include "codegen/lower/access/weights.h"
#include "ir/tensor/tensor.h"

#include <limits.h>

static Buffer *add_buffer(Kernel *k, Storage *storage, Buffer *buffer)
{
    LIST_PUSH(k_arena(k->b), &k->storages, storage);
    LIST_PUSH(k_arena(k->b), &k->buffers, buffer);
    return buffer;
}

static Buffer *buffer_of(Kernel *k, Storage *storage)
{
    storage = storage_owner(storage);
    if (storage->region == REGION_WEIGHTS && !k->open_gathers)
        k->lowering->program->weights.items[storage->number].is_read_whole = true;
    for (int i = 0; i < k->storages.count; i++)
        if (k->storages.items[i] == storage)
            return k->buffers.items[i];
    bool is_result = storage == storage_owner(k->group->destination.storage);
    const char *hint = is_result ? "out" : storage->region == REGION_WEIGHTS ? "weights" : "in";
    Type element = weights_element(k->lowering, storage);
    /* Only a buffer that is never written can widen f16 as it loads. A chain's later stage may. */
    if (storage->type == TYPE_F16 && k->target->has_f16_loads && !is_result && !k->strip)
        element = TYPE_F16;
    return add_buffer(k, storage, k_buffer(k->b, hint, element));
}

Buffer *kernel_own(Kernel *k, Buffer *buffer)
{
    return add_buffer(k, NULL, buffer);
}

Buffer *kernel_share(Kernel *k, const char *hint, Type element, int count)
{
    return kernel_own(k, k_shared(k->b, hint, element, count));
}

int kernel_lanes(const Kernel *k)
{
    unsigned types = 1U << k->group->root->type;
    for (int i = 0; i < k->group->members.count; i++) {
        Value member = k->group->members.items[i];
        for (int j = 0; j < member->operand_count && (!j || member->primitive != T_GATHER); j++)
            types |= 1U << member->operands[j]->type;
    }
    return types & ~k->target->vector_types ? 1 : k->target->lanes;
}

int kernel_lanes_along(const Kernel *k, Dim extent)
{
    int lanes = lanes_for(extent, kernel_lanes(k));
    return k->target->is_gpu && !dim_is(dim_mod(extent, dim(lanes)), 0) ? 1 : lanes;
}

/* One pass over a group's members. Each is needed at one position only, so it is computed once. */
typedef struct Reader {
    Kernel *k;
    Expr anchor_elements;
    Table members;
    bool is_in_strip; /* It reads rings only at the lines of the current strip. */
} Reader;

static Expr read(Reader *reader, Value v, Shape position, Lanes lanes);

static bool is_contiguous(Dim index, Lanes lanes)
{
    return lanes.count == 1 || !lanes_vary(lanes, dim_sub(index, lanes.lane));
}

static const Ring *ring_for(const Kernel *k, const Storage *storage)
{
    for (int i = 0; k->strip && i < k->strip->rings.count; i++)
        if (k->strip->rings.items[i].storage == storage)
            return &k->strip->rings.items[i];
    return NULL;
}

static Buffer *buffer_at(Kernel *k, const Place *place)
{
    return ring_for(k, place->storage) ? k->scratch : buffer_of(k, place->storage);
}

/* No read is a whole ring past the strip's lowest line, so only that needs a division. */
static Dim line_in_ring(const Strip *strip, Dim line, Dim length, bool is_in_strip)
{
    Dim laps = dim_div(is_in_strip ? strip->first : strip->lowest, length);
    line = dim_sub(line, dim_mul(laps, length));
    if (is_in_strip)
        return line;
    return dim_sub(line, dim_mul(dim_test_less(dim_offset(length, -1), line), length));
}

/*
 * The index of an element in its buffer, wrapped around if a ring stands in for the storage. All
 * lines of the current strip lie in one slot, which saves a division per line.
 */
static Dim index_at(const Kernel *k, const Place *place, Shape position, bool is_in_strip)
{
    const Ring *ring = ring_for(k, place->storage);
    if (!ring && !place->storage->is_ring)
        return place_index(place, position);
    ASSERT(k->strip);
    if (place->storage->is_ring) {
        position.dims[0] = dim(0);
        position.dims[1] =
            line_in_ring(k->strip, position.dims[1], place->storage->shape.dims[1], is_in_strip);
    }
    if (!ring)
        return place_index(place, position);
    Dim slots = dim(ring->slots), length = dim(ring->slots * ring->lines);
    Dim laps = is_in_strip || ring->slots == 1 ? dim_div(k->strip->number, slots)
                                               : dim_div(position.dims[1], length);
    position.dims[0] = dim(0);
    position.dims[1] = dim_sub(position.dims[1], dim_mul(laps, length));
    return dim_add(ring->start, place_index(place, position));
}

static Expr load_apart(Kernel *k, const Buffer *buffer, Dim index, Lanes lanes)
{
    const int few_loads = 4;
    int loads = 0;
    Expr elements[MAX_LANES];
    Expr shuffled = k->target->is_gpu ? NULL : load_strided(k->b, buffer, index, lanes, &loads);
    k->scattered_count += !shuffled || loads > few_loads;
    k->shuffled_count += shuffled ? loads : 0;
    if (shuffled)
        return shuffled;
    for (int i = 0; i < lanes.count; i++)
        elements[i] = k_load(k->b, buffer, lanes_pick(lanes, index, i), 1);
    return k_vector(k->b, elements, lanes.count);
}

static Expr load(Kernel *k, const Place *place, Shape position, Lanes lanes, bool is_in_strip)
{
    const Buffer *buffer = buffer_at(k, place);
    Dim index = index_at(k, place, position, is_in_strip);
    Expr loaded = !lanes_vary(lanes, index)     ? k_load(k->b, buffer, index, 1)
                  : is_contiguous(index, lanes) ? lanes_load(k->b, buffer, index, lanes)
                                                : load_apart(k, buffer, index, lanes);
    return weights_widen(k->b, buffer, place->storage->type, loaded);
}

static Expr compute(Reader *reader, Value v, Shape position, Lanes lanes);

static Expr compute_by_lane(Reader *reader, Value v, Shape position, Lanes lanes)
{
    Expr elements[MAX_LANES];
    reader->k->scattered_count++;
    for (int i = 0; i < lanes.count; i++)
        elements[i] = compute(reader, v, position_at_lane(position, lanes, i), ONE_LANE);
    return k_vector(reader->k->b, elements, lanes.count);
}

static Expr dim_as_element(Builder *b, Dim value, Type type)
{
    Expr index = k_dim(b, value);
    return math_apply(b, OP_CAST, index->type.element, type, &index);
}

static Expr choose_dim(Builder *b, Value v, Shape position)
{
    Dim index = shape_linearize(v->shape, position);
    Expr chosen = dim_as_element(b, v->attributes.dims[0], v->type);
    for (int64_t i = 1; i < shape_count(v->shape).constant; i++) {
        Expr is_earlier = k_dim_less(b, index, dim(i));
        chosen = k_select(b, is_earlier, chosen, dim_as_element(b, v->attributes.dims[i], v->type));
    }
    return chosen;
}

/* Reads a tied table at `from`, out of the weights that are its transpose. */
static Expr read_tied(Reader *reader, const Tie *tie, Shape from, Lanes lanes)
{
    Shape shape = tie->weights->shape;
    Dim row = from.dims[1], column = from.dims[0];
    if (!tie->packed)
        return read(reader, tie->weights,
                    shape_join(shape_filled(shape.rank - 2, dim(0)), SHAPE(row, column)), lanes);
    Dim depth =
        dim_div(tie->packed->shape.dims[0], packed_columns(tie->packing, shape_last(shape)));
    Expr x =
        read(reader, tie->packed, SHAPE(packed_index(tie->packing, depth, row, column)), lanes);
    /* Packing moves a u8 into the range of an i8. */
    return tie->weights->type == TYPE_U8 ? k_sub(reader->k->b, x, k_like(reader->k->b, x, INT8_MIN))
                                         : x;
}

static Expr gather(Reader *reader, Value v, Shape position, Lanes lanes)
{
    Value source = v->operands[0], indices = v->operands[1];
    int axis = v->attributes.axis, after = axis + indices->shape.rank;
    Shape index_position = shape_part(position, axis, after);
    if (position_varies(index_position, lanes))
        return compute_by_lane(reader, v, position, lanes);
    Expr index = read(reader, indices, index_position, ONE_LANE);
    Shape from = shape_part(position, 0, axis);
    shape_push(&from, k_as_index(reader->k->b, index, source->shape.dims[axis]));
    from = shape_join(from, shape_part(position, after, position.rank));
    const Tie *tie = tie_of_table(reader->k->lowering, source);
    reader->k->open_gathers++;
    Expr x = tie ? read_tied(reader, tie, from, lanes) : read(reader, source, from, lanes);
    reader->k->open_gathers--;
    return x;
}

/* The indices may be members of the group, which exist only as whole vectors. */
static Expr look_up(Reader *reader, Value v, Shape position, Lanes lanes)
{
    Builder *b = reader->k->b;
    Value table = v->operands[0];
    Expr indices = read(reader, v->operands[1], position, lanes), elements[MAX_LANES];
    indices = lanes_mask(b, lanes, indices, k_number(b, TYPE_I32, 0));
    for (int i = 0; i < indices->type.lanes; i++)
        elements[i] =
            read(reader, table, SHAPE(k_as_index(b, k_lane(b, indices, i), table->shape.dims[0])),
                 ONE_LANE);
    return k_vector(b, elements, indices->type.lanes);
}

static Expr apply(Reader *reader, Value v, Shape position, Lanes lanes)
{
    Expr operands[3];
    for (int i = 0; i < v->operand_count; i++)
        operands[i] =
            read(reader, v->operands[i], broadcast_position(v->operands[i], position), lanes);
    Type from = v->operands[v->operand_count - 1]->type;
    return math_apply(reader->k->b, v->attributes.op, from, v->type, operands);
}

static Shape position_in_operand(Kernel *k, Value view, Shape position, Lanes lanes)
{
    if (view->primitive != T_SLICE)
        return t_position_in_operand(view, position);
    Slice slice = *view->attributes.slice;
    for (int i = 0; i < position.rank; i++)
        if (lanes_vary(lanes, position.dims[i]))
            slice.steps[i] = kernel_step_along_lanes(k, slice.steps[i]);
    return position_behind_slice(&slice, position);
}

static Expr compute(Reader *reader, Value v, Shape position, Lanes lanes)
{
    if (primitive_class(v->primitive) == VIEW)
        return read(reader, v->operands[0], position_in_operand(reader->k, v, position, lanes),
                    lanes);
    if (v->primitive == T_ELEMENTWISE)
        return apply(reader, v, position, lanes);
    if (v->primitive == T_GATHER)
        return (t_is_lookup(v) ? look_up : gather)(reader, v, position, lanes);
    ASSERT(v->primitive == T_IOTA || v->primitive == T_DIMS);
    Builder *b = reader->k->b;
    if (v->primitive == T_IOTA && position_varies(position, lanes) &&
        is_contiguous(position.dims[0], lanes))
        return k_add(b, dim_as_element(b, dim_sub(position.dims[0], lanes.lane), v->type),
                     lane_numbers(b, v->type, lanes.count));
    if (position_varies(position, lanes))
        return compute_by_lane(reader, v, position, lanes);
    return v->primitive == T_IOTA ? dim_as_element(b, position.dims[0], v->type)
                                  : choose_dim(b, v, position);
}

static Expr read_shared_bytes(Reader *reader, Value v, Shape position, Lanes lanes)
{
    Builder *b = reader->k->b;
    int axis, bits = type_bits(v->type);
    Value bytes = weights_as_shared_bytes(reader->k->group->graph, v, &axis);
    Dim along = position.dims[axis], sharing = dim(CHAR_BIT / bits);
    Expr shifts[MAX_LANES] = {0};
    for (int i = 0; i < lanes.count; i++)
        shifts[i] = dim_as_element(
            b, dim_scale(dim_mod(lanes_pick(lanes, along, i), sharing), bits), TYPE_I32);
    Expr byte = read(reader, bytes, shape_with(position, axis, dim_div(along, sharing)), lanes);
    Expr shift = lanes_vary(lanes, along) ? k_vector(b, shifts, lanes.count) : shifts[0];
    return math_from_storage(b, v->type, k_binary(b, K_SHIFT_RIGHT, byte, shift));
}

static Expr read(Reader *reader, Value v, Shape position, Lanes lanes)
{
    Kernel *k = reader->k;
    const Grouping *grouping = &k->lowering->grouping;
    Scalar scalar;
    if (v == k->group->anchor)
        return reader->anchor_elements;
    /* Only code that never runs reads an empty tensor. */
    if (dim_is(shape_count(v->shape), 0))
        return math_constant(k->b, v->type, scalar_of(v->type, 0));
    if (t_as_scalar(v, &scalar))
        return math_constant(k->b, v->type, scalar);
    for (int i = 0; i < k->preloads.count; i++)
        if (k->preloads.items[i].value == v && shape_equal(k->preloads.items[i].position, position))
            return k->preloads.items[i].elements;

    if (grouping_is_member(grouping, k->group, v)) {
        if (!map_get(&reader->members, v))
            map_put(&reader->members, v, compute(reader, v, position, lanes));
        return map_get(&reader->members, v);
    }
    if (weights_share_bytes(v) && v->primitive != T_BROADCAST)
        return read_shared_bytes(reader, v, position, lanes);
    if (grouping_place(grouping, v) || (v->is_known && v->primitive != T_BROADCAST)) {
        Place place = lowering_place(k->lowering, k->group->graph, v);
        return load(k, &place, position, lanes, reader->is_in_strip);
    }
    return compute(reader, v, position, lanes);
}

Expr kernel_read(Kernel *k, Value v, Shape position, Lanes lanes)
{
    Reader reader = {k, NULL, {.arena = k_arena(k->b)}, k->strip && k->strip->reads_own_lines};
    return read(&reader, v, position, lanes);
}

bool kernel_reads_scattered(Kernel *k, Value v, Shape position, Lanes lanes)
{
    int before = k->scattered_count;
    kernel_read(k, v, position, lanes);
    return k->scattered_count > before;
}

Expr kernel_read_centered(Kernel *k, int number, Shape position, Lanes lanes)
{
    Value factor = k->anchor->operands[number];
    Expr elements = kernel_read(k, factor, broadcast_position(factor, position), lanes);
    if (!is_integer_product(k->anchor))
        return elements;
    Value zero = k->anchor->operands[number + 2];
    return k_sub(k->b, elements, kernel_read(k, zero, broadcast_position(zero, position), lanes));
}

Expr kernel_read_words(Kernel *k, Value stored, Dim index, int lanes)
{
    Place place = lowering_place(k->lowering, k->group->graph, stored);
    return k_load_words(k->b, buffer_of(k, place.storage), dim_add(place.start, index), lanes);
}

Expr kernel_read_bytes(Kernel *k, Value v, Shape position, Lanes bytes)
{
    const Place *place = grouping_place(&k->lowering->grouping, v);
    if (!place)
        return v->is_known || primitive_class(v->primitive) != VIEW
                   ? NULL
                   : kernel_read_bytes(k, v->operands[0], t_position_in_operand(v, position),
                                       bytes);
    Dim index = index_at(k, place, position, k->strip && k->strip->reads_own_lines);
    if (!is_contiguous(index, bytes))
        return NULL;
    return k_load_words(k->b, buffer_at(k, place), dim_sub(index, bytes.lane),
                        bytes.count / (int)sizeof(int32_t));
}

void kernel_prefetch(Kernel *k, Value stored, Dim index)
{
    Place place = lowering_place(k->lowering, k->group->graph, stored);
    if (k->target->has_prefetch)
        k_prefetch(k->b, buffer_of(k, place.storage), dim_add(place.start, index));
}

void kernel_prefetch_at(Kernel *k, Value v, Shape position)
{
    const Place *place = grouping_place(&k->lowering->grouping, v);
    if (place && k->target->has_prefetch)
        k_prefetch(k->b, buffer_of(k, place->storage), place_index(place, position));
    else if (!place && primitive_class(v->primitive) == VIEW)
        kernel_prefetch_at(k, v->operands[0], t_position_in_operand(v, position));
}

static Shape position_in_root(const Kernel *k, Shape position)
{
    if (k->strip) {
        position.dims[0] = k->strip->image;
        position.dims[1] = dim_add(k->strip->first, position.dims[1]);
    }
    for (int i = 0; i < k->group->route.count; i++) {
        Value view = k->group->route.items[i];
        position = view->primitive == T_TRANSPOSE
                       ? shape_permute(position, view->attributes.permutation)
                       : shape_reposition(view->operands[0]->shape, view->shape, position);
    }
    return position;
}

Expr kernel_epilogue(Kernel *k, Shape position, Lanes lanes, Expr anchor_elements)
{
    Reader reader = {k, NULL, {.arena = k_arena(k->b)}, true};
    if (k->anchor)
        reader.anchor_elements = math_narrow(k->b, k->anchor->type, anchor_elements);
    Expr elements = read(&reader, k->group->root, position_in_root(k, position), lanes);
    return k_splat(k->b, elements, lanes.count);
}

void kernel_store(Kernel *k, Shape position, Lanes lanes, Expr root_elements)
{
    Builder *b = k->b;
    const Place *place = &k->group->destination;
    Buffer *buffer = buffer_at(k, place);
    Dim index = index_at(k, place, position_in_root(k, position), true);
    Expr stored = math_to_storage(b, k->group->root->type, root_elements);
    if (is_contiguous(index, lanes)) {
        lanes_store(b, buffer, index, lanes, stored);
        return;
    }
    k_let(b, &stored, "scattered", stored);
    for (int i = 0; i < lanes.count; i++)
        K_IF(b, k_dim_less(b, dim(i), lanes.active))
            k_store(b, buffer, dim_substitute(index, dim_as_symbol(lanes.lane), dim(i)),
                    k_lane(b, stored, i));
}

void kernel_write(Kernel *k, Shape position, Lanes lanes, Expr anchor_elements)
{
    kernel_store(k, position, lanes, kernel_epilogue(k, position, lanes, anchor_elements));
}

Expr kernel_read_back(Kernel *k, Shape position, Lanes lanes)
{
    ASSERT(k->anchor == k->group->root);
    return load(k, &k->group->destination, position, lanes, true);
}

int kernel_count_scattered(Kernel *k, Shape position, Lanes lanes)
{
    int before = k->scattered_count;
    Type type = (k->anchor ? k->anchor : k->group->root)->type;
    kernel_epilogue(k, position, lanes, math_constant(k->b, type, scalar_of(type, 1)));
    Dim index = place_index(&k->group->destination, position_in_root(k, position));
    return k->scattered_count - before + !is_contiguous(index, lanes);
}
