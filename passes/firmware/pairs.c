/*
 * The sum, difference or product of two tensors of bytes. In floats it rounds four times, so near a
 * tie it follows no simple rule. But it has only 65,536 inputs. So an integer estimate is tried on
 * each, and the few that it gets wrong are listed:
 *
 *     key == 1234 ? 17 : clamp((a * x + b * y + c) >> shift)
 *
 * Scales such as 0.1 and 0.2 put thousands of inputs on a tie. Without an FPU, a table then has one
 * bit for each input, to add to an estimate that leans down.
 */
#include "ir/tensor/tensor.h"
#include "passes/firmware/firmware.h"
#include "support/integers.h"

#include <math.h>

enum { PAIRS = BYTE_VALUES * BYTE_VALUES, MOST_EXCEPTIONS = 4 };

/* result = zero + x * (x' - x_zero) + y * (y' - y_zero) + xy * their product, within the bounds. */
typedef struct Pair {
    Graph *g;
    const Formula *formula;
    const int32_t *wanted;
    Arena *arena;
    Type type;
    double x, y, xy, zeros[2], zero;
    Range bounds;
} Pair;

/* (a * x + b * y + ab * x * y + c) >> shift, of the bytes less their zero points. */
typedef struct Fit {
    int64_t a, b, ab, c;
    int shift;
} Fit;

static bool read_factor(Pair *pair, Value v, int number, double *scale)
{
    return is_op(v, OP_DEQUANTIZE) && v->operands[1] == pair->formula->leaves[number] &&
           match_number(v->operands[0], scale) &&
           match_number(v->operands[2], &pair->zeros[number]);
}

/* Reads the slopes off the formula. Relu and Clip show in its table, as the bounds. */
static bool read_slopes(Pair *pair, Value quantize)
{
    double gain = 1, number, x, y;
    Value v = quantize->operands[0];
    for (; v->operand_count == 2 && match_number(v->operands[1], &number); v = v->operands[0]) {
        if (!is_clamp(v) && !is_op(v, OP_DIV) && !is_op(v, OP_MUL))
            return false;
        gain *= is_clamp(v) ? 1 : is_op(v, OP_MUL) ? number : 1 / number;
    }
    if (!(is_op(v, OP_ADD) || is_op(v, OP_SUB) || is_op(v, OP_MUL)) ||
        !read_factor(pair, v->operands[0], 0, &x) || !read_factor(pair, v->operands[1], 1, &y))
        return false;
    if (is_op(v, OP_MUL)) {
        pair->xy = gain * x * y;
    } else {
        pair->x = gain * x;
        pair->y = is_op(v, OP_ADD) ? gain * y : -gain * y;
    }
    return match_number(quantize->operands[1], &pair->zero) &&
           fabs(pair->x) + fabs(pair->y) + fabs(pair->xy) < BYTE_VALUES;
}

/* With the most fraction bits that fit an i32. `rounding` is added before they are dropped. */
static Fit nearest_fit(const Pair *pair, double rounding)
{
    double reach = (fabs(pair->x) + fabs(pair->y) + fabs(pair->xy) * UINT8_MAX + 1) * BYTE_VALUES;
    int shift = 30 - (int)floor(log2(reach));
    double one = ldexp(1, shift);
    return (Fit){llround(pair->x * one), llround(pair->y * one), llround(pair->xy * one),
                 llround((pair->zero + rounding) * one), shift};
}

static int64_t centered_at(const Pair *pair, int number, int key)
{
    int64_t lowest = scalar_lowest(pair->formula->leaves[number]->type).integer;
    return lowest + (number ? key & UINT8_MAX : key >> 8) - (int64_t)pair->zeros[number];
}

/* The values of c with which a linear fit is right at this key. */
static Range offsets_at(const Pair *pair, Fit fit, int key)
{
    int64_t wanted = pair->wanted[key], one = (int64_t)1 << fit.shift;
    int64_t least =
        wanted * one - fit.a * centered_at(pair, 0, key) - fit.b * centered_at(pair, 1, key);
    return (Range){wanted == pair->bounds.min ? INT64_MIN : least,
                   wanted == pair->bounds.max ? INT64_MAX : least + one - 1};
}

/* Tries the fits next to a linear one. Only the keys that are near a tie can tell them apart. */
static Fit refine(const Pair *pair, Fit nearest)
{
    enum { NUDGE = 2, MARGIN = 2 * (NUDGE + 1) * BYTE_VALUES, MOST_CLOSE = 256 };
    int close[MOST_CLOSE], count = 0, best_score = -1;
    for (int key = 0; key < PAIRS; key++) {
        Range offsets = offsets_at(pair, nearest, key);
        if (offsets.min < nearest.c - MARGIN && offsets.max > nearest.c + MARGIN)
            continue;
        if (count == MOST_CLOSE)
            return nearest;
        close[count++] = key;
    }
    Fit best = nearest, fit = nearest;
    for (fit.a = nearest.a - NUDGE; fit.a <= nearest.a + NUDGE; fit.a++) {
        for (fit.b = nearest.b - NUDGE; fit.b <= nearest.b + NUDGE; fit.b++) {
            Range offsets[MOST_CLOSE];
            for (int i = 0; i < count; i++)
                offsets[i] = offsets_at(pair, fit, close[i]);
            for (int i = 0; i < count; i++) {
                fit.c =
                    larger(smaller(offsets[i].min, nearest.c + MARGIN / 3), nearest.c - MARGIN / 3);
                int score = 0;
                for (int j = 0; j < count; j++)
                    score += offsets[j].min <= fit.c && fit.c <= offsets[j].max;
                best = score > best_score ? fit : best;
                best_score = score > best_score ? score : best_score;
            }
        }
    }
    return best;
}

/* Constants wrap, as the arithmetic does. */
static Value with(Graph *g, ScalarOp op, Value x, int64_t number)
{
    return t_binary(g, op, x, t_number(g, TYPE_I32, (int32_t)number));
}

static Value widened(const Pair *pair, int number)
{
    return t_cast(pair->g, pair->formula->leaves[number], TYPE_I32);
}

static Value centered_product(const Pair *pair)
{
    Graph *g = pair->g;
    Value x = with(g, OP_SUB, widened(pair, 0), (int64_t)pair->zeros[0]);
    return t_mul(g, x, with(g, OP_SUB, widened(pair, 1), (int64_t)pair->zeros[1]));
}

/* The fit before its shift. */
static Value fixed_point(const Pair *pair, Fit fit)
{
    Graph *g = pair->g;
    if (pair->xy)
        return with(g, OP_ADD, with(g, OP_MUL, centered_product(pair), fit.ab), fit.c);
    Value x = with(g, OP_MUL, widened(pair, 0), fit.a);
    Value sum = t_add(g, x, with(g, OP_MUL, widened(pair, 1), fit.b));
    return with(g, OP_ADD, sum,
                fit.c - fit.a * (int64_t)pair->zeros[0] - fit.b * (int64_t)pair->zeros[1]);
}

static Value rounded_down(const Pair *pair, Fit fit)
{
    return with(pair->g, OP_SHIFT_RIGHT, fixed_point(pair, fit), fit.shift);
}

/* Powers of two make every step in floats exact, but for the last. */
static Value rounded_to_even(const Pair *pair)
{
    Graph *g = pair->g;
    Fit fit = nearest_fit(pair, -pair->zero);
    Value exact = fixed_point(pair, fit);
    Value parity = with(g, OP_AND, with(g, OP_SHIFT_RIGHT, exact, fit.shift), 1);
    Value raised = with(g, OP_ADD, t_add(g, exact, parity), nearest_fit(pair, 0.5).c - 1);
    return with(g, OP_SHIFT_RIGHT, raised, fit.shift);
}

static Value rescaled_product(const Pair *pair)
{
    Graph *g = pair->g;
    Value x = rescale(g, centered_product(pair), t_number(g, TYPE_F32, pair->xy));
    return x ? with(g, OP_ADD, x, (int64_t)pair->zero) : NULL;
}

/* For each key, how far the estimate falls short once it is clamped. NULL without an estimate. */
static const int32_t *errors_of(const Pair *pair, Value estimate)
{
    Formula formula = *pair->formula;
    formula.step_count = 0;
    if (!estimate || !formula_read(&formula, estimate))
        return NULL;
    int32_t *errors = formula_tabulate(&formula, scalar_apply, pair->arena);
    for (int key = 0; key < PAIRS; key++)
        errors[key] = pair->wanted[key] -
                      (int32_t)smaller(larger(errors[key], pair->bounds.min), pair->bounds.max);
    return errors;
}

static Value finish(const Pair *pair, Value estimate)
{
    return saturate(pair->g, estimate, pair->bounds.min, pair->bounds.max, pair->type);
}

static Value with_exceptions(const Pair *pair, Value estimate)
{
    Graph *g = pair->g;
    const int32_t *errors = errors_of(pair, estimate);
    for (int key = 0, count = 0; errors && key < PAIRS; key++) {
        if (!errors[key])
            continue;
        if (++count > MOST_EXCEPTIONS)
            return NULL;
        Value is_key = with(g, OP_EQUAL, formula_key(g, pair->formula), key);
        estimate = t_select(g, is_key, t_number(g, TYPE_I32, pair->wanted[key]), estimate);
    }
    return errors ? finish(pair, estimate) : NULL;
}

static Value with_table_of_bits(const Pair *pair)
{
    Graph *g = pair->g;
    Value estimate = rounded_down(pair, nearest_fit(pair, 0));
    const int32_t *errors = errors_of(pair, estimate);
    uint8_t *bits = ARENA_ARRAY(g->arena, uint8_t, PAIRS / 8);
    for (int key = 0; key < PAIRS; key++) {
        if (!errors || errors[key] < 0 || errors[key] > 1)
            return NULL;
        bits[key / 8] |= (uint8_t)(errors[key] << key % 8);
    }
    Value key = formula_key(g, pair->formula);
    Value table = t_constant(g, TYPE_U8, SHAPE(dim(PAIRS / 8)), bits);
    Value byte = t_cast(g, t_gather(g, table, with(g, OP_SHIFT_RIGHT, key, 3), 0), TYPE_I32);
    Value bit = with(g, OP_AND, t_binary(g, OP_SHIFT_RIGHT, byte, with(g, OP_AND, key, 7)), 1);
    return finish(pair, t_add(g, with(g, OP_MAX, estimate, pair->bounds.min), bit));
}

Value requantize_pair(Graph *g, const Firmware *firmware, const Formula *formula,
                      const int32_t *wanted, Arena *arena)
{
    Value quantize = formula->steps[formula->step_count - 1].v;
    Pair pair = {g, formula, wanted, arena, quantize->type, .bounds = {wanted[0], wanted[0]}};
    if (!read_slopes(&pair, quantize))
        return NULL;
    for (int key = 0; key < PAIRS; key++)
        pair.bounds =
            (Range){smaller(pair.bounds.min, wanted[key]), larger(pair.bounds.max, wanted[key])};
    Value result = with_exceptions(
        &pair, pair.xy ? rescaled_product(&pair)
                       : rounded_down(&pair, refine(&pair, nearest_fit(&pair, 0.5))));
    result = result ? result : with_exceptions(&pair, rounded_to_even(&pair));
    return result || !avoids_floats(firmware->target) ? result : with_table_of_bits(&pair);
}
