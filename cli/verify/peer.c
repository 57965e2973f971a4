/* Another runtime: `PROGRAM MODEL FOLDER` reads input_N.npy there, and writes output_N.npy. */
#include "cli/data/npy.h"
#include "cli/model/inputs.h"
#include "cli/verify/checks.h"
#include "support/folder.h"
#include "support/process.h"

#include <string.h>
#include <unistd.h>

static bool check_types(TensorInfos infos, Diagnostic *diagnostic)
{
    for (const TensorInfo *info = infos.items; info < infos.items + infos.count; info++)
        if (!npy_has_type(info->type) || info->form.part != PART_TENSOR)
            return fail(diagnostic, STATUS_USAGE,
                        "--against passes '%s' in a .npy file, which cannot hold %s; compare with "
                        "stored outputs instead, with --data",
                        info->name,
                        info->form.part ? "a sequence, a map or an optional"
                                        : type_name(info->type));
    return true;
}

/* The other runtime is given only the inputs that it requires. */
static bool check_defaults(const Subject *subject)
{
    TensorInfos inputs = subject->model->signature.inputs;
    for (int i = required_inputs(subject->model->signature).count; i < inputs.count; i++) {
        const Tensor *given = &subject->inputs[i];
        if (memcmp(given->elements, inputs.items[i].form.default_elements, tensor_bytes(given)) !=
            0)
            return fail(subject->model->diagnostic, STATUS_USAGE,
                        "--against runs the model with its defaults, so leave out the input '%s'",
                        inputs.items[i].name);
    }
    return true;
}

static bool write_array(const Model *model, const Tensor *tensor, const char *folder,
                        const char *stem, int number)
{
    Text bytes = {.arena = model->arena};
    return npy_encode(&bytes, tensor, model->strings, model->diagnostic) &&
           file_write(arena_format(model->arena, "%s/%s_%d.npy", folder, stem, number), bytes.bytes,
                      bytes.length, model->diagnostic);
}

static Tensor tensor_of_labels(const Labels *labels, Arena *arena)
{
    void *elements = arena_allocate(arena, (size_t)labels->count, sizeof *labels->items);
    for (int i = 0; i < labels->count; i++)
        scalar_store(labels->type, elements, i, (Scalar){.integer = labels->items[i]});
    return (Tensor){labels->type, SHAPE(dim(labels->count)), elements};
}

/* With the labels of each ZipMap, since dictionaries do not tell the order of its columns. */
static bool write_inputs(const Subject *subject, const char *folder)
{
    const Model *model = subject->model;
    for (int i = 0; i < required_inputs(model->signature).count; i++)
        if (!write_array(model, &subject->inputs[i], folder, "input", i))
            return false;
    for (int i = 0; i < model->signature.outputs.count; i++) {
        const Labels *labels = model->signature.outputs.items[i].form.labels;
        if (!labels)
            continue;
        Tensor tensor = tensor_of_labels(labels, model->arena);
        if (!write_array(model, &tensor, folder, "labels", i))
            return false;
    }
    return true;
}

/* Not STATUS_REFUSED, which would blame the model or its inputs. */
static bool check_result(const Model *model, ProcessResult result, const char *folder)
{
    if (result.status)
        return fail(model->diagnostic, STATUS_MISSING, "it ended with status %d\n%s", result.status,
                    result.output);
    for (int i = 0; i < model->signature.outputs.count; i++)
        if (access(arena_format(model->arena, "%s/output_%d.npy", folder, i), F_OK))
            return fail(model->diagnostic, STATUS_MISSING,
                        "it wrote no output_%d.npy in the folder that is its second argument\n%s",
                        i, result.output);
    return true;
}

const Tensor *peer_run(const Subject *subject)
{
    const Model *model = subject->model;
    if (!check_types(model->signature.inputs, model->diagnostic) ||
        !check_types(model->signature.outputs, model->diagnostic) || !check_defaults(subject))
        return NULL;
    const char *folder = folder_temporary(NULL, model->arena, model->diagnostic);
    const char *arguments[] = {model->options->peer, model->options->compile.model, folder, NULL};
    ProcessResult result;
    if (!folder || !write_inputs(subject, folder) ||
        !process_run(&result, arguments, model->arena, model->diagnostic) ||
        !check_result(model, result, folder))
        return NULL;
    return read_outputs(model, folder, "npy", subject_reference(subject));
}
