#include "cli/kept.h"

#include "cli/report.h"
#include "support/escape.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *key, *sentence;
} reasons[] = {
    [KEPT_OVERFLOW] = {"overflow", "it would overflow f16"},
    [KEPT_UNDERFLOW] = {"underflow", "its values are too small for f16"},
    [KEPT_MINOR] = {"minor", "it is small, or not a filter, matrix or embedding"},
};

void kept_warn(const Program *program, Arena *arena)
{
    for (int i = 0; i < program->kept.count; i++) {
        const KeptWeights *kept = &program->kept.items[i];
        if (kept->reason != KEPT_MINOR)
            fprintf(stderr, "onnxcc: note: a tensor from %s stays in f32: %s\n",
                    escape_terminal(arena, kept->source), reasons[kept->reason].sentence);
    }
}

void kept_print(Text *text, const Program *program)
{
    if (program->kept.count)
        text_put(text, "\nWeights kept in f32\n");
    for (int i = 0; i < program->kept.count; i++) {
        const KeptWeights *kept = &program->kept.items[i];
        text_printf(text, "  %9s  %s: %s\n", quantity_string(text->arena, (double)kept->bytes, "B"),
                    escape_terminal(text->arena, kept->source), reasons[kept->reason].sentence);
    }
}

void kept_print_json(Text *text, const Program *program)
{
    if (!program->target.halves_weights)
        return;
    text_put(text, ",\n  \"kept_in_f32\": [");
    for (int i = 0; i < program->kept.count; i++) {
        const KeptWeights *kept = &program->kept.items[i];
        text_printf(text, "%s\n    {\"source\": %s, \"reason\": \"%s\", \"bytes\": %" PRId64 "}",
                    i ? "," : "", escape_json(text->arena, kept->source), reasons[kept->reason].key,
                    kept->bytes);
    }
    text_put(text, program->kept.count ? "\n  ]" : "]");
}
