/* Statements, kernels and launches. */
#include "codegen/c/printer.h"

#include "codegen/query.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_NODES_NAMED = 12 };

static void print_block(Printer *printer, const Block *block);

const char *c_join(Arena *arena, Strings strings)
{
    Text text = {.arena = arena};
    for (int i = 0; i < strings.count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", strings.items[i]);
    return text_string(&text);
}

void c_print_line(Printer *printer, const char *format, ...)
{
    Text line = {.arena = printer->unit->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    text_put_wrapped(printer->text, printer->indent, text_string(&line));
}

/* What a function reads. A C compiler would warn that the rest is unused. */
typedef struct Reads {
    bool *variables, *buffers;
} Reads;

static void note_expression(Reads *reads, Expr x)
{
    if (!x)
        return;
    if (x->op == K_VARIABLE)
        reads->variables[x->variable->id] = true;
    if (x->op == K_LOAD)
        reads->buffers[x->access.buffer->id] = true;
    for (int i = 0; i < x->operand_count; i++)
        note_expression(reads, x->operands[i]);
}

static void note_launch(Reads *reads, const Launch *launch)
{
    for (int i = 0; i < launch->kernel->buffers.count; i++)
        note_expression(reads, launch->bindings[i].offset);
    for (int i = 0; i < launch->kernel->parameters.count; i++)
        note_expression(reads, launch->arguments[i]);
    note_expression(reads, launch->tasks);
}

static void note_block(Reads *reads, const Block *block)
{
    for (int i = 0; block && i < block->count; i++) {
        const Statement *s = &block->items[i];
        Expr roots[] = {s->value, s->access.index, s->access.active, s->limit, s->source.offset};
        for (int j = 0; j < COUNT_OF(roots); j++)
            note_expression(reads, roots[j]);
        if (s->access.buffer)
            reads->buffers[s->access.buffer->id] = true;
        if (s->launch)
            note_launch(reads, s->launch);
        note_block(reads, s->body);
        note_block(reads, s->otherwise);
    }
}

static Reads begin_function(Printer *printer, const Function *function)
{
    Arena *arena = printer->unit->arena;
    Reads reads = {ARENA_ARRAY(arena, bool, function->variable_count),
                   ARENA_ARRAY(arena, bool, function->buffers.count)};
    note_block(&reads, &function->body);
    printer->function = function;
    printer->is_read = reads.variables;
    c_choose_names(printer);
    return reads;
}

static void print_if_unread(Printer *printer, const Variable *variable)
{
    if (!printer->is_read[variable->id])
        c_print_line(printer, "(void)%s;", c_variable_name(printer, variable));
}

static void print_declaration(Printer *printer, const Variable *variable, const char *value)
{
    c_print_line(printer, "%s%s %s = %s;", variable->kind == VARIABLE_MUTABLE ? "" : "const ",
                 c_type(printer->unit, variable->type), c_variable_name(printer, variable), value);
    print_if_unread(printer, variable);
}

static void print_inner(Printer *printer, const Block *block)
{
    printer->indent++;
    print_block(printer, block);
    printer->indent--;
}

static void print_loop(Printer *printer, const Statement *loop)
{
    const char *counter = c_variable_name(printer, loop->variable);
    const char *first = c_expression_string(printer, loop->value);
    const char *limit = c_term_string(printer, loop->limit);
    const char *step =
        loop->step == 1 ? "++" : arena_format(printer->unit->arena, " += %" PRId64, loop->step);
    c_print_line(printer, "for (%s %s = %s; %s < %s; %s%s) {",
                 c_type(printer->unit, loop->variable->type), counter, first, counter, limit,
                 counter, step);
    if (printer->yields && loop->limit->op == K_VARIABLE &&
        loop->limit->variable == printer->function->end)
        c_print_line(printer, "    ONNXCC_TRY(yield_to_caller());");
    print_inner(printer, loop->body);
    c_print_line(printer, "}");
}

static void print_condition(Printer *printer, const Statement *statement)
{
    c_print_line(printer, "if (%s) {", c_expression_string(printer, statement->value));
    print_inner(printer, statement->body);
    if (statement->otherwise) {
        c_print_line(printer, "} else {");
        print_inner(printer, statement->otherwise);
    }
    c_print_line(printer, "}");
}

const char *source_error_text(Arena *arena, const ProgramError *error)
{
    const char *hole = strstr(error->message, "{}");
    const char *end = hole ? memrchr(error->message, ',', (size_t)(hole - error->message)) : NULL;
    int length = end ? (int)(end - error->message) : (int)strlen(error->message);
    return arena_format(arena, "%.*s", length, error->message);
}

/* The segments follow one another in one function, so going on to the next needs no statement. */
static void print_return(Printer *printer, Expr status)
{
    const Unit *unit = printer->unit;
    ASSERT(status->op == K_CONSTANT);
    int64_t number = status->constant.integer;
    if (number < 0) {
        if (unit->program->segments.items[-number - 1] != printer->function)
            c_print_line(printer, "goto %s;", unit->program->segments.items[-number]->name);
    } else if (number == 0) {
        c_print_line(printer, function_is_kernel(printer->function) ? "return 0;" : "goto done;");
    } else {
        const ProgramError *error = &unit->program->errors.items[number - 1];
        c_print_line(printer, "/* %s */",
                     header_escape_comment(unit->arena, source_error_text(unit->arena, error)));
        c_print_line(printer, "return %s_ERROR_%s;", unit->header.macro_prefix,
                     error->kind == ERROR_SHAPE ? "SHAPE" : "INDEX");
    }
}

/* A kernel's comment names the nodes of its first launch, so each later launch names its own. */
static void print_launch_comment(Printer *printer, const Launch *launch, const KernelUse *use)
{
    const LaunchRecord *record = &printer->unit->program->launches.items[launch->number];
    if (record != use->first && record->nodes.count)
        text_printf(printer->text, "%*s/* %s */\n", printer->indent * CODE_INDENT, "",
                    header_escape_comment(printer->unit->arena, record->nodes.items[0]));
}

/* A kernel without tasks is not called at all, since what precedes its loop may read a buffer. */
static void print_launch(Printer *printer, const Launch *launch)
{
    Unit *unit = printer->unit;
    const Function *kernel = launch->kernel;
    const KernelUse *use = map_get(&unit->kernels, kernel);
    Strings arguments = {0};
    for (int i = 0; i < kernel->buffers.count; i++) {
        const Buffer *buffer = kernel->buffers.items[i];
        LIST_PUSH(unit->arena, &arguments,
                  buffer->is_scratch
                      ? c_scratch_string(unit, buffer->element)
                      : c_binding_string(printer, launch->bindings[i], buffer->element));
    }
    for (int i = 0; i < kernel->parameters.count; i++)
        LIST_PUSH(unit->arena, &arguments, c_expression_string(printer, launch->arguments[i]));
    const char *tasks = c_term_string(printer, launch->tasks);
    if (kernel->begin)
        LIST_PUSH(unit->arena, &arguments, tasks);

    print_launch_comment(printer, launch, use);
    bool may_be_empty = launch->tasks->op != K_CONSTANT || launch->tasks->constant.integer <= 0;
    if (may_be_empty)
        c_print_line(printer, "if (%s > 0)", tasks);
    printer->indent += may_be_empty;
    c_print_line(printer, "ONNXCC_LAUNCH(%s(%s));", use->name, c_join(unit->arena, arguments));
    printer->indent -= may_be_empty;
}

static void print_statement(Printer *printer, const Statement *s)
{
    switch (s->kind) {
    case S_DECLARE:
        print_declaration(printer, s->variable, c_expression_string(printer, s->value));
        break;
    case S_ASSIGN:
        c_print_line(printer, "%s = %s;", c_variable_name(printer, s->variable),
                     c_expression_string(printer, s->value));
        break;
    case S_STORE:
        c_print_line(printer, "%s;", c_store_string(printer, s->access, s->value));
        break;
    case S_PREFETCH:
        c_print_line(printer, "%s;", c_prefetch_string(printer, s->access));
        break;
    case S_FOR:
        print_loop(printer, s);
        break;
    case S_IF:
        print_condition(printer, s);
        break;
    case S_RETURN:
        print_return(printer, s->value);
        break;
    case S_LAUNCH:
        print_launch(printer, s->launch);
        break;
    case S_BARRIER:
        BUG("a barrier on a CPU");
    case S_FETCH:
        print_declaration(printer, s->variable,
                          arena_format(printer->unit->arena, "*%s",
                                       c_binding_string(printer, s->source, TYPE_I64)));
        break;
    }
}

static void print_block(Printer *printer, const Block *block)
{
    for (int i = 0; i < block->count; i++)
        print_statement(printer, &block->items[i]);
}

void c_print_segment(Printer *printer, const Function *segment)
{
    begin_function(printer, segment);
    print_block(printer, &segment->body);
}

static void print_kernel_comment(Unit *unit, Text *text, const KernelUse *use)
{
    const LaunchRecord *first = use->first;
    text_printf(text, "\n/*\n * Schedule: %s.", first->schedule);
    if (first->nodes.count && use->calls > 1)
        text_printf(text, " The first of its %d calls computes:", use->calls);
    else if (first->nodes.count)
        text_put(text, " Computes:");
    text_put(text, "\n");
    for (int i = 0; i < first->nodes.count && i < MOST_NODES_NAMED; i++)
        text_printf(text, " *   %s\n", header_escape_comment(unit->arena, first->nodes.items[i]));
    if (first->nodes.count > MOST_NODES_NAMED)
        text_printf(text, " *   and %d more\n", first->nodes.count - MOST_NODES_NAMED);
    text_put(text, " */\n");
}

static const char *kernel_parameters(Printer *printer)
{
    Unit *unit = printer->unit;
    const Function *kernel = printer->function;
    const char *index = c_scalar_type(unit, unit->program->target.index_type);
    Strings parameters = {0};
    for (int i = 0; i < kernel->buffers.count; i++) {
        const Buffer *buffer = kernel->buffers.items[i];
        LIST_PUSH(unit->arena, &parameters,
                  arena_format(
                      unit->arena, "%s%s *ONNXCC_RESTRICT %s", buffer->is_written ? "" : "const ",
                      c_scalar_type(unit, buffer->element), c_buffer_name(printer, buffer)));
    }
    for (int i = 0; i < kernel->parameters.count; i++)
        LIST_PUSH(unit->arena, &parameters,
                  arena_format(unit->arena, "%s %s", index,
                               c_variable_name(printer, kernel->parameters.items[i])));
    if (kernel->begin)
        LIST_PUSH(unit->arena, &parameters, arena_format(unit->arena, "%s tasks", index));
    return parameters.count ? c_join(unit->arena, parameters) : "void";
}

/* "kernel_conv_3" and then the words of its first node, such as Conv 'block1/depthwise'. No
 * parameter or variable starts like that. */
static const char *kernel_name(const Unit *unit, const LaunchRecord *first)
{
    const char *node = first->nodes.count ? strchr(first->nodes.items[0], '\'') : NULL;
    const char *name = arena_format(unit->arena, "kernel_%s%s", first->kernel->name,
                                    header_words(unit->arena, node ? node : ""));
    const char *prefix = unit->source->prefix;
    return strncmp(name, prefix, strlen(prefix)) ? name : arena_format(unit->arena, "%s_", name);
}

static bool is_launch_of(const Statement *s, const void *kernel)
{
    return s->kind == S_LAUNCH && s->launch->kernel == kernel;
}

static bool belongs_to_commit(const Program *program, const Function *kernel)
{
    return program->commit && query_any_statement(&program->commit->body, is_launch_of, kernel);
}

static void print_kernel(Unit *unit, Text *text, const KernelUse *use)
{
    const Function *kernel = use->first->kernel;
    Printer printer = {unit, text, .yields = !belongs_to_commit(unit->program, kernel)};
    Reads reads = begin_function(&printer, kernel);
    print_kernel_comment(unit, text, use);
    c_print_line(&printer, "ONNXCC_KERNEL int %s(%s)", use->name, kernel_parameters(&printer));
    c_print_line(&printer, "{");
    printer.indent++;
    for (int i = 0; i < kernel->buffers.count; i++)
        if (!reads.buffers[i])
            c_print_line(&printer, "(void)%s;", c_buffer_name(&printer, kernel->buffers.items[i]));
    if (kernel->begin)
        print_if_unread(&printer, kernel->end);
    Text body = {.arena = unit->arena};
    printer.text = &body;
    print_block(&printer, &kernel->body);
    printer.text = text;
    if (printer.rounds_products)
        c_print_line(&printer, "ONNXCC_ROUNDS_PRODUCTS;");
    text_put(text, text_string(&body));
    c_print_line(&printer, "return 0;");
    text_put(text, "}\n");
}

void c_print_kernels(Unit *unit, Text *text)
{
    LIST(KernelUse *) uses = {0};
    for (int i = 0; i < unit->program->launches.count; i++) {
        const LaunchRecord *launch = &unit->program->launches.items[i];
        KernelUse *use = map_get(&unit->kernels, launch->kernel);
        if (!use) {
            use = ARENA_NEW(unit->arena, KernelUse);
            *use = (KernelUse){launch, .name = kernel_name(unit, launch)};
            map_put(&unit->kernels, launch->kernel, use);
            LIST_PUSH(unit->arena, &uses, use);
        }
        use->calls++;
    }
    for (int i = 0; i < uses.count; i++)
        print_kernel(unit, text, uses.items[i]);
}
