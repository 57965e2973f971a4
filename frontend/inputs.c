/* The graph's inputs, as the model declares them and the options narrow them. */
#include "frontend/importer.h"

#include "support/integers.h"
#include "support/suggest.h"

#include <inttypes.h>
#include <string.h>

/* An axis of an input. */
typedef struct Size {
    const char *name; /* The label, or else TENSOR:AXIS */
    Extent extent;
    const char *narrowed_by; /* For messages: "the model declares" */
    struct Label *label;     /* May be NULL */
    bool is_given;           /* An option or a tensor names this very axis */
    bool is_state;
    struct Size *same_as; /* May be NULL */
    bool has_dim;
    Dim dim;
} Size;

/* The axes that have one label. */
typedef struct Label {
    LIST(Size *) sizes;
} Label;

typedef struct Input {
    const ValueInfoProto *info;
    Type type;
    int rank; /* -1 until it is known */
    Size *sizes[MAX_RANK];
    const Tensor *bound, *sample;
    const ImageOption *image;
    Quantization steps;
} Input;

typedef struct Inputs {
    Importer *importer;
    LIST(Input) list;
    Table labels;
} Inputs;

static Extent exactly(int64_t value)
{
    return (Extent){{value, value}, 1};
}

static bool is_same_extent(Extent a, Extent b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static const char *extent_string(Arena *arena, Extent extent)
{
    Range range = extent.range;
    if (range.min == range.max)
        return arena_format(arena, "%" PRId64, range.min);
    const char *step = extent.step > 1 ? arena_format(arena, "/%" PRId64, extent.step) : "";
    return arena_format(arena, "%" PRId64 "..%" PRId64 "%s", range.min, range.max, step);
}

static int64_t least_common_multiple(int64_t a, int64_t b)
{
    int64_t product = a * b;
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return product / a;
}

/* The values that both allow. If there are none, the range ends below its start. */
static Extent intersect(Extent a, Extent b)
{
    int64_t step = least_common_multiple(a.step, larger(b.step, 1));
    int64_t min = dim_round_up(dim(larger(a.range.min, b.range.min)), step).constant;
    int64_t max = smaller(a.range.max, b.range.max);
    return (Extent){{min, max == DIM_LIMIT ? max : max - max % step}, min == max ? 1 : step};
}

/* Intersects an axis's extent with this one. `source` names the cause for messages: "--dim
 * gives". */
static bool narrow(Inputs *inputs, const Input *input, int axis, Extent extent, const char *source,
                   Status status)
{
    Arena *arena = inputs->importer->arena;
    Size *size = input->sizes[axis];
    Extent common = intersect(size->extent, extent);
    if (common.range.min > common.range.max) {
        return fail(inputs->importer->diagnostic, status,
                    "axis %d%s of the input '%s': %s %s, but %s %s", axis,
                    size->label ? arena_format(arena, " ('%s')", size->name) : "",
                    input->info->name, source, extent_string(arena, extent), size->narrowed_by,
                    extent_string(arena, size->extent));
    }
    if (!is_same_extent(common, size->extent))
        size->narrowed_by = source;
    size->extent = common;
    return true;
}

/* The same, for what is said of this axis alone, and not of its label. */
static bool give(Inputs *inputs, const Input *input, int axis, Extent extent, const char *source,
                 Status status)
{
    input->sizes[axis]->is_given = true;
    return narrow(inputs, input, axis, extent, source, status);
}

/* False for the placeholders that exporters write for "any size", which do not make two axes
 * equal. */
static bool is_label(const char *text)
{
    return *text && strcmp(text, "?") != 0 && strcmp(text, "None") != 0 && strcmp(text, "-1") != 0;
}

static Size *declare_size(Inputs *inputs, const Input *input, int axis, const DimensionProto *proto)
{
    Arena *arena = inputs->importer->arena;
    bool is_fixed = proto && proto->has_dim_value && proto->dim_value >= 0;
    const char *label = proto && !is_fixed && is_label(proto->dim_param) ? proto->dim_param : NULL;
    Size *size = ARENA_NEW(arena, Size);
    size->name = label ? label : axis_name(arena, input->info->name, axis);
    size->extent = is_fixed ? exactly(proto->dim_value) : (Extent){{0, DIM_LIMIT}, 1};
    size->narrowed_by = is_fixed ? "the model declares" : "onnxcc allows";
    for (int i = 0; i < inputs->importer->options->states.count; i++)
        size->is_state |= !strcmp(inputs->importer->options->states.items[i], input->info->name);
    if (!label)
        return size;
    if (!names_get(&inputs->labels, label))
        names_put(&inputs->labels, label, ARENA_NEW(arena, Label));
    size->label = names_get(&inputs->labels, label);
    LIST_PUSH(arena, &size->label->sizes, size);
    return size;
}

static bool declare_input(Inputs *inputs, const Scope *scope, const ValueInfoProto *info)
{
    Diagnostic *diagnostic = inputs->importer->diagnostic;
    Input input = {.info = info, .rank = -1};
    const ShapeProto *shape = NULL;
    if (!info->type || !info->type->tensor_type)
        fail(diagnostic, STATUS_REFUSED,
             "it is not a tensor, a sequence of tensors, a map, or an optional one of those");
    else if (type_from_onnx(info->type->tensor_type->elem_type, &input.type, diagnostic))
        shape = info->type->tensor_type->shape;
    if (shape && shape->n_dim > MAX_RANK)
        fail(diagnostic, STATUS_REFUSED, "it has %zu axes, and the limit is %d", shape->n_dim,
             MAX_RANK);
    if (failed(diagnostic)) {
        fail_context(diagnostic, "the input '%s'", info->name);
        return false;
    }
    input.steps = input_steps(scope, info->name, input.type);
    input.image = image_option_for(inputs->importer->options->images, info->name);
    if (input.image)
        input.image = image_with_steps(inputs->importer->arena, input.image, input.steps);
    if (shape)
        input.rank = (int)shape->n_dim;
    for (int axis = 0; shape && axis < input.rank; axis++)
        input.sizes[axis] = declare_size(inputs, &input, axis, shape->dim[axis]);
    LIST_PUSH(inputs->importer->arena, &inputs->list, input);
    return true;
}

/* An input with an initializer is a constant, to which only --bind can give another value. */
static bool declare_inputs(Inputs *inputs, const Scope *scope, const GraphProto *graph)
{
    Table seen = {.arena = inputs->importer->arena};
    for (size_t i = 0; i < graph->n_input; i++) {
        const ValueInfoProto *info = graph->input[i];
        if (names_get(&seen, info->name))
            return fail(inputs->importer->diagnostic, STATUS_REFUSED,
                        "two inputs are named '%s'; give each its own name", info->name);
        names_put(&seen, info->name, info);
        bool is_constant =
            scope_binds(scope, info->name) && !is_bound(inputs->importer->options, info->name);
        if (!is_constant && !declare_input(inputs, scope, info))
            return false;
    }
    return true;
}

static Input *input_named(Inputs *inputs, const char *name)
{
    Suggestion suggestion = {.arena = inputs->importer->arena, .typed = name};
    for (int i = 0; i < inputs->list.count; i++)
        if (strcmp(inputs->list.items[i].info->name, name) == 0)
            return &inputs->list.items[i];
    for (int i = 0; i < inputs->list.count; i++)
        suggestion_offer(&suggestion, inputs->list.items[i].info->name);
    fail(inputs->importer->diagnostic, STATUS_USAGE, "the model has no input '%s'%s", name,
         suggestion_hint(&suggestion));
    return NULL;
}

/* A position counts the inputs that are not bound. */
static Input *input_for(Inputs *inputs, const NamedTensor *tensor)
{
    if (tensor->name)
        return input_named(inputs, tensor->name);
    int position = 0;
    for (int i = 0; i < inputs->list.count; i++)
        if (!inputs->list.items[i].bound && position++ == tensor->position)
            return &inputs->list.items[i];
    fail(inputs->importer->diagnostic, STATUS_REFUSED,
         "there is a tensor for input %d, but the model has %d input%s", tensor->position, position,
         position == 1 ? "" : "s");
    return NULL;
}

static bool settle_rank(Inputs *inputs, Input *input, int rank, const char *source, Status status)
{
    if (input->rank >= 0 && input->rank != rank)
        return fail(inputs->importer->diagnostic, status,
                    "the input '%s' has rank %d, but %s a shape of rank %d", input->info->name,
                    input->rank, source, rank);
    for (int axis = 0; input->rank < 0 && axis < rank; axis++)
        input->sizes[axis] = declare_size(inputs, input, axis, NULL);
    input->rank = rank;
    return true;
}

static bool apply_shape(Inputs *inputs, const ShapeOption *option)
{
    Input *input = input_named(inputs, option->input);
    if (!input || !settle_rank(inputs, input, option->rank, "--shape gives", STATUS_USAGE))
        return false;
    for (int axis = 0; axis < option->rank; axis++)
        if (!give(inputs, input, axis, option->extents[axis], "--shape gives", STATUS_USAGE))
            return false;
    return true;
}

static Size *size_named(const Inputs *inputs, const char *name)
{
    for (int i = 0; name && i < inputs->list.count; i++)
        for (int axis = 0; axis < inputs->list.items[i].rank; axis++)
            if (strcmp(inputs->list.items[i].sizes[axis]->name, name) == 0)
                return inputs->list.items[i].sizes[axis];
    return NULL;
}

static const char *suggest_dimension(const Inputs *inputs, const char *typed)
{
    Suggestion suggestion = {.arena = inputs->importer->arena, .typed = typed};
    Table offered = {.arena = inputs->importer->arena};
    for (int i = 0; i < inputs->list.count; i++) {
        const Input *input = &inputs->list.items[i];
        for (int axis = 0; axis < input->rank; axis++) {
            const Size *size = input->sizes[axis];
            if (size->extent.range.min < size->extent.range.max && !names_get(&offered, size->name))
                suggestion_offer(&suggestion, size->name);
            names_put(&offered, size->name, size);
        }
    }
    return suggestion_hint(&suggestion);
}

/* Applies one --dim. Its name is an input's label or axis, an output's axis, or else a size that is
 * defined at run time. The bound for such a size is marked as used when a node defines it, or here
 * if the name turns out to be one of the others. */
static bool apply_dim(Inputs *inputs, const DimOption *option, Strings outputs)
{
    Arena *arena = inputs->importer->arena;
    SizeBound *bound = names_get(inputs->importer->g->bounds, option->name);
    if (bound)
        bound->is_used = true;
    bool is_found = false, may_name_axis = strchr(option->name, ':') != NULL;
    for (int i = 0; i < inputs->list.count; i++) {
        const Input *input = &inputs->list.items[i];
        for (int axis = 0; axis < input->rank; axis++) {
            Size *size = input->sizes[axis];
            bool names_axis = may_name_axis &&
                              strcmp(option->name, axis_name(arena, input->info->name, axis)) == 0;
            if (!names_axis && strcmp(option->name, size->name) != 0)
                continue;
            is_found = true;
            Size *other = size_named(inputs, option->same_as);
            size->same_as = other == size ? NULL : other;
            (names_axis ? give : narrow)(inputs, input, axis, option->extent, "--dim gives",
                                         STATUS_USAGE);
        }
    }
    if (is_found)
        return !failed(inputs->importer->diagnostic);
    for (int i = 0, axis; i < outputs.count; i++)
        if (names_axis_of(arena, option->name, outputs.items[i], &axis))
            return true;
    if (bound) {
        bound->is_used = false;
        return true;
    }
    return fail(inputs->importer->diagnostic, STATUS_USAGE, "the model has no dimension '%s'%s",
                option->name, suggest_dimension(inputs, option->name));
}

static bool apply_tensor(Inputs *inputs, const Input *input, const Tensor *tensor)
{
    Importer *importer = inputs->importer;
    bool may_be_quantized = importer->options->has_quantized_io && tensor == input->sample &&
                            input->type == TYPE_F32 && type_is_integer(tensor->type);
    if (tensor->type != input->type && !may_be_quantized)
        return fail(importer->diagnostic, STATUS_REFUSED,
                    "the input '%s' must be %s, but the tensor for it is %s; convert it",
                    input->info->name, type_name(input->type), type_name(tensor->type));
    const char *source =
        arena_format(importer->arena, "the tensor for '%s' has", input->info->name);
    for (int axis = 0; axis < input->rank; axis++) {
        Extent extent = exactly(tensor->shape.dims[axis].constant);
        if (!give(inputs, input, axis, extent, source, STATUS_REFUSED))
            return false;
    }
    return true;
}

/* The shape so far, which serves only to tell which sizes are fixed. */
static Shape provisional_shape(Inputs *inputs, const Input *input)
{
    Symbols *symbols = symbols_create(inputs->importer->arena);
    Shape shape = SCALAR_SHAPE;
    for (int axis = 0; axis < input->rank; axis++) {
        const Size *size = input->sizes[axis];
        shape_push(&shape, dim_symbol(symbols, size->name, size->extent.range));
    }
    return shape;
}

/* The layout is settled before the sample's sizes can be mistaken for channels. */
static bool apply_pixels(Inputs *inputs, Input *input, const Tensor *pixels)
{
    Arena *arena = inputs->importer->arena;
    Diagnostic *diagnostic = inputs->importer->diagnostic;
    if (input->rank < 0)
        return true;
    ImageOption *image = ARENA_COPY(arena, ImageOption, input->image, 1);
    image->layout = image_layout(image, input->type, provisional_shape(inputs, input), diagnostic);
    fail_context(diagnostic, "the input '%s'", image->name);
    if (!image->layout)
        return false;
    input->image = image;
    int rank = image_pixel_rank(image->layout);
    if (pixels->type != TYPE_U8 || pixels->shape.rank != rank ||
        !dim_is(shape_last(pixels->shape), image->format))
        return fail(diagnostic, STATUS_REFUSED,
                    "with --image, the input '%s' must be u8 [%sheight, width, %d], but the tensor "
                    "for it is %s %s",
                    image->name, rank == 4 ? "batch, " : "", (int)image->format,
                    type_name(pixels->type), shape_string(arena, pixels->shape));
    const char *source = arena_format(arena, "the picture for '%s' has", image->name);
    for (int axis = 0; axis < rank - 1; axis++)
        if (!give(inputs, input, image_model_axis(image->layout, axis),
                  exactly(pixels->shape.dims[axis].constant), source, STATUS_REFUSED))
            return false;
    return true;
}

static bool attach_tensor(Inputs *inputs, const NamedTensor *named, bool binds)
{
    Input *input = input_for(inputs, named);
    if (!input)
        return false;
    if (input->bound)
        return fail(inputs->importer->diagnostic, STATUS_USAGE,
                    "the input '%s' already has a value, from --bind", input->info->name);
    *(binds ? &input->bound : &input->sample) = &named->tensor;
    if (input->image && !binds)
        return true;
    Arena *arena = inputs->importer->diagnostic->arena;
    const char *source =
        arena_format(arena, "the tensor for it has %s,", shape_string(arena, named->tensor.shape));
    return settle_rank(inputs, input, named->tensor.shape.rank, source, STATUS_REFUSED);
}

/* Ranks come first, and tensors last, so that a conflict is blamed on the right one. */
static bool apply_options(Inputs *inputs, const ImportOptions *options, Strings outputs)
{
    bool ok = true;
    for (int i = 0; ok && i < options->shapes.count; i++)
        ok = apply_shape(inputs, &options->shapes.items[i]);
    for (int i = 0; ok && i < options->bound.count; i++)
        ok = attach_tensor(inputs, &options->bound.items[i], true);
    for (int i = 0; ok && i < options->samples.count; i++)
        ok = attach_tensor(inputs, &options->samples.items[i], false);
    for (int i = 0; ok && i < options->dims.count; i++)
        ok = apply_dim(inputs, &options->dims.items[i], outputs);
    for (int i = 0; ok && i < inputs->list.count; i++) {
        Input *input = &inputs->list.items[i];
        if (input->image && input->sample)
            ok = apply_pixels(inputs, input, input->sample);
        else if (input->bound || input->sample)
            ok = apply_tensor(inputs, input, input->bound ? input->bound : input->sample);
    }
    return ok;
}

/* An axis of which nothing is said follows those with its label, as far as they agree. */
static void follow_label(Size *size)
{
    Extent common = size->extent;
    for (int i = 0; size->label && !size->is_given && i < size->label->sizes.count; i++)
        if (size->label->sizes.items[i]->is_given)
            common = intersect(common, size->label->sizes.items[i]->extent);
    if (common.range.min <= common.range.max)
        size->extent = common;
}

/* The axis whose symbol this one shares: the first with its label and range, and if possible one
 * that is no state's. States keep to their labels in every graph. Other axes only usually do. */
static Size *leader_of(const Graph *g, Size *size)
{
    Size *leader = NULL;
    for (int i = 0; size->label && i < size->label->sizes.count; i++) {
        Size *peer = size->label->sizes.items[i];
        if (is_same_extent(peer->extent, size->extent) &&
            (!leader || (leader->is_state && !peer->is_state)))
            leader = peer;
    }
    bool is_open = size->extent.range.min < size->extent.range.max;
    bool follows =
        leader && leader != size && is_open && (size->is_state || t_assumes(g, EQUAL_EXTENTS));
    return follows ? leader : size;
}

static Dim size_dim(Graph *g, Size *size, bool is_batch)
{
    size = leader_of(g, size->same_as ? size->same_as : size);
    if (!size->has_dim) {
        int64_t step = size->extent.step;
        Range steps = {size->extent.range.min / step, ceil_div(size->extent.range.max, step)};
        const char *name =
            step > 1 ? arena_format(g->arena, "%s/%" PRId64, size->name, step) : size->name;
        Dim count = (is_batch ? dim_small_symbol : dim_symbol)(g->symbols, name, steps);
        size->dim = dim_scale(count, step);
        size->has_dim = true;
    }
    return size->dim;
}

static Value constant_of(Graph *g, const Tensor *tensor)
{
    return t_constant(g, tensor->type, tensor->shape, tensor->elements);
}

static Value add_input(Importer *importer, const Input *input)
{
    /* A larger sample is treated as data, not folded. Sizes that depend on it are found at run
     * time. */
    enum { MAX_SPECIALIZED_ELEMENTS = 64 };
    Graph *g = importer->g;
    const char *name = input->info->name;
    if (input->bound)
        return constant_of(g, input->bound);
    if (input->rank < 0)
        return t_fail(g, "the model declares no shape; give one with --shape %s=...", name);
    Shape shape = SCALAR_SHAPE;
    for (int axis = 0; axis < input->rank; axis++)
        shape_push(&shape, size_dim(g, input->sizes[axis], axis == 0 && input->rank > 1));
    if (!check_extents(shape, g->diagnostic))
        return NULL;
    if (input->image)
        return image_add_input(g, input->image, input->type, shape);
    Value value = graph_add_input(g, name, input->type, shape);
    if (!failed(g->diagnostic))
        g->inputs.items[g->inputs.count - 1].quantization = input->steps;
    if (input->sample && input->sample->type == input->type &&
        shape_count(shape).constant <= MAX_SPECIALIZED_ELEMENTS)
        map_put(&importer->specialized, value, constant_of(g, input->sample));
    return value;
}

bool import_inputs(Scope *scope, const GraphProto *graph, Strings outputs)
{
    Importer *importer = scope->importer;
    Inputs inputs = {importer, .labels = {.arena = importer->arena}};
    if (!declare_inputs(&inputs, scope, graph) ||
        !apply_options(&inputs, importer->options, outputs))
        return false;
    for (int i = 0; i < inputs.list.count; i++)
        for (int axis = 0; axis < inputs.list.items[i].rank; axis++)
            follow_label(inputs.list.items[i].sizes[axis]);
    for (int i = 0; i < inputs.list.count && !failed(importer->diagnostic); i++) {
        const Input *input = &inputs.list.items[i];
        Value value = add_input(importer, input);
        if (value)
            scope_bind(scope, input->info->name,
                       item_of_tensor(importer->g, held(importer->g, value)));
        fail_context(importer->diagnostic, "the input '%s'", input->info->name);
    }
    const Graph *g = importer->g;
    return !failed(importer->diagnostic) &&
           image_check_names(importer->options->images, g->inputs.items, g->inputs.count, true,
                             importer->diagnostic);
}
