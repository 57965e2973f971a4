/* run_plan PLAN INPUT... -- OUTPUT...: each tensor's elements are in the file of its name. */
#include "../../examples/vulkan/engine.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool transfer(Engine *engine, const char *name, bool is_input)
{
    size_t bytes;
    void *elements = engine_tensor(engine, name, &bytes);
    FILE *file = fopen(name, is_input ? "rb" : "wb");
    if (!file)
        return false;
    size_t moved = is_input ? fread(elements, 1, bytes, file) : fwrite(elements, 1, bytes, file);
    return fclose(file) == 0 && moved == bytes;
}

int main(int argc, char **argv)
{
    Engine *engine = engine_open(argv[1]);
    int next = 2;
    for (; strcmp(argv[next], "--") != 0; next++)
        if (!transfer(engine, argv[next], true))
            return 1;
    /* The second run finds the workspace and the outputs dirty. */
    engine_run(engine);
    const char *error = engine_run(engine);
    if (error)
        puts(error);
    while (++next < argc)
        if (!transfer(engine, argv[next], false))
            return 1;
    engine_close(engine);
    return 0;
}
