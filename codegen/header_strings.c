/*
 * Strings in C. The compiled function takes their indices, so the header has a PREFIX_run of its
 * own that looks them up, with runtime/lookup.h. It thus serves every target that has a header.
 */
#include "codegen/header.h"

#include "runtime/embedded.h"
#include "runtime/lookup.h"
#include "support/integers.h"

#include <inttypes.h>
#include <string.h>

PackedStrings header_pack_strings(const StringTable *table, Arena *arena)
{
    int count = table->texts.count;
    Text bytes = {.arena = arena};
    uint32_t slot_count = onnxcc_slot_count((uint32_t)count);
    int32_t *offsets = ARENA_ARRAY(arena, int32_t, count + 1);
    int32_t *slots = ARENA_ARRAY(arena, int32_t, slot_count);
    for (int i = 0; i < count; i++) {
        const char *text = (const char *)table->texts.items[i].data;
        size_t size = table->texts.items[i].size;
        text_append(&bytes, text, size + 1);
        offsets[i + 1] = (int32_t)bytes.length;
        /* No string of C equals one that holds a NUL. */
        if (strlen(text) < size)
            continue;
        uint32_t slot = onnxcc_string_hash(text) % slot_count;
        while (slots[slot])
            slot = (slot + 1) % slot_count;
        slots[slot] = i + 1;
    }
    return (PackedStrings){bytes.bytes, offsets, slots, count, (int)slot_count};
}

int64_t header_input_strings(const Program *program)
{
    int64_t count = 0;
    for (int i = 0; i < program->inputs.count; i++) {
        const ProgramTensor *input = &program->inputs.items[i];
        if (input->type != TYPE_STRING)
            continue;
        count += input->max_bytes / type_bytes(TYPE_STRING);
        if (input->max_bytes < 0 || count > ONNXCC_MOST_STRINGS)
            return -1;
    }
    return count;
}

int64_t header_lookup_bytes(const Program *program)
{
    int64_t count = header_input_strings(program);
    if (count <= 0 || program->target.device)
        return 0;
    return round_up((int64_t)onnxcc_lookup_bytes((uint32_t)count), program->target.alignment);
}

/* Octal escapes have a fixed length, and none can form a trigraph or end the line. */
static void print_literal(Text *text, Bytes string)
{
    text_put(text, "\"");
    for (const unsigned char *c = string.data; c < string.data + string.size; c++)
        text_printf(text, *c < ' ' || *c > '~' || strchr("\"\\?*", *c) ? "\\%03o" : "%c", *c);
    text_put(text, "\"");
}

void header_print_labels(Text *text, const Header *header, const Labels *labels)
{
    text_put(text, "{");
    for (int i = 0; i < labels->count; i++) {
        text_put(text, i ? ", \\\n    " : " \\\n    ");
        if (labels->type == TYPE_STRING)
            print_literal(text, header->program->boundary->strings->texts.items[labels->items[i]]);
        else
            text_printf(text, "%" PRId64, labels->items[i]);
    }
    text_put(text, "}");
}

static bool holds_strings(const Parameter *parameter)
{
    return parameter && parameter->tensor->type == TYPE_STRING;
}

/* The number of its elements in this run, as C. */
static const char *count_string(Arena *arena, const Header *header, const Parameter *parameter)
{
    const ProgramTensor *tensor = parameter->tensor;
    if (header->program->is_fixed || !tensor->rank)
        return arena_format(arena, "%" PRId64, tensor->max_bytes / type_bytes(TYPE_STRING));
    Text product = {.arena = arena};
    for (int axis = 0; axis < tensor->rank; axis++)
        text_printf(&product, "%sshapes->%s[%d]", axis ? " * " : "", parameter->identifier, axis);
    return arena_format(arena, "(int32_t)(%s)", text_string(&product));
}

/* The compiled function checks shapes too, but only after the strings have been read. */
static void print_shape_checks(Text *text, const Header *header, const Parameter *input)
{
    for (int axis = 0; !header->program->is_fixed && axis < input->tensor->rank; axis++) {
        const char *size = arena_format(text->arena, "shapes->%s[%d]", input->identifier, axis);
        Range range = input->tensor->axes[axis].range;
        text_printf(text, "    if (%s < %" PRId64 " || %s > %" PRId64 ")\n", size, range.min, size,
                    range.max);
        text_printf(text, "        return %s_ERROR_SHAPE;\n", header->macro_prefix);
    }
}

static const char *indices_argument(Arena *arena, const Header *header, const Parameter *parameter)
{
    if (!parameter->is_input)
        return arena_format(arena, "(int32_t *)(void *)%s", parameter->identifier);
    return arena_format(arena, "onnxcc_lookup_input(&lookup, %s, %s)", parameter->identifier,
                        count_string(arena, header, parameter));
}

static void print_wrapper(Text *text, const Header *header, bool takes_overrides)
{
    Arena *arena = text->arena;
    RunArguments arguments = header_run_arguments(header, takes_overrides, arena);
    Strings declared = {0}, passed = {0};
    for (int i = 0; i < arguments.count; i++) {
        RunArgument argument = arguments.items[i];
        const char *end = i + 1 < arguments.count ? "," : ")";
        const char *type = !holds_strings(argument.parameter) ? argument.type
                           : argument.parameter->is_input     ? "const char *const *"
                                                              : "const char **";
        LIST_PUSH(arena, &declared, arena_format(arena, "%s%s%s", type, argument.name, end));
        const char *value = holds_strings(argument.parameter)
                                ? indices_argument(arena, header, argument.parameter)
                                : argument.name;
        LIST_PUSH(arena, &passed, arena_format(arena, "%s%s", value, end));
    }
    text_put(text, "\n");
    header_print_wrapped(text,
                         arena_format(arena, "static inline int %s_run%s(", header->prefix,
                                      takes_overrides ? "_with" : ""),
                         declared);
    text_printf(text,
                "\n{\n    onnxcc_lookup lookup =\n        onnxcc_lookup_begin(%s_strings(), (char "
                "*)%s + %" PRId64 ", %" PRId64 ");\n    int status;\n",
                header->prefix, header->workspaces.items[0].identifier,
                header->workspaces.items[0].bytes - header_lookup_bytes(header->program),
                header_input_strings(header->program));
    for (int i = 0; i < header->program->inputs.count; i++)
        if (holds_strings(&header->parameters.items[i]))
            print_shape_checks(text, header, &header->parameters.items[i]);
    const char *name = header_run_name(header->program, header->prefix, takes_overrides, arena);
    header_print_wrapped(text, arena_format(arena, "    status = %s(", name), passed);
    text_put(text, ";\n");
    for (int i = header->program->inputs.count; i < header->parameters.count; i++) {
        const Parameter *output = &header->parameters.items[i];
        if (holds_strings(output))
            text_printf(text, "    if (!status)\n        onnxcc_lookup_output(&lookup, %s, %s);\n",
                        output->identifier, count_string(arena, header, output));
    }
    text_put(text, "    return status;\n}\n");
}

void header_print_strings(Text *text, const Header *header)
{
    text_printf(text, "\n%s\nconst onnxcc_string_table *%s_strings(void);\n", embedded_lookup_h,
                header->prefix);
    text_put(text, "\n/*\n"
                   " * The same run, on strings in UTF-8 that end with a NUL. Those of an output "
                   "belong to the\n"
                   " * model, or are the very strings of an input.\n"
                   " */");
    print_wrapper(text, header, false);
    if (header_has_overrides(header->program))
        print_wrapper(text, header, true);
}
