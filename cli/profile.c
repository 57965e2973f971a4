#include "cli/profile.h"

#include "cli/commands.h"
#include "support/escape.h"

#include <inttypes.h>

/* 0 if there is no such figure. With sizes that vary, the work is not that of these inputs. */
static double gigaflops(const Model *model, const LaunchRecord *launch, LaunchTime time)
{
    if (!time.nanoseconds || !signature_is_fixed(model->signature))
        return 0;
    return 2 * (double)launch->multiply_adds * (double)time.calls / (double)time.nanoseconds;
}

void profile_print(Text *report, const Model *model, const LaunchTime *times)
{
    Arena *arena = model->arena;
    const Program *program = model->program;
    int64_t total = 0;
    for (int i = 0; i < program->launches.count; i++)
        total += times[i].nanoseconds;
    text_printf(report, "\n%6s %11s %6s %6s %8s  %-24s %s\n", "launch", "time", "share", "calls",
                "GFLOP/s", "schedule", "nodes");
    for (int i = 0; i < program->launches.count; i++) {
        const LaunchRecord *launch = &program->launches.items[i];
        double rate = gigaflops(model, launch, times[i]);
        text_printf(report, "%6d %11s %5.1f%% %6" PRId64 " %8s  %-24s", i,
                    duration_string(arena, times[i].nanoseconds),
                    total ? 100 * (double)times[i].nanoseconds / (double)total : 0, times[i].calls,
                    rate > 0 ? arena_format(arena, "%.*f", rate < 10 ? 2 : 1, rate) : "",
                    launch->schedule);
        print_nodes(report, launch);
    }
    text_printf(report, "%6s %11s\n", "all", duration_string(arena, total));
}

void profile_print_json(Text *report, const Model *model, const LaunchTime *times)
{
    text_put(report, ",\n  \"launches\": [");
    for (int i = 0; i < model->program->launches.count; i++) {
        const LaunchRecord *launch = &model->program->launches.items[i];
        double rate = gigaflops(model, launch, times[i]);
        text_printf(report,
                    "%s\n    {\"median_ms\": %.6f, \"calls\": %" PRId64 ", \"gflops\": %s, ",
                    i ? "," : "", (double)times[i].nanoseconds / 1e6, times[i].calls,
                    rate > 0 ? arena_format(model->arena, "%.6g", rate) : "null");
        print_launch_json(report, model, launch);
        text_put(report, "}");
    }
    text_put(report, "\n  ]");
}
