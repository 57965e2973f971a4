#include "ir/evaluate/bindings.h"

#include "ir/graph/complaint.h"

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

static bool tell(Bindings *bindings, const Complaint *complaint)
{
    Text text = {.arena = bindings->arena};
    for (int i = 0; i < complaint->phrases.count; i++) {
        text_put(&text, complaint->phrases.items[i].text);
        if (i < complaint->phrases.count - 1)
            text_printf(&text, "%" PRId64,
                        bindings_value(bindings, complaint->phrases.items[i].number));
    }
    bindings->has_failed_check = true;
    return fail(bindings->graph->diagnostic, STATUS_REFUSED, "%s", text_string(&text));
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
    if (given < range.min || given > range.max || given % step != 0)
        return fail(diagnostic, STATUS_REFUSED,
                    "input '%s' has %" PRId64 " along axis %d, but the model allows %s", port->name,
                    given, axis, extents_string(bindings->arena, range, step));
    map_put(bound, symbol, symbol);
    bindings_set(bindings, symbol, given / step);
    return true;
}

static bool check_extents(Bindings *bindings, const Port *port, const Tensor *input)
{
    for (int axis = 0; axis < input->shape.rank; axis++) {
        Dim given = input->shape.dims[axis];
        if (given.constant == bindings_value(bindings, port->value->shape.dims[axis]))
            continue;
        Complaint complaint =
            complain_of_axis(critic_create(bindings->graph, bindings->arena), port, axis, given);
        return tell(bindings, &complaint);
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

bool bindings_check(Bindings *bindings, const Effect *effect)
{
    if (check_holds(effect, bindings_value(bindings, effect->left),
                    bindings_value(bindings, effect->right)))
        return true;
    const Complaint *complaint =
        complain_of_check(critic_create(bindings->graph, bindings->arena), effect).items;
    while (!bindings_value(bindings, complaint->applies))
        complaint++;
    return tell(bindings, complaint);
}

bool bindings_define(Bindings *bindings, const Effect *effect, int64_t value)
{
    const Atom *symbol = dim_as_symbol(effect->left);
    if (value < symbol->range.min || value > symbol->range.max) {
        bindings->has_failed_check = true;
        fail(bindings->graph->diagnostic, STATUS_REFUSED,
             "%s is %" PRId64 ", but must lie in %" PRId64 "..%" PRId64, effect->what, value,
             symbol->range.min, symbol->range.max);
        return bindings_blame(bindings, effect->origin);
    }
    bindings_set(bindings, symbol, value);
    return true;
}
