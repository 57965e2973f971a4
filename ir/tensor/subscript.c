#include "ir/tensor/subscript.h"

#include "ir/tensor/tensor.h"
#include "support/suggest.h"

#include <inttypes.h>
#include <string.h>

const Subscript *subscript_for(Subscripts subscripts, const char *output)
{
    for (int i = 0; i < subscripts.count; i++)
        if (strcmp(subscripts.items[i].output, output) == 0)
            return &subscripts.items[i];
    return NULL;
}

/* min(extent, count), which is `count` where the model's own checks say so. */
static Dim at_most(const Graph *g, Dim extent, int64_t count)
{
    return t_knows_at_most(g, dim(count), extent) ? dim(count) : dim_min(extent, dim(count));
}

/* How many elements lie before a position, which counts from the end if it is negative. */
static Dim count_before(const Graph *g, Dim extent, int64_t position)
{
    return position < 0 ? dim_sub(extent, at_most(g, extent, -position))
                        : at_most(g, extent, position);
}

/* The same, with the element at the position. */
static Dim count_through(const Graph *g, Dim extent, int64_t position)
{
    return position == -1 ? extent : count_before(g, extent, position + 1);
}

/* Unlike ONNX's Slice, numpy gives nothing for a backward range that starts before the axis. */
static Value take_range(Graph *g, Value x, int axis, const Selector *range)
{
    Dim extent = x->shape.dims[axis], begin, end;
    if (range->step > 0) {
        begin = range->has_start ? count_before(g, extent, range->start) : dim(0);
        end = range->has_stop ? count_before(g, extent, range->stop) : extent;
    } else {
        begin = range->has_stop ? count_through(g, extent, range->stop) : dim(0);
        end = range->has_start ? count_through(g, extent, range->start) : extent;
    }
    Dim stride = dim(range->step > 0 ? range->step : -range->step);
    Dim count = dim_ceil_div(dim_max(dim_sub(end, begin), dim(0)), stride);
    Dim first = range->step > 0 ? begin : dim_offset(end, -1);
    return t_slice_axis(g, x, axis, first, count, range->step);
}

/* `named` is the axis as the user counts it, before any was dropped or added. */
static Value take_index(Graph *g, Value x, int axis, int named, int64_t index, const char *output)
{
    Dim extent = x->shape.dims[axis], needed = dim(index < 0 ? -index : index + 1);
    if (dim_proves_less(extent, needed)) {
        fail(g->diagnostic, STATUS_USAGE, "the index %" PRId64 " is outside axis %d, of extent %s",
             index, named, dim_string(g->arena, extent));
        return x;
    }
    t_require(g, dim_test_less(dim_offset(needed, -1), extent),
              arena_format(g->arena, "axis %d of '%s' must have the index %" PRId64 " of --slice",
                           named, output, index));
    return t_pick(g, x, axis, index < 0 ? dim_offset(extent, index) : dim(index));
}

Value subscript_apply(Graph *g, const Subscript *subscript, Value x)
{
    if (failed(g->diagnostic))
        return x;
    const Selector *first = subscript->selectors.items, *end = first + subscript->selectors.count;
    int spare = x->shape.rank;
    for (const Selector *selector = first; selector < end; selector++)
        spare -= selector->kind == SELECT_RANGE || selector->kind == SELECT_INDEX;
    if (spare < 0)
        fail(g->diagnostic, STATUS_USAGE, "it has %d indices, but the output's shape is %s",
             x->shape.rank - spare, shape_string(g->arena, x->shape));

    int axis = 0, named = 0;
    for (const Selector *selector = first; selector < end && !failed(g->diagnostic); selector++) {
        switch (selector->kind) {
        case SELECT_RANGE:
            x = take_range(g, x, axis++, selector);
            named++;
            break;
        case SELECT_INDEX:
            x = take_index(g, x, axis, named++, selector->start, subscript->output);
            break;
        case SELECT_ELLIPSIS:
            axis += spare;
            named += spare;
            break;
        case SELECT_NEW_AXIS:
            x = t_insert_axis(g, x, axis++);
            break;
        }
    }
    fail_context(g->diagnostic, "--slice %s", subscript->text);
    return x;
}

static bool check_output(const Subscript *subscript, const Graph *g)
{
    Suggestion suggestion = {.arena = g->arena, .typed = subscript->output};
    const Port *port = g->outputs.items, *end = port + g->outputs.count;
    for (; port < end && strcmp(port->name, subscript->output) != 0; port++)
        suggestion_offer(&suggestion, port->name);
    if (port == end)
        return fail(g->diagnostic, STATUS_USAGE, "the model has no output '%s'%s",
                    subscript->output, suggestion_hint(&suggestion));
    bool is_optional = port + 1 < end && port[1].form.part == PART_PRESENCE;
    return (port->form.part == PART_TENSOR && !port->form.labels && !is_optional) ||
           fail(g->diagnostic, STATUS_USAGE,
                "'%s' is a sequence, a map or an optional; name a tensor that it is made from with "
                "--outputs, and slice that",
                port->name);
}

bool subscripts_check(Subscripts subscripts, const Graph *g)
{
    for (int i = 0; i < subscripts.count; i++) {
        if (!check_output(&subscripts.items[i], g)) {
            fail_context(g->diagnostic, "--slice %s", subscripts.items[i].text);
            return false;
        }
    }
    return true;
}
