/*
 * Halving comes last, after folding and packing, so that each weight is rounded once. Every target
 * computes with the same values, those of IEEE binary16, but holds them in one of three forms:
 *
 *     f16   as they are, where a load can widen them;
 *     i16   times 2^10, which makes all of them normal and so widens in three instructions;
 *     u16   as they are, like any f16 tensor, if they are too large for that.
 */
#include "codegen/schedule/math_float.h"
#include "codegen/schedule/weights.h"

#include <math.h>
#include <string.h>

enum { SCALE_EXPONENT = 10, LEAST_ROW = 16 };

static const float largest_half = 65504;

static void choose(Lowering *lowering, Value v)
{
    /* Views of a known value are known and stored, but for broadcasts and those that vary. */
    while (primitive_class(v->primitive) == VIEW && (!v->is_known || v->primitive == T_BROADCAST))
        v = v->operands[0];
    if (v->is_known && shape_count(v->shape).constant >= LEAST_NARROWED)
        map_put(&lowering->halvable, v, v);
}

/* What is only added or multiplied saves little, and may hold coordinates or interpolation
 * weights, for which 11 bits are too few. So may a table with short rows. */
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

/* The nearest half. The sum's last place is the half's, so the addition does the rounding. */
static float round_to_half(float x)
{
    uint32_t exponent = bits_of_float(x) & 0x7f800000;
    float power;
    memcpy(&power, &exponent, sizeof power);
    float shifter = (power < 0x1p-14F ? 0x1p-14F : power) * 0x1p13F;
    float sum = fabsf(x) + shifter;
    return copysignf(sum - shifter, x);
}

/* Of a finite value that a half holds exactly. scalar_store is too slow for millions. */
static uint16_t half_bits(float x)
{
    float size = fabsf(x);
    uint32_t bits = size < 0x1p-14F ? (uint32_t)(size * 0x1p24F)
                                    : (bits_of_float(size) >> 13) - ((127 - 15) << 10);
    return (uint16_t)(bits | (bits_of_float(x) >> 16 & 0x8000));
}

/* Infinite if an element is infinite or NaN. */
static float largest_size(const float *elements, int64_t count)
{
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(elements[i]) <= largest))
            largest = isnan(elements[i]) ? INFINITY : fabsf(elements[i]);
    return largest;
}

/* Whether rounding costs more, in root mean square, than twice what it can among normal halves. */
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

/* The model's constant that contributes most to a known value. */
static Value main_constant(Value v)
{
    while (v->operand_count) {
        Value largest = v->operands[0];
        for (int i = 1; i < v->operand_count; i++)
            if (shape_count(v->operands[i]->shape).constant > shape_count(largest->shape).constant)
                largest = v->operands[i];
        v = largest;
    }
    return v;
}

static bool keep(Lowering *lowering, Value v, KeptReason reason)
{
    KeptWeights kept = {origin_string(lowering->arena, main_constant(v)->origin), reason,
                        shape_count(v->shape).constant * type_bytes(TYPE_F32)};
    LIST_PUSH(lowering->arena, &lowering->program->kept, kept);
    return false;
}

bool weights_halve(Lowering *lowering, Value v, const float *elements, Weights *weights)
{
    int64_t count = shape_count(v->shape).constant;
    float largest = largest_size(elements, count);
    if (largest > largest_half)
        return keep(lowering, v, KEPT_OVERFLOW);
    if (!map_get(&lowering->halvable, v))
        return keep(lowering, v, KEPT_MINOR);
    if (underflows(elements, count))
        return keep(lowering, v, KEPT_UNDERFLOW);

    weights->element = lowering->program->target.has_f16_loads           ? TYPE_F16
                       : ldexpf(largest, SCALE_EXPONENT) <= largest_half ? TYPE_I16
                                                                         : TYPE_U16;
    float scale = weights->element == TYPE_I16 ? 1 << SCALE_EXPONENT : 1;
    uint16_t *halves = arena_allocate(lowering->arena, (size_t)count, sizeof *halves);
    for (int64_t i = 0; i < count; i++)
        halves[i] = half_bits(round_to_half(elements[i]) * scale);
    weights->bytes = halves;
    return true;
}

/*
 * The load has extended the sign. Once in an f32's places, the half lacks only the rest of the
 * exponent's bias. It is zero or normal, so the product is spared the slow path of subnormals.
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

bool weights_are_dear(const Kernel *k, Value v)
{
    return !k->target->has_f16_loads && map_get(&k->lowering->halvable, v);
}
