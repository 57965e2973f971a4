/* The constants of a model's boundary: the defaults of inputs, and the table of strings. */
#include "codegen/c/printer.h"

const char *c_print_default(Unit *unit, Text *text, const Parameter *input)
{
    const ProgramTensor *tensor = input->tensor;
    return c_print_array(unit, text, arena_format(unit->arena, "default_%s", input->identifier),
                         tensor->type, tensor->form.default_elements, tensor->max_bytes);
}

void c_print_strings(Unit *unit, Text *text)
{
    PackedStrings strings = header_pack_strings(unit->program->boundary->strings, unit->arena);
    int64_t word = sizeof(int32_t);
    text_put(text, "\n");
    c_print_array(unit, text, "string_bytes", TYPE_U8, strings.bytes,
                  strings.offsets[strings.count]);
    c_print_array(unit, text, "string_offsets", TYPE_I32, strings.offsets,
                  (strings.count + 1) * word);
    c_print_array(unit, text, "string_slots", TYPE_I32, strings.slots, strings.slot_count * word);
    text_printf(text,
                "\nconst onnxcc_string_table *%s_strings(void)\n{\n"
                "    static const onnxcc_string_table table = {\n"
                "        (const char *)string_bytes, string_offsets, string_slots, %d, %d};\n"
                "    return &table;\n}\n",
                unit->source->prefix, strings.count, strings.slot_count);
}

int64_t source_boundary_bytes(const Source *source, Arena *arena)
{
    const Program *program = source->program;
    int64_t bytes = 0;
    for (int i = program_required_count(program); i < program->inputs.count; i++)
        bytes += program->inputs.items[i].max_bytes;
    if (!program_has_strings(program))
        return bytes;
    PackedStrings strings = header_pack_strings(program->boundary->strings, arena);
    return bytes + strings.offsets[strings.count] +
           (strings.count + 1 + strings.slot_count) * (int64_t)sizeof(int32_t);
}
