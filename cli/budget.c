#include "cli/budget.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_LISTED = 8 };

typedef struct Use {
    const char *what;
    int64_t bytes;
    int order;
} Use;

typedef LIST(Use) Uses;

bool parse_bytes(void *bytes, const char *value, Diagnostic *diagnostic)
{
    static const char units[] = "KMG";
    char *rest;
    double number = strtod(value, &rest);
    bool is_decimal = rest > value && strspn(value, "0123456789.") == (size_t)(rest - value);
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        number *= (double)((int64_t)1 << 10 * (unit - units + 1));
        rest += strcasecmp(rest + 1, "iB") ? 1 : 2;
    }
    if (!is_decimal || (*rest && strcasecmp(rest, "B") != 0) || number < 1 || number > 1e15)
        return fail(diagnostic, STATUS_USAGE,
                    "expected a number of bytes, such as 40000, 256K or 1.5M (K is 1024)");
    *(int64_t *)bytes = (int64_t)number;
    return true;
}

static void add_use(Uses *uses, Arena *arena, const char *what, int64_t bytes)
{
    Use use = {what, bytes, uses->count};
    if (bytes > 0)
        LIST_PUSH(arena, uses, use);
}

static const char *named(Arena *arena, const char *role, const char *name)
{
    return arena_format(arena, *name ? "%s '%s'" : "an unnamed %s%s", role, name);
}

static int64_t total_of(Uses uses)
{
    int64_t total = 0;
    for (int i = 0; i < uses.count; i++)
        total += uses.items[i].bytes;
    return total;
}

/* The output of a state is in the workspace, so the state counts once here. */
static Uses caller_buffers(const Model *model)
{
    Uses uses = {0};
    Header header = model->source.program ? source_header(&model->source, model->arena)
                                          : header_describe(model->program, "", model->arena);
    for (int i = 0; i < header.parameters.count; i++) {
        const Parameter *parameter = &header.parameters.items[i];
        const char *role = parameter->is_state ? "state" : parameter->is_input ? "input" : "output";
        if (parameter->is_input || !parameter->is_state)
            add_use(&uses, model->arena, named(model->arena, role, parameter->tensor->name),
                    parameter->tensor->max_bytes);
    }
    return uses;
}

int64_t budget_ram_bytes(const Model *model)
{
    return model->workspace_bytes < 0 ? -1
                                      : model->workspace_bytes + total_of(caller_buffers(model));
}

static int64_t sample_bytes(const Model *model)
{
    return model->source.program ? source_sample_bytes(&model->source) : 0;
}

int64_t budget_flash_bytes(const Model *model)
{
    return model->weight_bytes + sample_bytes(model);
}

static Uses ram_uses(const Model *model)
{
    const Program *program = model->program;
    Arena *arena = model->arena;
    Uses uses = caller_buffers(model);
    for (int i = 0; i < program->peak.count; i++)
        add_use(&uses, arena, named(arena, "tensor", program->peak.items[i].name),
                program->peak.items[i].bytes);
    add_use(&uses, arena, "the kernels' scratch", program->max_scratch_bytes);
    if (model->source.states.count || model->source.samples)
        add_use(&uses, arena, "outputs held for --state or --selftest",
                model->workspace_bytes - header_workspace_bytes(program));
    return uses;
}

static Uses flash_uses(const Model *model)
{
    Uses uses = {0};
    for (int i = 0; i < model->program->weights.count; i++) {
        const Weights *weights = &model->program->weights.items[i];
        add_use(&uses, model->arena, named(model->arena, "weight", weights->name),
                weights->byte_count);
    }
    add_use(&uses, model->arena, "the case for --selftest", sample_bytes(model));
    return uses;
}

static int largest_first(const void *left, const void *right)
{
    const Use *a = left, *b = right;
    return a->bytes == b->bytes ? a->order - b->order : a->bytes < b->bytes ? 1 : -1;
}

static bool refuse(const Model *model, const char *option, int64_t limit, int64_t needed, Uses uses,
                   const char *advice)
{
    Text list = {.arena = model->arena};
    int64_t rest = needed;
    if (uses.count)
        qsort(uses.items, (size_t)uses.count, sizeof(Use), largest_first);
    for (int i = 0; i < uses.count && i < MOST_LISTED; i++) {
        text_printf(&list, "%12" PRId64 "  %s\n", uses.items[i].bytes, uses.items[i].what);
        rest -= uses.items[i].bytes;
    }
    if (rest > 0)
        text_printf(&list, "%12" PRId64 "  %s\n", rest,
                    uses.count > MOST_LISTED ? "all the rest" : "gaps between them");
    return fail(model->diagnostic, STATUS_REFUSED,
                "the model needs %" PRId64 " bytes, but %s allows %" PRId64 ":\n%s%s", needed,
                option, limit, text_string(&list), advice);
}

bool budget_check(const Model *model)
{
    int64_t most_ram = model->options->max_ram, most_flash = model->options->max_flash;
    int64_t ram = most_ram ? budget_ram_bytes(model) : 0, flash = budget_flash_bytes(model);
    if (ram < 0)
        return fail(model->diagnostic, STATUS_REFUSED, "--max-ram cannot be met, since %s",
                    header_missing_bound(model->arena, model->program));
    if (ram > most_ram)
        return refuse(
            model, "--max-ram", most_ram, ram, ram_uses(model),
            "These are in use at once. Raise the limit, or give smaller inputs (--shape).");
    if (most_flash && flash > most_flash)
        return refuse(
            model, "--max-flash", most_flash, flash, flash_uses(model),
            "Raise the limit, halve the weights with --weights f16, or quantize the model.");
    return true;
}
