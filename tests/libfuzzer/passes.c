/* Every pass and the schedules, on the models that the frontend takes. */
#include "passes/passes.h"
#include "codegen/lower/lower.h"
#include "codegen/wasm/wasm.h"
#include "ir/tensor/verify.h"
#include "tests/libfuzzer/target.h"

enum { KEEP_INPUT = 0, DROP_INPUT = -1 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Diagnostic diagnostic = {.arena = arena_create()};
    Graph *g = import_bytes(data, size, &diagnostic);
    int verdict = g ? KEEP_INPUT : DROP_INPUT;
    for (const Pass *pass = passes; g && pass->name; pass++)
        if ((g = pass->run(g)))
            graph_verify(g);
    Target target = wasm_target();
    if (!g || !lower_graph(&(const Program *){0}, g, &target, 1, NULL, diagnostic.arena))
        ASSERT(failed(&diagnostic));
    arena_destroy(diagnostic.arena);
    return verdict;
}
