#include "frontend/excerpt.h"

#include "frontend/importer.h"

typedef struct Listed {
    const NodeProto *proto;
    int number;
    Origin origin;
    Strings reads;
    bool is_constant; /* It follows from initializers alone. */
} Listed;

struct Listing {
    const ModelProto *model;
    Scope scope; /* Only for scope_peek */
    Strings outputs;
    Listed *nodes;
    int count;
    Table producers; /* From a tensor's name to its Listed */
    Table listed;    /* From a NodeProto to its Listed */
};

static bool is_constant(const Listing *listing, const Table *initializers, const char *name)
{
    const Listed *producer = names_get(&listing->producers, name);
    return producer ? producer->is_constant : !*name || names_get(initializers, name);
}

const Listing *list_nodes(const Scope *scope, const ModelProto *model, Nodes nodes, Strings outputs)
{
    Arena *arena = scope->importer->arena;
    Listing *listing = ARENA_NEW(arena, Listing);
    *listing = (Listing){.model = model,
                         .scope = *scope,
                         .outputs = outputs,
                         .nodes = ARENA_ARRAY(arena, Listed, nodes.count),
                         .count = nodes.count,
                         .producers = {.arena = arena},
                         .listed = {.arena = arena}};
    Table initializers = {.arena = arena};
    for (size_t i = 0; i < model->graph->n_initializer; i++)
        names_put(&initializers, model->graph->initializer[i]->name, model);
    for (int i = 0; i < nodes.count; i++) {
        const NodeProto *proto = nodes.items[i];
        Listed *node = &listing->nodes[i];
        *node = (Listed){proto, i, node_origin(proto), .is_constant = true};
        node->origin.node = ARENA_COPY(arena, OriginNode, (&(OriginNode){proto, proto}), 1);
        add_reads(arena, &node->reads, proto);
        for (int j = 0; j < node->reads.count; j++)
            node->is_constant &= is_constant(listing, &initializers, node->reads.items[j]);
        for (size_t j = 0; j < proto->n_output; j++)
            if (*proto->output[j])
                names_put(&listing->producers, proto->output[j], node);
        map_put(&listing->listed, proto, node);
    }
    return listing;
}

const Graph *listing_graph(const Listing *listing)
{
    return listing->scope.g;
}

int listing_count(const Listing *listing)
{
    return listing->count;
}

const Origin *listing_origin(const Listing *listing, int number)
{
    return &listing->nodes[number].origin;
}

int listing_number(const Listing *listing, const Origin *origin)
{
    const Listed *node =
        origin && origin->node ? map_get(&listing->listed, origin->node->outermost) : NULL;
    return node ? node->number : -1;
}

int listing_producer(const Listing *listing, const char *tensor)
{
    const Listed *node = names_get(&listing->producers, tensor);
    return node ? node->number : -1;
}

/* NULL for all but a tensor of numbers, and for what the importer never needed. */
static Value value_named(const Listing *listing, const char *name)
{
    Value v = *name ? item_as_tensor(scope_peek(&listing->scope, name)) : NULL;
    return v && v->type != TYPE_STRING ? v : NULL;
}

/* Whether the excerpt must include the producer of `name`, not take it as an input. Passes match on
 * the nodes that compute weights, and only tensors can be inputs. */
static bool must_come_along(const Listing *listing, const Listed *producer, const char *name)
{
    return producer->is_constant || !value_named(listing, name);
}

static void add_port(Ports *ports, Table *seen, const Listing *listing, const char *name)
{
    Value v = value_named(listing, name);
    if (v && !names_get(seen, name))
        LIST_PUSH(seen->arena, ports, (Port){name, v});
    names_put(seen, name, name);
}

/* Lists the nodes that are taken, and what they read from elsewhere. */
static Excerpt gather(const Listing *listing, const bool *is_taken, Arena *arena)
{
    Excerpt excerpt = {0};
    Table seen = {.arena = arena};
    for (int i = 0; i < listing->count; i++) {
        if (is_taken[i])
            LIST_PUSH(arena, &excerpt.nodes, i);
        for (int j = 0; is_taken[i] && j < listing->nodes[i].reads.count; j++) {
            const char *name = listing->nodes[i].reads.items[j];
            const Listed *producer = names_get(&listing->producers, name);
            Value v = value_named(listing, name);
            if (v && (!producer || !is_taken[producer->number]))
                add_port(v->is_known || v->primitive == T_DIMS ? &excerpt.constants
                                                               : &excerpt.inputs,
                         &seen, listing, name);
        }
    }
    return excerpt;
}

Excerpt excerpt_ending_with(const Listing *listing, int last, int most, Arena *arena)
{
    bool *is_taken = ARENA_ARRAY(arena, bool, listing->count);
    bool *is_read = ARENA_ARRAY(arena, bool, listing->count);
    is_read[last] = true;
    for (int i = last; i >= 0; i--) {
        if (is_read[i] && !is_taken[i] && most > 0) {
            is_taken[i] = true;
            most--;
        }
        for (int j = 0; is_taken[i] && j < listing->nodes[i].reads.count; j++) {
            const char *name = listing->nodes[i].reads.items[j];
            const Listed *producer = names_get(&listing->producers, name);
            if (producer && must_come_along(listing, producer, name))
                is_taken[producer->number] = true;
            else if (producer)
                is_read[producer->number] = true;
        }
    }
    Excerpt excerpt = gather(listing, is_taken, arena);
    Table seen = {.arena = arena};
    const NodeProto *proto = listing->nodes[last].proto;
    for (size_t i = 0; i < proto->n_output; i++)
        add_port(&excerpt.outputs, &seen, listing, proto->output[i]);
    return excerpt;
}

static void add_outputs(Excerpt *excerpt, Table *seen, const Listing *listing, Strings names,
                        int end)
{
    for (int i = 0; i < names.count; i++) {
        const Listed *producer = names_get(&listing->producers, names.items[i]);
        if (producer && producer->number < end)
            add_port(&excerpt->outputs, seen, listing, names.items[i]);
    }
}

Excerpt excerpt_before(const Listing *listing, int end, Arena *arena)
{
    bool *is_taken = ARENA_ARRAY(arena, bool, listing->count);
    for (int i = 0; i < end; i++)
        is_taken[i] = true;
    Excerpt excerpt = gather(listing, is_taken, arena);
    Table seen = {.arena = arena};
    for (int i = end; i < listing->count; i++)
        add_outputs(&excerpt, &seen, listing, listing->nodes[i].reads, end);
    add_outputs(&excerpt, &seen, listing, listing->outputs, end);
    return excerpt;
}

/* A dynamic size is labelled with its formula, so that equal sizes stay equal. */
static ValueInfoProto *describe(Arena *arena, Port port)
{
    Shape shape = port.value->shape;
    ShapeProto extents = ONNX__TENSOR_SHAPE_PROTO__INIT;
    extents.n_dim = (size_t)shape.rank;
    extents.dim = ARENA_ARRAY(arena, DimensionProto *, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        DimensionProto extent = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
        extent.has_dim_value = dim_is_constant(shape.dims[axis]);
        extent.dim_value = shape.dims[axis].constant;
        if (!extent.has_dim_value)
            extent.dim_param = (char *)dim_string(arena, shape.dims[axis]);
        extents.dim[axis] = ARENA_COPY(arena, DimensionProto, &extent, 1);
    }
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = type_to_onnx(declared_type(port.value->type));
    tensor.shape = ARENA_COPY(arena, ShapeProto, &extents, 1);
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.tensor_type = ARENA_COPY(arena, Onnx__TypeProto__Tensor, &tensor, 1);
    ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
    info.name = (char *)port.name;
    info.type = ARENA_COPY(arena, Onnx__TypeProto, &type, 1);
    return ARENA_COPY(arena, ValueInfoProto, &info, 1);
}

static ValueInfoProto **describe_all(Arena *arena, Ports ports, size_t *count)
{
    ValueInfoProto **infos = ARENA_ARRAY(arena, ValueInfoProto *, ports.count);
    for (int i = 0; i < ports.count; i++)
        infos[i] = describe(arena, ports.items[i]);
    *count = (size_t)ports.count;
    return infos;
}

/* protobuf-c keeps the fields that the schema lacks, so the nodes and the opsets stay whole. */
void excerpt_write(Text *bytes, const Listing *listing, const Excerpt *excerpt,
                   const Tensor *constants)
{
    Arena *arena = bytes->arena;
    GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    graph.name = (char *)"excerpt";
    graph.node = ARENA_ARRAY(arena, NodeProto *, excerpt->nodes.count);
    for (int i = 0; i < excerpt->nodes.count; i++)
        graph.node[graph.n_node++] = (NodeProto *)listing->nodes[excerpt->nodes.items[i]].proto;
    graph.initializer = ARENA_ARRAY(arena, TensorProto *, excerpt->constants.count);
    for (int i = 0; i < excerpt->constants.count; i++)
        graph.initializer[graph.n_initializer++] =
            tensor_proto_of(arena, excerpt->constants.items[i].name, &constants[i]);
    graph.input = describe_all(arena, excerpt->inputs, &graph.n_input);
    graph.output = describe_all(arena, excerpt->outputs, &graph.n_output);

    ModelProto model = *listing->model;
    model.graph = &graph;
    if (model.ir_version < IR_VERSION_WITH_DEFAULTS)
        model.ir_version = IR_VERSION_WITH_DEFAULTS;
    proto_write(bytes, &model.base);
}
