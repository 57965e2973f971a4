#include "cli/options/values.h"

#include "cli/options/options.h"
#include "driver/back_end.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static bool take(const char **rest, const char *token)
{
    size_t length = strlen(token);
    if (strncmp(*rest, token, length) != 0)
        return false;
    *rest += length;
    return true;
}

/* A number that is too large comes out as DIM_LIMIT + 1. */
static bool take_number(const char **rest, int64_t *number)
{
    if (!isdigit((unsigned char)**rest))
        return false;
    for (*number = 0; isdigit((unsigned char)**rest); ++*rest) {
        *number = *number * 10 + (**rest - '0');
        if (*number > DIM_LIMIT)
            *number = DIM_LIMIT + 1;
    }
    return true;
}

bool parse_count(void *count, const char *value, Diagnostic *diagnostic)
{
    enum { LARGEST = 1000000 };
    int64_t number;
    if (!take_number(&value, &number) || *value || number < 1 || number > LARGEST)
        return fail(diagnostic, STATUS_USAGE, "expected a whole number from 1 to %d", LARGEST);
    *(int *)count = (int)number;
    return true;
}

bool parse_seed(void *seed, const char *value, Diagnostic *diagnostic)
{
    int64_t number;
    if (!take_number(&value, &number) || *value || number > DIM_LIMIT)
        return fail(diagnostic, STATUS_USAGE, "expected a whole number from 0 to %d",
                    (int)DIM_LIMIT);
    *(int *)seed = (int)number;
    return true;
}

bool parse_tolerance(void *share, const char *value, Diagnostic *diagnostic)
{
    char *rest;
    double number = *(double *)share = strtod(value, &rest);
    return (!*rest && number > 0 && isfinite(number)) ||
           fail(diagnostic, STATUS_USAGE, "expected a number above 0, such as 1e-3");
}

bool parse_format(void *format, const char *value, Diagnostic *diagnostic)
{
    *(const char **)format = value;
    return strcmp(value, "npy") == 0 || strcmp(value, "pb") == 0 || strcmp(value, "png") == 0 ||
           fail(diagnostic, STATUS_USAGE, "the choices are 'npy', 'pb' and 'png'");
}

bool parse_weights(void *halves, const char *value, Diagnostic *diagnostic)
{
    *(bool *)halves = strcmp(value, "f16") == 0;
    return *(bool *)halves || strcmp(value, "f32") == 0 ||
           fail(diagnostic, STATUS_USAGE, "the choices are 'f32' and 'f16'");
}

bool parse_io(void *is_quantized, const char *value, Diagnostic *diagnostic)
{
    *(bool *)is_quantized = strcmp(value, "quantized") == 0;
    return *(bool *)is_quantized ||
           fail(diagnostic, STATUS_USAGE, "the only choice is 'quantized'");
}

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

bool parse_bank(void *banks, const char *value, Diagnostic *diagnostic)
{
    Banks *earlier = banks;
    int length = 0;
    while (isalnum((unsigned char)value[length]) || value[length] == '_')
        length++;
    if (!length || value[length] != '=')
        return fail(diagnostic, STATUS_USAGE,
                    "expected a name of letters and digits, and a size: dtcm=128K");
    Bank bank = {arena_format(diagnostic->arena, "%.*s", length, value)};
    for (int i = 0; i < earlier->count; i++)
        if (strcasecmp(earlier->items[i].name, bank.name) == 0)
            return fail(diagnostic, STATUS_USAGE, "another bank has that name");
    if (!parse_bytes(&bank.bytes, value + length + 1, diagnostic))
        return false;
    LIST_PUSH(diagnostic->arena, earlier, bank);
    return true;
}

bool parse_device(void *device, const char *value, Diagnostic *diagnostic)
{
    *(const char **)device = value;
    return back_end_of_device(value, diagnostic) != NULL;
}

bool parse_state(void *states, const char *value, Diagnostic *diagnostic)
{
    LIST_PUSH(diagnostic->arena, (Strings *)states, value);
    return strchr(value, '=') || fail(diagnostic, STATUS_USAGE, "expected OUTPUT=INPUT");
}

bool parse_prefix(void *prefix, const char *value, Diagnostic *diagnostic)
{
    const char *valid = prefix_from(diagnostic->arena, value);
    *(const char **)prefix = value;
    return strcmp(value, valid) == 0 ||
           fail(diagnostic, STATUS_USAGE,
                "a prefix is a C identifier that starts with a letter, other than 'onnxcc'; did "
                "you mean '%s'?",
                valid);
}

static const char *text_before(Arena *arena, const char *start, const char *end)
{
    return arena_format(arena, "%.*s", (int)(end - start), start);
}

/* Both a name and a path may hold '=', so the split is the first that leaves an existing file. */
static NamedFile split_named_file(Arena *arena, const char *value)
{
    const char *first = strchr(value, '=');
    for (const char *equals = first; equals; equals = strchr(equals + 1, '='))
        if (access(equals + 1, F_OK) == 0)
            return (NamedFile){text_before(arena, value, equals), equals + 1};
    if (!first || access(value, F_OK) == 0)
        return (NamedFile){NULL, value};
    return (NamedFile){text_before(arena, value, first), first + 1};
}

bool parse_input(void *options, const char *value, Diagnostic *diagnostic)
{
    Arena *arena = diagnostic->arena;
    LIST_PUSH(arena, &((Options *)options)->inputs, split_named_file(arena, value));
    return true;
}

bool parse_binding(void *options, const char *value, Diagnostic *diagnostic)
{
    NamedFile file = split_named_file(diagnostic->arena, value);
    if (!file.name)
        return fail(diagnostic, STATUS_USAGE, "expected NAME=FILE");
    LIST_PUSH(diagnostic->arena, &((Options *)options)->bindings, file);
    return true;
}

/* SIZE, MIN..MAX or MIN..MAX/STEP. Without MAX there is no upper bound. */
static bool take_extent(const char **rest, Extent *extent, Diagnostic *diagnostic)
{
    *extent = (Extent){.step = 1};
    Range *range = &extent->range;
    if (!take_number(rest, &range->min))
        return false;
    range->max = range->min;
    if (take(rest, "..")) {
        if (!take_number(rest, &range->max))
            range->max = DIM_LIMIT;
        if (take(rest, "/") && !take_number(rest, &extent->step))
            return false;
    }
    if (range->min > DIM_LIMIT || range->max > DIM_LIMIT || extent->step > DIM_LIMIT)
        return fail(diagnostic, STATUS_USAGE, "a size is at most %d", (int)DIM_LIMIT);
    if (!extent->step)
        return fail(diagnostic, STATUS_USAGE, "a step is at least 1");
    if (range->min > range->max)
        return fail(diagnostic, STATUS_USAGE, "the range is empty; write the smaller size first");
    if (range->max / extent->step * extent->step < range->min)
        return fail(diagnostic, STATUS_USAGE, "the range holds no multiple of its step");
    return true;
}

/* Splits NAME=SIZES, where the name may be any text. Returns the name, or NULL. */
static const char *take_name(const char **rest, Arena *arena)
{
    const char *start = *rest, *equals = strrchr(start, '=');
    if (!equals || equals == start)
        return NULL;
    *rest = equals + 1;
    return text_before(arena, start, equals);
}

bool parse_dim(void *import, const char *value, Diagnostic *diagnostic)
{
    DimOption option = {.name = take_name(&value, diagnostic->arena)};
    if (!option.name || !take_extent(&value, &option.extent, diagnostic) || *value)
        return fail(diagnostic, STATUS_USAGE,
                    "expected NAME=SIZE, NAME=MIN..MAX or NAME=MIN..MAX/STEP");
    LIST_PUSH(diagnostic->arena, &((ImportOptions *)import)->dims, option);
    return true;
}

static bool take_extents(const char *rest, ShapeOption *option, Diagnostic *diagnostic)
{
    while (*rest) {
        if (option->rank == MAX_RANK)
            return fail(diagnostic, STATUS_USAGE, "a shape has at most %d axes", MAX_RANK);
        if (option->rank && !take(&rest, "x"))
            return false;
        if (!take_extent(&rest, &option->extents[option->rank++], diagnostic))
            return false;
    }
    return true;
}

bool parse_shape(void *import, const char *value, Diagnostic *diagnostic)
{
    ShapeOption option = {.input = take_name(&value, diagnostic->arena)};
    if (!option.input || !take_extents(value, &option, diagnostic))
        return fail(diagnostic, STATUS_USAGE,
                    "expected an input and its sizes joined by 'x', as in image=1x3x224x224");
    LIST_PUSH(diagnostic->arena, &((ImportOptions *)import)->shapes, option);
    return true;
}

/* Names between commas. A backslash makes a comma, or a backslash, part of a name. */
bool parse_outputs(void *import, const char *value, Diagnostic *diagnostic)
{
    do {
        Text name = {.arena = diagnostic->arena};
        for (; *value && *value != ','; value++) {
            if (value[0] == '\\' && (value[1] == ',' || value[1] == '\\'))
                value++;
            text_append(&name, value, 1);
        }
        if (!name.length)
            return fail(diagnostic, STATUS_USAGE, "a name is empty");
        LIST_PUSH(diagnostic->arena, &((ImportOptions *)import)->outputs, text_string(&name));
    } while (take(&value, ","));
    return true;
}

static bool take_spaced(const char **rest, const char *token)
{
    *rest += strspn(*rest, " ");
    return take(rest, token);
}

/* No axis is longer than DIM_LIMIT, so a larger number means the same as that. */
static bool take_position(const char **rest, int64_t *position)
{
    const char *after = *rest;
    bool is_negative = take_spaced(&after, "-");
    if (!take_number(&after, position))
        return false;
    *position = (*position > DIM_LIMIT ? DIM_LIMIT : *position) * (is_negative ? -1 : 1);
    *rest = after;
    return true;
}

static bool take_selector(const char **rest, Selector *selector)
{
    *selector = (Selector){SELECT_RANGE, .step = 1};
    if (take_spaced(rest, "...")) {
        selector->kind = SELECT_ELLIPSIS;
        return true;
    }
    if (take_spaced(rest, "None")) {
        selector->kind = SELECT_NEW_AXIS;
        return true;
    }
    selector->has_start = take_position(rest, &selector->start);
    if (!take_spaced(rest, ":")) {
        selector->kind = SELECT_INDEX;
        return selector->has_start;
    }
    selector->has_stop = take_position(rest, &selector->stop);
    if (take_spaced(rest, ":"))
        take_position(rest, &selector->step);
    return true;
}

/* Reads from after the opening bracket to the end. */
static bool take_selectors(const char *rest, Subscript *subscript, Diagnostic *diagnostic)
{
    int ellipses = 0;
    for (bool has_comma = true; !subscript->selectors.count || !take_spaced(&rest, "]");
         has_comma = take_spaced(&rest, ",")) {
        Selector selector;
        if (!has_comma || !take_selector(&rest, &selector))
            return false;
        if (!selector.step)
            return fail(diagnostic, STATUS_USAGE, "a step cannot be 0");
        ellipses += selector.kind == SELECT_ELLIPSIS;
        LIST_PUSH(diagnostic->arena, &subscript->selectors, selector);
    }
    return ellipses > 1 ? fail(diagnostic, STATUS_USAGE, "it may have only one '...'") : !*rest;
}

/* A name may hold brackets, but the selectors do not. */
bool parse_slice(void *import, const char *value, Diagnostic *diagnostic)
{
    Subscripts *slices = &((ImportOptions *)import)->slices;
    const char *bracket = strrchr(value, '[');
    Subscript subscript = {.text = value};
    if (!bracket || bracket == value || !take_selectors(bracket + 1, &subscript, diagnostic))
        return fail(diagnostic, STATUS_USAGE,
                    "expected an output and, in brackets, a number, START:STOP:STEP, '...' or None "
                    "for each axis, as in 'logits[:,-1:]'");
    subscript.output = text_before(diagnostic->arena, value, bracket);
    if (subscript_for(*slices, subscript.output))
        return fail(diagnostic, STATUS_USAGE, "'%s' is in another --slice too", subscript.output);
    LIST_PUSH(diagnostic->arena, slices, subscript);
    return true;
}
