/* Several threads each make sessions of one model, which have threads of their own. */
#include "runtime/onnxcc.h"

#include <pthread.h>

enum { CALLERS = 3, SESSIONS = 3, RUNS = 6, WIDTH = 64, MOST_ROWS = 96 };

const onnxcc_model *onnxcc_describe(void);

static float x[MOST_ROWS * WIDTH], w[WIDTH * WIDTH];

/* The softmax is even, so each result is the mean of the ones in w. */
static void run_and_check(onnxcc_session *session, int64_t rows)
{
    onnxcc_tensor output = {0};
    onnxcc_tensor inputs[] = {{ONNXCC_FLOAT32, 2, (int64_t[]){rows, WIDTH}, x},
                              {ONNXCC_FLOAT32, 2, (int64_t[]){WIDTH, WIDTH}, w}};
    if (onnxcc_session_run(session, inputs, &output))
        abort();
    for (int i = 0; i < rows * WIDTH; i++)
        if (((const float *)output.data)[i] != 1)
            abort();
}

static void *call(void *unused)
{
    for (int threads = 1; threads <= SESSIONS; threads++) {
        onnxcc_session *session;
        if (onnxcc_session_create(onnxcc_describe(), &(onnxcc_options){.threads = threads},
                                  &session) ||
            onnxcc_session_threads(session) != threads)
            abort();
        for (int run = 1; run <= RUNS; run++)
            run_and_check(session, MOST_ROWS * run / RUNS);
        onnxcc_session_destroy(session);
    }
    return unused;
}

int main(void)
{
    for (int i = 0; i < WIDTH * WIDTH; i++)
        w[i] = 1;
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        if (pthread_create(&callers[i], NULL, call, NULL))
            return 1;
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    return 0;
}
