#include "driver/budget.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_LISTED = 8 };

/* One line in the list of what takes up the memory. */
typedef struct Use {
    const char *what;
    int64_t bytes;
    int order;
} Use;

typedef LIST(Use) Uses;

Footprint footprint_of(const Program *program)
{
    bool has_bound = program->target.device || header_has_run(program);
    Footprint footprint = {program->weight_bytes, has_bound ? header_workspace_bytes(program) : -1};
    for (int i = 0; i < program->launches.count; i++)
        footprint.multiply_adds += program->launches.items[i].multiply_adds;
    return footprint;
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
static Uses caller_buffers(const Artifact *artifact)
{
    Arena *arena = artifact->driver->arena;
    Uses uses = {0};
    Header header = artifact->source ? source_header(artifact->source, arena)
                                     : header_describe(artifact->program, "", arena);
    for (int i = 0; i < header.parameters.count; i++) {
        const Parameter *parameter = &header.parameters.items[i];
        const char *role = parameter->is_state ? "state" : parameter->is_input ? "input" : "output";
        if (parameter->tensor->lies_in_workspace)
            continue;
        if (parameter->is_input ? !parameter->has_default : !parameter->is_state)
            add_use(&uses, arena, named(arena, role, parameter->tensor->name),
                    parameter->tensor->max_bytes);
    }
    return uses;
}

int64_t budget_ram_bytes(const Artifact *artifact)
{
    return artifact->footprint.workspace_bytes < 0
               ? -1
               : artifact->footprint.workspace_bytes + total_of(caller_buffers(artifact));
}

static int64_t sample_bytes(const Artifact *artifact)
{
    return artifact->source ? source_sample_bytes(artifact->source) : 0;
}

static int64_t boundary_bytes(const Artifact *artifact)
{
    return artifact->source ? source_boundary_bytes(artifact->source, artifact->driver->arena) : 0;
}

int64_t budget_flash_bytes(const Artifact *artifact)
{
    return artifact->footprint.weight_bytes + sample_bytes(artifact) + boundary_bytes(artifact);
}

static Uses ram_uses(const Artifact *artifact)
{
    const Program *program = artifact->program;
    Arena *arena = artifact->driver->arena;
    Uses uses = caller_buffers(artifact);
    for (int i = 0; i < program->peak.count; i++)
        add_use(&uses, arena, named(arena, "tensor", program->peak.items[i].name),
                program->peak.items[i].bytes);
    add_use(&uses, arena, "the lookup of strings", header_lookup_bytes(program));
    add_use(&uses, arena, "the kernels' scratch", program->max_scratch_bytes);
    if (artifact->source && artifact->source->samples)
        add_use(&uses, arena, "outputs held for --selftest",
                source_header(artifact->source, arena).workspaces.items[0].bytes -
                    header_workspace_bytes(program));
    return uses;
}

static Uses flash_uses(const Artifact *artifact)
{
    Arena *arena = artifact->driver->arena;
    Uses uses = {0};
    for (int i = 0; i < artifact->program->weights.count; i++) {
        const Weights *weights = &artifact->program->weights.items[i];
        add_use(&uses, arena, named(arena, "weight", weights->name), weights->byte_count);
    }
    add_use(&uses, arena, "the strings and the defaults of inputs", boundary_bytes(artifact));
    add_use(&uses, arena, "the case for --selftest", sample_bytes(artifact));
    return uses;
}

static int largest_first(const void *left, const void *right)
{
    const Use *a = left, *b = right;
    return a->bytes == b->bytes ? a->order - b->order : a->bytes < b->bytes ? 1 : -1;
}

static bool refuse(const Artifact *artifact, const char *option, int64_t limit, int64_t needed,
                   Uses uses, const char *advice)
{
    Text list = {.arena = artifact->driver->arena};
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
    return fail(artifact->driver->diagnostic, STATUS_REFUSED,
                "the model needs %" PRId64 " bytes, but %s allows %" PRId64 ":\n%s%s", needed,
                option, limit, text_string(&list), advice);
}

/* The first bank that is too small, or -1. `needed` receives what it would have to hold. */
static int overfull_bank(const Artifact *artifact, int64_t *needed)
{
    Banks banks = artifact->driver->options->banks;
    for (int i = 0; i < banks.count; i++) {
        *needed =
            source_header(artifact->source, artifact->driver->arena).workspaces.items[i].bytes;
        if (*needed > banks.items[i].bytes)
            return i;
    }
    return -1;
}

bool budget_holds_ram(const Artifact *artifact)
{
    int64_t most = artifact->driver->options->max_ram;
    return (!most || budget_ram_bytes(artifact) <= most) &&
           overfull_bank(artifact, &(int64_t){0}) < 0;
}

static const char *ram_advice(const Artifact *artifact)
{
    bool may_reuse = artifact->source && !artifact->driver->options->reuses_inputs;
    return arena_format(
        artifact->driver->arena,
        "These are in use at once, in the plan that needs the least. Raise the limit,\n"
        "%sor give smaller inputs (--shape).",
        may_reuse ? "let a run overwrite its inputs (--reuse-input), " : "");
}

static bool check_banks(const Artifact *artifact)
{
    int64_t needed;
    int number = overfull_bank(artifact, &needed);
    if (number < 0)
        return true;
    Bank bank = artifact->driver->options->banks.items[number];
    return fail(artifact->driver->diagnostic, STATUS_REFUSED,
                "the model needs %" PRId64 " bytes in %s, but --ram allows %" PRId64 ". %s", needed,
                bank.name, bank.bytes,
                number || artifact->driver->options->banks.count == 1
                    ? "That is with the plan that needs the least; enlarge a bank, or add one."
                    : "The first bank holds the kernels' scratch; enlarge it, or leave it out.");
}

bool budget_check(const Artifact *artifact)
{
    int64_t most_ram = artifact->driver->options->max_ram,
            most_flash = artifact->driver->options->max_flash;
    int64_t ram = most_ram ? budget_ram_bytes(artifact) : 0, flash = budget_flash_bytes(artifact);
    if (ram < 0)
        return fail(artifact->driver->diagnostic, STATUS_REFUSED,
                    "--max-ram cannot be met, since %s",
                    header_missing_bound(artifact->driver->arena, artifact->program));
    if (ram > most_ram)
        return refuse(artifact, "--max-ram", most_ram, ram, ram_uses(artifact),
                      ram_advice(artifact));
    if (most_flash && flash > most_flash)
        return refuse(
            artifact, "--max-flash", most_flash, flash, flash_uses(artifact),
            "Raise the limit, halve the weights with --weights f16, or quantize the model.");
    return check_banks(artifact);
}
