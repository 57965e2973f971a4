#include "frontend/importer.h"

/* An initializer is read when it is first used, so one that no output needs does no harm. */
typedef struct Binding {
    Value value;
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

void scope_bind(Scope *scope, const char *name, Value value)
{
    add_binding(scope, name, (Binding){.value = value});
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

Value import_constant(Importer *importer, const TensorProto *dense, const SparseTensorProto *sparse)
{
    Tensor tensor;
    bool is_read = dense ? read_tensor(&importer->tensors, dense, &tensor)
                         : read_sparse_tensor(&importer->tensors, sparse, &tensor);
    if (!is_read)
        return t_fail(importer->g, "a tensor cannot be read");
    return t_constant(importer->g, tensor.type, tensor.shape, tensor.elements);
}

Value scope_lookup(const Scope *scope, const char *name)
{
    Importer *importer = scope->importer;
    Binding *binding = NULL;
    for (; scope && !binding; scope = scope->outer)
        binding = names_get(&scope->bindings, name);
    if (!binding || failed(importer->diagnostic))
        return t_fail(importer->g, "no input, initializer or node defines the tensor '%s'", name);
    if (binding->dense || binding->sparse) {
        const Origin *user = importer->g->origin, own = {"initializer", "", name};
        importer->g->origin = ARENA_COPY(importer->arena, Origin, &own, 1);
        *binding = (Binding){.value = import_constant(importer, binding->dense, binding->sparse)};
        importer->g->origin = user;
        fail_context(importer->diagnostic, "the initializer '%s'", name);
    }
    return binding->value;
}
