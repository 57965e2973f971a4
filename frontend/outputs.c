/* The graph's outputs: which tensors they are, and what the options do to them. */
#include "frontend/ranks.h"

#include "support/suggest.h"

#include <string.h>

const char *axis_name(Arena *arena, const char *tensor, int axis)
{
    return arena_format(arena, "%s:%d", tensor, axis);
}

bool names_axis_of(Arena *arena, const char *name, const char *tensor, int *axis)
{
    for (*axis = 0; *axis < MAX_RANK; ++*axis)
        if (strcmp(name, axis_name(arena, tensor, *axis)) == 0)
            return true;
    return false;
}

static bool check_tensor_exists(const Scope *scope, const GraphProto *graph, const char *name)
{
    Arena *arena = scope->importer->arena;
    Strings tensors = {0};
    for (size_t i = 0; i < graph->n_input; i++)
        LIST_PUSH(arena, &tensors, graph->input[i]->name);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            if (*graph->node[i]->output[j])
                LIST_PUSH(arena, &tensors, graph->node[i]->output[j]);
    for (int i = 0; i < tensors.count; i++)
        if (strcmp(tensors.items[i], name) == 0)
            return true;
    if (scope_binds(scope, name))
        return true;
    Suggestion suggestion = {.arena = arena, .typed = name};
    for (int i = 0; i < tensors.count; i++)
        suggestion_offer(&suggestion, tensors.items[i]);
    return fail(scope->importer->diagnostic, STATUS_USAGE, "the model has no tensor '%s'%s", name,
                suggestion_hint(&suggestion));
}

bool select_outputs(const Scope *scope, const GraphProto *graph, Body *body)
{
    Importer *importer = scope->importer;
    *body = graph_body(importer->arena, graph);
    if (importer->options->outputs.count > 0)
        body->outputs = (Strings){0};
    for (int i = 0; i < importer->options->outputs.count; i++) {
        const char *name = importer->options->outputs.items[i];
        if (!check_tensor_exists(scope, graph, name))
            return false;
        LIST_PUSH(importer->arena, &body->outputs, name);
    }
    if (body->outputs.count == 0)
        return fail(importer->diagnostic, STATUS_REFUSED,
                    "the model has no outputs; name some with --outputs");
    return true;
}

/* Applies --dim to an output: the run checks the extent, and the result's shape carries the
 * bound. */
static Value bound_output(Graph *g, Value value, int axis, const DimOption *option)
{
    if (axis >= value->shape.rank) {
        fail(g->diagnostic, STATUS_USAGE, "--dim names '%s', but that output has rank %d",
             option->name, value->shape.rank);
        return value;
    }
    const char *what =
        arena_format(g->arena, "the output axis '%s', which --dim bounds,", option->name);
    Dim extent = value->shape.dims[axis];
    Dim min = dim(option->extent.range.min), max = dim(option->extent.range.max);
    t_require_at_most(g, min, extent, what);
    t_require_at_most(g, extent, max, what);
    if (option->extent.step > 1)
        t_require_equal(g, extent, dim_round_up(extent, option->extent.step), what);
    return t_slice_axis(g, value, axis, dim(0), dim_equal(min, max) ? max : dim_min(extent, max),
                        1);
}

void import_output(Scope *scope, const char *name, Item item)
{
    Importer *importer = scope->importer;
    Graph *g = importer->g;
    const ImageOption *image = image_option_for(importer->options->image_outputs, name);
    const Subscript *slice = subscript_for(importer->options->slices, name);
    LIST(const DimOption *) bounds = {0};
    for (int i = 0, axis; i < importer->options->dims.count; i++)
        if (names_axis_of(g->arena, importer->options->dims.items[i].name, name, &axis))
            LIST_PUSH(g->arena, &bounds, &importer->options->dims.items[i]);
    if (image || slice || bounds.count)
        item = pin_rank(scope, item, "an output that an option names has one rank");
    Value value = rounded_as_declared(g, item.parts.items[0]);
    if (slice)
        value = subscript_apply(g, slice, value);
    for (int i = 0, axis; i < bounds.count; i++)
        if (names_axis_of(g->arena, bounds.items[i]->name, name, &axis))
            value = bound_output(g, value, axis, bounds.items[i]);
    Quantization steps = output_steps(scope, name, value->type);
    if (image)
        image_add_output(g, image_with_steps(g->arena, image, steps), value);
    else
        graph_add_output(g, name, value);
    if (!image && !failed(g->diagnostic))
        g->outputs.items[g->outputs.count - 1].quantization = steps;
    if (item.forms)
        g->outputs.items[g->outputs.count - 1].open_rank = open_rank_of(g->arena, item.forms);
}
