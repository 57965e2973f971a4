/* onnxcc run */
#include "cli/run/run.h"
#include "cli/commands.h"
#include "cli/data/authorship.h"
#include "cli/data/image.h"
#include "cli/data/npy.h"
#include "cli/data/ports.h"
#include "cli/model/inputs.h"
#include "cli/model/outputs.h"
#include "cli/report/report.h"
#include "cli/verify/difference.h"
#include "support/escape.h"
#include "support/folder.h"

#include <string.h>

static void print_first_elements(Text *report, const Tensor *tensor, const StringTable *strings)
{
    enum { SHOWN = 10 };
    int64_t count = shape_count(tensor->shape).constant;
    for (int64_t i = 0; i < count && i < SHOWN; i++) {
        Scalar value = scalar_load(tensor->type, tensor->elements, i);
        text_put(report, i ? " " : "  ");
        if (type_is_float(tensor->type))
            text_printf(report, "%.4g", value.real);
        else if (tensor->type == TYPE_STRING)
            text_put(report, quoted_string(report->arena, strings, value.integer));
        else
            text_put(report, element_string(report->arena, tensor->type, value));
    }
    text_put(report, count > SHOWN ? " ...\n" : "\n");
}

static void print_datum(Text *report, const Datum *datum)
{
    const Tensor *first = datum->tensors.items;
    if (datum->is_absent) {
        text_put(report, "an empty optional\n");
    } else if (datum->kind == PART_ELEMENTS) {
        text_printf(report, "a sequence of %d tensor%s\n", datum->tensors.count,
                    datum->tensors.count == 1 ? "" : "s");
    } else {
        text_printf(report, "%s%s %s", datum->kind == PART_VALUES ? "a map to " : "",
                    type_name(first->type), shape_string(report->arena, first->shape));
        print_first_elements(report, first, datum->strings);
    }
}

/* Only a .pb file can hold a value of several ports. */
static const char *format_for(const Model *model, TensorInfos ports)
{
    return ports.count > 1 ? "pb" : model->options->format ? model->options->format : "npy";
}

static const char *output_path(const Model *model, int number, const char *format)
{
    const char *folder = model->options->output_folder;
    const char *name = arena_format(model->arena, "output_%d.%s", number, format);
    return folder ? arena_format(model->arena, "%s/%s", folder, name) : name;
}

/* Under --format png, only the run tells which outputs are pictures. */
static bool check_paths(const Model *model)
{
    const char *folder = model->options->output_folder;
    if (folder && !folder_create(folder, model->diagnostic))
        return false;
    Staging trial = {.arena = model->arena};
    for (int i = 0, number = 0; i < model->signature.outputs.count; number++) {
        TensorInfos ports = value_ports(model->signature.outputs, i);
        const char *format = format_for(model, ports);
        if (strcmp(format, "png") != 0 &&
            !outputs_add(model, &trial, output_path(model, number, format)))
            return false;
        i += ports.count;
    }
    return true;
}

static bool stage_output(Staging *staging, const Model *model, int number, TensorInfos ports,
                         const Tensor *tensor, Text *report)
{
    Arena *arena = model->arena;
    Datum datum = datum_join(ports, tensor, model->strings, arena);
    const char *format = format_for(model, ports);
    if (strcmp(format, "png") == 0 && !image_can_encode(tensor))
        format = "npy";
    const char *name = ports.items->name;
    const char *path = output_path(model, number, format);

    Text bytes = {.arena = arena};
    if (strcmp(format, "pb") == 0) {
        datum_write(&bytes, name, &datum);
        text_put(&bytes, TENSOR_PROTO_MARK);
    } else if (strcmp(format, "png") == 0) {
        image_encode_png(&bytes, tensor);
    } else if (!npy_encode(&bytes, tensor, model->strings, model->diagnostic)) {
        return false;
    }
    const char *staged = staging_add(staging, path, model->diagnostic);

    text_printf(report, "%s: %s  ", escape_terminal(arena, path), escape_terminal(arena, name));
    print_datum(report, &datum);
    return staged && file_write(staged, bytes.bytes, bytes.length, model->diagnostic);
}

static bool check_format(const Model *model, const Tensor *outputs)
{
    const char *format = model->options->format;
    if (!format || strcmp(format, "png") != 0)
        return true;
    for (int i = 0; i < model->signature.outputs.count; i++)
        if (image_can_encode(&outputs[i]))
            return true;
    return fail(model->diagnostic, STATUS_USAGE,
                "--format png: no output holds 8-bit pixels; --image-output NAME converts one");
}

bool command_run(Model *model, Text *report)
{
    const Tensor *inputs =
        model_check_runner(model) ? open_with_inputs(model, ABSENT_REFUSE) : NULL;
    if (!inputs || !check_paths(model))
        return false;
    Outcome outcome;
    if (!model_run(model, job_from_options(model->options, inputs, RUNS_NONE), &outcome) ||
        !check_format(model, outcome.outputs))
        return false;

    Staging staging = {.arena = model->arena};
    for (int i = 0, number = 0; i < model->signature.outputs.count; number++) {
        TensorInfos ports = value_ports(model->signature.outputs, i);
        if (!stage_output(&staging, model, number, ports, &outcome.outputs[i], report))
            return false;
        i += ports.count;
    }
    if (outcome.gpu)
        text_printf(report, "Ran on %s\n", outcome_gpu_string(model->arena, &outcome));
    return outputs_commit(model, &staging);
}
