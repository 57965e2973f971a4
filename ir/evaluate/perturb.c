#include "ir/evaluate/perturb.h"

#include "ir/narrow_float.h"

#include <math.h>
#include <string.h>

/* The unit roundoff: half the distance from 1 to the next number. */
static double rounding_unit(Type type)
{
    return type == TYPE_F64    ? 0x1p-53
           : type == TYPE_F16  ? 0x1p-11
           : type == TYPE_BF16 ? 0x1p-8
                               : 0x1p-24;
}

static bool may_round(Value v)
{
    ScalarOp op = v->attributes.op;
    if (!type_is_float(v->type) || type_is_narrow_float(v->type))
        return false;
    switch (v->primitive) {
    case T_ELEMENTWISE:
        return (op >= OP_SQRT && op <= OP_POW && op != OP_REM) || op == OP_DEQUANTIZE;
    case T_REDUCE:
    case T_CUMULATE:
    case T_POOL:
    case T_SCATTER:
        return op == OP_ADD || op == OP_MUL;
    case T_MATMUL:
    case T_CONV:
    case T_SOFTMAX:
    case T_NORMALIZE:
    case T_ATTENTION:
        return true;
    default:
        return false;
    }
}

static int64_t count_taps(const Window *window)
{
    int64_t count = 1;
    for (int axis = 0; axis < window->rank; axis++)
        count *= dim_typical(window->size[axis]);
    return count;
}

/* How many terms make up an element of the result. */
static int64_t count_terms(Value v, const Array *const *operands, const Array *result)
{
    const Array *x = operands[0];
    switch (v->primitive) {
    case T_REDUCE:
        return array_count(x) / array_count(result);
    case T_POOL:
        return count_taps(v->attributes.window);
    case T_CUMULATE:
        return x->extents[v->attributes.axis];
    case T_CONV:
        return array_span(operands[1], 0, operands[1]->rank - 1);
    case T_MATMUL:
    case T_NORMALIZE:
    case T_ATTENTION:
        return x->extents[x->rank - 1];
    case T_SOFTMAX:
        /* The exponential magnifies the rounding of an argument as large as 100. */
        return 256;
    default:
        return 1;
    }
}

/* The errors of n roundings add up as the square root of n. */
static double relative_error(Value v, const Array *const *operands, const Array *result)
{
    return 8 * rounding_unit(result->type) *
           sqrt(fmax((double)count_terms(v, operands, result), 4));
}

/* The root mean square of the finite elements below `limit`. */
static double root_mean_square(const Array *x, double limit)
{
    double sum = 0;
    int64_t count = array_count(x);
    for (int64_t i = 0; i < count; i++) {
        double element = scalar_load(x->type, x->elements, i).real;
        sum += fabs(element) < limit ? element * element : 0;
    }
    return sqrt(sum / (double)count);
}

/* The root mean square without outliers: elements far above the geometric mean. */
static double typical_magnitude(const Array *x)
{
    const double outlier = 64;
    int64_t exponents = 0, count = 0;
    for (int64_t i = 0, end = array_count(x); i < end; i++) {
        double element = scalar_load(x->type, x->elements, i).real;
        if (isnormal(element)) {
            exponents += ilogb(element);
            count++;
        }
    }
    return count ? root_mean_square(x, outlier * exp2((double)exponents / (double)count)) : 0;
}

/* Moves each element up or down at random. Trials come in pairs, which move every element in
 * opposite directions. A zero is taken to be exact, and no element is pushed into overflow. */
static void move(Perturber *perturber, Array *x, double relative, double absolute)
{
    int trial = perturber->perturbation.trial - 1;
    uint64_t seed = hash_integer((uint64_t)trial / 2, perturber->draws++);
    for (int64_t i = 0, count = array_count(x); i < count; i++) {
        Scalar element = scalar_load(x->type, x->elements, i);
        bool rises = (hash_integer(seed, (uint64_t)i) >> 32 ^ (uint64_t)trial) & 1;
        if (element.real == 0)
            continue;
        element.real += (rises ? 1 : -1) * (relative * fabs(element.real) + absolute);
        if (isfinite(scalar_narrow(x->type, element).real))
            scalar_store(x->type, x->elements, i, element);
    }
}

bool perturb_operand(Perturber *perturber, Value v, int number, const Array *const *operands,
                     const Array *result, Array *moved)
{
    bool is_halved = perturber->perturbation.halves_weights && operands[number]->type == TYPE_F32 &&
                     v->operands[number]->is_known && primitive_class(v->primitive) != VIEW &&
                     array_count(operands[number]) >= LEAST_NARROWED;
    bool is_summed = may_round(v) && primitive_class(v->primitive) == ANCHOR &&
                     v->primitive != T_SOFTMAX &&
                     (number == 0 || (v->primitive == T_ATTENTION && number == 2));
    if (!is_halved && !is_summed)
        return false;
    *moved = *operands[number];
    moved->elements = allocate_elements(array_count(moved), (size_t)type_bytes(moved->type));
    if (array_count(moved))
        memcpy(moved->elements, operands[number]->elements, array_bytes(moved));
    move(perturber, moved,
         is_halved ? 2 * rounding_unit(TYPE_F16) : relative_error(v, operands, result), 0);
    return true;
}

/* Whether a runtime that stores each half would round v, which is held (ir/type.h). */
static bool is_rounded_to_half(Value v)
{
    bool is_narrowed = v->attributes.op == OP_CAST && !type_is_half(v->operands[0]->type);
    return declared_type(v->type) != v->type && (may_round(v) || is_narrowed);
}

void perturb_result(Perturber *perturber, Value v, const Array *const *operands, Array *result)
{
    if (perturber->perturbation.rounds_halves && is_rounded_to_half(v))
        move(perturber, result, 2 * rounding_unit(declared_type(v->type)), 0);
    if (!may_round(v))
        return;
    double relative = relative_error(v, operands, result), absolute = 0;
    /* Winograd mixes the errors of neighbouring outputs, and GELU's error bound is absolute. */
    if (v->primitive == T_CONV)
        absolute = relative * typical_magnitude(result);
    if (v->primitive == T_ELEMENTWISE && v->attributes.op == OP_GELU)
        absolute = relative / 2;
    move(perturber, result, relative, absolute);
}
