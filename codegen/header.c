/* The text of the header, and the identifiers in it. */
#include "codegen/header.h"

#include "runtime/embedded.h"
#include "support/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MAX_IDENTIFIER = 48 };

const char *header_escape_comment(Arena *arena, const char *string)
{
    Text text = {.arena = arena};
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        bool is_marker = (c[0] == '*' && c[1] == '/') || (c[0] == '/' && c[1] == '*') ||
                         (c[0] == '?' && c[1] == '?');
        if (*c < ' ' || *c > '~' || *c == '\\' || is_marker)
            text_printf(&text, "\\x%02x", *c);
        else
            text_append(&text, (const char *)c, 1);
    }
    return text_string(&text);
}

static const char *upper_case(Arena *arena, const char *string)
{
    char *upper = ARENA_COPY(arena, char, string, strlen(string) + 1);
    for (char *c = upper; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return upper;
}

const char *header_words(Arena *arena, const char *name)
{
    Text text = {.arena = arena};
    bool starts_word = true;
    for (const unsigned char *c = (const unsigned char *)name; *c && text.length < MAX_IDENTIFIER;
         c++) {
        if (isalnum(*c))
            text_printf(&text, "%s%c", starts_word ? "_" : "", tolower(*c));
        starts_word = !isalnum(*c);
    }
    return text_string(&text);
}

/* The role, then the words of the name. The role keeps the identifier from being a keyword. */
static const char *identifier_of(Arena *arena, const char *role, const char *name)
{
    const char *words = header_words(arena, name);
    bool has_role = *words && strncmp(words + 1, role, strlen(role)) == 0;
    return has_role ? words + 1 : arena_format(arena, "%s%s", role, words);
}

static bool is_state(const Program *program, bool is_input, int number)
{
    for (int i = 0; i < program->states.count; i++) {
        State state = program->states.items[i];
        if (number == (is_input ? state.input : state.output))
            return true;
    }
    return false;
}

/* The identifier, with the number after it as often as it takes to make it unique. */
static const char *claim(Table *taken, const char *identifier, int number)
{
    while (names_get(taken, identifier))
        identifier = arena_format(taken->arena, "%s_%d", identifier, number);
    names_put(taken, identifier, identifier);
    return identifier;
}

static void add_parameters(Header *header, const ProgramTensor *tensors, int count, bool is_input,
                           Arena *arena)
{
    Table taken = {.arena = arena};
    int required = is_input ? program_required_count(header->program) : count;
    for (int i = 0; i < count; i++) {
        const char *identifier =
            claim(&taken, identifier_of(arena, is_input ? "input" : "output", tensors[i].name), i);
        LIST_PUSH(arena, &header->parameters,
                  (Parameter){&tensors[i], is_input, identifier,
                              is_state(header->program, is_input, i), i >= required});
    }
    for (int i = 0; i < count; i++) {
        Parameter *added = &header->parameters.items[header->parameters.count - count + i];
        if (tensors[i].rank_slot)
            added->rank_identifier =
                claim(&taken, arena_format(arena, "%s_rank", added->identifier), i);
    }
}

static void print_shape(Text *text, const ProgramTensor *tensor)
{
    text_put(text, "[");
    for (int axis = 0; axis < tensor->rank; axis++) {
        Range range = tensor->axes[axis].range;
        text_printf(text, "%s%s", axis ? ", " : "",
                    header_escape_comment(text->arena, tensor->axes[axis].label));
        if (range.min != range.max && header_is_bounded(range))
            text_printf(text, " = %" PRId64 "..%" PRId64, range.min, range.max);
    }
    text_put(text, "]");
}

static void print_pixels(Text *text, const Parameter *parameter)
{
    PixelFormat format = parameter->tensor->image;
    text_printf(text, " *          A picture of %s pixels, interleaved, in rows from the top%s.\n",
                pixel_format_name(format),
                format != PIXELS_RGBA ? ""
                : parameter->is_input ? "; alpha is ignored"
                                      : "; alpha is 255");
}

static void print_form(Text *text, const Parameter *parameter)
{
    static const char *const notes[] = {
        [PART_TENSOR] = NULL,
        [PART_ELEMENTS] = "The tensors of a sequence, end to end.",
        [PART_VALUES] = "The values of a map.",
        [PART_SHAPES] = "A row for the shape of each of those tensors, padded with -1.",
        [PART_KEYS] = "The key of each of those values.",
        [PART_PRESENCE] = "Whether that value, an optional, holds anything.",
    };
    const char *note = notes[parameter->tensor->form.part];
    if (note || parameter->has_default)
        text_printf(text, " *          %s\n", note ? note : "It has a default.");
}

static void print_summary(const Header *header)
{
    Text *text = header->text;
    text_printf(
        text, "/*\n * The model \"%s\", compiled by onnxcc. Tensors are dense and row-major.\n *\n",
        header->prefix);
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        text_printf(text, " *   %-6s \"%s\": %s ", parameter->is_input ? "input" : "output",
                    header_escape_comment(text->arena, parameter->tensor->name),
                    header_type_name(parameter->tensor->type));
        print_shape(text, parameter->tensor);
        text_put(text, "\n");
        if (type_bits(parameter->tensor->type) < 8)
            text_put(text, " *          Each element is the low bits of a byte of its own.\n");
        if (parameter->tensor->image)
            print_pixels(text, parameter);
        print_form(text, parameter);
    }
    if (header->program->target.halves_weights)
        text_put(text, " *\n * Large weights are rounded to float16; the arithmetic is float32.\n");
    text_put(text, " */\n");
}

static void print_macro(const Header *header, const char *name, int64_t value)
{
    text_printf(header->text, "#define %s_%s %" PRId64 "\n", header->macro_prefix, name, value);
}

static void print_sizes(const Header *header)
{
    Text *text = header->text;
    const Program *program = header->program;
    print_macro(header, "ALIGNMENT", program->target.alignment);
    for (int i = 0; i < header->workspaces.count; i++) {
        const Workspace *workspace = &header->workspaces.items[i];
        /* C has no empty arrays. */
        text_printf(text, "#define %s_BYTES %" PRId64 "\n", workspace->macro,
                    workspace->bytes ? workspace->bytes : program->target.alignment);
    }
    print_macro(header, "WEIGHT_BYTES", program->weight_bytes);

    text_printf(text, "\n/* How many elements each tensor has%s. */\n",
                program->is_fixed ? "" : " at most");
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        const char *name = upper_case(text->arena, parameter->identifier);
        print_macro(header, arena_format(text->arena, "%s_ELEMENTS", name),
                    parameter->tensor->max_bytes / type_bytes(parameter->tensor->type));
    }
}

static void print_quantization(const Header *header, const Parameter *parameter)
{
    Text *text = header->text;
    Quantization steps = parameter->tensor->quantization;
    const char *name = arena_format(text->arena, "%s_%s", header->macro_prefix,
                                    upper_case(text->arena, parameter->identifier));
    text_printf(text, "/* Each q in %s stands for SCALE * (q - ZERO_POINT). */\n",
                parameter->identifier);
    text_printf(text, "#define %s_SCALE %#.9gf\n", name, steps.scale);
    text_printf(text, "#define %s_ZERO_POINT (%d)\n\n", name, steps.zero);
}

static void print_labels(const Header *header, const Parameter *output)
{
    Text *text = header->text;
    text_printf(text, "/* Initializes an array with the label of each column of %s. */\n",
                output->identifier);
    text_printf(text, "#define %s_%s_LABELS ", header->macro_prefix,
                upper_case(text->arena, output->identifier));
    header_print_labels(text, header, output->tensor->form.labels);
    text_put(text, "\n\n");
}

/* What the numbers in the tensors stand for. */
static void print_meanings(const Header *header)
{
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        if (parameter->tensor->quantization.scale)
            print_quantization(header, parameter);
        if (parameter->tensor->form.labels)
            print_labels(header, parameter);
    }
}

static void print_error_codes(const Header *header)
{
    text_printf(header->text, "\n/* A shape that the model does not take, %s. */\n",
                header->is_source ? "and an index out of range"
                                  : "an index out of range, and a CPU that lacks a feature");
    print_macro(header, "ERROR_SHAPE", ONNXCC_ERROR_SHAPE);
    print_macro(header, "ERROR_INDEX", ONNXCC_ERROR_INDEX);
    if (!header->is_source)
        print_macro(header, "ERROR_CPU", ONNXCC_ERROR_CPU);
}

static void print_shapes_struct(const Header *header)
{
    Text *text = header->text;
    text_printf(text,
                "\n/* Set every dimension of the inputs; a run sets those of the outputs. */\n"
                "typedef struct %s_shapes {\n",
                header->prefix);
    bool is_empty = true;
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        if (parameter->tensor->rank == 0 || parameter->is_state || parameter->has_default)
            continue;
        text_printf(text, "    int64_t %s[%d]; /* ", parameter->identifier,
                    parameter->tensor->rank);
        print_shape(text, parameter->tensor);
        text_put(text, " */\n");
        is_empty = false;
    }
    for (int i = 0; i < header->parameters.count; i++)
        if (header->parameters.items[i].tensor->rank_slot)
            text_printf(text, "    int64_t %s; /* In this run; the dimensions past it are 1 */\n",
                        header->parameters.items[i].rank_identifier);
    text_printf(text, "%s} %s_shapes;\n", is_empty ? "    int64_t unused;\n" : "", header->prefix);
}

static void print_state_struct(const Header *header)
{
    text_printf(
        header->text,
        "\n/* The inputs that each run leaves for the next. */\ntypedef struct %s_state {\n",
        header->prefix);
    for (int i = 0; i < header->program->inputs.count; i++) {
        const Parameter *input = &header->parameters.items[i];
        int64_t count = input->tensor->max_bytes / type_bytes(input->tensor->type);
        if (input->is_state)
            text_printf(header->text, "    %s %s[%" PRId64 "];\n",
                        header_c_type(input->tensor->type), input->identifier, count ? count : 1);
    }
    text_printf(header->text, "} %s_state;\n", header->prefix);
}

static RunArgument struct_argument(const Header *header, const char *qualifier, const char *name,
                                   Arena *arena)
{
    return (RunArgument){arena_format(arena, "%s%s_%s *", qualifier, header->prefix, name), name};
}

RunArguments header_run_arguments(const Header *header, bool takes_overrides, Arena *arena)
{
    RunArguments arguments = {0};
    if (takes_overrides)
        LIST_PUSH(arena, &arguments, struct_argument(header, "const ", "overrides", arena));
    if (!header->program->is_fixed)
        LIST_PUSH(arena, &arguments, struct_argument(header, "", "shapes", arena));
    if (header->program->states.count)
        LIST_PUSH(arena, &arguments, struct_argument(header, "", "state", arena));
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        const char *type = arena_format(arena, "%s%s *", parameter->is_input ? "const " : "",
                                        header_c_type(parameter->tensor->type));
        if (!parameter->is_state && !parameter->has_default)
            LIST_PUSH(arena, &arguments, (RunArgument){type, parameter->identifier, parameter});
    }
    if (header->takes_weights)
        LIST_PUSH(arena, &arguments, (RunArgument){"const void *", "weights"});
    if (header->program->draws)
        LIST_PUSH(arena, &arguments, (RunArgument){"uint64_t ", "stream"});
    for (int i = 0; i < header->workspaces.count; i++)
        LIST_PUSH(arena, &arguments,
                  (RunArgument){"void *", header->workspaces.items[i].identifier});
    return arguments;
}

void header_print_prototype(Text *text, const Header *header, bool takes_overrides)
{
    Arena *arena = text->arena;
    RunArguments arguments = header_run_arguments(header, takes_overrides, arena);
    Strings parts = {0};
    for (int i = 0; i < arguments.count; i++)
        LIST_PUSH(arena, &parts,
                  arena_format(arena, "%s%s%s", arguments.items[i].type, arguments.items[i].name,
                               i + 1 < arguments.count ? "," : ")"));
    const char *name = header_run_name(header->program, header->prefix, takes_overrides, arena);
    header_print_wrapped(text, arena_format(arena, "int %s(", name), parts);
}

void header_print_wrapped(Text *text, const char *start, Strings parts)
{
    size_t line_start = text->length;
    text_put(text, start);
    int indent = (int)(text->length - line_start);
    for (int i = 0; i < parts.count; i++) {
        if (i && text->length - line_start + 1 + strlen(parts.items[i]) > CODE_WIDTH) {
            line_start = text->length + 1;
            text_printf(text, "\n%*s", indent, "");
        } else if (i) {
            text_put(text, " ");
        }
        text_put(text, parts.items[i]);
    }
}

static const char *workspace_declaration(const Header *header)
{
    Arena *arena = header->text->arena;
    const char *prefix = header->macro_prefix;
    Text text = {.arena = arena};
    for (int i = 0; i < header->workspaces.count; i++)
        text_printf(&text, "%s%s(%s)", i ? ";\n *   static " : "",
                    header->workspaces.items[i].macro, header->workspaces.items[i].identifier);
    if (header->is_source)
        return text_string(&text);
    return arena_format(arena, "_Alignas(%s_ALIGNMENT) unsigned char workspace[%s_WORKSPACE_BYTES]",
                        prefix, prefix);
}

static void print_run_with(const Header *header)
{
    Text *text = header->text;
    text_printf(
        text,
        "\n/* The inputs that have a default. Each is null, or replaces it for one run. */\n"
        "typedef struct %s_overrides {\n",
        header->prefix);
    for (int i = 0; i < header->parameters.count; i++) {
        const Parameter *input = &header->parameters.items[i];
        if (input->has_default)
            text_printf(text, "    const %s *%s;\n", header_c_type(input->tensor->type),
                        input->identifier);
    }
    text_printf(text, "} %s_overrides;\n\n", header->prefix);
    header_print_prototype(text, header, true);
    text_put(text, ";\n");
}

static void print_input_places(const Header *header)
{
    Text *text = header->text;
    for (int i = 0; i < header->program->inputs.count; i++) {
        const Parameter *input = &header->parameters.items[i];
        if (!input->tensor->lies_in_workspace)
            continue;
        const char *bank = header->workspaces.items[input->tensor->bank].identifier;
        text_printf(text,
                    "\n/* Write %s here, and pass this pointer; any other is copied. A run "
                    "overwrites it. */\n"
                    "#define %s_%s_IN(%s) ((%s *)(void *)((char *)(%s) + %" PRId64 "))\n",
                    input->identifier, header->macro_prefix,
                    upper_case(text->arena, input->identifier), bank,
                    header_c_type(input->tensor->type), bank, input->tensor->offset);
    }
}

static void print_run(const Header *header)
{
    print_sizes(header);
    print_input_places(header);
    print_error_codes(header);
    if (!header->program->is_fixed)
        print_shapes_struct(header);
    if (header->program->states.count)
        print_state_struct(header);
    text_printf(header->text,
                "\n/*\n"
                " * Runs the model on this thread, and returns 0 or one of the errors above. It "
                "allocates nothing,\n"
                " * and is reentrant. No output may overlap another tensor. The workspace needs no "
                "initial value:\n"
                " *\n"
                " *   static %s;\n",
                workspace_declaration(header));
    if (header->program->draws)
        text_put(header->text,
                 " *\n"
                 " * The model draws random numbers, and the same stream gives the same ones. Give "
                 "each run a\n"
                 " * stream of its own, such as a counter that starts from a random value.\n");
    if (program_has_strings(header->program))
        text_printf(header->text,
                    " *\n * Strings are indices here. %s_run, below, takes and gives their text.\n",
                    header->prefix);
    text_put(header->text, " */\n");
    header_print_prototype(header->text, header, false);
    text_put(header->text, ";\n");
    if (header_has_overrides(header->program))
        print_run_with(header);
    text_put(header->text, header->appendix);
}

static void print_declarations(Header *header, bool has_sessions)
{
    Text *text = header->text;
    print_meanings(header);
    if (header_has_run(header->program))
        print_run(header);
    else if (header->program->target.device)
        text_printf(text,
                    "/* There is no %s_run: the model runs on a GPU, which a session opens and "
                    "holds. */\n",
                    header->prefix);
    else
        text_printf(
            text, "/* There is no %s_run, since %s. */\n", header->prefix,
            header_escape_comment(text->arena, header_missing_bound(text->arena, header->program)));
    if (has_sessions) {
        const char *describe = arena_format(
            text->arena, "const struct onnxcc_model *%s_describe(void)", header->prefix);
        text_printf(text,
                    "\n/* For onnxcc_session_create, below. Sessions add threads, shapes without "
                    "bounds, and error text. */\n%s;\n",
                    describe);
        LIST_PUSH(text->arena, &header->further_functions, describe);
    }
    header_print_check(text, header);
    if (header_has_run(header->program) && program_has_strings(header->program))
        header_print_strings(text, header);
}

Header header_describe(const Program *program, const char *prefix, Arena *arena)
{
    Header header = {NULL, program, prefix, upper_case(arena, prefix), .appendix = ""};
    Banks banks = program->target.memory.banks;
    for (int i = 0; !i || i < banks.count; i++) {
        const char *name =
            banks.count ? arena_format(arena, "workspace_%s", banks.items[i].name) : "workspace";
        Workspace workspace = {
            name, arena_format(arena, "%s_%s", header.macro_prefix, upper_case(arena, name)),
            i ? program->arenas.items[i - 1].max_bytes : header_workspace_bytes(program)};
        LIST_PUSH(arena, &header.workspaces, workspace);
    }
    add_parameters(&header, program->inputs.items, program->inputs.count, true, arena);
    add_parameters(&header, program->outputs.items, program->outputs.count, false, arena);
    return header;
}

void header_print(Text *text, Header header, bool has_sessions)
{
    header.text = text;
    print_summary(&header);
    text_printf(text, "#ifndef ONNXCC_MODEL_%s_H\n#define ONNXCC_MODEL_%s_H\n\n",
                header.macro_prefix, header.macro_prefix);
    text_put(text, "#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    print_declarations(&header, has_sessions);
    text_put(text, "\n#ifdef __cplusplus\n}\n#endif\n\n");
    if (has_sessions) {
        text_put(text, embedded_onnxcc_h);
        text_put(text, "\n");
    }
    text_put(text, "#endif\n");
}
