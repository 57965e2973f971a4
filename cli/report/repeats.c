#include "cli/report/repeats.h"

#include "support/escape.h"
#include "support/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct Span {
    const char *bytes;
    size_t length;
} Span;

/* A byte past ASCII counts as a letter, so that no character of UTF-8 is split. */
static bool is_letter(unsigned char c)
{
    return isalpha(c) || c > 127;
}

static bool splits_word_or_number(Span name, size_t at)
{
    if (at == 0 || at == name.length)
        return false;
    unsigned char before = name.bytes[at - 1], after = name.bytes[at];
    return (is_letter(before) && is_letter(after)) || (isdigit(before) && isdigit(after));
}

/* Keeps the whole words and numbers with which both start and end: q_proj, k_proj -> *_proj */
static void put_common_ends(Text *pattern, Span a, Span b)
{
    size_t shorter = a.length < b.length ? a.length : b.length, head = 0, tail = 0;
    while (head < shorter && a.bytes[head] == b.bytes[head])
        head++;
    while (splits_word_or_number(a, head) || splits_word_or_number(b, head))
        head--;
    text_append(pattern, a.bytes, head);
    if (head == a.length && head == b.length)
        return;
    while (head + tail < shorter && a.bytes[a.length - tail - 1] == b.bytes[b.length - tail - 1])
        tail++;
    while (splits_word_or_number(a, a.length - tail) || splits_word_or_number(b, b.length - tail))
        tail--;
    text_put(pattern, "*");
    text_append(pattern, a.bytes + a.length - tail, tail);
}

static int count_slashes(const char *name)
{
    int count = 0;
    for (; *name; name++)
        count += *name == '/';
    return count;
}

/* A pattern that fits both. Exporters name nodes by paths, whose parts are compared one by one. */
static const char *common_pattern(Arena *arena, const char *a, const char *b)
{
    const char *separator = count_slashes(a) == count_slashes(b) ? "/" : "";
    Text pattern = {.arena = arena};
    for (;;) {
        Span left = {a, strcspn(a, separator)}, right = {b, strcspn(b, separator)};
        put_common_ends(&pattern, left, right);
        if (!a[left.length])
            return text_string(&pattern);
        text_put(&pattern, separator);
        a += left.length + 1;
        b += right.length + 1;
    }
}

/* Equal for launches that repeat each other. That takes the same variants too. */
static const char *kind_of(Arena *arena, const Program *program, int number)
{
    const LaunchRecord *launch = &program->launches.items[number], *general = launch;
    const LaunchRecord *end = program->launches.items + program->launches.count;
    while (general->is_variant)
        general--;
    Text kind = {.arena = arena};
    text_printf(&kind, "%td %" PRId64 " %s", launch - general, general->multiply_adds,
                launch->schedule);
    for (const LaunchRecord *r = general; r == general || (r < end && r->is_variant); r++)
        text_printf(&kind, "\n%s", r->kernel->name);
    for (int i = 0; i < launch->nodes.count; i++) {
        const char *node = launch->nodes.items[i];
        text_append(&kind, node, strcspn(node, "'"));
    }
    return text_string(&kind);
}

Repeats find_repeats(Arena *arena, const Program *program)
{
    Repeats repeats = {0};
    Table by_kind = {.arena = arena};
    for (int number = 0; number < program->launches.count; number++) {
        const LaunchRecord *launch = &program->launches.items[number];
        const char *kind = kind_of(arena, program, number);
        Repeat *repeat = names_get(&by_kind, kind);
        if (!repeat) {
            repeat = ARENA_NEW(arena, Repeat);
            names_put(&by_kind, kind, repeat);
            LIST_PUSH(arena, &repeats, repeat);
        }
        for (int i = 0; i < launch->nodes.count; i++) {
            const char *node = launch->nodes.items[i];
            if (i == repeat->nodes.count)
                LIST_PUSH(arena, &repeat->nodes, node);
            else
                repeat->nodes.items[i] = common_pattern(arena, repeat->nodes.items[i], node);
        }
        LIST_PUSH(arena, &repeat->launches, number);
    }
    return repeats;
}

void print_repeat(Text *report, const Repeat *repeat)
{
    if (repeat->launches.count > 1)
        text_printf(report, " %d x", repeat->launches.count);
    for (int i = 0; i < repeat->nodes.count; i++)
        text_printf(report, "%s %s", i ? "," : "",
                    escape_terminal(report->arena, repeat->nodes.items[i]));
    text_put(report, "\n");
}
