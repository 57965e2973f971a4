#include "frontend/ranks.h"

/* An initializer is read when it is first used, so one that no output needs does no harm. */
typedef struct Binding {
    Item item;
    const TensorProto *dense;
    const SparseTensorProto *sparse;
} Binding;

Body graph_body(Arena *arena, const GraphProto *graph)
{
    Body body = {.nodes = graph->node, .node_count = graph->n_node};
    for (size_t i = 0; i < graph->n_output; i++)
        LIST_PUSH(arena, &body.outputs, graph->output[i]->name);
    return body;
}

Body function_body(Arena *arena, const FunctionProto *function)
{
    Body body = {.nodes = function->node, .node_count = function->n_node};
    for (size_t i = 0; i < function->n_output; i++)
        LIST_PUSH(arena, &body.outputs, function->output[i]);
    return body;
}

static void add_binding(Scope *scope, const char *name, Binding binding)
{
    names_put(&scope->bindings, name, ARENA_COPY(scope->importer->arena, Binding, &binding, 1));
}

Scope scope_inside(const Scope *outer)
{
    Scope inner = *outer;
    inner.outer = outer;
    inner.nest = NULL;
    inner.bindings = (Table){.arena = outer->importer->arena};
    return inner;
}

void scope_bind(Scope *scope, const char *name, Item item)
{
    add_binding(scope, name, (Binding){.item = item});
}

void scope_bind_initializers(Scope *scope, const GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        add_binding(scope, graph->initializer[i]->name, (Binding){.dense = graph->initializer[i]});
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const SparseTensorProto *sparse = graph->sparse_initializer[i];
        if (sparse->values)
            add_binding(scope, sparse->values->name, (Binding){.sparse = sparse});
    }
}

bool scope_binds(const Scope *scope, const char *name)
{
    return names_get(&scope->bindings, name) != NULL;
}

Item scope_peek(const Scope *scope, const char *name)
{
    const Binding *binding = names_get(&scope->bindings, name);
    return binding ? binding->item : (Item){0};
}

Value import_constant(const Scope *scope, const TensorProto *dense, const SparseTensorProto *sparse)
{
    TensorReader *reader = &scope->importer->tensors;
    Tensor tensor;
    if (!(dense ? read_tensor(reader, dense, &tensor)
                : read_sparse_tensor(reader, sparse, &tensor)))
        return t_fail(scope->g, "a tensor cannot be read");
    return held(scope->g, t_constant(scope->g, tensor.type, tensor.shape, tensor.elements));
}

Item scope_lookup(const Scope *scope, const char *name)
{
    Graph *g = scope->g;
    Binding *binding = names_get(&scope->bindings, name);
    if (!binding && scope->outer && !failed(g->diagnostic))
        return item_in(scope, scope_capture_item(scope, scope_lookup(scope->outer, name)));
    if (!binding || failed(g->diagnostic))
        return item_of_tensor(
            g, t_fail(g, "no input, initializer or node defines the tensor '%s'", name));
    if (binding->dense || binding->sparse) {
        const Origin *user = g->origin, own = {"initializer", "", name};
        g->origin = ARENA_COPY(g->arena, Origin, &own, 1);
        Value value = import_constant(scope, binding->dense, binding->sparse);
        g->origin = user;
        fail_context(g->diagnostic, "the initializer '%s'", name);
        if (failed(g->diagnostic))
            return item_of_tensor(g, value);
        *binding = (Binding){.item = item_of_tensor(g, value)};
    }
    return item_in(scope, binding->item);
}
