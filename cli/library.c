#include "cli/library.h"

#include "cli/wire.h"
#include "codegen/header.h"
#include "support/escape.h"
#include "support/folder.h"
#include "support/process.h"

#include <elf.h>
#include <string.h>

/* In the build folder it lies beside the command. */
static const char *find_runner(Arena *arena, Diagnostic *diagnostic)
{
    const char *own = process_own_folder(arena);
    if (!own)
        own = ".";
    const char *installed =
        RUNNER_FOLDER[0] == '/' ? RUNNER_FOLDER : arena_format(arena, "%s/" RUNNER_FOLDER, own);
    const char *runner = process_find(arena, arena_format(arena, "%s/onnxcc-runner", own));
    if (!runner)
        runner = process_find(arena, arena_format(arena, "%s/onnxcc-runner", installed));
    if (!runner)
        fail(diagnostic, STATUS_MISSING, "onnxcc-runner is in neither '%s' nor '%s'; reinstall",
             own, installed);
    return runner;
}

static bool take_status(WireReader *reply, const char *library, Diagnostic *diagnostic)
{
    int64_t status = wire_take_integer(reply);
    const char *message = wire_take_string(reply);
    if (status == ONNXCC_ERROR_LOAD || status == ONNXCC_ERROR_FORMAT)
        return fail(diagnostic, STATUS_REFUSED, "cannot load '%s': %s", library, message);
    if (status == ONNXCC_ERROR_ARGUMENT)
        return fail(diagnostic, STATUS_USAGE, "%s", message);
    bool is_missing = status == ONNXCC_ERROR_CPU || status == ONNXCC_ERROR_MEMORY ||
                      status == ONNXCC_ERROR_DEVICE;
    return status == ONNXCC_OK ||
           fail(diagnostic, is_missing ? STATUS_MISSING : STATUS_REFUSED, "%s", message);
}

/* Leaves `reply` after the status. `request` may be NULL. */
static bool ask_runner(WireReader *reply, const Model *model, const char *runner,
                       const char *library, const char *request, bool *has_crashed)
{
    Arena *arena = model->arena;
    Diagnostic *diagnostic = model->diagnostic;
    const char *folder =
        request ? path_folder(arena, request) : folder_temporary(NULL, arena, diagnostic);
    if (!folder)
        return false;
    const char *path = arena_format(arena, "%s/reply", folder);
    const char *arguments[] = {runner, library, path, request, NULL};
    ProcessResult result;
    if (!process_run(&result, arguments, arena, diagnostic))
        return false;
    *has_crashed = result.signal != 0;
    /* Not STATUS_REFUSED, which would blame the model or its inputs. */
    if (result.signal)
        return fail(diagnostic, STATUS_MISSING,
                    "the compiled model was stopped by a signal: %s%s%s", strsignal(result.signal),
                    *result.output ? "\n" : "", result.output);
    if (result.status)
        return fail(diagnostic, STATUS_MISSING, "%s failed: %s", path_name(runner), result.output);
    /* What a GPU's driver or its validation layers had to say. */
    fputs(escape_terminal_lines(arena, result.output), stderr);
    return file_map(&reply->file, path, arena, diagnostic) &&
           take_status(reply, library, diagnostic);
}

/* The loader dies of SIGBUS on a short file, and calls one for another machine "not found". */
static bool check_file(const char *path, Arena *arena, Diagnostic *diagnostic)
{
    Bytes bytes, own;
    Elf64_Ehdr header, own_header;
    if (!file_map(&bytes, path, arena, diagnostic) ||
        !file_map(&own, "/proc/self/exe", arena, diagnostic))
        return false;
    if (bytes.size < sizeof header || memcmp(bytes.data, ELFMAG, SELFMAG) != 0)
        return fail(diagnostic, STATUS_REFUSED, "'%s' is not a shared library", path);
    memcpy(&header, bytes.data, sizeof header);
    memcpy(&own_header, own.data, sizeof own_header);
    if (header.e_machine != own_header.e_machine)
        return fail(diagnostic, STATUS_MISSING,
                    "'%s' was compiled for another architecture than this machine's", path);
    if (header.e_shoff + (size_t)header.e_shnum * header.e_shentsize > bytes.size)
        return fail(diagnostic, STATUS_REFUSED, "'%s' is truncated; compile or copy it again",
                    path);
    return true;
}

/* False if a later onnxcc made the library, with a type or a rank that this one lacks. */
static bool take_info(WireReader *reply, TensorInfo *info)
{
    info->name = wire_take_string(reply);
    int64_t code = wire_take_integer(reply);
    info->rank = (int)wire_take_integer(reply);
    int type = 0;
    while (type < TYPE_COUNT && header_type_code((Type)type) != code)
        type++;
    if (type == TYPE_COUNT || info->rank > MAX_RANK)
        return false;
    info->type = (Type)type;
    for (ProgramAxis *axis = info->axes; axis < info->axes + info->rank; axis++) {
        axis->label = wire_take_string(reply);
        axis->range.min = wire_take_integer(reply);
        axis->range.max = wire_take_integer(reply);
        if (axis->range.max < 0)
            axis->range.max = DIM_LIMIT;
    }
    return true;
}

static bool take_infos(WireReader *reply, TensorInfos *infos, const Model *model)
{
    for (int64_t left = wire_take_integer(reply); left > 0; left--) {
        TensorInfo info = {0};
        if (!take_info(reply, &info))
            return fail(model->diagnostic, STATUS_REFUSED,
                        "tensor '%s' of '%s' needs a newer onnxcc", info.name, model->library);
        LIST_PUSH(model->arena, infos, info);
    }
    return true;
}

bool library_describe(Model *model)
{
    if (!check_file(model->library, model->arena, model->diagnostic))
        return false;
    WireReader reply = {0};
    const char *runner = find_runner(model->arena, model->diagnostic);
    if (!runner || !ask_runner(&reply, model, runner, model->library, NULL, &(bool){false}))
        return false;
    model->machine.triple = wire_take_string(&reply);
    model->machine.cpu = wire_take_string(&reply);
    model->device = wire_take_optional(&reply);
    model->weight_bytes = wire_take_integer(&reply);
    model->workspace_bytes = wire_take_integer(&reply);
    model->multiply_adds = wire_take_integer(&reply);
    return take_infos(&reply, &model->signature.inputs, model) &&
           take_infos(&reply, &model->signature.outputs, model);
}

static void put_input(FILE *request, const Tensor *input)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < input->shape.rank; axis++)
        dims[axis] = input->shape.dims[axis].constant;
    onnxcc_tensor tensor = {header_type_code(input->type), input->shape.rank, dims,
                            (void *)input->elements, tensor_bytes(input)};
    wire_put_tensor(request, &tensor);
}

static bool write_request(const char *path, const Model *model, Job job)
{
    FILE *request = wire_create(path, model->diagnostic);
    if (!request)
        return false;
    wire_put_integer(request, model->options->threads);
    wire_put_integer(request, job.runs);
    for (int i = 0; i < model->signature.inputs.count; i++)
        put_input(request, &job.inputs[i]);
    wire_put_string(request, model->options->gpu);
    wire_put_string(request, model->options->pipeline_cache);
    wire_put_integer(request, model->options->wants_profile ? model->program->launches.count : 0);
    return wire_close(request, path, model->diagnostic);
}

static Tensor take_output(WireReader *reply, Type type)
{
    onnxcc_tensor tensor = wire_take_tensor(reply);
    Tensor output = {.type = type, .elements = tensor.data};
    for (int axis = 0; axis < tensor.rank; axis++)
        shape_push(&output.shape, dim(tensor.dims[axis]));
    return output;
}

bool library_run(const Model *model, const char *path, Job job, Outcome *outcome)
{
    const char *runner = find_runner(model->arena, model->diagnostic);
    return runner && library_run_with(model, runner, path, job, outcome);
}

bool library_run_with(const Model *model, const char *runner, const char *path, Job job,
                      Outcome *outcome)
{
    const char *folder = folder_temporary(NULL, model->arena, model->diagnostic);
    if (!folder)
        return false;
    const char *request = arena_format(model->arena, "%s/request", folder);
    WireReader reply = {0};
    if (!write_request(request, model, job) ||
        !ask_runner(&reply, model, runner, path, request, &outcome->has_failed_running)) {
        outcome->has_failed_running |= model->diagnostic->status == STATUS_REFUSED;
        return false;
    }
    outcome->threads = (int)wire_take_integer(&reply);
    memcpy(&outcome->timing, wire_take_bytes(&reply).data, sizeof outcome->timing);
    for (int i = 0; i < model->signature.outputs.count; i++)
        outcome->outputs[i] = take_output(&reply, model->signature.outputs.items[i].type);
    outcome->gpu = wire_take_optional(&reply);
    outcome->gpu_kind = wire_take_optional(&reply);
    Bytes launches = wire_take_bytes(&reply);
    outcome->launches = model->options->wants_profile ? (const LaunchTime *)launches.data : NULL;
    return true;
}
