/* Statements, and the shader around them. */
#include "codegen/shader/printer.h"

#include "codegen/query.h"
#include "runtime/abi.h"
#include "support/diagnostic.h"

#include <inttypes.h>

bool shader_has_status(const Function *kernel)
{
    return query_may_fail(kernel);
}

static bool holds_f64(Expr x)
{
    for (int i = 0; x && i < x->operand_count; i++)
        if (holds_f64(x->operands[i]))
            return true;
    return x && x->type.element == TYPE_F64;
}

static bool computes_f64(const Statement *s, const void *unused)
{
    (void)unused;
    return holds_f64(s->value) || holds_f64(s->access.index) || holds_f64(s->limit);
}

bool shader_uses_f64(const Function *kernel)
{
    for (int i = 0; i < kernel->buffers.count; i++)
        if (kernel->buffers.items[i]->element == TYPE_F64)
            return true;
    return query_any_statement(&kernel->body, computes_f64, NULL);
}

void shader_line(Shader *shader, const char *format, ...)
{
    Text line = {.arena = shader->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    text_put_wrapped(&shader->body, shader->indent, text_string(&line));
}

static void print_block(Shader *shader, const Block *block);

static void print_loop(Shader *shader, const Statement *loop)
{
    const char *counter = shader_variable(shader, loop->variable).text;
    const char *first = shader_precise_expression(shader, loop->value).text;
    const char *limit = phrase_bound(shader, shader_precise_expression(shader, loop->limit), SUM);
    const char *step =
        loop->step == 1 ? "++" : arena_format(shader->arena, " += %" PRId64, loop->step);
    shader_line(shader, "for (%s = %s; %s < %s; %s%s) {",
                SHADER_FILL(shader, var, shader_type(shader, loop->variable->type), counter), first,
                counter, limit, counter, step);
    print_block(shader, loop->body);
    shader_line(shader, "}");
}

static void print_condition(Shader *shader, const Statement *statement)
{
    shader_line(shader, "if (%s) {", shader_precise_expression(shader, statement->value).text);
    print_block(shader, statement->body);
    if (statement->otherwise) {
        shader_line(shader, "} else {");
        print_block(shader, statement->otherwise);
    }
    shader_line(shader, "}");
}

static void print_statement(Shader *shader, const Statement *s)
{
    switch (s->kind) {
    case S_DECLARE:
        shader_declare(shader, s->variable, s->value);
        break;
    case S_ASSIGN:
        shader_line(shader, "%s = %s;", shader_variable(shader, s->variable).text,
                    shader_precise_expression(shader, s->value).text);
        break;
    case S_STORE:
        shader_print_store(shader, s->access, s->value);
        break;
    case S_PREFETCH:
        break;
    case S_FOR:
        print_loop(shader, s);
        break;
    case S_IF:
        print_condition(shader, s);
        break;
    case S_RETURN:
        ASSERT(s->value->op == K_CONSTANT);
        if (s->value->constant.integer)
            shader_print_failure(shader, s->value->constant.integer);
        shader_line(shader, "return;");
        break;
    case S_BARRIER:
        shader_line(shader, "%s();", shader_word(shader, "barrier"));
        break;
    case S_LAUNCH:
    case S_FETCH:
        BUG("%s is not a kernel", shader->kernel->name);
    }
}

static void print_block(Shader *shader, const Block *block)
{
    shader->indent++;
    for (int i = 0; i < block->count; i++)
        print_statement(shader, &block->items[i]);
    shader->indent--;
}

/* Declares their block in `text`, and begins the body by reading each. */
static void print_parameters(Shader *shader, Text *text)
{
    Text members = {.arena = shader->arena};
    for (int i = 0; i < shader->kernel->parameters.count; i++) {
        const Variable *parameter = shader->kernel->parameters.items[i];
        const char *type = shader_type(shader, parameter->type);
        const char *name = shader_variable(shader, parameter).text;
        text_put(&members, SHADER_FILL(shader, member, type, name));
        if (i != PARAMETER_FIRST_GROUP)
            text_printf(&shader->body, "    %s = parameters.%s;\n",
                        SHADER_FILL(shader, let, type, name), name);
    }
    text_put(text, SHADER_FILL(shader, parameter_block, text_string(&members)));
}

void shader_print(Text *text, const Function *kernel, ShaderLanguage language)
{
    ASSERT(kernel->group && (language == SHADER_GLSL || !shader_uses_f64(kernel)));
    Arena *arena = arena_create();
    Shader shader = {arena,
                     shader_dialect(language),
                     kernel,
                     .helpers = {.arena = arena},
                     .body = {.arena = arena},
                     .helper_names = {.arena = arena}};
    text_printf(text, "%s// %s\n", shader.dialect->preamble, kernel->name);
    if (kernel->is_exact)
        text_put(text, SHADER_FILL(&shader, float_controls, "32"));
    shader_print_buffers(&shader, text);
    print_parameters(&shader, text);
    print_block(&shader, &kernel->body);
    Phrase first = shader_variable(&shader, kernel->parameters.items[PARAMETER_FIRST_GROUP]);
    text_printf(text, "%s\n%s%s}\n", text_string(&shader.helpers),
                SHADER_FILL(&shader, entry, arena_format(arena, "%d", kernel->threads), first.text),
                text_string(&shader.body));
    arena_destroy(arena);
}
