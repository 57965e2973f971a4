/*
 * Loads and runs a compiled library for the command; see cli/wire.h. It is a process of its own so
 * that a model meets none of the compiler's libraries, and cannot take the command down with it.
 */
#include "cli/timing.h"
#include "cli/wire.h"

#include <signal.h>
#include <sys/prctl.h>

static bool put_status(FILE *reply, int status, const char *message)
{
    wire_put_integer(reply, status);
    wire_put_string(reply, message ? message : "");
    return status == ONNXCC_OK;
}

static void put_infos(FILE *reply, const onnxcc_tensor_info *const *infos, int count)
{
    wire_put_integer(reply, count);
    for (int i = 0; i < count; i++) {
        wire_put_string(reply, infos[i]->name);
        wire_put_integer(reply, infos[i]->type);
        wire_put_integer(reply, infos[i]->rank);
        for (int axis = 0; axis < infos[i]->rank; axis++) {
            wire_put_string(reply, infos[i]->labels[axis]);
            wire_put_integer(reply, infos[i]->min_dims[axis]);
            wire_put_integer(reply, infos[i]->max_dims[axis]);
        }
    }
}

static void describe(FILE *reply, const onnxcc_model *model)
{
    put_status(reply, ONNXCC_OK, "");
    wire_put_string(reply, model->target);
    wire_put_string(reply, model->cpu);
    wire_put_integer(reply, model->weight_bytes);
    wire_put_integer(reply, model->workspace_bytes);
    wire_put_integer(reply, model->multiply_adds);
    put_infos(reply, model->inputs, model->input_count);
    put_infos(reply, model->outputs, model->output_count);
}

typedef struct Call {
    onnxcc_session *session;
    onnxcc_tensor *inputs, *outputs;
    int status;
} Call;

static bool run_once(void *context)
{
    Call *call = context;
    call->status = onnxcc_session_run(call->session, call->inputs, call->outputs);
    return call->status == ONNXCC_OK;
}

static void run(FILE *reply, const onnxcc_model *model, WireReader *request, Arena *arena)
{
    onnxcc_options options = {.threads = (int32_t)wire_take_integer(request)};
    int64_t runs = wire_take_integer(request);
    Call call = {0};
    call.inputs = ARENA_ARRAY(arena, onnxcc_tensor, model->input_count);
    call.outputs = ARENA_ARRAY(arena, onnxcc_tensor, model->output_count);
    for (int i = 0; i < model->input_count; i++)
        call.inputs[i] = wire_take_tensor(request);

    Timing timing = {0};
    call.status = onnxcc_session_create(model, &options, &call.session);
    if (call.status == ONNXCC_OK)
        time_runs(&timing, runs, run_once, &call, arena);
    if (put_status(reply, call.status, onnxcc_session_error(call.session))) {
        wire_put_integer(reply, onnxcc_session_threads(call.session));
        wire_put_bytes(reply, &timing, sizeof timing);
        for (int i = 0; i < model->output_count; i++)
            wire_put_tensor(reply, &call.outputs[i]);
    }
    onnxcc_session_destroy(call.session);
}

static void serve(FILE *reply, const char *library, const char *request, Diagnostic *diagnostic)
{
    const onnxcc_model *model;
    WireReader reader = {0};
    int status = onnxcc_open(library, &model);
    if (status != ONNXCC_OK)
        put_status(reply, status,
                   status == ONNXCC_ERROR_LOAD ? dlerror() : "it was not compiled by onnxcc");
    else if (!request)
        describe(reply, model);
    else if (file_map(&reader.file, request, diagnostic->arena, diagnostic))
        run(reply, model, &reader, diagnostic->arena);
    onnxcc_close(model);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fputs("onnxcc-runner is a part of onnxcc; use 'onnxcc run' instead.\n", stderr);
        return STATUS_USAGE;
    }
    /* A long run must not go on after the command has been killed. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    Diagnostic diagnostic = {.arena = arena_create()};
    FILE *reply = wire_create(argv[2], &diagnostic);
    if (reply) {
        serve(reply, argv[1], argv[3], &diagnostic);
        wire_close(reply, argv[2], &diagnostic);
    }
    if (failed(&diagnostic))
        fputs(diagnostic.message, stderr);
    arena_destroy(diagnostic.arena);
    return (int)diagnostic.status;
}
