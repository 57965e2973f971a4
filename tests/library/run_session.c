/*
 * run_session LIBRARY THREADS DIMENSION... < input > output
 *
 * Runs a model that has one float input and one output. On failure it exits with the status.
 */
#include "runtime/onnxcc.h"

#include <stdio.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

int main(int argc, char **argv)
{
    static float values[1 << 20];
    int64_t dims[8];
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    for (int i = 3; i < argc; i++)
        dims[i - 3] = strtol(argv[i], NULL, 10);
    if (fread(values, 1, sizeof values, stdin) == sizeof values)
        return -1;

    const onnxcc_model *model;
    int status = onnxcc_open(argv[1], &model);
    if (status) {
#ifndef _WIN32
        fprintf(stderr, "%s\n", status == ONNXCC_ERROR_LOAD ? dlerror() : "not a model");
#endif
        return status;
    }

    onnxcc_session *session;
    onnxcc_options options = {.threads = (int32_t)strtol(argv[2], NULL, 10)};
    onnxcc_tensor input = {ONNXCC_FLOAT32, argc - 3, dims, values}, output = {0};
    status = onnxcc_session_create(model, &options, &session);
    if (!status)
        status = onnxcc_session_run(session, &input, &output);
    if (status)
        fprintf(stderr, "%s\n", onnxcc_session_error(session));
    else
        fwrite(output.data, 1, output.bytes, stdout);
    onnxcc_session_destroy(session);
    onnxcc_close(model);
    return status;
}
