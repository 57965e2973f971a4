/* Lowers nodes one by one. Functions and the subgraphs that a lowering picks are inlined. */
#include "frontend/importer.h"

/* A small file can hold functions whose calls multiply without end. */
enum { MAX_DEPTH = 100, MAX_NODES = 1 << 20 };

static bool check_depth(const Scope *scope)
{
    if (scope->depth > MAX_DEPTH)
        t_fail(scope->importer->g, "functions and subgraphs are nested more than %d deep",
               MAX_DEPTH);
    return !failed(scope->importer->diagnostic);
}

static void lower_into_outputs(OnnxNode *node, Scope *inner, Body body)
{
    if (node->output_count > body.outputs.count)
        t_fail(node->g, "it has %d outputs, but its body has only %d", node->output_count,
               body.outputs.count);
    body.outputs.count = node->output_count;
    const Origin *origin = node->g->origin;
    if (check_depth(inner))
        lower_body(inner, body, node->out);
    node->g->origin = origin;
}

static Scope subgraph_scope(const OnnxNode *node, const GraphProto *graph)
{
    const Scope *outer = node->source->scope;
    Scope inner = *outer;
    inner.outer = outer;
    inner.depth++;
    inner.bindings = (Table){.arena = node->g->arena};
    scope_bind_initializers(&inner, graph);
    return inner;
}

void onnx_inline_graph(OnnxNode *node, const char *name)
{
    const GraphProto *graph = graph_attribute(node, name);
    if (!graph)
        return;
    Scope inner = subgraph_scope(node, graph);
    lower_into_outputs(node, &inner, graph_body(node->g->arena, graph));
}

Value onnx_apply_graph(const OnnxNode *node, const char *name, Value input)
{
    const GraphProto *graph = graph_attribute(node, name);
    if (!graph || graph->n_input != 1 || graph->n_output != 1)
        return t_fail(node->g, "the subgraph '%s' must have one input and one output", name);
    Scope inner = subgraph_scope(node, graph);
    scope_bind(&inner, graph->input[0]->name, input);
    Value output = input;
    OnnxNode call = {.g = node->g, .output_count = 1, .out = &output};
    lower_into_outputs(&call, &inner, graph_body(node->g->arena, graph));
    return output;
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
        .function = function,
        .call = node->source,
        .opset = standard_opset(importer, function->opset_import, function->n_opset_import,
                                caller->opset),
        .depth = caller->depth + 1,
        .bindings = {.arena = importer->arena},
    };
    for (size_t i = 0; i < function->n_input; i++)
        scope_bind(&inner, function->input[i], i < (size_t)node->input_count ? node->in[i] : NULL);
    lower_into_outputs(node, &inner, function_body(importer->arena, function));
}

static void apply_operator(OnnxNode *node, const Operator *row)
{
    /* Only an operator with a fixed number of inputs has optional ones. */
    bool is_variadic = row->most_inputs > NODE_SLOTS;
    int required = is_variadic && node->input_count > 0 ? node->input_count : row->least_inputs;
    if (node->input_count > row->most_inputs)
        t_fail(node->g, "it has %d inputs, but takes at most %d in opset %d", node->input_count,
               row->most_inputs, node->opset);
    for (int i = 0; i < required; i++)
        if (!node->in[i])
            t_fail(node->g, "input %d is missing, and opset %d requires it", i, node->opset);
    node->op = row->op;
    if (!onnx_failed(node))
        row->lower(node->g, node);
}

static void read_inputs(OnnxNode *node)
{
    const NodeProto *proto = node->source->proto;
    for (size_t i = 0; i < proto->n_input; i++) {
        node->in[i] = *proto->input[i] ? scope_lookup(node->source->scope, proto->input[i]) : NULL;
        if (node->in[i])
            node->input_count = (int)i + 1;
    }
}

static void bind_outputs(const OnnxNode *node)
{
    for (int i = 0; i < node->output_count && !onnx_failed(node); i++) {
        const char *name = node->source->proto->output[i];
        if (!onnx_wants(node, i))
            continue;
        if (!node->out[i])
            t_fail(node->g, "its output %d, '%s', is not supported; leave it out", i, name);
        else
            scope_bind(node->source->scope, name, node->out[i]);
    }
}

static bool lower_node(Scope *scope, const NodeProto *proto)
{
    Importer *importer = scope->importer;
    Arena *arena = importer->arena;
    Graph *g = importer->g;
    NodeSource source = {scope, proto};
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
    Origin origin = node_origin(proto);
    g->origin = ARENA_COPY(arena, Origin, &origin, 1);
    if (++importer->nodes_lowered > MAX_NODES)
        t_fail(g, "the model is too large: it expands to more than %d nodes", MAX_NODES);

    const FunctionProto *function = find_function(importer, proto);
    if (function)
        inline_call(&node, function);
    else
        apply_operator(&node, find_operator(proto, scope->opset));
    bind_outputs(&node);
    g->origin = NULL;
    if (onnx_failed(&node))
        fail_context(importer->diagnostic, "%s", node_string(arena, proto));
    return !onnx_failed(&node);
}

bool lower_body(Scope *scope, Body body, Value *results)
{
    Nodes nodes = {0};
    if (!order_nodes(scope, body, &nodes) || !check_operators(scope, nodes))
        return false;
    for (int i = 0; i < nodes.count; i++)
        if (!lower_node(scope, nodes.items[i]))
            return false;
    for (int i = 0; i < body.outputs.count; i++)
        results[i] = scope_lookup(scope, body.outputs.items[i]);
    return !failed(scope->importer->diagnostic);
}
