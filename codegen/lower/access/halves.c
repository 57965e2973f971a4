/*
 * Weights are stored as halves where the model has them so, which loses nothing, and where
 * --weights f16 asks for it. That comes last, after folding and packing, so that each weight is
 * rounded at most once. Every target computes with the same values. It stores bf16 as they are,
 * and f16 in one of three forms:
 *
 *     f16   as they are, where a load can widen them;
 *     i16   times 2^10, which makes all of them normal and so widens in three instructions;
 *     u16   as they are, like any f16 tensor, if they are too large for that, or if a CPU whose
 *           loads widen them shares them.
 */
#include "codegen/lower/access/weights.h"
#include "codegen/math/float.h"
#include "ir/evaluate/pieces.h"
#include "ir/tensor/tensor.h"
#include "support/integers.h"

#include <math.h>
#include <string.h>

enum { SCALE_EXPONENT = 10 };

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

static bool is_exactly(Type type, float x)
{
    if (type == TYPE_BF16)
        return (uint16_t)bits_of_float(x) == 0;
    return !isfinite(x) || (fabsf(x) <= largest_half && round_to_half(x) == x);
}

/* What decides how some weights are stored. */
typedef struct Survey {
    Type exact;           /* The model's half, if it holds every element; otherwise f32 */
    float largest;        /* Magnitude; infinite if there is a NaN */
    double signal, noise; /* The sums of the squares of the elements, and of their errors in f16 */
} Survey;

static bool survey_elements(const void *bytes, int64_t count, void *context)
{
    Survey s = *(Survey *)context;
    const float *elements = bytes;
    for (int64_t i = 0; i < count / (int64_t)sizeof *elements; i++) {
        double x = elements[i], error = x - round_to_half(elements[i]);
        if (s.exact != TYPE_F32 && !is_exactly(s.exact, elements[i]))
            s.exact = TYPE_F32;
        if (!(fabs(x) <= s.largest))
            s.largest = isnan(x) ? INFINITY : fabsf(elements[i]);
        s.signal += x * x;
        s.noise += error * error;
    }
    *(Survey *)context = s;
    return true;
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

static bool may_round(Lowering *lowering, Value v, const Survey *survey)
{
    if (!lowering->program->target.halves_weights)
        return false;
    if (survey->largest > largest_half)
        return keep(lowering, v, KEPT_OVERFLOW);
    if (!map_get(&lowering->halvable, v))
        return keep(lowering, v, KEPT_MINOR);
    /* The RMS error of rounding may be twice the worst case for normal halves. */
    return survey->noise <= survey->signal * 0x1p-20 || keep(lowering, v, KEPT_UNDERFLOW);
}

/* Views and packing keep a model's halves as they are, but arithmetic on them may not. */
static bool only_moves_halves(Value v)
{
    while (primitive_class(v->primitive) == VIEW ||
           (v->primitive == T_PAD && t_is_number(v->operands[1], 0)))
        v = v->operands[0];
    return v->primitive == T_ELEMENTWISE && v->attributes.op == OP_CAST &&
           type_is_half(v->operands[0]->type);
}

Type weights_stored_type(Lowering *lowering, const Graph *g, Value v, Type *element)
{
    const Target *target = &lowering->program->target;
    Survey survey = {t_source_type(v)};
    *element = storage_type(v->type);
    if (v->type != TYPE_F32 || (survey.exact == TYPE_F32 && !target->halves_weights))
        return v->type;
    bool may_scale = survey.exact == TYPE_F16 && !target->has_f16_loads;
    if (survey.exact == TYPE_F32 || may_scale || !only_moves_halves(v))
        evaluate_in_pieces(g, v, 0, constant_count(v->shape) * type_bytes(TYPE_F32),
                           survey_elements, &survey);
    if (survey.exact == TYPE_F32 && !may_round(lowering, v, &survey))
        return TYPE_F32;

    Type type = survey.exact == TYPE_BF16 ? TYPE_BF16 : TYPE_F16;
    bool fits_scaled = ldexpf(survey.largest, SCALE_EXPONENT) <= largest_half;
    *element = type == TYPE_BF16       ? TYPE_U16
               : target->has_f16_loads ? TYPE_F16
               : fits_scaled           ? TYPE_I16
                                       : TYPE_U16;
    return type;
}

typedef struct Narrower {
    const StoredWeights *stored;
    TakeBytes take;
    void *context;
} Narrower;

static bool narrow_elements(const void *bytes, int64_t count, void *context)
{
    const Narrower *narrower = context;
    Type type = narrower->stored->type;
    float scale = narrower->stored->weights.element == TYPE_I16 ? 1 << SCALE_EXPONENT : 1;
    const float *x = bytes, *end = x + count / (int64_t)sizeof *x;
    uint16_t halves[1 << 14];
    for (int64_t length; x < end; x += length) {
        length = smaller(end - x, COUNT_OF(halves));
        for (int64_t i = 0; i < length; i++)
            halves[i] = type == TYPE_BF16 ? (uint16_t)(bits_of_float(x[i]) >> 16)
                        : isfinite(x[i])  ? half_bits(round_to_half(x[i]) * scale)
                                          : (uint16_t)narrow_float_encode(type, x[i]);
        if (!narrower->take(halves, length * (int64_t)sizeof *halves, narrower->context))
            return false;
    }
    return true;
}

void weights_produce_halves(const Graph *g, Value v, const StoredWeights *stored, int64_t begin,
                            int64_t end, TakeBytes take, void *context)
{
    ASSERT(begin % 2 == 0 && end % 2 == 0);
    evaluate_in_pieces(g, v, 2 * begin, 2 * end, narrow_elements,
                       &(Narrower){stored, take, context});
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
