#include "cli/report/profile.h"

#include "cli/report/repeats.h"
#include "cli/report/report.h"
#include "support/file.h"

#include <inttypes.h>

/* What one launch, or several of one kernel, took and did in a run. */
typedef struct Tally {
    LaunchTime time;
    double multiply_adds;
    bool is_integer;
} Tally;

static Tally tally_of(const Profile *profile, const int *numbers, int count)
{
    Tally tally = {0};
    for (int i = 0; i < count; i++) {
        const LaunchRecord *launch = &profile->artifact->program->launches.items[numbers[i]];
        LaunchTime time = profile->times[numbers[i]];
        tally.time.calls += time.calls;
        tally.time.nanoseconds += time.nanoseconds;
        tally.multiply_adds += (double)launch->multiply_adds * (double)time.calls;
        tally.is_integer = launch->is_integer;
    }
    return tally;
}

/* 0 if there is no such figure. With sizes that vary, the work is not that of these inputs. */
static double gigaflops(const Profile *profile, Tally tally)
{
    if (!tally.time.nanoseconds || !signature_is_fixed(profile->artifact->signature))
        return 0;
    return 2 * tally.multiply_adds / (double)tally.time.nanoseconds;
}

/* 0 if there is no such figure. */
static double share_of_peak(const Profile *profile, Tally tally)
{
    double peak = tally.is_integer ? profile->peak.integers : profile->peak.floats;
    return peak > 0 ? gigaflops(profile, tally) / peak : 0;
}

static void print_row(Text *report, const Profile *profile, const Repeat *repeat, int64_t total)
{
    Arena *arena = report->arena;
    Tally tally = tally_of(profile, repeat->launches.items, repeat->launches.count);
    if (!tally.time.calls)
        return;
    int first = repeat->launches.items[0];
    double rate = gigaflops(profile, tally), share = share_of_peak(profile, tally);
    text_printf(report, "%6d %11s %5.1f%% %6" PRId64 " %8s %5s  %-24s", first,
                duration_string(arena, tally.time.nanoseconds),
                total ? 100 * (double)tally.time.nanoseconds / (double)total : 0, tally.time.calls,
                rate > 0 ? arena_format(arena, "%.*f", rate < 10 ? 2 : 1, rate) : "",
                share > 0 ? arena_format(arena, "%.0f%%", 100 * share) : "",
                profile->artifact->program->launches.items[first].schedule);
    print_repeat(report, repeat);
}

void profile_print(Text *report, const Profile *profile)
{
    int count = profile->artifact->program->launches.count;
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += profile->times[i].nanoseconds;
    if (profile->peak.floats > 0)
        text_printf(report, "  peak       %.1f GFLOP/s, and %.1f in 8-bit integers\n",
                    profile->peak.floats, profile->peak.integers);
    text_printf(report, "\n%6s %11s %6s %6s %8s %5s  %-24s %s\n", "launch", "time", "share",
                "calls", "GFLOP/s", "peak", "schedule", "nodes");
    Repeats repeats = find_repeats(report->arena, profile->artifact->program);
    for (int i = 0; i < repeats.count; i++)
        print_row(report, profile, repeats.items[i], total);
    text_printf(report, "%6s %11s\n", "all", duration_string(report->arena, total));
}

static json_t *figure_json(double figure)
{
    return figure > 0 ? json_rounded(figure, FIGURE_DIGITS) : json_null();
}

static json_t *row_json(Arena *arena, const Profile *profile, int number)
{
    const Artifact *artifact = profile->artifact;
    Tally tally = tally_of(profile, &number, 1);
    json_t *row = json_object();
    json_put(row, "median_ms", milliseconds_json(tally.time.nanoseconds));
    json_put(row, "calls", json_integer(tally.time.calls));
    json_put(row, "gflops", figure_json(gigaflops(profile, tally)));
    json_put(row, "of_peak", figure_json(share_of_peak(profile, tally)));
    put_launch(row, arena, artifact->signature, &artifact->program->launches.items[number]);
    return row;
}

void put_profile(json_t *object, Arena *arena, const Profile *profile)
{
    json_put(object, "peak_gflops", figure_json(profile->peak.floats));
    json_put(object, "peak_integer_gops", figure_json(profile->peak.integers));
    json_t *launches = json_put(object, "launches", json_array());
    for (int i = 0; i < profile->artifact->program->launches.count; i++)
        json_push(launches, row_json(arena, profile, i));
}

/* A typical run: the launches end to end, each for its median time. Times are in microseconds. */
bool profile_write_trace(const Profile *profile, const char *path)
{
    const Artifact *artifact = profile->artifact;
    Arena *arena = artifact->driver->arena;
    json_t *trace = json_object();
    json_t *events = json_put(trace, "traceEvents", json_array());
    int64_t start = 0;
    for (int i = 0; i < artifact->program->launches.count; i++) {
        int64_t time = profile->times[i].nanoseconds;
        json_t *event = json_push(events, json_object());
        json_put(event, "name", json_text(arena, artifact->program->launches.items[i].schedule));
        json_put(event, "ph", json_string("X"));
        json_put(event, "pid", json_integer(1));
        json_put(event, "tid", json_integer(1));
        json_put(event, "ts", json_real((double)start / 1e3));
        json_put(event, "dur", json_real((double)time / 1e3));
        json_put(event, "args", row_json(arena, profile, i));
        start += time;
    }
    Text text = {.arena = arena};
    json_print(&text, trace);
    return file_write(path, text.bytes, text.length, artifact->driver->diagnostic);
}
