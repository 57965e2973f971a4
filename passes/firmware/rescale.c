/* quantize(f32(sum) * multiplier): rounded by OP_RESCALE or by the FPU, and clamped in integers. */
#include "ir/evaluate/evaluate.h"
#include "ir/tensor/tensor.h"
#include "passes/firmware/firmware.h"
#include "support/integers.h"

#include <math.h>

/* Past this, any zero point leaves a result saturated. */
enum { FARTHEST = UINT8_MAX, MOST_SHIFT = 31, LEAST_BITS = 25 };

/* The least shift with which the multiplier's integer fits an i32. */
static int least_shift(float multiplier)
{
    int exponent;
    frexpf(multiplier, &exponent);
    return multiplier ? (int)larger(exponent + RESCALE_BITS - MOST_SHIFT, 0) : 0;
}

/* Whether the two round every i32 alike. Both are monotone, so it is enough to try each step. */
static bool have_same_steps(float multiplier, float other)
{
    for (int step = 0; step <= FARTHEST; step++) {
        int64_t low = 0, high = (int64_t)INT32_MAX + 1;
        while (low < high) {
            int64_t middle = (low + high + 1) / 2;
            if (nearbyintf((float)middle * multiplier) <= (float)step)
                low = middle;
            else
                high = middle - 1;
        }
        if (nearbyintf((float)low * other) > (float)step)
            return false;
        if (low > INT32_MAX)
            break;
        if (nearbyintf((float)(low + 1) * other) <= (float)step)
            return false;
    }
    return true;
}

/*
 * One shift serves all channels unless their multipliers are far apart. A dead channel's may be too
 * small for an integer to hold its digits. It is then rounded, if that moves no step.
 */
Value rescale(Graph *g, Value x, Value multiplier)
{
    if (!is_known_between(g, multiplier, -0x1p-150, 0x1p14))
        return NULL;
    int64_t count = constant_count(multiplier->shape), most = 0, least = MOST_SHIFT;
    float *reals = ARENA_ARRAY(g->arena, float, count);
    int32_t *integers = ARENA_ARRAY(g->arena, int32_t, count);
    int8_t *shifts = ARENA_ARRAY(g->arena, int8_t, count);
    evaluate_known(g, multiplier, reals);
    for (int64_t i = 0; i < count; i++) {
        most = larger(most, least_shift(reals[i]));
        least = smaller(least, least_shift(reals[i]));
    }
    bool shares_shift = least > 0 && most - least <= MOST_SHIFT - LEAST_BITS;
    for (int64_t i = 0; i < count; i++) {
        shifts[i] = (int8_t)(shares_shift ? most : least_shift(reals[i]));
        integers[i] = (int32_t)nearbyintf(ldexpf(reals[i], RESCALE_BITS - shifts[i]));
        float taken = ldexpf((float)integers[i], shifts[i] - RESCALE_BITS);
        if (taken != reals[i] && !have_same_steps(reals[i], taken))
            return NULL;
    }
    Value shift = t_cast(g, t_constant(g, TYPE_I8, multiplier->shape, shifts), TYPE_I32);
    return t_elementwise(g, OP_RESCALE, TYPE_I32,
                         (Value[]){x, t_constant(g, TYPE_I32, multiplier->shape, integers), shift});
}

Value saturate(Graph *g, Value x, int64_t least, int64_t most, Type type)
{
    x = t_binary(g, OP_MAX, x, t_number(g, TYPE_I32, (double)least));
    return t_cast(g, t_binary(g, OP_MIN, x, t_number(g, TYPE_I32, (double)most)), type);
}

/* Rounding is monotone, so a bound on the reals is a bound on their integers. */
static Value rounded(Graph *g, const Target *target, Value real, Range *bounds)
{
    double bound;
    if (is_clamp(real) && match_number(real->operands[1], &bound) && !isnan(bound)) {
        Value x = rounded(g, target, real->operands[0], bounds);
        int64_t limit = (int64_t)nearbyint(fmax(fmin(bound, FARTHEST), -FARTHEST));
        int64_t (*pick)(int64_t, int64_t) = is_op(real, OP_MIN) ? smaller : larger;
        *bounds = (Range){pick(bounds->min, limit), pick(bounds->max, limit)};
        return x;
    }
    if (primitive_class(real->primitive) == VIEW) {
        Value x = rounded(g, target, real->operands[0], bounds);
        Node like = *real;
        like.type = TYPE_I32;
        return x ? t_rebuild(g, &like, &x) : NULL;
    }
    Value multiplier = is_op(real, OP_MUL) ? real->operands[1] : t_number(g, TYPE_F32, 1);
    Value sum = is_op(real, OP_MUL) ? real->operands[0] : real;
    if (!is_op(sum, OP_CAST) || sum->operands[0]->type != TYPE_I32)
        return NULL;
    if (avoids_floats(target))
        return rescale(g, sum->operands[0], multiplier);
    /* The product is no NaN, and leaves room in an i32 for the zero point. */
    return target->has_nearest && is_known_between(g, multiplier, -0.5, 0.5)
               ? t_quantize(g, real, t_number(g, TYPE_I32, 0))
               : NULL;
}

Value requantize_sum(Graph *g, const Target *target, Value v)
{
    Range bounds = {-FARTHEST, FARTHEST};
    Value x = rounded(g, target, v->operands[0], &bounds);
    if (!x)
        return NULL;
    Scalar zero;
    t_as_scalar(v->operands[1], &zero);
    int64_t lowest = scalar_lowest(v->type).integer, highest = scalar_highest(v->type).integer;
    return saturate(g, t_add(g, x, t_cast(g, v->operands[1], TYPE_I32)),
                    smaller(larger(bounds.min + zero.integer, lowest), highest),
                    larger(smaller(bounds.max + zero.integer, highest), lowest), v->type);
}
