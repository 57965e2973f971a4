#include "cli/run/library.h"

#include "cli/run/runners.h"
#include "cli/run/wire.h"
#include "codegen/header.h"
#include "support/escape.h"
#include "support/folder.h"
#include "support/process.h"

#include <elf.h>
#include <string.h>

/* One start of a program that answers the requests of wire.h. */
typedef struct Call {
    const char *program;
    const char *library; /* The path of the compiled model */
    Arena *arena;
    Diagnostic *diagnostic;
} Call;

/* In the build folder, onnxcc-runner lies beside the command. */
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
static bool ask_runner(WireReader *reply, Call call, const char *request, bool *has_crashed)
{
    Arena *arena = call.arena;
    Diagnostic *diagnostic = call.diagnostic;
    const char *folder =
        request ? path_folder(arena, request) : folder_temporary(NULL, arena, diagnostic);
    if (!folder)
        return false;
    const char *path = arena_format(arena, "%s/reply", folder);
    const char *arguments[] = {call.program, call.library, path, request, NULL};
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
        return fail(diagnostic, STATUS_MISSING, "%s failed: %s", path_name(call.program),
                    result.output);
    /* What a GPU's driver or its validation layers had to say. */
    fputs(escape_terminal_lines(arena, result.output), stderr);
    return file_map(&reply->file, path, arena, diagnostic) &&
           take_status(reply, call.library, diagnostic);
}

/* dlopen dies of SIGBUS on a truncated file, and says "not found" of one for another machine. */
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

static PortForm take_form(WireReader *reply, Type type, Arena *arena)
{
    PortForm form = {(Part)wire_take_integer(reply), type == TYPE_STRING};
    Bytes usual = wire_take_bytes(reply);
    Bytes items = wire_take_bytes(reply);
    Labels labels = {wire_take_integer(reply) ? TYPE_STRING : TYPE_I64,
                     (int)(items.size / sizeof(int64_t)), (const int64_t *)items.data};
    form.default_elements = usual.size ? usual.data : NULL;
    form.labels = labels.count ? ARENA_COPY(arena, Labels, &labels, 1) : NULL;
    return form;
}

static const Boundary *take_boundary(WireReader *reply, Arena *arena)
{
    Boundary *boundary = ARENA_NEW(arena, Boundary);
    StringTable *strings = string_table_create(arena);
    for (int64_t left = wire_take_integer(reply); left > 0; left--)
        string_table_intern(strings, wire_take_bytes(reply));
    boundary->strings = strings;
    for (int64_t left = wire_take_integer(reply); left > 0; left--)
        LIST_PUSH(arena, &boundary->folded_inputs, wire_take_string(reply));
    Metadata *metadata = &boundary->metadata;
    const char **texts[] = {&metadata->producer_name, &metadata->producer_version,
                            &metadata->domain,        &metadata->description,
                            &metadata->graph_name,    &metadata->graph_description};
    for (int i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = wire_take_string(reply);
    metadata->version = wire_take_integer(reply);
    for (int64_t left = wire_take_integer(reply); left > 0; left--) {
        LIST_PUSH(arena, &metadata->keys, wire_take_string(reply));
        LIST_PUSH(arena, &metadata->values, wire_take_string(reply));
    }
    return boundary;
}

/* False if a later onnxcc made the library, with a type, a rank or a part that this one lacks. */
static bool take_info(WireReader *reply, TensorInfo *info, Arena *arena)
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
    info->form = take_form(reply, info->type, arena);
    return info->form.part <= PART_PRESENCE;
}

static bool take_infos(WireReader *reply, TensorInfos *infos, Call call)
{
    for (int64_t left = wire_take_integer(reply); left > 0; left--) {
        TensorInfo info = {0};
        if (!take_info(reply, &info, call.arena))
            return fail(call.diagnostic, STATUS_REFUSED, "tensor '%s' of '%s' needs a newer onnxcc",
                        info.name, call.library);
        LIST_PUSH(call.arena, infos, info);
    }
    return true;
}

const Library *library_open(const char *path, Arena *arena, Diagnostic *diagnostic)
{
    if (!check_file(path, arena, diagnostic))
        return NULL;
    WireReader reply = {0};
    Call call = {find_runner(arena, diagnostic), path, arena, diagnostic};
    if (!call.program || !ask_runner(&reply, call, NULL, &(bool){false}))
        return NULL;
    Library *library = ARENA_NEW(arena, Library);
    library->path = path;
    library->triple = wire_take_string(&reply);
    library->cpu = wire_take_string(&reply);
    library->device = wire_take_optional(&reply);
    library->footprint.weight_bytes = wire_take_integer(&reply);
    library->footprint.workspace_bytes = wire_take_integer(&reply);
    library->footprint.multiply_adds = wire_take_integer(&reply);
    if (!take_infos(&reply, &library->signature.inputs, call) ||
        !take_infos(&reply, &library->signature.outputs, call))
        return NULL;
    library->signature.boundary = take_boundary(&reply, arena);
    return library;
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

static bool write_request(const char *path, Job job, int input_count, int profiled_launches,
                          Diagnostic *diagnostic)
{
    FILE *request = wire_create(path, diagnostic);
    if (!request)
        return false;
    wire_put_integer(request, job.threads);
    wire_put_integer(request, job.runs);
    for (int i = 0; i < input_count; i++)
        put_input(request, &job.inputs[i]);
    wire_put_string(request, job.gpu);
    wire_put_string(request, job.pipeline_cache);
    wire_put_integer(request, profiled_launches);
    return wire_close(request, path, diagnostic);
}

static Tensor take_output(WireReader *reply, Type type)
{
    onnxcc_tensor tensor = wire_take_tensor(reply);
    Tensor output = {.type = type, .elements = tensor.data};
    for (int axis = 0; axis < tensor.rank; axis++)
        shape_push(&output.shape, dim(tensor.dims[axis]));
    return output;
}

static bool run_job(Call call, Signature signature, int profiled_launches, Job job,
                    Outcome *outcome)
{
    const char *folder = folder_temporary(NULL, call.arena, call.diagnostic);
    if (!folder)
        return false;
    const char *request = arena_format(call.arena, "%s/request", folder);
    WireReader reply = {0};
    if (!write_request(request, job, signature.inputs.count, profiled_launches, call.diagnostic) ||
        !ask_runner(&reply, call, request, &outcome->has_failed_running)) {
        outcome->has_failed_running |= call.diagnostic->status == STATUS_REFUSED;
        return false;
    }
    outcome->threads = (int)wire_take_integer(&reply);
    memcpy(&outcome->timing, wire_take_bytes(&reply).data, sizeof outcome->timing);
    for (int i = 0; i < signature.outputs.count; i++)
        outcome->outputs[i] = take_output(&reply, signature.outputs.items[i].type);
    outcome->gpu = wire_take_optional(&reply);
    outcome->gpu_kind = wire_take_optional(&reply);
    Bytes launches = wire_take_bytes(&reply);
    outcome->launches = job.is_profiled ? (const LaunchTime *)launches.data : NULL;
    return true;
}

bool library_run(const Library *library, Job job, Outcome *outcome, Arena *arena,
                 Diagnostic *diagnostic)
{
    *outcome = (Outcome){.outputs = ARENA_ARRAY(arena, Tensor, library->signature.outputs.count)};
    Call call = {find_runner(arena, diagnostic), library->path, arena, diagnostic};
    return call.program && run_job(call, library->signature, 0, job, outcome);
}

bool run_through(const char *program, const char *path, const Artifact *artifact, Job job,
                 Outcome *outcome)
{
    Call call = {program, path, artifact->driver->arena, artifact->driver->diagnostic};
    int profiled_launches = job.is_profiled ? artifact->program->launches.count : 0;
    return run_job(call, artifact->signature, profiled_launches, job, outcome);
}

bool check_native(const Driver *driver)
{
    const Hardware *hardware = driver_describe_hardware(driver);
    return hardware &&
           (hardware->machines.items[0].is_host ||
            fail(driver->diagnostic, STATUS_MISSING,
                 "this machine cannot run code for %s; leave out --target", hardware->triple));
}

bool run_native(const Artifact *artifact, Job job, Outcome *outcome)
{
    Arena *arena = artifact->driver->arena;
    const char *folder = write_to_temporary_folder(artifact, "model.so");
    const char *runner = folder ? find_runner(arena, artifact->driver->diagnostic) : NULL;
    return runner &&
           run_through(runner, arena_format(arena, "%s/model.so", folder), artifact, job, outcome);
}
