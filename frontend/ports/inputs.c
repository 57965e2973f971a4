/*
 * Inputs that are more than a tensor of numbers. Before the import, each becomes one or a few plain
 * inputs of the model. During it, those are put together again as the item that the nodes read.
 */
#include "frontend/ports/datum.h"
#include "frontend/ports/ports.h"

#include <string.h>

/* Up to this length, a sample of a sequence makes it a list. */
enum { MAX_SAMPLED_LENGTH = 4096 };

typedef struct Flattener {
    Importer *importer;
    ModelPorts *ports;
    ImportOptions *options; /* A copy, which is adapted to the plain inputs */
    LIST(ValueInfoProto *) inputs;
    Strings values; /* The inputs that a caller gives, in the order of their ports */
} Flattener;

bool is_bound(const ImportOptions *options, const char *name)
{
    for (int i = 0; i < options->bound.count; i++)
        if (options->bound.items[i].name && strcmp(options->bound.items[i].name, name) == 0)
            return true;
    return false;
}

static void add_port(Flattener *flattener, ValueInfoProto *info, PortForm form)
{
    Arena *arena = flattener->importer->arena;
    LIST_PUSH(arena, &flattener->inputs, info);
    names_put(&flattener->ports->input_forms, info->name, ARENA_COPY(arena, PortForm, &form, 1));
    if (part_starts_value(form.part) && !is_bound(flattener->options, info->name))
        LIST_PUSH(arena, &flattener->values, info->name);
}

static void add_part(Flattener *flattener, const char *value, Part part, int32_t element,
                     Shape shape)
{
    Arena *arena = flattener->importer->arena;
    bool is_of_map = part == PART_VALUES || part == PART_KEYS;
    const char *label = is_of_map ? arena_format(arena, "%s.size", value) : "";
    add_port(flattener,
             declare_tensor(arena, part_port_name(arena, value, part), element, shape, label),
             (PortForm){part});
}

/* --shape of a sequence is that of each of its tensors, so it is taken out of the options. */
static const Shape *take_shape_option(Flattener *flattener, const char *name)
{
    ImportOptions *options = flattener->options;
    Shape *shape = NULL;
    int kept = 0;
    for (int i = 0; i < options->shapes.count; i++) {
        ShapeOption option = options->shapes.items[i];
        if (strcmp(option.input, name) != 0) {
            options->shapes.items[kept++] = option;
            continue;
        }
        shape = ARENA_NEW(flattener->importer->arena, Shape);
        for (int axis = 0; axis < option.rank; axis++) {
            Range range = option.extents[axis].range;
            shape_push(shape, dim(range.min == range.max ? range.min : NO_AXIS));
        }
    }
    options->shapes.count = kept;
    return shape;
}

static const Shape *declared_extents(Arena *arena, const ShapeProto *proto)
{
    if (!proto || proto->n_dim > MAX_RANK)
        return NULL;
    Shape *shape = ARENA_NEW(arena, Shape);
    for (size_t axis = 0; axis < proto->n_dim; axis++) {
        int64_t extent = proto->dim[axis]->dim_value;
        bool is_fixed = proto->dim[axis]->has_dim_value && extent >= 0 && extent <= DIM_LIMIT;
        shape_push(shape, dim(is_fixed ? extent : NO_AXIS));
    }
    return shape;
}

static void add_composite(Flattener *flattener, const ValueInfoProto *info, Declared declared)
{
    Arena *arena = flattener->importer->arena;
    Composite composite = {info->name, declared};
    Shape vector = SHAPE(dim(NO_AXIS));
    if (is_bound(flattener->options, info->name))
        fail(flattener->importer->diagnostic, STATUS_USAGE,
             "--bind takes only tensors, and the input '%s' is a sequence, a map or an optional",
             info->name);
    if (declared.kind == ITEM_PACKED) {
        const Shape *given = take_shape_option(flattener, info->name);
        composite.extents = given ? given : declared_extents(arena, declared.shape);
        Dim rank = dim(composite.extents ? composite.extents->rank : MAX_RANK);
        add_part(flattener, info->name, PART_ELEMENTS, declared.element, vector);
        add_part(flattener, info->name, PART_SHAPES, type_to_onnx(TYPE_I64),
                 SHAPE(dim(NO_AXIS), rank));
    } else if (declared.kind == ITEM_MAP) {
        add_part(flattener, info->name, PART_VALUES, declared.element, vector);
        add_part(flattener, info->name, PART_KEYS, declared.key, vector);
    } else {
        ValueInfoProto *tensor = ARENA_COPY(arena, ValueInfoProto, info, 1);
        tensor->type = info->type->optional_type->elem_type;
        add_port(flattener, tensor, (PortForm){PART_TENSOR});
    }
    if (declared.is_optional)
        add_part(flattener, info->name, PART_PRESENCE, type_to_onnx(TYPE_BOOL), SCALAR_SHAPE);
    LIST_PUSH(arena, &flattener->ports->composites, composite);
}

static void add_input(Flattener *flattener, ValueInfoProto *info)
{
    Declared declared = declared_of(info->type);
    if (declared.kind == ITEM_NONE || (declared.kind == ITEM_TENSOR && !declared.is_optional))
        add_port(flattener, info, (PortForm){PART_TENSOR});
    else
        add_composite(flattener, info, declared);
}

static const NamedTensor *find_sample(const ImportOptions *options, const char *name)
{
    for (int i = 0; i < options->samples.count; i++)
        if (options->samples.items[i].name && strcmp(options->samples.items[i].name, name) == 0)
            return &options->samples.items[i];
    return NULL;
}

/* The command itself refuses a tensor for a folded input, or for a sequence or a map as a whole. */
static bool is_usable(const Flattener *flattener, const Table *folded, const char *name)
{
    const PortForm *form = names_get(&flattener->ports->input_forms, name);
    if (!form || form->part == PART_TENSOR || !part_starts_value(form->part))
        return !names_get(folded, name);
    Part second = form->part == PART_ELEMENTS ? PART_SHAPES : PART_KEYS;
    return find_sample(flattener->importer->options,
                       part_port_name(flattener->importer->arena, name, second)) != NULL;
}

/* A sample's position counts values, not ports. An input that has none has its default. */
static void adapt_samples(Flattener *flattener, const Table *folded, const Table *defaults)
{
    Arena *arena = flattener->importer->arena;
    const ImportOptions *given = flattener->importer->options;
    ImportOptions *options = flattener->options;
    Strings values = flattener->values;
    options->samples.count = options->samples.capacity = 0;
    for (int i = 0; i < given->samples.count; i++) {
        NamedTensor sample = given->samples.items[i];
        if (!sample.name && values.count && sample.position < values.count)
            sample.name = values.items[sample.position];
        if (sample.name ? is_usable(flattener, folded, sample.name)
                        : !flattener->ports->composites.count)
            LIST_PUSH(arena, &options->samples, sample);
    }
    for (int i = 0; given->samples.count && i < values.count; i++) {
        const Tensor *tensor = names_get(defaults, values.items[i]);
        if (tensor && !find_sample(options, values.items[i]))
            LIST_PUSH(arena, &options->samples, (NamedTensor){values.items[i], 0, *tensor});
    }
}

/* The strings of --bind become constants, so they join the model's table. */
static void adopt_bound_strings(const Importer *importer, ImportOptions *options)
{
    Arena *arena = importer->arena;
    options->bound.items =
        ARENA_COPY(arena, NamedTensor, options->bound.items, options->bound.count);
    for (int i = 0; i < options->bound.count; i++) {
        NamedTensor *bound = &options->bound.items[i];
        if (bound->tensor.type == TYPE_STRING)
            bound->tensor.elements = string_table_translate(
                importer->tensors.strings, bound->strings, bound->tensor.elements,
                shape_count(bound->tensor.shape).constant, arena);
    }
}

/* Gives the graph with plain inputs, in which those that have a default have no initializer. */
static GraphProto *flatten_graph(Flattener *flattener, const GraphProto *graph, bool has_defaults)
{
    Arena *arena = flattener->importer->arena, *lasting = flattener->importer->diagnostic->arena;
    Table initializers = {.arena = arena}, folded = {.arena = arena}, defaults = {.arena = arena};
    for (size_t i = 0; i < graph->n_initializer; i++)
        names_put(&initializers, graph->initializer[i]->name, graph->initializer[i]);
    if (has_defaults)
        defaults = find_defaults(flattener->importer, graph, &initializers);

    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        if (!names_get(&initializers, name)) {
            add_input(flattener, graph->input[i]);
        } else if (!names_get(&defaults, name)) {
            LIST_PUSH(arena, &flattener->inputs, graph->input[i]);
            if (!has_defaults)
                continue;
            names_put(&folded, name, name);
            LIST_PUSH(lasting, &flattener->ports->boundary->folded_inputs,
                      arena_string(lasting, name));
        }
    }
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        const Tensor *tensor = names_get(&defaults, name);
        if (tensor)
            add_port(flattener,
                     declare_tensor(arena, name, type_to_onnx(tensor->type), tensor->shape, ""),
                     (PortForm){.default_elements = tensor->elements});
    }
    adapt_samples(flattener, &folded, &defaults);

    GraphProto *plain = ARENA_COPY(arena, GraphProto, graph, 1);
    plain->input = flattener->inputs.items;
    plain->n_input = (size_t)flattener->inputs.count;
    plain->initializer = ARENA_ARRAY(arena, TensorProto *, graph->n_initializer);
    plain->n_initializer = 0;
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (!names_get(&defaults, graph->initializer[i]->name))
            plain->initializer[plain->n_initializer++] = graph->initializer[i];
    return plain;
}

const ModelProto *flatten_ports(Importer *importer, const ModelProto *model)
{
    Arena *arena = importer->arena, *lasting = importer->diagnostic->arena;
    ModelPorts *ports = ARENA_NEW(arena, ModelPorts);
    ports->graph = model->graph;
    ports->input_forms.arena = ports->output_types.arena = arena;
    ports->boundary = ARENA_NEW(lasting, Boundary);
    ports->boundary->strings = importer->tensors.strings;
    ports->boundary->metadata = metadata_of(model, lasting);
    for (size_t i = 0; i < model->graph->n_output; i++)
        names_put(&ports->output_types, model->graph->output[i]->name,
                  model->graph->output[i]->type);

    ImportOptions *options = ARENA_COPY(arena, ImportOptions, importer->options, 1);
    options->shapes.items =
        ARENA_COPY(arena, ShapeOption, options->shapes.items, options->shapes.count);
    adopt_bound_strings(importer, options);
    Flattener flattener = {importer, ports, options};
    ModelProto *plain = ARENA_COPY(arena, ModelProto, model, 1);
    plain->graph =
        flatten_graph(&flattener, model->graph, model->ir_version >= IR_VERSION_WITH_DEFAULTS);
    importer->options = options;
    importer->ports = ports;
    importer->g->boundary = ports->boundary;
    return plain;
}

/* The sequence as a list of slices, since a sample gives the shape of each. */
static Item sampled_sequence(Graph *g, Value elements, const Tensor *shapes)
{
    Item list = {ITEM_LIST};
    const int64_t *row = shapes->elements;
    int64_t width = shapes->shape.dims[1].constant;
    Dim start = dim(0);
    for (int64_t i = 0; i < shapes->shape.dims[0].constant; i++, row += width) {
        Shape shape = shape_of_row(row, width);
        Value flat = t_slice_axis(g, elements, 0, start, shape_count(shape), 1);
        LIST_PUSH(g->arena, &list.parts, t_reshape(g, flat, shape));
        start = dim_add(start, shape_count(shape));
    }
    return list;
}

static void require_none(Graph *g, Value count, const char *what)
{
    t_define(g, t_reduce(g, OP_ADD, flattened(g, count), axis_range(0, 1)), (Range){0, 0}, what);
}

/* Operators on a packed sequence trust its table of shapes, so the run checks the caller's. */
static Item packed_sequence(Graph *g, const Composite *input, const Value *parts)
{
    Item sequence = item_of(g->arena, ITEM_PACKED, parts, 2);
    sequence.extents = input->extents;
    sequence.has_mixed_ranks = !input->extents;
    Value is_lacking = is_below(g, parts[PACKED_SHAPES], input->extents ? 0 : NO_AXIS);
    require_none(g, t_cast(g, is_lacking, TYPE_I64), "the number of axes that its tensors lack");
    Value total = sequence_elements_before(g, sequence, sequence_length(sequence));
    require_none(g, t_sub(g, total, t_dim(g, parts[PACKED_ELEMENTS]->shape.dims[0])),
                 "the number of elements that its shapes count and that it lacks");
    return sequence;
}

static Value part_of(const Scope *scope, const Composite *input, Part part)
{
    return item_as_tensor(scope_peek(scope, part_port_name(scope->g->arena, input->name, part)));
}

static Item assemble(const Scope *scope, const Composite *input)
{
    Graph *g = scope->g;
    Value parts[] = {part_of(scope, input, PART_TENSOR), NULL};
    if (input->declared.kind == ITEM_TENSOR)
        return item_of_tensor(g, parts[0]);
    if (input->declared.kind == ITEM_MAP) {
        parts[MAP_KEYS] = part_of(scope, input, PART_KEYS);
        t_require_equal(g, parts[MAP_VALUES]->shape.dims[0], parts[MAP_KEYS]->shape.dims[0],
                        "the numbers of its values and of its keys");
        return item_of(g->arena, ITEM_MAP, parts, 2);
    }
    parts[PACKED_SHAPES] = part_of(scope, input, PART_SHAPES);
    const NamedTensor *shapes =
        find_sample(scope->importer->options, part_port_name(g->arena, input->name, PART_SHAPES));
    int64_t length = shapes ? shapes->tensor.shape.dims[0].constant : 0;
    /* An empty list has no type, which a branch that takes an element would need. */
    if (length > 0 && length <= MAX_SAMPLED_LENGTH)
        return sampled_sequence(g, parts[PACKED_ELEMENTS], &shapes->tensor);
    return packed_sequence(g, input, parts);
}

bool assemble_inputs(Scope *scope)
{
    Graph *g = scope->g;
    const ModelPorts *ports = scope->importer->ports;
    for (int i = 0; i < g->inputs.count; i++) {
        Port *port = &g->inputs.items[i];
        const PortForm *form = names_get(&ports->input_forms, port->name);
        port->form = *form;
        port->form.holds_strings = port->value->type == TYPE_STRING;
        /* A sample's strings are indices into another table, so they must not be folded. */
        if (port->form.holds_strings)
            map_put(&scope->importer->specialized, port->value, NULL);
    }
    for (int i = 0; i < ports->composites.count && !failed(g->diagnostic); i++) {
        const Composite *input = &ports->composites.items[i];
        g->origin = ARENA_COPY(g->arena, Origin, (&(Origin){"input", "", input->name}), 1);
        Item item = assemble(scope, input);
        if (input->declared.is_optional)
            item.is_present = part_of(scope, input, PART_PRESENCE);
        scope_bind(scope, input->name, item);
        fail_context(g->diagnostic, "the input '%s'", input->name);
    }
    g->origin = NULL;
    return !failed(g->diagnostic);
}
