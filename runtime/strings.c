/* The strings of a session's runs: the caller has pointers, and the model has indices. */
#include "runtime/session.h"

bool converts_strings(const Session *session, const onnxcc_tensor_info *info)
{
    return info->type == ONNXCC_STRING && !session->indexes_strings;
}

static int check_pointers(Session *session, int32_t number, size_t count)
{
    const char *const *texts = session->tensors[number];
    for (size_t i = 0; i < count; i++)
        if (!texts[i])
            return report(session, ONNXCC_ERROR_ARGUMENT, "input \"%s\": its string %zu is null",
                          session->model->inputs[number]->name, i);
    return ONNXCC_OK;
}

static size_t strings_in_input(const Session *session, int32_t number)
{
    return converts_strings(session, session->model->inputs[number])
               ? session->input_bytes[number] / sizeof(const char *)
               : 0;
}

int strings_to_indices(Session *session)
{
    size_t total = 0;
    for (int32_t i = 0; i < session->plan->input_count; i++) {
        size_t count = strings_in_input(session, i);
        if (count > ONNXCC_MOST_STRINGS - total)
            return report(session, ONNXCC_ERROR_SHAPE, "the inputs hold over %d strings",
                          ONNXCC_MOST_STRINGS);
        if (check_pointers(session, i, count))
            return ONNXCC_ERROR_ARGUMENT;
        total += count;
    }
    /* The child of a fork must not find a block here that has just been freed. */
    Memory memory = session->lookup_memory;
    session->lookup_memory = (Memory){0};
    int status = reserve(session, &memory, onnxcc_lookup_bytes((uint32_t)total), false);
    session->lookup_memory = memory;
    if (status)
        return status;
    session->lookup = onnxcc_lookup_begin(session->plan->strings, memory.bytes, (uint32_t)total);
    for (int32_t i = 0; i < session->plan->input_count; i++) {
        size_t count = strings_in_input(session, i);
        if (!count)
            continue;
        session->tensors[i] =
            onnxcc_lookup_input(&session->lookup, session->tensors[i], (int32_t)count);
        session->input_bytes[i] = count * sizeof(int32_t);
    }
    return ONNXCC_OK;
}

void strings_from_indices(const Session *session, const onnxcc_tensor *outputs)
{
    for (int32_t i = 0; i < session->model->output_count; i++)
        if (converts_strings(session, session->model->outputs[i]))
            onnxcc_lookup_output(&session->lookup, outputs[i].data,
                                 (int32_t)(outputs[i].bytes / sizeof(const char *)));
}
