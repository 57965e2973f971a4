/* Makes a stale header a link error. The library defines a byte that is named after a hash of what
 * the header states, and the header turns each call into one that first reads that byte.
 *
 * It is a byte because the loader binds a function only at its first call. It is read in each call,
 * and not once, because a program that loads its models with onnxcc_open includes a header too, but
 * links no model. */
#include "codegen/header.h"

#include "support/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static uint64_t hash_string(uint64_t seed, const char *string)
{
    return hash_bytes(seed, string, strlen(string));
}

static uint64_t hash_form(uint64_t hash, const Header *header, PortForm form, Arena *arena)
{
    Text labels = {.arena = arena};
    if (form.labels)
        header_print_labels(&labels, header, form.labels);
    return hash_string(hash_integer(hash, form.part), text_string(&labels));
}

static uint64_t hash_parameter(uint64_t hash, const Parameter *parameter)
{
    const ProgramTensor *tensor = parameter->tensor;
    Quantization steps = tensor->quantization;
    int64_t facts[] = {parameter->is_input,   parameter->is_state, header_type_code(tensor->type),
                       tensor->rank,          tensor->image,       steps.scale ? steps.zero : 0,
                       parameter->has_default};
    hash = hash_bytes(hash_string(hash, tensor->name), facts, sizeof facts);
    hash = hash_bytes(hash, &steps.scale, sizeof steps.scale);
    for (int axis = 0; axis < tensor->rank; axis++) {
        Range range = tensor->axes[axis].range;
        if (header_is_bounded(range))
            hash = hash_integer(hash_integer(hash, range.min), range.max);
        hash = hash_integer(hash, axis);
    }
    return tensor->rank_slot ? hash_string(hash, "open rank") : hash;
}

static const char *run_prototype(const Header *header, bool takes_overrides, Arena *arena)
{
    Text text = {.arena = arena};
    header_print_prototype(&text, header, takes_overrides);
    return text_string(&text);
}

/* The size of the weights counts only where the caller holds them. */
static uint64_t hash_header(const Header *header, Arena *arena)
{
    const Program *program = header->program;
    uint64_t hash = 0;
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        hash = hash_form(hash_parameter(hash, parameter), header, parameter->tensor->form, arena);
    }
    if (!header_has_run(program))
        return hash;
    for (int i = 0; i < header->parameters.count; i++)
        hash = hash_integer(hash, header->parameters.items[i].tensor->max_bytes);
    for (int i = 1; i < header->workspaces.count; i++)
        hash = hash_integer(hash, header->workspaces.items[i].bytes);
    for (int i = 0; i < program->inputs.count; i++)
        if (program->inputs.items[i].lies_in_workspace)
            hash = hash_integer(hash_integer(hash, program->inputs.items[i].bank),
                                program->inputs.items[i].offset);
    int64_t sizes[] = {program->target.alignment, header->workspaces.items[0].bytes,
                       header->takes_weights ? program->weight_bytes : 0};
    return hash_string(hash_bytes(hash, sizes, sizeof sizes), run_prototype(header, false, arena));
}

const char *header_symbol(const Header *header, Arena *arena)
{
    return arena_format(arena, "%s_header_%016" PRIx64, header->prefix, hash_header(header, arena));
}

/* The prototypes of all that the header declares. */
static Strings functions_of(const Header *header, Arena *arena)
{
    Strings all = {0};
    if (header_has_run(header->program))
        LIST_PUSH(arena, &all, run_prototype(header, false, arena));
    if (header_has_run(header->program) && header_has_overrides(header->program))
        LIST_PUSH(arena, &all, run_prototype(header, true, arena));
    for (int i = 0; i < header->further_functions.count; i++)
        LIST_PUSH(arena, &all, header->further_functions.items[i]);
    return all;
}

/* The start of the identifier that ends at `end`. */
static const char *name_before(const char *end)
{
    while (isalnum((unsigned char)end[-1]) || end[-1] == '_')
        end--;
    return end;
}

static const char *function_name(const char *prototype, Arena *arena)
{
    const char *end = strchr(prototype, '('), *start = name_before(end);
    return arena_format(arena, "%.*s", (int)(end - start), start);
}

static void print_checked(Text *text, const char *prototype, const char *symbol)
{
    Arena *arena = text->arena;
    const char *open = strchr(prototype, '('), *name = function_name(prototype, arena);
    Strings parameters = {0}, arguments = {0};
    for (const char *end = open; *end != ')';) {
        const char *start = end + 1 + strspn(end + 1, " \n");
        end = start + strcspn(start, ",)");
        const char *argument = strcmp(start, "void)") == 0 ? end : name_before(end);
        LIST_PUSH(arena, &parameters, arena_format(arena, "%.*s", (int)(end + 1 - start), start));
        LIST_PUSH(arena, &arguments,
                  arena_format(arena, "%.*s", (int)(end + 1 - argument), argument));
    }
    bool has_result = strstr(prototype, "void ") != prototype;
    text_put(text, "\n");
    header_print_wrapped(
        text,
        arena_format(arena, "static inline %.*s_checked(", (int)(open - prototype), prototype),
        parameters);
    text_printf(text, "\n{\n    const volatile char *onnxcc_byte = &%s;\n    (void)*onnxcc_byte;\n",
                symbol);
    header_print_wrapped(text, arena_format(arena, "    %s%s(", has_result ? "return " : "", name),
                         arguments);
    text_printf(text, ";\n}\n#define %s %s_checked\n", name, name);
}

void header_print_check(Text *text, const Header *header)
{
    Arena *arena = text->arena;
    const char *symbol = header_symbol(header, arena);
    text_printf(text,
                "\n/*\n"
                " * Only a model that this header describes defines this byte, and each call reads "
                "it. If it is\n"
                " * undefined, rebuild the program with the header that came with the model.\n"
                " */\n"
                "extern %sconst char %s;\n",
                header->is_for_dll ? "__declspec(dllimport) " : "", symbol);
    if (header->is_source)
        text_printf(text, "#define %s_HEADER_HASH 0x%016" PRIx64 "\n", header->macro_prefix,
                    hash_header(header, arena));
    else
        text_printf(text, "#define %s_HEADER_SYMBOL \"%s\" /* For dlsym */\n", header->macro_prefix,
                    symbol);
    Strings functions = functions_of(header, arena);
    for (int i = 0; i < functions.count; i++)
        print_checked(text, functions.items[i], symbol);
}

void header_print_source_check(Text *text, const Header *header)
{
    Arena *arena = text->arena;
    text_printf(text,
                "#if !defined(%s_HEADER_HASH) || %s_HEADER_HASH != 0x%016" PRIx64 "\n"
                "#error \"the header above is from another compilation than this file\"\n"
                "#endif\n"
                "const char %s = 1;\n",
                header->macro_prefix, header->macro_prefix, hash_header(header, arena),
                header_symbol(header, arena));
    Strings functions = functions_of(header, arena);
    for (int i = 0; i < functions.count; i++)
        text_printf(text, "#undef %s\n", function_name(functions.items[i], arena));
}
