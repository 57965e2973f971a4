/*
 * PREFIX_selftest: checks the weights, runs a built-in case with the outputs in the workspace, and
 * compares them. No case reaches every weight, so those have a checksum.
 */
#include "codegen/c/printer.h"

#include "support/integers.h"

#include <inttypes.h>

static const uint32_t FNV_BASIS = 2166136261U, FNV_PRIME = 16777619U;

/* The checksum reads through a volatile, or the compiler would fold it from the initializers. */
static const char CHECKSUM[] =
    "\n/* FNV-1a, over the bytes of each element from the lowest up. */\n"
    "static uint32_t onnxcc_checksum(uint32_t sum, const void *elements, uintptr_t size,\n"
    "                                uintptr_t bytes)\n"
    "{\n"
    "    const union { uint16_t value; uint8_t first; } one = {1};\n"
    "    for (uintptr_t i = 0; i < bytes; i++)\n"
    "        sum = (sum ^ ((const volatile uint8_t *)elements)[one.first ? i : i ^ (size - 1)]) *\n"
    "              %" PRIu32 "u;\n"
    "    return sum;\n"
    "}\n";

static void print_weights_check(Printer *printer)
{
    const Unit *unit = printer->unit;
    uint32_t sum = FNV_BASIS;
    c_print_line(printer, "uint32_t sum = %" PRIu32 "u;", sum);
    for (int i = 0; i < unit->program->weights.count; i++) {
        const Weights *weights = &unit->program->weights.items[i];
        const char *array =
            unit->header.takes_weights
                ? arena_format(unit->arena, "ONNXCC_WEIGHTS(char, %" PRId64 ")", weights->offset)
                : unit->weight_names[i];
        c_print_line(printer, "sum = onnxcc_checksum(sum, %s, %d, %" PRId64 ");", array,
                     type_bytes(weights->element), weights->byte_count);
        for (int64_t j = 0; j < weights->byte_count; j++)
            sum = (sum ^ ((const uint8_t *)weights->bytes)[j]) * FNV_PRIME;
    }
    c_print_line(printer, "if (sum != %" PRIu32 "u)", sum);
    c_print_line(printer, "    return %s_ERROR_SELFTEST;", unit->header.macro_prefix);
}

/* An element as a float or a double. */
static const char *element_value(Unit *unit, Type type, const char *array)
{
    const char *element = arena_format(unit->arena, "%s[i]", array);
    if (type_bytes(type) > 2)
        return element;
    const char *from_bits = c_helper(unit, "from_bits", (KType){TYPE_F32, 1});
    if (type == TYPE_BF16)
        return arena_format(unit->arena, "%s((uint32_t)%s << 16)", from_bits, element);
    return arena_format(unit->arena,
                        "%s((uint32_t)(%s & 0x8000) << 16 | (uint32_t)(%s & 0x7fff) << 13 | "
                        "((%s & 0x7c00) == 0x7c00 ? 0x7f800000u : 0u)) * 0x1p112f",
                        from_bits, element, element, element);
}

static void print_float_check(Printer *printer, Type type, const char *got, const char *want)
{
    Unit *unit = printer->unit;
    Type wide = type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    const char *name = c_scalar_type(unit, wide);
    c_print_line(printer, "const %s got = %s;", name, element_value(unit, type, got));
    c_print_line(printer, "const %s want = %s;", name, element_value(unit, type, want));
    c_print_line(printer, "if (got != want && (got == got || want == want))");
}

static void print_check(Printer *printer, int position, const char *got, const char *want)
{
    const Unit *unit = printer->unit;
    const Sample *sample = &unit->source->samples[position];
    Type type = unit->header.parameters.items[position].tensor->type;
    c_print_line(printer, "for (int32_t i = 0; i < %" PRId64 "; i++) {",
                 sample->byte_count / type_bytes(type));
    printer->indent++;
    if (type_is_float(type) && type_bytes(type) > 1)
        print_float_check(printer, type, got, want);
    else
        c_print_line(printer, "if (%s[i] != %s[i])", got, want);
    c_print_line(printer, "    return %s_ERROR_SELFTEST;", unit->header.macro_prefix);
    printer->indent--;
    c_print_line(printer, "}");
}

static void print_shapes(Printer *printer, Strings *arguments)
{
    Unit *unit = printer->unit;
    c_print_line(printer, "%s_shapes shapes;", unit->source->prefix);
    LIST_PUSH(unit->arena, arguments, "&shapes");
    for (int i = 0; i < program_required_count(unit->program); i++) {
        const Parameter *input = &unit->header.parameters.items[i];
        for (int axis = 0; !input->is_state && axis < input->tensor->rank; axis++)
            c_print_line(printer, "shapes.%s[%d] = %" PRId64 ";", input->identifier, axis,
                         unit->source->samples[i].dims[axis]);
    }
}

/* Where the test keeps an output that is no state. Its own state follows the last output. */
static int64_t held_offset(const Header *header, int output)
{
    const Program *program = header->program;
    int64_t offset = header_workspace_bytes(program);
    for (int i = 0; i < output; i++)
        if (!header->parameters.items[program->inputs.count + i].is_state)
            offset += round_up(program->outputs.items[i].max_bytes, program->target.alignment);
    return offset;
}

/* Rounding each state up leaves room for the padding of the struct. */
int64_t c_selftest_workspace_bytes(const Header *header)
{
    const Program *program = header->program;
    int64_t bytes = held_offset(header, program->outputs.count);
    for (int i = 0; i < program->states.count; i++) {
        const ProgramTensor *input = &program->inputs.items[program->states.items[i].input];
        bytes += round_up(input->max_bytes, program->target.alignment);
    }
    return bytes;
}

/* The test has a state of its own, so the caller's is left alone. It holds the states' outputs. */
static void print_state(Printer *printer, Strings *arguments, const char **arrays)
{
    Unit *unit = printer->unit;
    const Program *program = unit->program;
    const char *type = arena_format(unit->arena, "%s_state", unit->source->prefix);
    c_print_line(printer, "%s *const state = %s;", type,
                 c_in_workspace(unit, held_offset(&unit->header, program->outputs.count), type));
    LIST_PUSH(unit->arena, arguments, "state");
    for (int i = 0; i < program->states.count; i++) {
        State state = program->states.items[i];
        const Parameter *input = &unit->header.parameters.items[state.input];
        const Parameter *output =
            &unit->header.parameters.items[program->inputs.count + state.output];
        c_print_state_fill(printer, state, arena_format(unit->arena, "%s[i]", arrays[state.input]));
        c_print_line(printer, "const %s *const %s = state->%s;", header_c_type(input->tensor->type),
                     output->identifier, input->identifier);
    }
}

static void print_call(Printer *printer, const char **arrays)
{
    Unit *unit = printer->unit;
    const Header *header = &unit->header;
    Strings arguments = {0};
    if (!unit->program->is_fixed)
        print_shapes(printer, &arguments);
    if (unit->program->states.count)
        print_state(printer, &arguments, arrays);
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        const char *type = header_c_type(parameter->tensor->type);
        int output = i - unit->program->inputs.count;
        if (parameter->is_state || parameter->has_default)
            continue;
        if (output >= 0)
            c_print_line(printer, "%s *const %s = %s;", type, parameter->identifier,
                         c_in_workspace(unit, held_offset(header, output), type));
        LIST_PUSH(unit->arena, &arguments, output < 0 ? arrays[i] : parameter->identifier);
    }
    if (header->takes_weights)
        LIST_PUSH(unit->arena, &arguments, "weights");
    /* The interpreter made the expected outputs, and its stream is 0. */
    if (unit->program->draws)
        LIST_PUSH(unit->arena, &arguments, "0");
    for (int i = 0; i < header->workspaces.count; i++)
        LIST_PUSH(unit->arena, &arguments, header->workspaces.items[i].identifier);
    c_print_line(printer, "ONNXCC_TRY(%s(%s));",
                 header_run_name(unit->program, header->prefix, false, unit->arena),
                 c_join(unit->arena, arguments));
}

void c_print_selftest(Unit *unit, Text *text)
{
    const Header *header = &unit->header;
    const char **arrays = ARENA_ARRAY(unit->arena, const char *, header->parameters.count);
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        const Sample *sample = &unit->source->samples[i];
        if (parameter->has_default)
            continue;
        text_printf(text, "\n/* The self-test's %s */\n", parameter->identifier);
        arrays[i] = c_print_array(unit, text, arena_format(unit->arena, "sample_%d", i),
                                  parameter->tensor->type, sample->elements, sample->byte_count);
    }

    Printer printer = {unit, text, .indent = 1};
    bool has_weights = unit->program->weights.count > 0;
    if (has_weights)
        text_printf(text, CHECKSUM, FNV_PRIME);
    text_printf(text, "\nint %s_selftest(%s)\n{\n", header->prefix,
                c_selftest_parameters(header, unit->arena));
    if (has_weights)
        print_weights_check(&printer);
    print_call(&printer, arrays);
    for (int i = unit->program->inputs.count; i < header->parameters.count; i++)
        print_check(&printer, i, header->parameters.items[i].identifier, arrays[i]);
    text_put(text, "    return 0;\n}\n");
}

int64_t source_sample_bytes(const Source *source)
{
    int64_t bytes = 0;
    int count = source->program->inputs.count + source->program->outputs.count;
    for (int i = 0; source->samples && i < count; i++)
        bytes += round_up(source->samples[i].byte_count, source->program->target.alignment);
    return bytes;
}
