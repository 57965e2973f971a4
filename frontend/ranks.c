#include "frontend/ranks.h"

#include "support/integers.h"

const Forms *forms_of_shape(Arena *arena, Shape shape)
{
    return ARENA_COPY(arena, Forms, &(Forms){.shape = shape}, 1);
}

const Forms *forms_either(Arena *arena, Dim holds, int usual, const Forms *no, const Forms *yes)
{
    return ARENA_COPY(arena, Forms, (&(Forms){{no, yes}, holds, usual}), 1);
}

void scope_learn(Scope *scope, Dim holds, int value)
{
    scope->facts = ARENA_COPY(scope->g->arena, Fact, (&(Fact){holds, value, scope->facts}), 1);
}

Dim scope_decide(const Scope *scope, Dim holds)
{
    for (const Fact *fact = scope->facts; fact; fact = fact->earlier) {
        if (dim_equal(fact->holds, holds))
            return dim(fact->value);
        if (dim_is(dim_add(fact->holds, holds), 1))
            return dim(!fact->value);
    }
    return holds;
}

const Forms *forms_in(const Scope *scope, const Forms *forms)
{
    while (forms->sides[0] && dim_is_constant(scope_decide(scope, forms->holds)))
        forms = forms->sides[scope_decide(scope, forms->holds).constant];
    return forms;
}

Item item_of_forms(const Scope *scope, Value x, const Forms *forms)
{
    forms = forms_in(scope, forms);
    if (!forms->sides[0])
        return item_of_tensor(scope->g, t_reshape(scope->g, x, forms->shape));
    Item item = item_of_tensor(scope->g, x);
    item.forms = forms;
    scope->importer->has_open_ranks = true;
    return item;
}

Item item_in(const Scope *scope, Item item)
{
    return item.forms ? item_of_forms(scope, item.parts.items[0], item.forms) : item;
}

void scope_insist(Scope *scope, Dim holds, int value, const char *reason)
{
    t_require(scope->g, value ? holds : dim_sub(dim(1), holds), reason);
    scope_learn(scope, holds, value);
}

Item pin_rank(Scope *scope, Item item, const char *reason)
{
    for (item = item_in(scope, item); item.forms; item = item_in(scope, item)) {
        LIST_PUSH(scope->g->arena, &scope->importer->pinned, item.forms);
        scope_insist(scope, item.forms->holds, item.forms->usual, reason);
    }
    return item;
}

static Dim either(Dim holds, Dim no, Dim yes)
{
    return dim_alias("size", dim_select(holds, yes, no));
}

const OpenRank *open_rank_of(Arena *arena, const Forms *forms)
{
    OpenRank *open = ARENA_NEW(arena, OpenRank);
    if (!forms->sides[0]) {
        *open = (OpenRank){dim(forms->shape.rank), forms->shape.rank, forms->shape, forms->shape};
        for (int axis = 0; axis < forms->shape.rank; axis++)
            open->ranges[axis] = extent_range(forms->shape.dims[axis]);
        return open;
    }
    const OpenRank *sides[] = {open_rank_of(arena, forms->sides[0]), NULL};
    sides[1] = open_rank_of(arena, forms->sides[1]);
    int usual = forms->usual;
    int longer = sides[!usual]->shape.rank > sides[usual]->shape.rank ? !usual : usual;
    *open = *sides[longer];
    open->rank = either(forms->holds, sides[0]->rank, sides[1]->rank);
    open->least = (int)smaller(sides[0]->least, sides[1]->least);
    for (int axis = 0; axis < open->shape.rank; axis++) {
        Dim extents[2];
        for (int side = 0; side < 2; side++)
            extents[side] = axis < sides[side]->shape.rank ? sides[side]->shape.dims[axis] : dim(1);
        open->shape.dims[axis] = either(forms->holds, extents[0], extents[1]);
    }
    for (int axis = 0; axis < sides[!longer]->shape.rank; axis++) {
        Range *range = &open->ranges[axis], other = sides[!longer]->ranges[axis];
        *range = (Range){smaller(range->min, other.min), larger(range->max, other.max)};
    }
    return open;
}
