#include "ir/evaluate/bindings.h"

#include <inttypes.h>

void bindings_set(Bindings *bindings, const Atom *symbol, int64_t value)
{
    if (!bindings->values)
        bindings->values =
            ARENA_ARRAY(bindings->arena, int64_t, symbols_count(bindings->graph->symbols));
    bindings->values[symbol->id] = value;
}

int64_t bindings_value(const Bindings *bindings, Dim a)
{
    if (dim_is_constant(a))
        return a.constant;
    ASSERT(bindings->values);
    return dim_evaluate(a, bindings->values);
}

bool bindings_blame(const Bindings *bindings, const Origin *origin)
{
    /* The importer itself adds the name of the node that it is still building. */
    if (origin && (bindings->inputs || origin != bindings->graph->origin))
        fail_context(bindings->graph->diagnostic, "%s", origin_string(bindings->arena, origin));
    return false;
}

/* Says which axes of the inputs decide `a` and `b`, each symbol by the first axis that has it. */
static const char *explain(const Bindings *bindings, Dim a, Dim b)
{
    Text text = {.arena = bindings->arena};
    Table told = {.arena = bindings->arena};
    for (int i = 0; bindings->inputs && i < bindings->graph->inputs.count; i++) {
        const Port *port = &bindings->graph->inputs.items[i];
        for (int axis = 0; axis < port->value->shape.rank; axis++) {
            const Atom *symbol = dim_stepped_symbol(port->value->shape.dims[axis]);
            if (!symbol || map_get(&told, symbol) ||
                !(dim_mentions(a, symbol) || dim_mentions(b, symbol)))
                continue;
            map_put(&told, symbol, symbol);
            text_printf(&text, "%s axis %d of input '%s' (%s) is %" PRId64,
                        text.length ? " and" : ", because", axis, port->name, symbol->name,
                        bindings->inputs[i].shape.dims[axis].constant);
        }
    }
    return text_string(&text);
}

static bool check_type_and_rank(const Bindings *bindings, const Port *port, const Tensor *input)
{
    Diagnostic *diagnostic = bindings->graph->diagnostic;
    if (input->type != port_type(port))
        return fail(diagnostic, STATUS_REFUSED, "input '%s' has type %s, but the model needs %s",
                    port->name, type_name(input->type), type_name(port_type(port)));
    if (input->shape.rank != port->value->shape.rank)
        return fail(diagnostic, STATUS_REFUSED,
                    "input '%s' has rank %d (shape %s), but the model needs rank %d (shape %s)",
                    port->name, input->shape.rank, shape_string(bindings->arena, input->shape),
                    port->value->shape.rank, shape_string(bindings->arena, port->value->shape));
    return true;
}

/* Gives the axis's symbol its value, unless an earlier axis has. */
static bool bind_axis(Bindings *bindings, Table *bound, const Port *port, int axis, int64_t given)
{
    Dim extent = port->value->shape.dims[axis];
    const Atom *symbol = dim_stepped_symbol(extent);
    if (!symbol || map_get(bound, symbol))
        return true;
    Diagnostic *diagnostic = bindings->graph->diagnostic;
    int64_t step = extent.sum->terms[0].coefficient;
    Range range = dim_range(extent);
    if (given < range.min || given > range.max)
        return fail(diagnostic, STATUS_REFUSED,
                    "axis %d of input '%s' (%s) is %" PRId64 ", but must lie in %" PRId64
                    "..%" PRId64,
                    axis, port->name, symbol->name, given, range.min, range.max);
    if (given % step != 0)
        return fail(diagnostic, STATUS_REFUSED,
                    "axis %d of input '%s' (%s) is %" PRId64 ", but must be a multiple of %" PRId64,
                    axis, port->name, symbol->name, given, step);
    map_put(bound, symbol, symbol);
    bindings_set(bindings, symbol, given / step);
    return true;
}

static bool check_extents(const Bindings *bindings, const Port *port, const Tensor *input)
{
    for (int axis = 0; axis < input->shape.rank; axis++) {
        Dim extent = port->value->shape.dims[axis];
        int64_t given = input->shape.dims[axis].constant, needed = bindings_value(bindings, extent);
        if (given != needed)
            return fail(bindings->graph->diagnostic, STATUS_REFUSED,
                        "axis %d of input '%s' is %" PRId64 ", but must be %" PRId64 "%s", axis,
                        port->name, given, needed, explain(bindings, extent, extent));
    }
    return true;
}

bool bindings_read_inputs(Bindings *bindings)
{
    const Graph *g = bindings->graph;
    Table bound = {.arena = bindings->arena};
    for (int i = 0; i < g->inputs.count; i++) {
        const Port *port = &g->inputs.items[i];
        const Tensor *input = &bindings->inputs[i];
        if (!check_type_and_rank(bindings, port, input))
            return false;
        for (int axis = 0; axis < input->shape.rank; axis++)
            if (!bind_axis(bindings, &bound, port, axis, input->shape.dims[axis].constant))
                return false;
    }
    for (int i = 0; i < g->inputs.count; i++)
        if (!check_extents(bindings, &g->inputs.items[i], &bindings->inputs[i]))
            return false;
    return true;
}

bool bindings_check(const Bindings *bindings, const Effect *effect)
{
    int64_t left = bindings_value(bindings, effect->left);
    int64_t right = bindings_value(bindings, effect->right);
    bool is_equality = effect->kind == EFFECT_EQUAL;
    if (is_equality ? left == right : left <= right)
        return true;
    fail(bindings->graph->diagnostic, STATUS_REFUSED, "%s %s %" PRId64 " %s %" PRId64 "%s",
         effect->what, is_equality ? "must be equal, but are" : "is out of range:", left,
         is_equality ? "and" : "must be at most", right,
         explain(bindings, effect->left, effect->right));
    return bindings_blame(bindings, effect->origin);
}

bool bindings_define(Bindings *bindings, const Effect *effect, int64_t value)
{
    const Atom *symbol = dim_as_symbol(effect->left);
    if (value < symbol->range.min || value > symbol->range.max) {
        fail(bindings->graph->diagnostic, STATUS_REFUSED,
             "%s is %" PRId64 ", but must lie in %" PRId64 "..%" PRId64, effect->what, value,
             symbol->range.min, symbol->range.max);
        return bindings_blame(bindings, effect->origin);
    }
    bindings_set(bindings, symbol, value);
    return true;
}
