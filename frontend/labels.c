/*
 * Exporters give one label to lengths that differ, so a label is only a hint. The first graph takes
 * it as true, and its fallback gives each axis a symbol of its own. That fallback is of no use if
 * the model's own operators need all those axes to be equal, which this file finds out.
 */
#include "frontend/importer.h"

/* Axes that the checks so far make equal. */
typedef struct Class {
    struct Class *merged_into;
    const Origin *origin; /* Of the check that merged it */
} Class;

static Class *class_of(Table *classes, Dim extent)
{
    if (!map_get(classes, extent.sum))
        map_put(classes, extent.sum, ARENA_NEW(classes->arena, Class));
    return map_get(classes, extent.sum);
}

static Class *root_of(Class *class)
{
    while (class->merged_into)
        class = class->merged_into;
    return class;
}

static Table equal_axes(const Graph *g)
{
    Table classes = {.arena = g->arena};
    for (int i = 0; i < g->effects.count; i++) {
        const Effect *check = &g->effects.items[i];
        if (check->kind != EFFECT_EQUAL || !dim_stepped_symbol(check->left) ||
            !dim_stepped_symbol(check->right))
            continue;
        Class *left = root_of(class_of(&classes, check->left));
        Class *right = root_of(class_of(&classes, check->right));
        if (left != right)
            *right = (Class){left, check->origin};
    }
    return classes;
}

bool confirm_labels(Graph *trusting, const Graph *doubting)
{
    Table classes = equal_axes(doubting), first_axes = {.arena = trusting->arena};
    const Origin *(*objectors)[MAX_RANK] =
        arena_allocate(trusting->arena, (size_t)trusting->inputs.count + 1, sizeof *objectors);
    for (int i = 0; i < trusting->inputs.count; i++) {
        Shape tied = trusting->inputs.items[i].value->shape;
        for (int axis = 0; axis < tied.rank; axis++) {
            if (dim_is_constant(tied.dims[axis]))
                continue;
            Class *own = class_of(&classes, doubting->inputs.items[i].value->shape.dims[axis]);
            Class *first = map_get(&first_axes, tied.dims[axis].sum);
            if (!first)
                map_put(&first_axes, tied.dims[axis].sum, own);
            else if (root_of(first) != root_of(own))
                return false;
            else
                objectors[i][axis] = own->origin ? own->origin : first->origin;
        }
    }
    for (int i = 0; i < trusting->inputs.count; i++)
        trusting->inputs.items[i].objectors = objectors[i];
    return true;
}
