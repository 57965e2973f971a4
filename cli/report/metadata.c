/* What a model says of itself, for people. */
#include "cli/report/report.h"
#include "support/escape.h"

#include <inttypes.h>
#include <string.h>

/* A value may be a whole vocabulary, which --json has in full. */
static void print_entry(Text *entries, const char *key, const char *value)
{
    enum { LONGEST = 200, CONTINUATION_MASK = 0xc0, CONTINUATION = 0x80 };
    Arena *arena = entries->arena;
    int length = (int)strnlen(value, LONGEST);
    while (length && (value[length] & CONTINUATION_MASK) == CONTINUATION)
        length--;
    text_printf(entries, "  %-17s  %s%s\n", escape_terminal(arena, key),
                escape_terminal(arena, arena_format(arena, "%.*s", length, value)),
                value[length] ? "..." : "");
}

void metadata_print(Text *report, const Metadata *metadata)
{
    Arena *arena = report->arena;
    const char *version = metadata->producer_version;
    const char *facts[][2] = {
        {"producer",
         arena_format(arena, "%s%s%s", metadata->producer_name, *version ? " " : "", version)},
        {"domain", metadata->domain},
        {"version", metadata->version == NO_MODEL_VERSION
                        ? ""
                        : arena_format(arena, "%" PRId64, metadata->version)},
        {"description", metadata->description},
        {"graph", metadata->graph_name},
        {"graph description", metadata->graph_description},
    };
    Text entries = {.arena = arena};
    for (int i = 0; i < COUNT_OF(facts); i++)
        if (*facts[i][1])
            print_entry(&entries, facts[i][0], facts[i][1]);
    for (int i = 0; i < metadata->keys.count; i++)
        print_entry(&entries, metadata->keys.items[i], metadata->values.items[i]);
    if (entries.length)
        text_printf(report, "\nMetadata\n%s", text_string(&entries));
}
