/*
 * PREFIX_run: the host of ir/kernel/program.h, for one thread and the caller's memory. The
 * workspace holds the program's tensors and then its scratch.
 */
#include "codegen/c/printer.h"

#include "codegen/query.h"

#include <inttypes.h>

static const char *use_argument(Unit *unit, const char *name)
{
    names_put(&unit->arguments, name, name);
    return name;
}

static const char *in_workspace(Unit *unit, int bank, const char *offset, const char *element)
{
    return arena_format(unit->arena, "ONNXCC_AT(%s, %s, %s)", element,
                        use_argument(unit, unit->header.workspaces.items[bank].identifier), offset);
}

const char *c_in_workspace(Unit *unit, int64_t offset, const char *element)
{
    return in_workspace(unit, 0, arena_format(unit->arena, "%" PRId64, offset), element);
}

const char *c_scratch_string(Unit *unit, Type element)
{
    return c_in_workspace(unit, unit->program->max_workspace_bytes, c_scalar_type(unit, element));
}

/* An array whose elements have the binding's type. */
static const char *in_array(Printer *printer, const char *array, Expr offset, Type element)
{
    Arena *arena = printer->unit->arena;
    if (offset->op != K_CONSTANT)
        return arena_format(arena, "%s + %s / %d", array, c_term_string(printer, offset),
                            type_bytes(element));
    int64_t index = offset->constant.integer / type_bytes(element);
    return index ? arena_format(arena, "%s + %" PRId64, array, index) : array;
}

static const char *in_tensor(Printer *printer, int position, Expr offset, Type element)
{
    Unit *unit = printer->unit;
    const Parameter *parameter = &unit->header.parameters.items[position];
    const char *array = parameter->is_state
                            ? arena_format(unit->arena, "%s->%s", use_argument(unit, "state"),
                                           parameter->identifier)
                            : use_argument(unit, parameter->identifier);
    return in_array(printer, array, offset, element);
}

static const char *in_weights(Printer *printer, Binding binding, Type element)
{
    Unit *unit = printer->unit;
    const char *array = unit->header.takes_weights
                            ? arena_format(unit->arena, "ONNXCC_WEIGHTS(%s, %" PRId64 ")",
                                           c_scalar_type(unit, element),
                                           unit->program->weights.items[binding.number].offset)
                            : unit->weight_names[binding.number];
    return in_array(printer, array, binding.offset, element);
}

const char *c_binding_string(Printer *printer, Binding binding, Type element)
{
    switch (binding.region) {
    case REGION_INPUT:
        return in_tensor(printer, binding.number, binding.offset, element);
    case REGION_OUTPUT:
        return in_tensor(printer, printer->unit->program->inputs.count + binding.number,
                         binding.offset, element);
    case REGION_WEIGHTS:
        return in_weights(printer, binding, element);
    case REGION_STREAM:
        return "stream_words";
    case REGION_WORKSPACE:
        break;
    }
    return in_workspace(printer->unit, binding.number, c_expression_string(printer, binding.offset),
                        c_scalar_type(printer->unit, element));
}

static void print_if_unused(Printer *printer, const char *argument)
{
    if (!names_get(&printer->unit->arguments, argument))
        c_print_line(printer, "(void)%s;", argument);
}

/* Also silences warnings, as a model need not use all of its arguments. */
static void print_locals(Printer *printer)
{
    Unit *unit = printer->unit;
    for (int i = 0; i < unit->header.parameters.count; i++) {
        const Parameter *parameter = &unit->header.parameters.items[i];
        if (!parameter->is_state)
            print_if_unused(printer, parameter->identifier);
    }
    if (unit->program->states.count)
        print_if_unused(printer, "state");
    if (unit->program->draws)
        c_print_line(printer, "const uint64_t stream_words[2] = {stream, stream};");
    if (!unit->program->is_fixed)
        print_if_unused(printer, "shapes");
    for (int i = 0; i < unit->header.workspaces.count; i++)
        print_if_unused(printer, unit->header.workspaces.items[i].identifier);
}

static void print_input_shape(Printer *printer, const Parameter *input)
{
    Unit *unit = printer->unit;
    const char *index = c_scalar_type(unit, unit->program->target.index_type);
    for (int axis = 0; axis < input->tensor->rank; axis++) {
        Range range = input->tensor->axes[axis].range;
        int slot = input->tensor->dims_slot + axis;
        if (input->is_state || input->has_default) {
            c_print_line(printer, "frame[%d] = %" PRId64 ";", slot, range.max);
            continue;
        }
        const char *size = arena_format(unit->arena, "%s->%s[%d]", use_argument(unit, "shapes"),
                                        input->identifier, axis);
        c_print_line(printer, "if (%s < %" PRId64 " || %s > %" PRId64 ")", size, range.min, size,
                     range.max);
        c_print_line(printer, "    return %s_ERROR_SHAPE;", unit->header.macro_prefix);
        c_print_line(printer, "frame[%d] = (%s)%s;", slot, index, size);
    }
}

static bool goes_to(const Statement *s, const void *segment_number)
{
    return s->kind == S_RETURN && s->value->constant.integer == -*(const int *)segment_number;
}

/* Whether a segment needs a label: the one before it just falls through. */
static bool is_jumped_to(const Program *program, int number)
{
    for (int i = 0; number && i < program->segments.count; i++)
        if (i != number - 1 &&
            query_any_statement(&program->segments.items[i]->body, goes_to, &number))
            return true;
    return false;
}

static void print_scope(Printer *printer, const Function *segment, const char *title)
{
    c_print_line(printer, "{ /* %s */", title);
    printer->indent++;
    c_print_segment(printer, segment);
    printer->indent--;
    c_print_line(printer, "}");
}

static void print_bounded_body(Printer *printer)
{
    Unit *unit = printer->unit;
    const Program *program = unit->program;
    const Parameter *parameters = unit->header.parameters.items;
    c_print_line(printer, "%s frame[%d] = {0};", c_scalar_type(unit, program->target.index_type),
                 program->frame_slots);
    for (int i = 0; i < program->inputs.count; i++)
        print_input_shape(printer, &parameters[i]);
    for (int i = 0; i < program->segments.count; i++) {
        if (is_jumped_to(program, i))
            c_print_line(printer, "%s:", program->segments.items[i]->name);
        print_scope(printer, program->segments.items[i],
                    i % 2 ? "The kernels" : "Checks and sizes");
    }
    if (program->usual_segment_count < program->segments.count)
        c_print_line(printer, "done:;");
    for (int i = program->inputs.count; i < unit->header.parameters.count; i++)
        for (int axis = 0; !parameters[i].is_state && axis < parameters[i].tensor->rank; axis++)
            c_print_line(printer, "shapes->%s[%d] = frame[%d];", parameters[i].identifier, axis,
                         parameters[i].tensor->dims_slot + axis);
    for (int i = program->inputs.count; i < unit->header.parameters.count; i++)
        if (parameters[i].rank_identifier)
            c_print_line(printer, "shapes->%s = frame[%d];", parameters[i].rank_identifier,
                         parameters[i].tensor->rank_slot);
}

void c_print_state_fill(Printer *printer, State state, const char *element)
{
    const Parameter *input = &printer->unit->header.parameters.items[state.input];
    c_print_line(printer, "for (int32_t i = 0; i < %" PRId64 "; i++)",
                 input->tensor->max_bytes / type_bytes(input->tensor->type));
    c_print_line(printer, "    state->%s[i] = %s;", input->identifier, element);
}

static void print_reset(Printer *printer)
{
    const Unit *unit = printer->unit;
    const char *prefix = unit->source->prefix;
    text_printf(printer->text, "\nvoid %s_reset(%s_state *state)\n{\n", prefix, prefix);
    for (int i = 0; i < unit->program->states.count; i++) {
        State state = unit->program->states.items[i];
        int zero = quantized_zero(unit->program->inputs.items[state.input].quantization);
        c_print_state_fill(printer, state, arena_format(unit->arena, "%d", zero));
    }
    text_put(printer->text, "}\n");
}

/* Prints the arrays of the defaults. `choices` receives a local for each input that has one. */
static void print_defaults(Printer *printer, Text *choices)
{
    Unit *unit = printer->unit;
    Printer locals = {unit, choices, .indent = 1};
    for (int i = program_required_count(unit->program); i < unit->program->inputs.count; i++) {
        const Parameter *input = &unit->header.parameters.items[i];
        const char *name = input->identifier, *array = c_print_default(unit, printer->text, input);
        c_print_line(&locals,
                     "const %s *const %s = overrides && overrides->%s ? overrides->%s : %s;",
                     header_c_type(input->tensor->type), name, name, name, array);
    }
}

static void print_run_with_defaults(Printer *printer)
{
    Unit *unit = printer->unit;
    RunArguments arguments = header_run_arguments(&unit->header, false, unit->arena);
    Strings names = {0};
    for (int i = 0; i < arguments.count; i++)
        LIST_PUSH(unit->arena, &names, arguments.items[i].name);
    text_put(printer->text, "\n");
    header_print_prototype(printer->text, &unit->header, false);
    text_put(printer->text, "\n{\n");
    c_print_line(printer, "return %s(0, %s);",
                 header_run_name(unit->program, unit->header.prefix, true, unit->arena),
                 c_join(unit->arena, names));
    text_put(printer->text, "}\n");
}

/* Copies each input that kernels read in the workspace, unless the caller has put it there. */
static void print_input_copies(Printer *printer)
{
    Unit *unit = printer->unit;
    for (int i = 0; i < unit->program->inputs.count; i++) {
        const ProgramTensor *input = &unit->program->inputs.items[i];
        if (!input->lies_in_workspace || !input->max_bytes)
            continue;
        const char *name = use_argument(unit, unit->header.parameters.items[i].identifier);
        const char *place =
            in_workspace(unit, input->bank, arena_format(unit->arena, "%" PRId64, input->offset),
                         header_c_type(input->type));
        c_print_line(printer, "if (%s != %s)", name, place);
        c_print_line(printer, "    for (int32_t i = 0; i < %" PRId64 "; i++)",
                     input->max_bytes / type_bytes(input->type));
        c_print_line(printer, "        %s[i] = %s[i];", place, name);
    }
}

void c_print_run(Unit *unit, Text *text)
{
    Text body = {.arena = unit->arena};
    Printer printer = {unit, &body, .indent = 1};
    print_input_copies(&printer);
    if (unit->program->is_fixed)
        c_print_segment(&printer, unit->program->segments.items[1]);
    else
        print_bounded_body(&printer);
    c_print_line(&printer, "ONNXCC_TRY(yield_to_caller());");
    if (unit->program->commit)
        print_scope(&printer, unit->program->commit, "The run has succeeded: update the state");

    printer.text = text;
    bool has_overrides = header_has_overrides(unit->program);
    Text choices = {.arena = unit->arena};
    print_defaults(&printer, &choices);
    text_put(text, "\n");
    header_print_prototype(text, &unit->header, has_overrides);
    text_printf(text, "\n{\n%s", text_string(&choices));
    print_locals(&printer);
    text_printf(text, "%s    return 0;\n}\n", text_string(&body));
    if (has_overrides)
        print_run_with_defaults(&printer);
    if (unit->program->states.count)
        print_reset(&printer);
}
