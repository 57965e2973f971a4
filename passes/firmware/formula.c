/* Elementwise functions of bytes, which have few enough inputs to try them all. */
#include "passes/firmware/firmware.h"

#include "ir/tensor/tensor.h"

static int leaf_number(const Formula *formula, Value v)
{
    for (int i = 0; i < formula->leaf_count; i++)
        if (formula->leaves[i] == v)
            return i;
    return -1;
}

static bool add_leaf(Formula *formula, Value v)
{
    if (leaf_number(formula, v) >= 0)
        return true;
    if (formula->leaf_count == COUNT_OF(formula->leaves))
        return false;
    formula->leaves[formula->leaf_count++] = v;
    return true;
}

/* The number of v's step, or -1. */
static int add_step(Formula *formula, Value v, int depth)
{
    for (int i = 0; i < formula->step_count; i++)
        if (formula->steps[i].v == v)
            return i;
    Scalar scalar;
    bool is_lookup = t_is_lookup(v) && formula->enters_lookups;
    bool is_leaf = depth && !is_lookup && type_is_integer(v->type) && type_bits(v->type) == 8;
    FormulaStep step = {v, .computes = !t_as_scalar(v, &scalar) && !is_leaf};
    if (step.computes ? depth == MAX_FORMULA_STEPS || (v->primitive != T_ELEMENTWISE && !is_lookup)
                      : !t_as_scalar(v, &scalar) && !add_leaf(formula, v))
        return -1;
    for (int i = is_lookup; step.computes && i < v->operand_count; i++)
        if ((step.operands[i] = add_step(formula, v->operands[i], depth + 1)) < 0)
            return -1;
    if (formula->step_count == MAX_FORMULA_STEPS)
        return -1;
    formula->steps[formula->step_count] = step;
    return formula->step_count++;
}

bool formula_read(Formula *formula, Value v)
{
    return add_step(formula, v, 0) >= 0;
}

int formula_key_count(const Formula *formula)
{
    return 1 << 8 * formula->leaf_count;
}

Value formula_key(Graph *g, const Formula *formula)
{
    Value key = NULL;
    double lowest = 0;
    for (int i = 0; i < formula->leaf_count; i++) {
        Value leaf = formula->leaves[i], wide = t_cast(g, leaf, TYPE_I32);
        key = key ? t_add(g, t_mul(g, key, t_number(g, TYPE_I32, BYTE_VALUES)), wide) : wide;
        lowest = lowest * BYTE_VALUES + (double)scalar_lowest(leaf->type).integer;
    }
    return t_sub(g, key, t_number(g, TYPE_I32, lowest));
}

static Scalar compute(const FormulaStep *step, const Scalar *values, Arithmetic arithmetic)
{
    Value v = step->v;
    Scalar operands[3] = {0};
    for (int i = 0; i < v->operand_count; i++)
        operands[i] = values[step->operands[i]];
    if (v->primitive == T_GATHER)
        return scalar_load(v->type, v->operands[0]->attributes.elements, operands[1].integer);
    return arithmetic(v->attributes.op, v->operands[v->operand_count - 1]->type, v->type, operands);
}

int32_t *formula_tabulate(const Formula *formula, Arithmetic arithmetic, Arena *arena)
{
    int32_t *results = ARENA_ARRAY(arena, int32_t, formula_key_count(formula));
    Scalar values[MAX_FORMULA_STEPS] = {0};
    for (int i = 0; i < formula->step_count; i++)
        t_as_scalar(formula->steps[i].v, &values[i]);
    for (int key = 0; key < formula_key_count(formula); key++) {
        for (int i = 0; i < formula->step_count; i++) {
            const FormulaStep *step = &formula->steps[i];
            int leaf = leaf_number(formula, step->v);
            if (step->computes)
                values[i] = compute(step, values, arithmetic);
            else if (leaf >= 0)
                values[i].integer = scalar_lowest(step->v->type).integer +
                                    (key >> 8 * (formula->leaf_count - 1 - leaf) & UINT8_MAX);
        }
        results[key] = (int32_t)values[formula->step_count - 1].integer;
    }
    return results;
}
