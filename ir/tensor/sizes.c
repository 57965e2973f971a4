/* Facts about sizes: the checks and definitions that become a graph's effects. */
#include "ir/tensor/internal.h"
#include "support/integers.h"

/* An effect, and its index in the list. Effects can be undone or moved, so the index may be
 * stale. */
typedef struct EffectPlace {
    Effect effect;
    int index;
} EffectPlace;

/* A definition is identified by its value, and a check by its two sides. */
static bool same_effect(const Effect *a, const Effect *b)
{
    if (a->kind != b->kind || a->value || b->value)
        return a->kind == b->kind && a->value == b->value;
    bool mirrored = dim_equal(a->left, b->right) && dim_equal(a->right, b->left);
    return (dim_equal(a->left, b->left) && dim_equal(a->right, b->right)) ||
           (a->kind != EFFECT_AT_MOST && mirrored);
}

static bool same_place(const void *a, const void *b)
{
    return same_effect(&((const EffectPlace *)a)->effect, &((const EffectPlace *)b)->effect);
}

static uint64_t hash_effect(const Effect *effect)
{
    if (effect->value)
        return hash_pointer(0, effect->value);
    return hash_pointer((uint64_t)effect->left.constant, effect->left.sum) +
           hash_pointer((uint64_t)effect->right.constant, effect->right.sum);
}

static EffectPlace *place_of(Graph *g, const Effect *effect)
{
    EffectPlace wanted = {*effect, -1};
    uint64_t hash = hash_effect(effect);
    const EffectPlace *place = set_find(&g->effect_places, hash, &wanted, same_place);
    if (!place) {
        place = ARENA_COPY(g->arena, EffectPlace, &wanted, 1);
        set_add(&g->effect_places, hash, place);
    }
    return (EffectPlace *)place;
}

/* The graph's effect that is the same as this one, or NULL. */
static const Effect *find_effect(Graph *g, const Effect *effect)
{
    int index = place_of(g, effect)->index;
    bool is_there =
        index >= 0 && index < g->effects.count && same_effect(&g->effects.items[index], effect);
    return is_there ? &g->effects.items[index] : NULL;
}

void graph_add_effect(Graph *g, Effect effect)
{
    place_of(g, &effect)->index = g->effects.count;
    LIST_PUSH(g->arena, &g->effects, effect);
}

void add_check(Graph *g, Effect check)
{
    if (find_effect(g, &check))
        return;
    check.what = arena_string(g->arena, check.what);
    check.origin = check.origin ? check.origin : g->origin;
    graph_add_effect(g, check);
}

void t_require(Graph *g, Dim holds, const char *reason)
{
    if (dim_is(holds, 0))
        t_fail(g, "%s", reason);
    else if (!poisoned(g) && !dim_is(holds, 1))
        add_check(g, (Effect){EFFECT_EQUAL, holds, dim(1), .what = reason, .is_explained = true});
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
        add_check(g, (Effect){EFFECT_EQUAL, a, b, .what = what});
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
        add_check(g, (Effect){EFFECT_AT_MOST, a, b, .what = what});
}

/* Proofs use only the first and the latest checks, which keeps a long model's import linear. */
static int next_useful_check(const Graph *g, int after)
{
    enum { CHECKS_AT_EACH_END = 32 };
    int next = after + 1;
    return next == CHECKS_AT_EACH_END ? (int)larger(next, g->effects.count - next) : next;
}

bool is_never_negative(const Graph *g, Dim a)
{
    bool is_proved = dim_proves_at_most(dim(0), a);
    for (int i = 0; i < g->effects.count && !is_proved; i = next_useful_check(g, i)) {
        const Effect *check = &g->effects.items[i];
        is_proved = check->kind == EFFECT_AT_MOST &&
                    dim_proves_at_most(dim_sub(check->right, check->left), a);
    }
    return is_proved;
}

static void note_alias(const Atom *leaf, void *has_alias)
{
    *(bool *)has_alias |= leaf->kind == ATOM_ALIAS;
}

/* The least value of a symbol that the checks let pass. */
static int64_t least_checked(const Graph *g, const Atom *symbol)
{
    int64_t least = symbol->range.min;
    for (int i = 0; i < g->effects.count; i = next_useful_check(g, i)) {
        const Effect *check = &g->effects.items[i];
        if (check->kind == EFFECT_AT_MOST && dim_is_constant(check->left) &&
            dim_as_symbol((Dim){0, check->right.sum}) == symbol)
            least = larger(least, dim_sub(check->left, dim(check->right.constant)).constant);
    }
    return least;
}

bool t_knows_at_most(const Graph *g, Dim a, Dim b)
{
    Dim margin = dim_sub(b, a);
    bool has_alias = false;
    if (dim_is_constant(margin) || is_never_negative(g, margin))
        return dim_range(margin).max >= 0;
    dim_find_leaves(margin, note_alias, &has_alias);
    if (has_alias)
        return false;
    /* The prover knows only a symbol's own range. A check of height >= 7 helps it once the height
     * is written as height + 7. */
    Arena *scratch = arena_create();
    Atoms symbols = dim_symbols(scratch, g->symbols, &margin, 1);
    for (int i = 0; i < symbols.count; i++) {
        const Atom *symbol = symbols.items[i];
        int64_t rise = least_checked(g, symbol) - symbol->range.min;
        if (rise > 0 && symbol->range.min >= 0 && !symbol->is_index)
            margin = dim_substitute(margin, symbol, dim_offset(dim_of_atom(symbol), rise));
    }
    arena_destroy(scratch);
    return dim_proves_at_most(dim(0), margin);
}

bool t_knows_equal(Graph *g, Dim a, Dim b)
{
    return dim_equal(a, b) || find_effect(g, &(Effect){EFFECT_EQUAL, a, b}) ||
           (dim_proves_at_most(a, b) && dim_proves_at_most(b, a));
}

bool t_assumes(const Graph *g, Assumption assumption)
{
    if (g->assumptions && g->assumptions->dropped & assumption)
        return false;
    if (g->assumptions)
        g->assumptions->made |= assumption;
    return true;
}

static Dim require_in_range(Graph *g, Dim value, Range range, const char *what)
{
    if (range.min != INT64_MIN)
        t_require_at_most(g, dim(range.min), value, what);
    /* DIM_LIMIT is the default bound of one dimension, so a product of several may exceed it. */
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
    const Effect *earlier = find_effect(g, &(Effect){EFFECT_DEFINE, .value = scalar});
    if (earlier)
        return require_in_range(g, earlier->left, range, what);

    /* A range of one value would give a constant, and leave nothing to check the scalar against. */
    Range wide = {range.min, range.max > range.min ? range.max : INT64_MAX};
    int number = 0;
    for (int i = 0; i < g->effects.count; i++)
        number += g->effects.items[i].value && g->effects.items[i].origin == g->origin;
    Dim symbol = t_size_symbol(g, arena_format(g->arena, "%d", number), wide);
    Effect definition = {EFFECT_DEFINE, symbol, dim(0), scalar, arena_string(g->arena, what),
                         g->origin};
    graph_add_effect(g, definition);
    return require_in_range(g, symbol, range, what);
}

static Value shorten_elements(Graph *g, Value v)
{
    int64_t count = constant_count(v->shape);
    Dim *elements = ARENA_ARRAY(g->arena, Dim, count);
    for (int64_t i = 0; i < count; i++)
        elements[i] = dim_shorten(v->attributes.dims[i]);
    return t_dims(g, v->type, v->shape, elements);
}

Value t_hand_over(Graph *g, Value v)
{
    if (v->primitive == T_DIMS)
        return shorten_elements(g, v);
    Shape shape = v->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = dim_shorten(shape.dims[axis]);
    return shape_equal(shape, v->shape) ? v : relabel(g, v, shape);
}
