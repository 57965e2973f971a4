#include "cli/model/inputs.h"

#include "cli/data/data.h"
#include "cli/data/image.h"
#include "cli/data/ports.h"
#include "cli/model/sizes.h"
#include "driver/made_up.h"
#include "ir/tensor/tensor.h"
#include "support/suggest.h"

#include <string.h>
#include <unistd.h>

/* A file that was given for an input. */
typedef struct Given {
    NamedTensor named;
    const char *path;
    DataFile file;
    /* Why a .pb file is no tensor. It may hold another value, of a kind that only the model tells.
     */
    Diagnostic as_tensor;
} Given;

typedef LIST(Given) Givens;

static bool read_given(Given *given, Arena *arena, Diagnostic *diagnostic)
{
    bool may_be_other =
        strcmp(path_extension(given->path), ".pb") == 0 && !access(given->path, R_OK);
    given->as_tensor.arena = arena;
    data_file_read(&given->file, given->path, arena, may_be_other ? &given->as_tensor : diagnostic);
    given->named.tensor = given->file.tensor;
    return !failed(diagnostic);
}

static bool list_files(Givens *givens, const Model *model)
{
    const Options *options = model->options;
    const char *folder = options->data_folder;
    if (folder && options->inputs.count)
        return fail(model->diagnostic, STATUS_USAGE, "give --data or --input, not both");
    if (folder && access(arena_format(model->arena, "%s/.", folder), F_OK))
        return fail(model->diagnostic, STATUS_REFUSED, "--data: there is no folder '%s'", folder);
    while (folder) {
        const char *path = arena_format(model->arena, "%s/input_%d.pb", folder, givens->count);
        if (access(path, F_OK))
            break;
        LIST_PUSH(model->arena, givens, (Given){{.position = givens->count}, path});
    }
    for (int i = 0; i < options->inputs.count; i++) {
        NamedFile file = options->inputs.items[i];
        LIST_PUSH(model->arena, givens, (Given){{file.name, i}, file.path});
    }
    return true;
}

static bool specializes(const Model *model)
{
    return !model->library && !model->options->is_dynamic;
}

static bool open_on(Model *model, Givens givens)
{
    NamedTensors samples = {0};
    for (int i = 0; i < givens.count && specializes(model); i++)
        if (!givens.items[i].file.picture.data && !failed(&givens.items[i].as_tensor))
            LIST_PUSH(model->arena, &samples, givens.items[i].named);
    return model_open(model, samples);
}

static int refuse_name(const Model *model, const char *name)
{
    TensorInfos inputs = model->signature.inputs;
    Strings folded = model->signature.boundary->folded_inputs;
    Suggestion suggestion = {.arena = model->arena, .typed = name};
    for (int i = 0; i < folded.count; i++)
        if (strcmp(folded.items[i], name) == 0)
            fail(model->diagnostic, STATUS_REFUSED,
                 "the input '%s' is compiled in, as a weight or a value that decides a shape; to "
                 "change it, compile with --bind %s=FILE",
                 name, name);
    for (int i = 0; i < inputs.count; i += value_ports(inputs, i).count)
        suggestion_offer(&suggestion, inputs.items[i].name);
    fail(model->diagnostic, STATUS_USAGE, "the model has no input '%s'%s", name,
         suggestion_hint(&suggestion));
    return -1;
}

/* The first port of the input that a file is for, or -1 after a failure. */
static int find_input(const Model *model, const Given *given)
{
    TensorInfos inputs = model->signature.inputs;
    const char *name = given->named.name;
    int position = 0;
    for (int i = 0; i < inputs.count; i += value_ports(inputs, i).count, position++)
        if (name ? strcmp(inputs.items[i].name, name) == 0 : position == given->named.position)
            return i;
    if (name)
        return refuse_name(model, name);
    fail(model->diagnostic, STATUS_REFUSED, "'%s' is one too many: the model has %d input%s",
         given->path, position, position == 1 ? "" : "s");
    return -1;
}

/* Opens the model, and gives the file for each of its inputs, or NULL where there is none. */
static const Given **open_and_match(Model *model, Givens givens)
{
    if (!open_on(model, givens))
        return NULL;
    TensorInfos inputs = model->signature.inputs;
    const Given **matches = ARENA_ARRAY(model->arena, const Given *, inputs.count);
    for (int i = 0; i < givens.count; i++) {
        int number = find_input(model, &givens.items[i]);
        if (number >= 0 && matches[number])
            fail(model->diagnostic, STATUS_USAGE, "input '%s' is given twice",
                 inputs.items[number].name);
        if (failed(model->diagnostic))
            return NULL;
        matches[number] = &givens.items[i];
    }
    return matches;
}

/* Matches the files of --data by the names inside them if the model has those, else by number. */
static const Given **match_data(Model *model, Givens givens)
{
    Givens named = {0};
    for (int i = 0; i < givens.count; i++) {
        Given given = givens.items[i];
        given.named.name = given.file.name;
        if (!given.named.name || !*given.named.name)
            return open_and_match(model, givens);
        LIST_PUSH(model->arena, &named, given);
    }
    const Given **matches = open_and_match(model, named);
    if (matches || model->diagnostic->status != STATUS_USAGE)
        return matches;
    *model->diagnostic = (Diagnostic){.arena = model->arena};
    return open_and_match(model, givens);
}

static bool refuse_absent(const Model *model, const TensorInfo *input, int number)
{
    const char *type = tensor_info_string(model->arena, input);
    if (model->options->data_folder)
        return fail(model->diagnostic, STATUS_REFUSED,
                    "'%s' has no input_%d.pb for input '%s', which is %s",
                    model->options->data_folder, number, input->name, type);
    return fail(model->diagnostic, STATUS_USAGE,
                "input '%s', which is %s, is missing; add --input %s=FILE", input->name, type,
                input->name);
}

static bool read_datum(Datum *datum, const Given *given, const TensorInfo *port, const Model *model)
{
    Diagnostic *diagnostic = model->diagnostic;
    bool is_tensor = !failed(&given->as_tensor);
    if (datum->kind != PART_TENSOR || (!is_tensor && datum->is_optional)) {
        if (strcmp(path_extension(given->path), ".pb") != 0)
            fail(diagnostic, STATUS_REFUSED, "it needs a %s in a .pb file",
                 datum->kind == PART_VALUES ? "MapProto" : "SequenceProto");
        else
            datum_read(datum, given->path, model->arena, diagnostic);
        fail_context(diagnostic, "'%s'", port->name);
        return !failed(diagnostic);
    }
    if (!is_tensor)
        return fail(diagnostic, given->as_tensor.status, "%s", given->as_tensor.message);
    Tensor tensor = given->file.tensor;
    if (given->file.picture.data) {
        image_decode(&tensor, given->file.picture, port, model->arena, diagnostic);
        fail_context(diagnostic, "'%s'", given->path);
    }
    datum->strings = given->file.strings;
    LIST_PUSH(model->arena, &datum->tensors, tensor);
    return !failed(diagnostic);
}

/* Sets a tensor for each port of the value. Without a file, that is an empty optional. */
static bool take_given(Tensor *tensors, const Given *given, TensorInfos ports, const Model *model)
{
    Datum datum = datum_for(ports);
    datum.is_absent = !given;
    if (given && !read_datum(&datum, given, ports.items, model))
        return false;
    if (!datum_split(&datum, ports, tensors, model->strings, model->diagnostic) && given)
        fail_context(model->diagnostic, "'%s'", given->path);
    return !failed(model->diagnostic);
}

static Tensor default_of(const TensorInfo *input)
{
    Tensor tensor = {input->type, .elements = input->form.default_elements};
    for (int axis = 0; axis < input->rank; axis++)
        shape_push(&tensor.shape, dim(input->axes[axis].range.max));
    return tensor;
}

/* A compiled library checks the types of its inputs itself. */
static void check_type(const Model *model, const Tensor *tensor, const TensorInfo *input)
{
    if (!model->library && tensor->type != input->type)
        fail(model->diagnostic, STATUS_REFUSED,
             "the input '%s' must be %s, but the tensor for it is %s; convert it", input->name,
             type_name(input->type), type_name(tensor->type));
}

/* Pictures, sequences and made-up inputs get their sizes only from the open model, hence a second
 * import. That may number the strings differently. */
bool specialize_on(Model *model, Tensor *tensors)
{
    TensorInfos inputs = model->signature.inputs;
    NamedTensors samples = {0};
    bool has_news = false;
    for (int i = 0; i < inputs.count; i++) {
        if (!tensors[i].elements)
            continue;
        LIST_PUSH(model->arena, &samples, (NamedTensor){inputs.items[i].name, i, tensors[i]});
        for (int axis = 0; axis < inputs.items[i].rank; axis++)
            has_news = has_news || !axis_is_fixed(inputs.items[i].axes[axis]);
    }
    if (!has_news || !specializes(model))
        return true;
    const StringTable *earlier = model->strings;
    if (!model_open(model, samples))
        return false;
    for (int i = 0; i < inputs.count; i++)
        if (tensors[i].elements && tensors[i].type == TYPE_STRING)
            tensors[i].elements =
                string_table_translate(model->strings, earlier, tensors[i].elements,
                                       shape_count(tensors[i].shape).constant, model->arena);
    return true;
}

static bool make_up_absent(Tensor *tensors, const Model *model)
{
    /* For an ONNX file, the importer has applied --dim and --shape already. */
    LabelSizes sizes = {.arena = model->arena};
    return (!model->library || choose_sizes_by_options(&sizes, tensors, model)) &&
           make_up_inputs(tensors, model->signature.inputs, &sizes, model->diagnostic);
}

static const Given **read_and_match(Model *model)
{
    Givens givens = {0};
    if (!list_files(&givens, model))
        return NULL;
    for (int i = 0; i < givens.count; i++)
        if (!read_given(&givens.items[i], model->arena, model->diagnostic))
            return NULL;
    return model->options->data_folder ? match_data(model, givens) : open_and_match(model, givens);
}

static void take_input(Tensor *tensors, const Given *given, TensorInfos ports, int number,
                       Absent absent, const Model *model)
{
    Datum datum = datum_for(ports);
    /* Nothing can be made up for a sequence, whose table of shapes must fit its elements. */
    bool is_needed = absent == ABSENT_REFUSE ||
                     (datum.kind == PART_ELEMENTS && model->options->command != COMMAND_INSPECT);
    if (!given && ports.items->form.default_elements)
        *tensors = default_of(ports.items);
    else if (!given && is_needed && !datum.is_optional)
        refuse_absent(model, ports.items, number);
    else if ((given || is_needed) && take_given(tensors, given, ports, model))
        for (int i = 0; i < ports.count; i++)
            check_type(model, &tensors[i], &ports.items[i]);
}

Tensor *open_with_inputs(Model *model, Absent absent)
{
    const Given **matches = read_and_match(model);
    if (!matches)
        return NULL;
    TensorInfos inputs = model->signature.inputs;
    Tensor *tensors = ARENA_ARRAY(model->arena, Tensor, inputs.count);
    for (int i = 0, number = 0; i < inputs.count && !failed(model->diagnostic); number++) {
        TensorInfos ports = value_ports(inputs, i);
        take_input(&tensors[i], matches[i], ports, number, absent, model);
        i += ports.count;
    }
    if (failed(model->diagnostic) || (absent == ABSENT_MAKE_UP && !make_up_absent(tensors, model)))
        return NULL;
    return specialize_on(model, tensors) ? tensors : NULL;
}

static bool read_output(Tensor *tensors, const char *path, TensorInfos ports, const Model *model)
{
    Given given = {.path = path};
    if (!read_given(&given, model->arena, model->diagnostic) ||
        !take_given(tensors, &given, ports, model))
        return false;
    for (int i = 0; i < ports.count; i++)
        if (tensors[i].type != ports.items[i].type)
            return fail(model->diagnostic, STATUS_REFUSED, "'%s' holds %s, but output '%s' is %s",
                        path, type_name(tensors[i].type), ports.items[i].name,
                        type_name(ports.items[i].type));
    return true;
}

/* A file has the whole output, as the model gives it without --slice. */
static bool slice_output(Tensor *tensor, const char *name, const Model *model)
{
    const Subscript *slice = subscript_for(model->options->compile.import.slices, name);
    if (!slice)
        return true;
    Graph *g = graph_create(model->arena, symbols_create(model->arena), model->diagnostic);
    Value whole = graph_add_input(g, name, tensor->type, tensor->shape);
    graph_add_output(g, name, subscript_apply(g, slice, whole));
    Tensor given = *tensor;
    return !failed(model->diagnostic) && evaluate_graph(g, &given, tensor, model->arena);
}

Tensor *read_outputs(const Model *model, const char *folder, const char *extension,
                     const Tensor *ours)
{
    TensorInfos outputs = model->signature.outputs;
    Tensor *tensors = ARENA_ARRAY(model->arena, Tensor, outputs.count);
    for (int i = 0, number = 0; i < outputs.count; number++) {
        TensorInfos ports = value_ports(outputs, i);
        const char *path = arena_format(model->arena, "%s/output_%d.%s", folder, number, extension);
        if (!read_output(&tensors[i], path, ports, model) ||
            !slice_output(&tensors[i], ports.items[0].name, model))
            return NULL;
        if (datum_join(ports, &tensors[i], model->strings, model->arena).is_absent)
            memcpy(&tensors[i], &ours[i], (size_t)(ports.count - 1) * sizeof *tensors);
        i += ports.count;
    }
    return tensors;
}
