/* Facts about sizes: the checks and definitions that become a graph's effects. */
#include "ir/tensor_internal.h"
#include "support/integers.h"

static void add_check(Graph *g, EffectKind kind, Dim left, Dim right, const char *what)
{
    for (int i = 0; i < g->effects.count; i++) {
        const Effect *effect = &g->effects.items[i];
        bool same = dim_equal(effect->left, left) && dim_equal(effect->right, right);
        bool mirrored = dim_equal(effect->left, right) && dim_equal(effect->right, left);
        if (effect->kind == EFFECT_EQUAL ? same || mirrored : effect->kind == kind && same)
            return;
    }
    Effect check = {kind, left, right, NULL, arena_string(g->arena, what), g->origin};
    LIST_PUSH(g->arena, &g->effects, check);
}

/* Older symbols count as simpler, so that all the extents which must agree settle on one. */
static int64_t complexity(Dim a)
{
    enum { SYMBOL = 1 << 20, OPERATION = 4 * SYMBOL };
    int64_t total = a.sum && a.constant ? SYMBOL : 0;
    for (int i = 0; i < dim_term_count(a); i++) {
        const Term *term = &a.sum->terms[i];
        total += term->coefficient == 1 ? 0 : SYMBOL;
        for (int j = 0; j < term->factor_count; j++)
            total +=
                term->factors[j]->kind == ATOM_SYMBOL ? SYMBOL + term->factors[j]->id : OPERATION;
    }
    return total;
}

Dim t_require_equal(Graph *g, Dim a, Dim b, const char *what)
{
    if (poisoned(g) || dim_equal(a, b))
        return a;
    if (dim_proves_unequal(a, b))
        t_fail(g, "%s must be equal, but are %s and %s", what, dim_string(g->arena, a),
               dim_string(g->arena, b));
    else if (!dim_proves_at_most(a, b) || !dim_proves_at_most(b, a))
        add_check(g, EFFECT_EQUAL, a, b, what);
    return complexity(b) < complexity(a) ? b : a;
}

void t_require_at_most(Graph *g, Dim a, Dim b, const char *what)
{
    if (poisoned(g) || dim_proves_at_most(a, b))
        return;
    if (dim_proves_less(b, a))
        t_fail(g, "%s is out of range: %s must be at most %s", what, dim_string(g->arena, a),
               dim_string(g->arena, b));
    else
        add_check(g, EFFECT_AT_MOST, a, b, what);
}

static Dim require_in_range(Graph *g, Dim value, Range range, const char *what)
{
    if (range.min != INT64_MIN)
        t_require_at_most(g, dim(range.min), value, what);
    /* A size that is a product of dimensions is not held to the default limit of one. */
    if (range.max != INT64_MAX && (range.max != DIM_LIMIT || dim_is_constant(value)))
        t_require_at_most(g, value, dim(range.max), what);
    return poisoned(g) ? dim(0) : value;
}

Dim t_size_symbol(Graph *g, const char *label, Range range)
{
    const char *name =
        arena_format(g->arena, "%s#%s", g->origin ? g->origin->tensor_name : "", label);
    SizeBound *bound = g->bounds ? names_get(g->bounds, name) : NULL;
    if (bound) {
        bound->is_used = true;
        int64_t most = smaller(bound->range.max, range.max);
        range.min = larger(range.min, -most);
        range.max = larger(most, range.min + 1);
    }
    return dim_symbol(g->symbols, name, range);
}

Dim t_define(Graph *g, Value scalar, Range range, const char *what)
{
    if (!poisoned(g) && !type_is_integer(scalar->type))
        t_fail(g, "%s must be an integer, but is %s", what, type_name(scalar->type));
    if (!poisoned(g) && !dim_is(shape_count(scalar->shape), 1))
        t_fail(g, "%s must be a single number, but has the shape %s", what,
               shape_string(g->arena, scalar->shape));
    scalar = t_cast(g, t_reshape(g, scalar, SCALAR_SHAPE), TYPE_I64);
    if (poisoned(g))
        return dim(0);

    const Dim *known = t_as_dims(g, scalar);
    if (known)
        return require_in_range(g, *known, range, what);
    for (int i = 0; i < g->effects.count; i++)
        if (g->effects.items[i].value == scalar)
            return require_in_range(g, g->effects.items[i].left, range, what);

    /* A range of one value would give a constant, and leave nothing to check the scalar against. */
    Range wide = {range.min, range.max > range.min ? range.max : INT64_MAX};
    int number = 0;
    for (int i = 0; i < g->effects.count; i++)
        number += g->effects.items[i].value && g->effects.items[i].origin == g->origin;
    Dim symbol = t_size_symbol(g, arena_format(g->arena, "%d", number), wide);
    Effect definition = {EFFECT_DEFINE, symbol, dim(0), scalar, arena_string(g->arena, what),
                         g->origin};
    LIST_PUSH(g->arena, &g->effects, definition);
    return require_in_range(g, symbol, range, what);
}
