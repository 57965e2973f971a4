#include "frontend/importer.h"

#include <string.h>

/* A size that is defined at run time is named TENSOR#LABEL, and exists only once it is lowered. */
static const Table *bounds_of_sizes(const ImportOptions *options, Arena *arena)
{
    Table *bounds = ARENA_COPY(arena, Table, &(Table){.arena = arena}, 1);
    for (int i = 0; i < options->dims.count; i++) {
        SizeBound bound = {options->dims.items[i].extent.range};
        if (strchr(options->dims.items[i].name, '#'))
            names_put(bounds, options->dims.items[i].name, ARENA_COPY(arena, SizeBound, &bound, 1));
    }
    return bounds;
}

static bool check_bounds_used(const Importer *importer)
{
    for (int i = 0; i < importer->options->dims.count; i++) {
        const char *name = importer->options->dims.items[i].name;
        const SizeBound *bound = names_get(importer->g->bounds, name);
        if (bound && !bound->is_used)
            return fail(importer->diagnostic, STATUS_USAGE, "the model has no dimension '%s'",
                        name);
    }
    return true;
}

static bool import_graph(Scope *scope, const ModelProto *model, const Listing **listing)
{
    const GraphProto *graph = model->graph;
    Importer *importer = scope->importer;
    Body body;
    scope_bind_initializers(scope, graph);
    if (!select_outputs(scope, graph, &body))
        return false;
    /* Operators come first: an unsupported one is often why an input has an unsupported type. */
    Nodes nodes = {0};
    if (!order_nodes(scope, body, &nodes) || !set_node_budget(importer, nodes) ||
        !check_operators(scope, nodes) || !import_inputs(scope, graph, body.outputs) ||
        !assemble_inputs(scope))
        return false;
    Item *results = ARENA_ARRAY(importer->arena, Item, body.outputs.count);
    if (!lower_body(scope, body, results))
        return false;
    for (int i = 0; i < body.outputs.count; i++)
        import_result(scope, body.outputs.items[i], results[i]);
    if (importer->options->wants_listing)
        *listing = list_nodes(scope, model, nodes, body.outputs);
    const Graph *g = importer->g;
    return !failed(importer->diagnostic) && check_bounds_used(importer) &&
           subscripts_check(importer->options->slices, g) &&
           image_check_names(importer->options->image_outputs, g->outputs.items, g->outputs.count,
                             false, importer->diagnostic);
}

static void describe_model(Imported *imported, const ModelProto *model, Arena *arena)
{
    const char *version = model->producer_version;
    imported->producer =
        arena_format(arena, "%s%s%s", model->producer_name, *version ? " " : "", version);
    imported->node_count = (int)model->graph->n_node;
    for (int i = 0; i < imported->node_count; i++)
        LIST_PUSH(arena, &imported->node_operators, qualified_name(arena, model->graph->node[i]));
}

/* Imports the model without the assumptions that are `dropped`, as `importer->g`. */
static bool import_without(Importer *importer, const Scope *outermost, const ModelProto *model,
                           unsigned dropped, const Listing **listing)
{
    Arena *arena = importer->arena;
    Scope scope = *outermost;
    importer->g = scope.g = graph_create_like(outermost->g);
    importer->g->assumptions = ARENA_COPY(arena, Assumptions, &(Assumptions){dropped}, 1);
    return import_graph(&scope, model, listing);
}

/* Whether dropping EQUAL_EXTENTS has let the model take no input that `usual` does not. */
static bool adds_nothing(Graph *usual, const Graph *general)
{
    return usual && general->assumptions->dropped == EQUAL_EXTENTS &&
           !general->assumptions->has_stretched && confirm_labels(usual, general);
}

/*
 * Imports the model, and then again without each assumption that it made, in turn. A graph that
 * cannot be built is left out, as no run would get through it. If none can, the first says why.
 */
static void import_graphs(Importer *importer, const Scope *scope, const ModelProto *model,
                          Imported *imported)
{
    Diagnostic *diagnostic = importer->diagnostic, first_failure = {0};
    Graph *last = NULL;
    for (unsigned dropped = 0, made = 1; made; dropped |= made & -made) {
        const Listing *listing = NULL;
        bool is_built = import_without(importer, scope, model, dropped, &listing);
        made = importer->g->assumptions->made;
        if (!is_built && diagnostic->status != STATUS_REFUSED)
            return;
        if (!dropped)
            first_failure = *diagnostic;
        forget_failure(diagnostic);
        if (!is_built || adds_nothing(last, importer->g))
            continue;
        *(last ? &last->fallback : &imported->graph) = importer->g;
        last = importer->g;
        LIST_PUSH(importer->arena, &imported->listings, listing);
    }
    if (!last)
        *diagnostic = first_failure;
}

bool import_model(Imported *imported, const char *path, const ImportOptions *options, Arena *arena,
                  Diagnostic *diagnostic)
{
    *imported = (Imported){0};
    const ModelProto *model = proto_read_model(path, arena, diagnostic);
    if (!model)
        return false;
    describe_model(imported, model, arena);

    Importer importer = {
        .arena = arena,
        .diagnostic = diagnostic,
        .g = graph_create(arena, symbols_create(arena), diagnostic),
        .options = options,
        .tensors = tensor_reader(path, arena, diagnostic),
        .functions = {.arena = arena},
        .specialized = {.arena = arena},
    };
    importer.g->bounds = bounds_of_sizes(options, arena);
    model = flatten_ports(&importer, model);
    declare_functions(&importer, model);
    imported->opset = standard_opset(&importer, model->opset_import, model->n_opset_import, 0);
    Scope scope = {.importer = &importer,
                   .g = importer.g,
                   .opset = imported->opset,
                   .bindings = {.arena = arena}};
    if (!failed(diagnostic))
        import_graphs(&importer, &scope, model, imported);
    if (failed(diagnostic))
        return false;

    LIST_PUSH(arena, &imported->files, path);
    for (int i = 0; i < importer.tensors.files.count; i++)
        LIST_PUSH(arena, &imported->files, importer.tensors.files.items[i]);
    return true;
}
