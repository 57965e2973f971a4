#include "codegen/lower/access/lanes.h"

#include "support/diagnostic.h"

Lanes lanes_at(Builder *b, Dim first, int count, Dim active)
{
    Dim lane = dim_index(k_symbols(b), "lane", dim_is_constant(active) ? active : dim(count));
    return (Lanes){dim_is(lane, 0) ? 1 : count, active, lane, dim_add(first, lane)};
}

Dim lanes_first(Lanes lanes)
{
    return dim_sub(lanes.index, lanes.lane);
}

bool lanes_vary(Lanes lanes, Dim value)
{
    return lanes.count > 1 && dim_mentions(value, dim_as_symbol(lanes.lane));
}

Dim lanes_pick(Lanes lanes, Dim value, int lane)
{
    if (lanes.count == 1)
        return value;
    Dim last = dim_max(dim_offset(lanes.active, -1), dim(0));
    return dim_substitute(value, dim_as_symbol(lanes.lane), dim_min(dim(lane), last));
}

bool position_varies(Shape position, Lanes lanes)
{
    for (int i = 0; i < position.rank; i++)
        if (lanes_vary(lanes, position.dims[i]))
            return true;
    return false;
}

Shape position_at_lane(Shape position, Lanes lanes, int lane)
{
    for (int i = 0; i < position.rank; i++)
        position.dims[i] = lanes_pick(lanes, position.dims[i], lane);
    return position;
}

Expr lane_numbers(Builder *b, Type type, int count)
{
    Expr numbers[MAX_LANES];
    for (int i = 0; i < count; i++)
        numbers[i] = k_integer(b, type, i);
    return k_vector(b, numbers, count);
}

Expr lanes_mask(Builder *b, Lanes lanes, Expr value, Expr otherwise)
{
    if (lanes.count == 1 || dim_is(lanes.active, lanes.count))
        return value;
    Expr active = k_convert(b, k_dim(b, lanes.active), TYPE_I32);
    Expr is_active = k_binary(b, K_LESS, lane_numbers(b, TYPE_I32, lanes.count), active);
    return k_select(b, is_active, value, otherwise);
}

Expr lanes_half(Builder *b, Expr vector, int half)
{
    uint8_t picks[MAX_LANES];
    int count = vector->type.lanes / 2;
    for (int i = 0; i < count; i++)
        picks[i] = (uint8_t)(half * count + i);
    return k_shuffle(b, vector, NULL, picks, count);
}

Expr lanes_fold(Builder *b, KernelOp op, Expr vector)
{
    while (vector->type.lanes > 1) {
        Expr low = lanes_half(b, vector, 0);
        vector = k_binary(b, op, low, lanes_half(b, vector, 1));
    }
    return vector;
}

Expr lanes_any(Builder *b, Expr truths)
{
    if (truths->type.lanes == 1)
        return truths;
    return k_convert(b, lanes_fold(b, K_OR, k_convert(b, truths, TYPE_I32)), TYPE_BOOL);
}

Expr lanes_load(Builder *b, const Buffer *buffer, Dim index, Lanes lanes)
{
    if (lanes.count == 1)
        return k_load(b, buffer, index, 1);
    return k_load_partial(b, buffer, dim_sub(index, lanes.lane), lanes.count, lanes.active);
}

void lanes_store(Builder *b, Buffer *buffer, Dim index, Lanes lanes, Expr value)
{
    if (lanes.count == 1)
        k_store(b, buffer, index, value);
    else
        k_store_partial(b, buffer, dim_sub(index, lanes.lane), k_splat(b, value, lanes.count),
                        lanes.active);
}

int lanes_for(Dim extent, int most)
{
    int64_t longest = dim_range(extent).max;
    while (most > 1 && most / 2 >= longest)
        most /= 2;
    return most;
}

VectorRun vector_run(Dim extent, int count, bool is_remainder)
{
    Dim whole = dim_div(extent, dim(count)), rest = dim_mod(extent, dim(count));
    if (is_remainder)
        return (VectorRun){dim_scale(whole, count), dim_min(rest, dim(1)), rest};
    return (VectorRun){dim(0), whole, dim(count)};
}
