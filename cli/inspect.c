/* onnxcc inspect */
#include "cli/commands.h"
#include "cli/model/inputs.h"
#include "cli/report/kept.h"
#include "cli/report/memory.h"
#include "cli/report/repeats.h"
#include "cli/report/report.h"
#include "driver/budget.h"
#include "driver/made_up.h"
#include "driver/pairs.h"
#include "ir/boundary_json.h"
#include "support/escape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What is reported of a model, whether it was compiled now or earlier. */
typedef struct Inspection {
    const char *path;
    const char *triple, *cpu;
    const char *device; /* NULL for a CPU */
    Signature signature;
    Footprint footprint;

    /* Both are NULL for a library. */
    const Imported *imported;
    const Artifact *artifact;
    Strings state_flags; /* That would keep what looks like a cache */
} Inspection;

typedef struct Tally {
    const char *name;
    int count;
} Tally;

typedef LIST(Tally) Tallies;

static int most_used_first(const void *left, const void *right)
{
    const Tally *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->name, b->name);
}

static Tallies tally_operators(const Imported *imported, Arena *arena)
{
    Tallies tallies = {0};
    for (int node = 0; node < imported->node_operators.count; node++) {
        const char *name = imported->node_operators.items[node];
        int i = 0;
        while (i < tallies.count && strcmp(tallies.items[i].name, name) != 0)
            i++;
        if (i == tallies.count)
            LIST_PUSH(arena, &tallies, (Tally){name, 0});
        tallies.items[i].count++;
    }
    if (tallies.count)
        qsort(tallies.items, (size_t)tallies.count, sizeof(Tally), most_used_first);
    return tallies;
}

/* The arguments that fix each dimension that has no bound. */
static Strings fixing_flags(TensorInfos inputs, Arena *arena)
{
    Strings flags = {0};
    Table seen = {.arena = arena};
    for (const TensorInfo *input = inputs.items; input < inputs.items + inputs.count; input++) {
        for (int axis = 0; axis < input->rank; axis++) {
            const char *label = input->axes[axis].label;
            if (axis_is_bounded(input->axes[axis]) || names_get(&seen, label))
                continue;
            names_put(&seen, label, label);
            /* With a step, the label is a product, which --dim does not take. */
            if (input->steps[axis])
                label = arena_format(arena, "%s:%d", input->name, axis);
            LIST_PUSH(arena, &flags, "--dim");
            LIST_PUSH(arena, &flags,
                      arena_format(arena, "%s=%" PRId64, label, made_up_size(input, axis)));
        }
    }
    return flags;
}

static Strings state_flags(const Model *model)
{
    Strings flags = {0};
    if (!model->onnx || model->options->compile.states.count)
        return flags;
    Strings pairs =
        pairs_suggested(model->onnx->imported.graph, model->onnx->signature, model->arena);
    for (int i = 0; i < pairs.count; i++) {
        LIST_PUSH(model->arena, &flags, "--state");
        LIST_PUSH(model->arena, &flags, pairs.items[i]);
    }
    return flags;
}

static bool is_c(const Inspection *model)
{
    return model->artifact && model->artifact->source;
}

static void print_origin(Text *report, const Inspection *model)
{
    const Imported *imported = model->imported;
    text_put(report, escape_terminal(report->arena, model->path));
    if (!model->artifact)
        text_put(report, ": a compiled library");
    else
        text_printf(report, ": opset %d, %d node%s", imported->opset, imported->node_count,
                    imported->node_count == 1 ? "" : "s");
    if (model->artifact && *imported->producer)
        text_printf(report, ", from %s", escape_terminal(report->arena, imported->producer));
    text_put(report, "\n");
}

static void print_flags(Text *report, const char *advice, Strings flags)
{
    if (!flags.count)
        return;
    text_printf(report, "\n%s:\n ", advice);
    for (int i = 0; i < flags.count; i++)
        text_printf(report, " %s", escape_shell(report->arena, flags.items[i]));
    text_put(report, "\n");
}

static void print_operators(Text *report, Tallies tallies)
{
    enum { LINE_WIDTH = 80 };
    text_put(report, "\nOperators\n ");
    size_t line_start = report->length;
    for (int i = 0; i < tallies.count; i++) {
        if (report->length - line_start > LINE_WIDTH) {
            text_put(report, "\n ");
            line_start = report->length;
        }
        text_printf(report, " %s %d%s", escape_terminal(report->arena, tallies.items[i].name),
                    tallies.items[i].count, i + 1 < tallies.count ? "," : "");
    }
    text_put(report, "\n");
}

static const char *cost_string(Arena *arena, int64_t cost, const char *unit)
{
    return cost < 0 ? "depends on the sizes" : quantity_string(arena, (double)cost, unit);
}

static void print_bytes(Text *report, const char *label, int64_t bytes, const char *note)
{
    if (bytes < 0)
        text_printf(report, "  %-10s depends on the sizes\n", label);
    else
        text_printf(report, "  %-10s %" PRId64 " bytes%s\n", label, bytes, note);
}

/* Firmware needs the exact figures. */
static void print_source_costs(Text *report, const Inspection *model)
{
    text_printf(report, "\nAs C for %s\n", model->cpu);
    print_bytes(report, "weights", model->footprint.weight_bytes, "");
    print_bytes(report, "workspace", model->footprint.workspace_bytes, "");
    print_bytes(report, "RAM", budget_ram_bytes(model->artifact),
                ", with the inputs, outputs and state");
    print_bytes(report, "flash", budget_flash_bytes(model->artifact), ", without the code");
    text_printf(report, "  work       %s\n",
                cost_string(report->arena,
                            known_work(model->signature, model->footprint.multiply_adds), "MAC"));
}

static void print_costs(Text *report, const Inspection *model)
{
    Arena *arena = report->arena;
    text_printf(report, "\nFor %s on %s\n",
                escape_terminal(arena, model->device ? model->device : model->cpu),
                escape_terminal(arena, model->triple));
    text_printf(report, "  weights    %s\n",
                cost_string(arena, model->footprint.weight_bytes, "B"));
    text_printf(report, "  workspace  %s\n",
                cost_string(arena, model->footprint.workspace_bytes, "B"));
    text_printf(
        report, "  work       %s\n",
        cost_string(arena, known_work(model->signature, model->footprint.multiply_adds), "MAC"));
}

static void print_arenas(Text *report, const Program *program)
{
    if (program->arenas.count)
        text_put(report, "\nArenas of the workspace\n");
    for (int i = 0; i < program->arenas.count; i++)
        text_printf(report, "%5d  %s\n", i,
                    cost_string(report->arena, program->arenas.items[i].max_bytes, "B"));
}

/* Segments of host code and of launches alternate, and each of the latter is a submission. */
static int submission_count(const Program *program)
{
    return program->usual_segment_count / 2;
}

static void print_float_nodes(Text *report, FloatNodes nodes)
{
    if (nodes.count)
        text_put(report, "\nComputed in floats\n");
    for (int i = 0; i < nodes.count; i++)
        text_printf(report, "  %s: %s\n", escape_terminal(report->arena, nodes.items[i].node),
                    nodes.items[i].reason);
}

static void print_launch_row(Text *report, const Inspection *model, const Repeat *repeat)
{
    const LaunchRecord *launches = model->artifact->program->launches.items;
    int first = repeat->launches.items[0];
    if (launches[first].is_variant) {
        text_printf(report, "%5d  %s\n", first, launches[first].schedule);
        return;
    }
    double work = (double)launches[first].multiply_adds * repeat->launches.count;
    bool is_known = work > 0 && signature_is_fixed(model->signature);
    text_printf(report, "%5d  %-24s %10s ", first, launches[first].schedule,
                is_known ? quantity_string(report->arena, work, "MAC") : "");
    print_repeat(report, repeat);
}

static void print_launches(Text *report, const Inspection *model)
{
    const Program *program = model->artifact->program;
    int count = 0;
    for (int i = 0; i < program->launches.count; i++)
        count += !program->launches.items[i].is_variant && !program->launches.items[i].is_fallback;
    text_printf(report, "\n%d %s of %d kernels", count, model->device ? "dispatches" : "launches",
                program->kernels.count);
    if (model->device)
        text_printf(report, ", in %d submission%s", submission_count(program),
                    submission_count(program) == 1 ? "" : "s");
    text_put(report, "\n");
    Repeats repeats = find_repeats(report->arena, program);
    for (int i = 0; i < repeats.count; i++)
        if (!program->launches.items[repeats.items[i]->launches.items[0]].is_fallback)
            print_launch_row(report, model, repeats.items[i]);
    if (program->usual_segment_count < program->segments.count)
        text_put(
            report,
            "Others serve the runs in which an open extent broadcasts, or is unusually small\n");
}

static void print_text(Text *report, const Inspection *model)
{
    print_origin(report, model);
    const Boundary *boundary = model->signature.boundary;
    text_put(report, "\nInputs\n");
    tensor_infos_print(report, required_inputs(model->signature), boundary);
    if (overridable_inputs(model->signature).count)
        text_put(report, "Inputs that have a default\n");
    tensor_infos_print(report, overridable_inputs(model->signature), boundary);
    text_put(report, "Outputs\n");
    tensor_infos_print(report, model->signature.outputs, boundary);
    metadata_print(report, &boundary->metadata);
    print_flags(report,
                "To fix the sizes, compile with these flags (a range such as 1..512 bounds one)",
                fixing_flags(model->signature.inputs, report->arena));
    print_flags(report, "To keep its cache or state in the session between runs, compile with",
                model->state_flags);
    if (model->artifact)
        print_operators(report, tally_operators(model->imported, report->arena));
    (is_c(model) ? print_source_costs : print_costs)(report, model);
    if (!model->artifact)
        return;
    kept_print(report, model->artifact->program);
    if (model->device)
        print_arenas(report, model->artifact->program);
    memory_print(report, model->artifact);
    print_float_nodes(report, model->artifact->float_nodes);
    print_launches(report, model);
}

static void put_device(json_t *root, const Program *program)
{
    json_put(root, "submissions", json_integer(submission_count(program)));
    json_t *sizes = json_put(root, "arena_bytes", json_array());
    for (int i = 0; i < program->arenas.count; i++)
        json_push(sizes, cost_json(program->arenas.items[i].max_bytes));
}

static json_t *float_nodes_json(Arena *arena, FloatNodes nodes)
{
    json_t *rows = json_array();
    for (int i = 0; i < nodes.count; i++) {
        json_t *row = json_push(rows, json_object());
        json_put(row, "node", json_text(arena, nodes.items[i].node));
        json_put(row, "reason", json_string(nodes.items[i].reason));
    }
    return rows;
}

/* What only the ONNX file can tell. */
static void put_onnx(json_t *root, Arena *arena, const Inspection *model)
{
    const Program *program = model->artifact->program;
    json_put(root, "opset", json_integer(model->imported->opset));
    json_put(root, "producer", json_text(arena, model->imported->producer));
    json_put(root, "state_flags",
             json_texts(arena, model->state_flags.items, model->state_flags.count));
    json_t *operators = json_put(root, "operators", json_object());
    Tallies tallies = tally_operators(model->imported, arena);
    for (int i = 0; i < tallies.count; i++)
        json_put(operators, escape_broken_utf8(arena, tallies.items[i].name),
                 json_integer(tallies.items[i].count));
    json_t *launches = json_put(root, "launches", json_array());
    for (int i = 0; i < program->launches.count; i++)
        if (!program->launches.items[i].is_fallback)
            put_launch(json_push(launches, json_object()), arena, model->signature,
                       &program->launches.items[i]);
    if (model->device)
        put_device(root, program);
    memory_put(root, model->artifact);
    if (program->target.halves_weights)
        json_put(root, "kept_in_f32", kept_json(arena, program));
    json_put(root, "float_nodes", float_nodes_json(arena, model->artifact->float_nodes));
}

static void print_json(Text *report, const Inspection *model)
{
    Arena *arena = report->arena;
    Strings flags = fixing_flags(model->signature.inputs, arena);
    json_t *root = json_object();
    Signature signature = model->signature;
    json_put(root, "inputs",
             tensor_infos_json(arena, required_inputs(signature), signature.boundary));
    json_put(root, "overridable_inputs",
             tensor_infos_json(arena, overridable_inputs(signature), signature.boundary));
    json_put(root, "outputs", tensor_infos_json(arena, signature.outputs, signature.boundary));
    json_put(root, "metadata", metadata_json(arena, &signature.boundary->metadata));
    json_put(root, "flags", json_texts(arena, flags.items, flags.count));
    json_put(root, "target", json_text(arena, model->triple));
    json_put(root, "cpu", json_text(arena, model->cpu));
    if (model->device)
        json_put(root, "device", json_text(arena, model->device));
    json_put(root, "weight_bytes", json_integer(model->footprint.weight_bytes));
    json_put(root, "workspace_bytes", cost_json(model->footprint.workspace_bytes));
    if (is_c(model)) {
        json_put(root, "ram_bytes", cost_json(budget_ram_bytes(model->artifact)));
        json_put(root, "flash_bytes", json_integer(budget_flash_bytes(model->artifact)));
    }
    json_put(root, "multiply_adds",
             cost_json(known_work(model->signature, model->footprint.multiply_adds)));
    if (model->artifact)
        put_onnx(root, arena, model);
    json_print(report, root);
}

static Inspection inspect_library(const Library *library)
{
    return (Inspection){library->path,   library->triple,    library->cpu,
                        library->device, library->signature, library->footprint};
}

static Inspection inspect_artifact(const Artifact *artifact, const Imported *imported)
{
    const BackEnd *back_end = artifact->driver->back_end;
    return (Inspection){.path = artifact->driver->options->model,
                        .triple = artifact->lowered.hardware->triple,
                        .cpu = artifact->lowered.hardware->cpu,
                        .device = back_end->gpu ? back_end->name : NULL,
                        .signature = artifact->signature,
                        .footprint = artifact->footprint,
                        .imported = imported,
                        .artifact = artifact};
}

bool command_inspect(Model *model, Text *report)
{
    if (!model_check_runner(model) || !open_with_inputs(model, ABSENT_IGNORE))
        return false;
    Strings suggested = state_flags(model); /* Compiling frees the graph. */
    const Artifact *artifact = model->onnx ? driver_compile(model->driver, model->onnx) : NULL;
    if (model->onnx && !artifact)
        return false;
    Inspection inspection = artifact ? inspect_artifact(artifact, &model->onnx->imported)
                                     : inspect_library(model->library);
    inspection.state_flags = suggested;
    (model->options->wants_json ? print_json : print_text)(report, &inspection);
    return true;
}
