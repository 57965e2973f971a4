/* Lowers nodes one by one. Functions are inlined, and so are subgraphs when a lowering asks. */
#include "frontend/ranks.h"

#include <string.h>

uint64_t node_identity(const OnnxNode *node)
{
    const NodeProto *proto = node->source->proto;
    uint64_t hash = node->source->scope->owner;
    for (size_t i = 0; i < proto->n_output; i++)
        hash = hash_bytes(hash, proto->output[i], strlen(proto->output[i]));
    return hash;
}

static void lower_into(const OnnxNode *node, Scope *inner, Body body, Items results)
{
    if (results.count > body.outputs.count)
        t_fail(node->g, "it needs %d outputs of its body, which has only %d", results.count,
               body.outputs.count);
    if (inner->depth > MAX_NESTING)
        t_fail(node->g, "functions and subgraphs are nested more than %d deep", MAX_NESTING);
    body.outputs.count = results.count;
    inner->owner = node_identity(node);
    const Origin *origin = inner->g->origin;
    if (!onnx_failed(node))
        lower_body(inner, body, results.items);
    inner->g->origin = origin;
}

/* Returns the subgraph's scope. */
static Scope lower_nested(const OnnxNode *node, const char *name, const Scope *around, Items inputs,
                          Items results)
{
    const GraphProto *graph = graph_attribute(node, name);
    if (!graph)
        return *around;
    if (graph->n_input != (size_t)inputs.count)
        t_fail(node->g, "the subgraph '%s' must have %d inputs, but has %zu", name, inputs.count,
               graph->n_input);
    Scope inner = scope_inside(around);
    inner.depth++;
    scope_bind_initializers(&inner, graph);
    for (int i = 0; i < inputs.count && !onnx_failed(node); i++)
        scope_bind(&inner, graph->input[i]->name, inputs.items[i]);
    lower_into(node, &inner, graph_body(node->g->arena, graph), results);
    return inner;
}

void lower_subgraph(const OnnxNode *node, const char *name, const Scope *around, Items inputs,
                    Items results)
{
    Scope inner = lower_nested(node, name, around, inputs, results);
    const Origin *origin = inner.g->origin;
    inner.g->origin = node->g->origin;
    for (int i = 0; i < results.count && !onnx_failed(node); i++)
        results.items[i] =
            pin_rank(&inner, results.items[i], "a result of its body has one rank on all trips");
    inner.g->origin = origin;
}

void lower_branch(const OnnxNode *node, const char *name, const Scope *around, Items results)
{
    lower_nested(node, name, around, (Items){0}, results);
}

bool check_subgraph(const OnnxNode *node, const char *name)
{
    const GraphProto *graph = graph_attribute(node, name);
    if (!graph)
        return false;
    Scope inner = scope_inside(node->source->scope);
    Nodes nodes = {0};
    return order_nodes(&inner, graph_body(node->g->arena, graph), &nodes) &&
           check_operators(&inner, nodes);
}

Value onnx_apply_graph(const OnnxNode *node, const char *name, Value input)
{
    Item in = item_of_tensor(node->g, input), out = in;
    lower_subgraph(node, name, node->source->scope, (Items){&in, 1}, (Items){&out, 1});
    Value result = item_as_tensor(out);
    return result ? result : t_fail(node->g, "the subgraph '%s' must give a tensor", name);
}

static bool is_inside(const Scope *scope, const FunctionProto *function)
{
    for (; scope->call; scope = scope->call->scope)
        if (scope->function == function)
            return true;
    return false;
}

static void inline_call(OnnxNode *node, const FunctionProto *function)
{
    const Scope *caller = node->source->scope;
    Importer *importer = caller->importer;
    if (is_inside(caller, function))
        t_fail(node->g, "the function '%s' calls itself, which ONNX forbids", function->name);
    if ((size_t)node->input_count > function->n_input)
        t_fail(node->g, "it has %d inputs, but the function takes only %zu", node->input_count,
               function->n_input);
    Scope inner = {
        .importer = importer,
        .g = caller->g,
        .function = function,
        .call = node->source,
        .opset = standard_opset(importer, function->opset_import, function->n_opset_import,
                                caller->opset),
        .depth = caller->depth + 1,
        .trips = caller->trips,
        .facts = caller->facts,
        .fork_depth = caller->fork_depth,
        .bindings = {.arena = importer->arena},
    };
    for (size_t i = 0; i < function->n_input; i++)
        scope_bind(&inner, function->input[i],
                   i < (size_t)node->input_count ? node->source->in[i] : (Item){0});
    lower_into(node, &inner, function_body(importer->arena, function),
               (Items){node->source->out, node->output_count});
}

bool check_tensor_input(const OnnxNode *node, int input)
{
    Item item = node->source->in[input];
    if (!node->in[input] && item.kind != ITEM_NONE)
        t_fail(node->g, "input %d must be a tensor, but is %s", input, item_noun(item));
    return !onnx_failed(node);
}

static void apply_operator(OnnxNode *node, const Operator *row)
{
    /* Only an operator with a fixed number of inputs has optional ones. */
    bool is_variadic = row->most_inputs > NODE_SLOTS;
    int required = is_variadic && node->input_count > 0 ? node->input_count : row->least_inputs;
    if (node->input_count > row->most_inputs)
        t_fail(node->g, "it has %d inputs, but takes at most %d in opset %d", node->input_count,
               row->most_inputs, node->opset);
    for (int i = 0; i < node->input_count && !row->takes_items; i++)
        check_tensor_input(node, i);
    for (int i = 0; i < (row->takes_items ? row->least_inputs : required); i++)
        if (node->source->in[i].kind == ITEM_NONE)
            t_fail(node->g, "input %d is missing, and opset %d requires it", i, node->opset);
    node->op = row->op;
    if (!onnx_failed(node))
        row->lower(node->g, node);
    /* Operators of other domains gain attributes with no new opset to announce them. */
    if (!is_standard_domain(node->source->proto->domain))
        check_attributes_asked(node);
}

static void read_inputs(OnnxNode *node)
{
    const NodeProto *proto = node->source->proto;
    for (size_t i = 0; i < proto->n_input; i++) {
        if (!*proto->input[i])
            continue;
        Item item = node->source->in[i] = scope_lookup(node->source->scope, proto->input[i]);
        node->in[i] = item_as_tensor(item);
        if (item.kind != ITEM_NONE)
            node->input_count = (int)i + 1;
    }
}

/* Binds the outputs' names. One that the lowering left unset is unsupported, unless it gives items,
 * where that means an empty optional. */
static void bind_outputs(const OnnxNode *node, bool gives_items)
{
    for (int i = 0; i < node->output_count && !onnx_failed(node); i++) {
        const char *name = node->source->proto->output[i];
        if (!onnx_wants(node, i))
            continue;
        if (node->out[i])
            check_extents(node->out[i]->shape, node->g->diagnostic);
        Item item = node->out[i] ? item_of_tensor(node->g, t_hand_over(node->g, node->out[i]))
                                 : node->source->out[i];
        if (item.kind == ITEM_NONE && !gives_items)
            t_fail(node->g, "its output %d, '%s', is not supported; leave it out", i, name);
        else
            scope_bind(node->source->scope, name, item);
    }
}

const Origin *origin_in(const Scope *scope, const NodeProto *proto)
{
    Importer *importer = scope->importer;
    if (!scope->depth)
        importer->outermost = proto;
    Origin origin = node_origin(proto);
    origin.node =
        ARENA_COPY(importer->arena, OriginNode, (&(OriginNode){proto, importer->outermost}), 1);
    return ARENA_COPY(importer->arena, Origin, &origin, 1);
}

bool lower_node(Scope *scope, const NodeProto *proto)
{
    Importer *importer = scope->importer;
    Arena *arena = importer->arena;
    Graph *g = scope->g;
    NodeSource source = {scope, proto, ARENA_ARRAY(arena, Item, proto->n_input + NODE_SLOTS),
                         ARENA_ARRAY(arena, Item, proto->n_output + NODE_SLOTS),
                         ARENA_ARRAY(arena, bool, proto->n_attribute + 1)};
    OnnxNode node = {
        .g = g,
        .opset = scope->opset,
        .output_count = (int)proto->n_output,
        .in = ARENA_ARRAY(arena, Value, proto->n_input + NODE_SLOTS),
        .out = ARENA_ARRAY(arena, Value, proto->n_output + NODE_SLOTS),
        .source = &source,
    };
    g->origin = NULL;
    read_inputs(&node);
    g->origin = origin_in(scope, proto);
    spend_node(scope);

    const FunctionProto *function = find_function(importer, proto);
    const Operator *row = function ? NULL : find_operator(proto, scope->opset);
    if (function)
        inline_call(&node, function);
    else
        apply_operator(&node, row);
    bind_outputs(&node, function || row->takes_items);
    g->origin = NULL;
    if (onnx_failed(&node))
        fail_context(importer->diagnostic, "%s", node_string(arena, proto));
    return !onnx_failed(&node);
}

bool lower_body(Scope *scope, Body body, Item *results)
{
    Nodes nodes = {0};
    if (!order_nodes(scope, body, &nodes) || !check_operators(scope, nodes) ||
        !lower_nodes(scope, nodes, body.outputs))
        return false;
    for (int i = 0; i < body.outputs.count; i++)
        results[i] = scope_lookup(scope, body.outputs.items[i]);
    return !failed(scope->importer->diagnostic);
}
