/* Sessions: they check the caller's tensors and own the outputs. An executor does the rest. */
#include "runtime/session.h"

#include "runtime/system/system.h"

int report(Session *session, int status, const char *format, ...)
{
    size_t room = MESSAGE_BYTES - session->message_length;
    va_list arguments;
    va_start(arguments, format);
    size_t length =
        (size_t)vsnprintf(session->message + session->message_length, room, format, arguments);
    va_end(arguments);
    session->message_length += length < room ? length : room - 1;
    return status;
}

static const char *type_text(int32_t type)
{
    static const char names[][16] = {[ONNXCC_FLOAT32] = "float32",
                                     [ONNXCC_UINT8] = "uint8",
                                     [ONNXCC_INT8] = "int8",
                                     [ONNXCC_UINT16] = "uint16",
                                     [ONNXCC_INT16] = "int16",
                                     [ONNXCC_INT32] = "int32",
                                     [ONNXCC_INT64] = "int64",
                                     [ONNXCC_STRING] = "string",
                                     [ONNXCC_BOOL] = "bool",
                                     [ONNXCC_FLOAT16] = "float16",
                                     [ONNXCC_FLOAT64] = "float64",
                                     [ONNXCC_UINT32] = "uint32",
                                     [ONNXCC_UINT64] = "uint64",
                                     [ONNXCC_BFLOAT16] = "bfloat16",
                                     [ONNXCC_FLOAT8E4M3FN] = "float8e4m3fn",
                                     [ONNXCC_FLOAT8E4M3FNUZ] = "float8e4m3fnuz",
                                     [ONNXCC_FLOAT8E5M2] = "float8e5m2",
                                     [ONNXCC_FLOAT8E5M2FNUZ] = "float8e5m2fnuz",
                                     [ONNXCC_UINT4] = "uint4",
                                     [ONNXCC_INT4] = "int4",
                                     [ONNXCC_FLOAT4E2M1] = "float4e2m1",
                                     [ONNXCC_FLOAT8E8M0] = "float8e8m0",
                                     [ONNXCC_UINT2] = "uint2",
                                     [ONNXCC_INT2] = "int2",
                                     [ONNXCC_FLOAT6E2M3] = "float6e2m3",
                                     [ONNXCC_FLOAT6E3M2] = "float6e3m2"};
    return type >= 0 && type <= ONNXCC_FLOAT6E3M2 && names[type][0] ? names[type] : "unknown";
}

static const Port *port_of(const onnxcc_tensor_info *info)
{
    return (const Port *)info;
}

/* Of an element as the caller has it. */
static int32_t element_bytes(const Session *session, const Port *port)
{
    return converts_strings(session, &port->info) ? (int32_t)sizeof(const char *)
                                                  : port->element_bytes;
}

static int check_address(Session *session, const char *role, const Port *port, const void *data)
{
    if (!data)
        return report(session, ONNXCC_ERROR_ARGUMENT, "%s \"%s\": its data is null", role,
                      port->info.name);
    if ((uintptr_t)data & (uintptr_t)(element_bytes(session, port) - 1))
        return report(session, ONNXCC_ERROR_ARGUMENT,
                      "%s \"%s\": its data is not aligned to %d bytes", role, port->info.name,
                      element_bytes(session, port));
    return ONNXCC_OK;
}

static int report_rank(Session *session, const onnxcc_tensor_info *info, int32_t rank)
{
    report(session, 0, "input \"%s\": its rank is %d, but the model takes rank %d, [", info->name,
           rank, info->rank);
    for (int32_t axis = 0; axis < info->rank; axis++)
        report(session, 0, "%s%s", axis ? ", " : "", info->labels[axis]);
    return report(session, ONNXCC_ERROR_SHAPE, "]");
}

static int check_axis(Session *session, const onnxcc_tensor_info *info, int32_t axis, int64_t size)
{
    long long min = info->min_dims[axis];
    long long max = info->max_dims[axis] < 0 ? DIM_LIMIT : info->max_dims[axis];
    if (min <= size && size <= max)
        return ONNXCC_OK;
    report(session, 0, "input \"%s\": axis %d is %lld, but the model takes ", info->name, axis,
           (long long)size);
    if (min == max)
        return report(session, ONNXCC_ERROR_SHAPE, "%lld", min);
    return report(session, ONNXCC_ERROR_SHAPE, "%s from %lld to %lld", info->labels[axis], min,
                  max);
}

static int bind_input(Session *session, int32_t number, const onnxcc_tensor *input)
{
    const onnxcc_tensor_info *info = session->model->inputs[number];
    const Port *port = port_of(info);
    if (input->type != info->type)
        return report(session, ONNXCC_ERROR_TYPE,
                      "input \"%s\": its type is %s, but the model takes %s", info->name,
                      type_text(input->type), type_text(info->type));
    if (input->rank != info->rank)
        return report_rank(session, info, input->rank);
    if (info->rank && !input->dims)
        return report(session, ONNXCC_ERROR_ARGUMENT, "input \"%s\": its dims are null",
                      info->name);

    int64_t bytes = element_bytes(session, port);
    for (int32_t axis = 0; axis < info->rank; axis++) {
        int status = check_axis(session, info, axis, input->dims[axis]);
        if (status)
            return status;
        if (__builtin_mul_overflow(bytes, input->dims[axis], &bytes))
            return report(session, ONNXCC_ERROR_SHAPE, "input \"%s\": its size overflows",
                          info->name);
        session->frame[port->dims_slot + axis] = input->dims[axis];
    }
    session->tensors[number] = input->data;
    session->input_bytes[number] = (size_t)bytes;
    return bytes ? check_address(session, "input", port, input->data) : ONNXCC_OK;
}

/* The first input that shares a byte with the range, or NULL. */
static const onnxcc_tensor_info *overlapping_input(const Session *session, const void *data,
                                                   size_t bytes)
{
    for (int32_t i = 0; i < session->plan->input_count && bytes; i++) {
        uintptr_t input = (uintptr_t)session->tensors[i], start = (uintptr_t)data;
        if (session->input_bytes[i] &&
            (input - start < bytes || start - input < session->input_bytes[i]))
            return session->model->inputs[i];
    }
    return NULL;
}

static int bind_callers_buffer(Session *session, const Port *port, const onnxcc_tensor *tensor)
{
    if (tensor->bytes > tensor->capacity)
        return report(session, ONNXCC_ERROR_CAPACITY,
                      "output \"%s\": it needs %zu bytes, but its buffer has %zu", port->info.name,
                      tensor->bytes, tensor->capacity);
    const onnxcc_tensor_info *input = overlapping_input(session, tensor->data, tensor->bytes);
    if (input)
        return report(session, ONNXCC_ERROR_ARGUMENT,
                      "output \"%s\": its buffer overlaps input \"%s\"", port->info.name,
                      input->name);
    return check_address(session, "output", port, tensor->data);
}

int reserve(Session *session, Memory *memory, size_t bytes, bool keeps_contents)
{
    if (memory_reserve(memory, bytes, keeps_contents, session->guard))
        return ONNXCC_OK;
    return report(session, ONNXCC_ERROR_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
}

static int bind_own_memory(Session *session, Output *output, onnxcc_tensor *tensor,
                           bool keeps_contents)
{
    if (overlapping_input(session, output->memory.bytes, output->memory.capacity)) {
        Memory in_use = output->memory;
        output->memory = output->spare;
        output->spare = in_use;
    }
    int status = reserve(session, &output->memory, tensor->bytes, keeps_contents);
    tensor->data = output->memory.bytes;
    return status;
}

static void describe_outputs(const Session *session, onnxcc_tensor *outputs)
{
    for (int32_t i = 0; i < session->model->output_count; i++) {
        const Port *port = port_of(session->model->outputs[i]);
        int64_t *dims = session->outputs[i].dims;
        memcpy(dims, &session->frame[port->dims_slot], (size_t)port->info.rank * sizeof *dims);
        outputs[i].type = port->info.type;
        outputs[i].rank =
            port->rank_slot ? (int32_t)session->frame[port->rank_slot] : port->info.rank;
        outputs[i].dims = dims;
        outputs[i].bytes = (size_t)session->frame[port->bytes_slot];
        if (converts_strings(session, &port->info))
            outputs[i].bytes *= sizeof(const char *) / sizeof(int32_t);
    }
}

int provide_outputs(Session *session, onnxcc_tensor *outputs, bool keeps_contents)
{
    const onnxcc_model *model = session->model;
    session->randomness.is_in_use = true;
    describe_outputs(session, outputs);
    for (int32_t i = 0; i < model->output_count; i++) {
        if (session->outgrows_buffers && outputs[i].bytes > outputs[i].capacity)
            outputs[i].capacity = 0;
        int status =
            outputs[i].capacity
                ? bind_callers_buffer(session, port_of(model->outputs[i]), &outputs[i])
                : bind_own_memory(session, &session->outputs[i], &outputs[i], keeps_contents);
        if (status)
            return status;
        session->tensors[session->plan->input_count + i] = outputs[i].data;
    }
    return ONNXCC_OK;
}

int report_failure(Session *session, int32_t result)
{
    if (result == RESULT_CANCELLED)
        return report(session, ONNXCC_ERROR_CANCELLED, "the run was cancelled");
    const Failure *failure = &session->plan->failures[result - 1];
    const int32_t *slot = failure->slots;
    for (const char *next = failure->message; *next; next++) {
        if (*next == '{')
            report(session, 0, "%lld", (long long)session->frame[*slot++]);
        else if (*next != '}')
            report(session, 0, "%c", *next);
    }
    return failure->status;
}

/* Asking the system before each run, not once, also gives the children of a fork their own numbers.
 */
static int choose_stream(Session *session)
{
    Randomness *randomness = &session->randomness;
    uint64_t *stream = &randomness->words.stream;
    if (randomness->has_seed || randomness->is_pending || system_random(stream))
        return ONNXCC_OK;
    return report(session, ONNXCC_ERROR_ARGUMENT,
                  "the system refuses to give random numbers; give the session a seed");
}

/*
 * A run that is refused at once does not count. One that fails later does, or a number that makes
 * the model fail would do so for ever.
 */
static int execute_and_advance(Session *session, onnxcc_tensor *outputs)
{
    Randomness *randomness = &session->randomness;
    randomness->is_in_use = false;
    int status = choose_stream(session);
    if (!status)
        status = executor_execute(session, outputs);
    randomness->is_pending = status == ONNXCC_ERROR_CAPACITY;
    if (randomness->is_in_use && !randomness->is_pending) {
        randomness->words.stream += STREAM_STEP;
        randomness->words.runs_since_reset++;
    }
    return status;
}

static int bind_inputs(Session *session, const onnxcc_tensor *overrides,
                       const onnxcc_tensor *inputs)
{
    const onnxcc_model *model = session->model;
    int status = ONNXCC_OK;
    for (int32_t i = 0; i < model->input_count && !status; i++)
        status = bind_input(session, i, &inputs[i]);
    for (int32_t i = 0; i < session->plan->input_count - model->input_count && !status; i++) {
        const onnxcc_tensor_info *info = model->inputs[model->input_count + i];
        onnxcc_tensor usual = {info->type, info->rank, info->dims, (void *)info->default_data};
        status = bind_input(session, model->input_count + i,
                            overrides && overrides[i].data ? &overrides[i] : &usual);
    }
    return status;
}

static void clear_message(Session *session)
{
    session->message_length = 0;
    session->message[0] = '\0';
}

static int run_with(Session *session, const onnxcc_tensor *overrides, const onnxcc_tensor *inputs,
                    onnxcc_tensor *outputs)
{
    if (session->creation_status)
        return session->creation_status;
    const onnxcc_model *model = session->model;
    clear_message(session);
    watch_begin(&session->watch);
    if ((model->input_count && !inputs) || (model->output_count && !outputs))
        return report(session, ONNXCC_ERROR_ARGUMENT, "the array of inputs or outputs is null");

    int32_t first = FRAME_FIRST_FREE + session->plan->kept_slots;
    memset(session->frame + first, 0,
           (size_t)(session->plan->frame_slots - first) * sizeof *session->frame);
    bool has_texts = session->plan->strings && !session->indexes_strings;
    int status = bind_inputs(session, overrides, inputs);
    if (!status && has_texts)
        status = strings_to_indices(session);
    if (!status)
        status = (session->plan->draws ? execute_and_advance : executor_execute)(session, outputs);
    if (!status && has_texts)
        strings_from_indices(session, outputs);
    return status;
}

static int run(Session *session, const onnxcc_tensor *inputs, onnxcc_tensor *outputs)
{
    return run_with(session, NULL, inputs, outputs);
}

static void cancel(Session *session)
{
    session->watch.is_cancelled = true;
}

static void reset(Session *session)
{
    session->randomness.words.runs_since_reset = 0;
    memset(session->frame + FRAME_FIRST_FREE, 0,
           (size_t)session->plan->kept_slots * sizeof *session->frame);
}

static int truncate_caches(Session *session, int64_t length)
{
    if (session->creation_status)
        return session->creation_status;
    const Plan *plan = session->plan;
    clear_message(session);
    if (plan->truncation_refusal)
        return report(session, ONNXCC_ERROR_UNSUPPORTED, "cannot truncate: %s",
                      plan->truncation_refusal);
    long long held = session->frame[plan->length_slots[0]];
    for (int32_t i = 1; i < plan->length_count; i++)
        if (session->frame[plan->length_slots[i]] != held)
            return report(session, ONNXCC_ERROR_UNSUPPORTED,
                          "cannot truncate: the caches differ in length; reset the session");
    if (length < 0 || length > held)
        return report(session, ONNXCC_ERROR_ARGUMENT,
                      "cannot truncate to %lld: the length of the caches is %lld",
                      (long long)length, held);
    for (int32_t i = 0; i < plan->length_count; i++)
        session->frame[plan->length_slots[i]] = length;
    return ONNXCC_OK;
}

static int check_cpu(Session *session)
{
    FeatureSet missing = cpu_missing_features(session->plan->cpu_features);
    if (!missing)
        return ONNXCC_OK;
    report(session, 0, "the model was compiled for %s, but this CPU lacks", session->model->cpu);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        if (missing >> feature & 1)
            report(session, 0, " %s", cpu_feature_name((CpuFeature)feature));
    return report(session, ONNXCC_ERROR_CPU,
                  "; compile it on this machine, or for an older CPU with --cpu");
}

static int check_options(Session *session, const onnxcc_options *options)
{
    if (options->threads < 0 || options->threads > POOL_MAX_THREADS)
        return report(session, ONNXCC_ERROR_ARGUMENT, "threads is %d, but must be from 0 to %d",
                      options->threads, POOL_MAX_THREADS);
    if (options->guard < ONNXCC_GUARD_NONE || options->guard > ONNXCC_GUARD_END)
        return report(session, ONNXCC_ERROR_ARGUMENT, "guard is %d, which is no onnxcc_guard",
                      options->guard);
    session->guard = options->guard;
    session->watch.should_cancel = options->should_cancel;
    session->watch.context = options->cancel_context;
    session->indexes_strings = options->indexes_strings != 0;
    session->outgrows_buffers = options->outgrows_buffers != 0;
    return ONNXCC_OK;
}

/* One allocation holds the session and, after it, all of its arrays. */
static Session *allocate_session(const onnxcc_model *model)
{
    const Plan *plan = model->program;
    size_t inputs = (size_t)plan->input_count, outputs = (size_t)model->output_count;
    size_t slots = (size_t)plan->frame_slots, tensors = inputs + outputs + 1;
    Session *session =
        calloc(1, sizeof(Session) + outputs * sizeof(Output) + 2 * slots * sizeof(int64_t) +
                      tensors * sizeof(void *) + inputs * sizeof(size_t));
    if (!session)
        return NULL;
    session->functions = &session_functions;
    session->model = model;
    session->plan = plan;
    session->threads = 1;
    session->outputs = (Output *)(session + 1);
    session->frame = (int64_t *)(session->outputs + outputs);
    /* Output dimensions go to a second frame, since a run clears the first before it reads inputs,
     * which may be the outputs of the run before. */
    for (size_t i = 0; i < outputs; i++)
        session->outputs[i].dims = session->frame + slots + port_of(model->outputs[i])->dims_slot;
    session->tensors = (void **)(session->frame + 2 * slots);
    session->tensors[inputs + outputs] = &session->randomness.words;
    session->input_bytes = (size_t *)(session->tensors + tensors);
    return session;
}

static int create(const onnxcc_model *model, const onnxcc_options *given, Session **created)
{
    Session *session = *created = allocate_session(model);
    if (!session)
        return ONNXCC_ERROR_MEMORY;
    /* The caller's header may be older or newer than this runtime. */
    onnxcc_options options = {0};
    if (given)
        memcpy(&options, given, given->size < sizeof options ? given->size : sizeof options);
    session->randomness.words.stream = options.seed;
    session->randomness.has_seed = options.seed || options.has_seed;

    int status = check_cpu(session);
    if (!status)
        status = check_options(session, &options);
    if (!status)
        status = executor_start(session, &options);
    session->creation_status = status;
    return status;
}

static void destroy(Session *session)
{
    if (session->executor)
        executor_stop(session->executor);
    for (int32_t i = 0; i < session->model->output_count; i++) {
        memory_release(&session->outputs[i].memory);
        memory_release(&session->outputs[i].spare);
    }
    memory_release(&session->lookup_memory);
    free(session);
}

static const char *error_message(const Session *session)
{
    return session->message;
}

static int32_t thread_count(const Session *session)
{
    return session->threads;
}

static const onnxcc_gpu *gpu_in_use(const Session *session)
{
    return session->gpu;
}

const onnxcc_runtime session_functions = {
    sizeof(onnxcc_runtime),
    create,
    destroy,
    run,
    error_message,
    thread_count,
    gpu_in_use,
    reset,
    run_with,
    truncate_caches,
    cancel,
};
