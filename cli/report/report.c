#include "cli/report/report.h"

const char *quantity_string(Arena *arena, double quantity, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    int scale = 0;
    for (; quantity >= 999.5 && scale < COUNT_OF(prefixes) - 1; scale++)
        quantity /= 1000;
    return arena_format(arena, "%.*f %s%s", scale && quantity < 99.95, quantity, prefixes[scale],
                        unit);
}

const char *duration_string(Arena *arena, int64_t nanoseconds)
{
    double time = (double)nanoseconds;
    if (time < 1e6)
        return arena_format(arena, "%.1f us", time / 1e3);
    return arena_format(arena, time < 1e8 ? "%.2f ms" : "%.0f ms", time / 1e6);
}

int64_t known_work(Signature signature, int64_t multiply_adds)
{
    return signature_is_fixed(signature) ? multiply_adds : -1;
}

json_t *cost_json(int64_t cost)
{
    return cost < 0 ? json_null() : json_integer(cost);
}

json_t *milliseconds_json(int64_t nanoseconds)
{
    return json_real((double)nanoseconds / 1e6);
}

void put_launch(json_t *object, Arena *arena, Signature signature, const LaunchRecord *launch)
{
    json_put(object, "kernel", json_string(launch->kernel->name));
    json_put(object, "schedule", json_text(arena, launch->schedule));
    json_put(object, "multiply_adds", cost_json(known_work(signature, launch->multiply_adds)));
    json_put(object, "nodes", json_texts(arena, launch->nodes.items, launch->nodes.count));
}
