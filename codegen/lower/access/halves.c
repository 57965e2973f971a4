/*
 * Weights are stored as halves where the model has them so, which loses nothing, and where
 * --weights f16 asks for it. That comes last, after folding and packing, so that each weight is
 * rounded at most once. Every target computes with the same values. It stores bf16 as they are,
 * and f16 in one of three forms:
 *
 *     f16   as they are, where a load can widen them;
 *     i16   times 2^10, which makes all of them normal and so widens in three instructions;
 *     u16   as they are, like any f16 tensor, if they are too large for that.
 */
#include "codegen/lower/access/weights.h"
#include "codegen/math/float.h"
#include "ir/tensor/tensor.h"

#include <math.h>
#include <string.h>

enum { SCALE_EXPONENT = 10, LEAST_ROW = 16 };

static const float largest_half = 65504;

static void choose(Lowering *lowering, Value v)
{
    /* Looks through the views that are not stored themselves: broadcasts, and dynamic ones. */
    while (primitive_class(v->primitive) == VIEW && (!v->is_known || v->primitive == T_BROADCAST))
        v = v->operands[0];
    if (v->is_known && shape_count(v->shape).constant >= LEAST_NARROWED)
        map_put(&lowering->halvable, v, v);
}

/*
 * Operands of elementwise operators stay f32: halving them saves little, and they may hold
 * coordinates or interpolation weights, for which 11 bits are too few. The same goes for a Gather's
 * table with short rows.
 */
void weights_choose(Lowering *lowering, const Graph *g)
{
    Values order = graph_order(g, g->arena);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        if (v->primitive == T_LOOP)
            weights_choose(lowering, v->attributes.loop->body);
        if (v->primitive == T_MATMUL || v->primitive == T_CONV) {
            choose(lowering, v->operands[0]);
            choose(lowering, v->operands[1]);
        }
        if (v->primitive != T_GATHER)
            continue;
        Shape table = v->operands[0]->shape;
        Dim row = shape_count(shape_part(table, v->attributes.axis + 1, table.rank));
        if (dim_proves_at_most(dim(LEAST_ROW), row))
            choose(lowering, v->operands[0]);
    }
}

void weights_inherit(Lowering *lowering, Value packed, Value source)
{
    if (map_get(&lowering->halvable, source))
        map_put(&lowering->halvable, packed, packed);
}

static uint32_t bits_of_float(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* Rounds to the nearest f16, by adding a magic number whose ulp is that of x as an f16. */
static float round_to_half(float x)
{
    uint32_t exponent = bits_of_float(x) & 0x7f800000;
    float power;
    memcpy(&power, &exponent, sizeof power);
    float shifter = (power < 0x1p-14F ? 0x1p-14F : power) * 0x1p13F;
    float sum = fabsf(x) + shifter;
    return copysignf(sum - shifter, x);
}

/* The f16 bits of a finite value that f16 holds exactly. scalar_store is too slow for millions. */
static uint16_t half_bits(float x)
{
    float magnitude = fabsf(x);
    uint32_t bits = magnitude < 0x1p-14F ? (uint32_t)(magnitude * 0x1p24F)
                                         : (bits_of_float(magnitude) >> 13) - ((127 - 15) << 10);
    return (uint16_t)(bits | (bits_of_float(x) >> 16 & 0x8000));
}

/* Infinite if an element is infinite or NaN. */
static float largest_magnitude(const float *elements, int64_t count)
{
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(elements[i]) <= largest))
            largest = isnan(elements[i]) ? INFINITY : fabsf(elements[i]);
    return largest;
}

/* Whether the RMS error of rounding to f16 is over twice the worst case for normal halves. */
static bool underflows(const float *elements, int64_t count)
{
    double signal = 0, noise = 0;
    for (int64_t i = 0; i < count; i++) {
        double x = elements[i], error = x - round_to_half(elements[i]);
        signal += x * x;
        noise += error * error;
    }
    return noise > signal * 0x1p-20;
}

/* Records why --weights f16 leaves v in f32. */
static bool keep(Lowering *lowering, Value v, KeptReason reason)
{
    Value constant = v;
    while (constant->operand_count)
        constant = t_main_operand(constant);
    KeptWeights kept = {origin_string(lowering->arena, constant->origin), reason,
                        shape_count(v->shape).constant * type_bytes(TYPE_F32)};
    LIST_PUSH(lowering->arena, &lowering->program->kept, kept);
    return false;
}

static bool may_round(Lowering *lowering, Value v, const float *elements, int64_t count)
{
    if (!lowering->program->target.halves_weights)
        return false;
    if (largest_magnitude(elements, count) > largest_half)
        return keep(lowering, v, KEPT_OVERFLOW);
    if (!map_get(&lowering->halvable, v))
        return keep(lowering, v, KEPT_MINOR);
    return !underflows(elements, count) || keep(lowering, v, KEPT_UNDERFLOW);
}

static bool is_exactly(Type type, float x)
{
    if (type == TYPE_BF16)
        return (uint16_t)bits_of_float(x) == 0;
    return !isfinite(x) || (fabsf(x) <= largest_half && round_to_half(x) == x);
}

/* Views and packing keep a model's halves as they are, but arithmetic on them may not. */
static bool are_halves(Type type, const float *elements, int64_t count)
{
    bool all = type_is_half(type);
    for (int64_t i = 0; all && i < count; i++)
        all = is_exactly(type, elements[i]);
    return all;
}

static Type element_for(const Target *target, Type type, const float *elements, int64_t count)
{
    if (type == TYPE_BF16)
        return TYPE_U16;
    if (target->has_f16_loads)
        return TYPE_F16;
    bool fits_scaled = ldexpf(largest_magnitude(elements, count), SCALE_EXPONENT) <= largest_half;
    return fits_scaled ? TYPE_I16 : TYPE_U16;
}

Type weights_halve(Lowering *lowering, Value v, const float *elements, Weights *weights)
{
    int64_t count = shape_count(v->shape).constant;
    Type type = t_source_type(v);
    if (!are_halves(type, elements, count))
        type = may_round(lowering, v, elements, count) ? TYPE_F16 : TYPE_F32;
    if (type == TYPE_F32)
        return type;

    weights->element = element_for(&lowering->program->target, type, elements, count);
    float scale = weights->element == TYPE_I16 ? 1 << SCALE_EXPONENT : 1;
    uint16_t *halves = arena_allocate(lowering->arena, (size_t)count, sizeof *halves);
    for (int64_t i = 0; i < count; i++)
        halves[i] = type == TYPE_BF16       ? (uint16_t)(bits_of_float(elements[i]) >> 16)
                    : isfinite(elements[i]) ? half_bits(round_to_half(elements[i]) * scale)
                                            : (uint16_t)narrow_float_encode(type, elements[i]);
    weights->bytes = halves;
    return type;
}

/*
 * Widens an f16 that was stored times 2^10 and loaded with sign extension. A shift and a mask put
 * its fields where an f32 has them, and a multiplication corrects the exponent's bias and the
 * scale. The value is zero or normal, so that multiplication avoids the slow path for subnormals.
 */
static Expr widen_scaled(Builder *b, Expr bits)
{
    const int64_t spare_exponent_bits = 0x70000000;
    bits = with_integer(b, K_AND, with_integer(b, K_SHIFT_LEFT, bits, 13), ~spare_exponent_bits);
    return with_real(b, K_MUL, k_bitcast(b, bits, TYPE_F32), ldexp(1, 127 - 15 - SCALE_EXPONENT));
}

Expr weights_widen(Builder *b, const Buffer *buffer, Type type, Expr loaded)
{
    if (buffer->element == TYPE_F16)
        return loaded;
    if (type == TYPE_F16 && buffer->element == TYPE_I16)
        return widen_scaled(b, loaded);
    return math_from_storage(b, type, loaded);
}

bool weights_need_decoding(const Kernel *k, Value v)
{
    /* A bf16 takes only a shift, but that competes with the multiply-adds of a tile. */
    if (t_source_type(v) == TYPE_BF16)
        return true;
    return !k->target->has_f16_loads &&
           (t_source_type(v) == TYPE_F16 || map_get(&k->lowering->halvable, v));
}
