/*
 * What is quantized decides the method:
 *
 *     a function of one tensor of bytes, such as an activation    a table of 256 entries
 *     the sum, difference or product of two                       pairs.c
 *     an accumulator times a multiplier                           rescale.c
 *
 * Anything else stays as it is.
 */
#include "passes/firmware/firmware.h"

#include "ir/tensor/tensor.h"

static Value look_up(Graph *g, Value v, const Formula *formula, const int32_t *results)
{
    uint8_t *table = ARENA_ARRAY(g->arena, uint8_t, BYTE_VALUES);
    for (int key = 0; key < BYTE_VALUES; key++)
        table[key] = (uint8_t)results[key];
    return t_gather(g, t_constant(g, v->type, SHAPE(dim(BYTE_VALUES)), table),
                    formula_key(g, formula), 0);
}

/* x * sigmoid(x) has one leaf only if the sigmoid's lookup is seen through, so that is tried first.
 */
static Value requantize_bytes(Graph *g, const Firmware *firmware, Value v)
{
    Formula formula = {.enters_lookups = true};
    if (!formula_read(&formula, v) || formula.leaf_count > 1) {
        formula = (Formula){0};
        if (!formula_read(&formula, v))
            return NULL;
    }
    Arena *arena = arena_create();
    const int32_t *results = formula_tabulate(&formula, firmware->arithmetic, arena);
    Value result = formula.leaf_count == 1 ? look_up(g, v, &formula, results)
                   : formula.leaf_count == 2
                       ? requantize_pair(g, firmware, &formula, results, arena)
                       : NULL;
    arena_destroy(arena);
    return result ? t_broadcast(g, result, v->shape) : NULL;
}

/* Vectors without floats would leave a whole product to scalars. */
bool avoids_floats(const Target *target)
{
    return target->lacks_fpu || (target->lanes > 1 && !(target->vector_types >> TYPE_F32 & 1));
}

static Value requantize(Rewriter *r, Value v)
{
    const Firmware *firmware = r->context;
    Scalar zero;
    if (!is_op(v, OP_QUANTIZE) || v->is_known || type_bits(v->type) != 8 ||
        !t_as_scalar(v->operands[1], &zero))
        return v;
    Value result = requantize_bytes(r->g, firmware, v);
    result = result ? result : requantize_sum(r->g, firmware->target, v);
    return result ? result : v;
}

Graph *prepare_for_firmware(const Graph *g, const Target *target, Arithmetic arithmetic)
{
    Graph *prepared = rewrite_with(g, requantize, &(Firmware){target, arithmetic});
    if (prepared)
        spell_out_shifts(prepared);
    return prepared;
}
