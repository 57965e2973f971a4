/* Expressions, and the declarations that name them. */
#include "codegen/shader/printer.h"

#include "support/diagnostic.h"

#include <math.h>

static Phrase print_expression(Shader *shader, Expr x);

static bool is_pair(Type type)
{
    return type == TYPE_I64 || type == TYPE_U64;
}

/* K_FMA does not count, since a compiler is free to treat that as it likes. */
static bool is_float_arithmetic(Expr x)
{
    return type_is_float(x->type.element) && (x->op == K_NEG || (x->op >= K_ADD && x->op <= K_DIV));
}

/* Whether a compiler could fuse or reorder a step of x. */
static bool rounds(Expr x)
{
    if (is_float_arithmetic(x))
        return true;
    for (int i = 0; i < x->operand_count; i++)
        if (rounds(x->operands[i]))
            return true;
    return false;
}

Phrase shader_variable(const Shader *shader, const Variable *variable)
{
    if (variable == shader->kernel->group)
        return (Phrase){"group", PRIMARY};
    if (variable == shader->kernel->thread)
        return (Phrase){"thread", PRIMARY};
    return phrase_format(shader, "%s_%d", variable->hint, variable->id);
}

/* `precise` covers all that is ever assigned to a variable, except under a swizzle or an index. */
void shader_declare(Shader *shader, const Variable *variable, Expr value)
{
    const char *initial = print_expression(shader, value).text;
    const char *type = shader_type(shader, variable->type);
    const char *name = shader_variable(shader, variable).text;
    bool is_precise = shader->dialect->has_precise && rounds(value);
    shader_line(shader, "%s%s = %s;", is_precise ? "precise " : "",
                variable->kind == VARIABLE_MUTABLE ? SHADER_FILL(shader, var, type, name)
                                                   : SHADER_FILL(shader, let, type, name),
                initial);
}

static Phrase declare_temporary(Shader *shader, Expr x)
{
    Variable temporary = {VARIABLE_LET, x->type, "t",
                          shader->kernel->variable_count + shader->temporaries++};
    shader_declare(shader, &temporary, x);
    return shader_variable(shader, &temporary);
}

Phrase shader_named(Shader *shader, Expr x)
{
    bool is_leaf = x->op == K_VARIABLE || (x->op == K_CONSTANT && x->type.lanes == 1);
    return is_leaf ? print_expression(shader, x) : declare_temporary(shader, x);
}

Phrase shader_precise_expression(Shader *shader, Expr x)
{
    return shader->dialect->has_precise && rounds(x) ? declare_temporary(shader, x)
                                                     : print_expression(shader, x);
}

static Phrase construct(const Shader *shader, KType type, Phrase operand)
{
    return phrase_call(shader, shader_type(shader, type), &operand, 1);
}

static Phrase print_shuffle(Shader *shader, Expr x)
{
    int width = x->operands[0]->type.lanes;
    Phrase sources[2] = {0}, lanes[4] = {0};
    char swizzle[5] = "";
    for (int i = 0; i < x->type.lanes; i++) {
        int source = x->picks[i] / width, lane = x->picks[i] % width;
        if (!sources[source].text)
            sources[source] = shader_named(shader, x->operands[source]);
        lanes[i] = phrase_lane(shader, sources[source], width, lane);
        swizzle[i] = "xyzw"[lane];
    }
    if (width == 1 || (sources[0].text && sources[1].text))
        return phrase_vector(shader, x->type, lanes);
    return phrase_format(shader, "%s.%s", sources[x->picks[0] / width].text, swizzle);
}

static Phrase print_conversion(Shader *shader, KType from, KType to, Phrase operand)
{
    if (is_pair(from.element) == is_pair(to.element))
        return is_pair(from.element) ? operand : construct(shader, to, operand);
    const char *operation = arena_format(shader->arena, "%s_from", type_name(to.element));
    return phrase_helper(shader, operation, from, &operand, 1);
}

static Phrase print_bitcast(Shader *shader, KType from, KType to, Phrase operand)
{
    if (type_is_float(from.element) == type_is_float(to.element))
        return print_conversion(shader, from, to, operand);
    if (shader->dialect->bitcast)
        return (Phrase){SHADER_FILL(shader, bitcast, shader_type(shader, to), operand.text),
                        PRIMARY};
    static const char *const names[TYPE_COUNT][2] = {
        [TYPE_I32] = {"floatBitsToInt", "intBitsToFloat"},
        [TYPE_U32] = {"floatBitsToUint", "uintBitsToFloat"},
        [TYPE_I64] = {"unpackDouble2x32", "packDouble2x32"},
        [TYPE_U64] = {"unpackDouble2x32", "packDouble2x32"},
    };
    bool gives_float = type_is_float(to.element);
    return phrase_call(shader, names[gives_float ? from.element : to.element][gives_float],
                       &operand, 1);
}

static Phrase print_select(Shader *shader, KType type, Phrase condition, Phrase yes, Phrase no)
{
    Phrase arguments[] = {no, yes, condition};
    return is_pair(type.element) ? phrase_helper(shader, "select", type, arguments, 3)
                                 : phrase_call(shader, "mix", arguments, 3);
}

static Phrase print_comparison(Shader *shader, Expr x, const Phrase *operands, const char *symbol,
                               const char *on_vectors)
{
    if (x->type.lanes > 1 && !shader->dialect->has_vector_logic)
        return phrase_call(shader, on_vectors, operands, 2);
    return (Phrase){arena_format(shader->arena, "%s %s %s", phrase_bound(shader, operands[0], SUM),
                                 symbol, phrase_bound(shader, operands[1], SUM)),
                    LOOSE};
}

static Phrase print_not(Shader *shader, KType type, Phrase operand)
{
    if (type.element == TYPE_BOOL && type.lanes > 1 && !shader->dialect->has_vector_logic)
        return phrase_call(shader, "not", &operand, 1);
    return phrase_prefix(shader, type.element == TYPE_BOOL ? "!" : "~", operand);
}

static Phrase print_and_or(Shader *shader, Expr x, const Phrase *operands)
{
    bool is_and = x->op == K_AND;
    if (x->type.element != TYPE_BOOL || shader->dialect->has_vector_logic)
        return phrase_infix(shader, operands[0], is_and ? "&" : "|", operands[1], LOOSE);
    if (x->type.lanes == 1)
        return phrase_infix(shader, operands[0], is_and ? "&&" : "||", operands[1], LOOSE);
    Phrase decided = phrase_constant(shader, x->type, (Scalar){.integer = !is_and});
    return is_and ? print_select(shader, x->type, operands[0], operands[1], decided)
                  : print_select(shader, x->type, operands[0], decided, operands[1]);
}

/* WGSL takes only an unsigned distance. */
static Phrase print_shift(Shader *shader, Expr x, const Phrase *operands, const char *symbol)
{
    KType type = {TYPE_U32, x->type.lanes};
    Phrase distance = operands[1];
    if (x->operands[1]->op == K_CONSTANT)
        distance = phrase_constant(shader, type, x->operands[1]->constant);
    else if (x->type.element != TYPE_U32)
        distance = construct(shader, type, distance);
    return phrase_infix(shader, operands[0], symbol, distance, LOOSE);
}

static Phrase print_operation(Shader *shader, Expr x, const Phrase *operands)
{
    KType type = x->type;
    switch (x->op) {
    case K_CONSTANT:
    case K_VARIABLE:
    case K_LOAD:
    case K_SHUFFLE:
    case K_DOT_I16:
    case K_DOT_I8:
    case K_DOT_U8:
    case K_DOT_U4:
    case K_DOT_ACROSS:
    case K_RESCALE:
    case K_NEAREST:
    case K_TO_HALF:
    case K_FROM_HALF:
    case K_PERMUTE:
    case K_EVEN_BYTES:
    case K_ODD_BYTES:
        break;
    case K_SPLAT:
        return type.lanes == 1 ? operands[0] : construct(shader, type, operands[0]);
    case K_VECTOR:
        return phrase_vector(shader, type, operands);
    case K_CONVERT:
        return print_conversion(shader, x->operands[0]->type, type, operands[0]);
    case K_BITCAST:
        return print_bitcast(shader, x->operands[0]->type, type, operands[0]);
    case K_NEG:
        return type.element == TYPE_U32
                   ? phrase_infix(shader, (Phrase){"0u", PRIMARY}, "-", operands[0], SUM)
                   : phrase_prefix(shader, "-", operands[0]);
    case K_ABS:
    case K_SQRT:
    case K_FLOOR:
    case K_CEIL:
    case K_FMA:
    case K_MIN:
    case K_MAX:
        return phrase_call(shader, kernel_op_name(x->op), operands, x->operand_count);
    case K_ROUND:
        return phrase_call(shader, "roundEven", operands, 1);
    case K_NOT:
        return print_not(shader, type, operands[0]);
    case K_AND:
    case K_OR:
        return print_and_or(shader, x, operands);
    case K_XOR:
        return type.element == TYPE_BOOL
                   ? print_comparison(shader, x, operands, "!=", "notEqual")
                   : phrase_infix(shader, operands[0], "^", operands[1], LOOSE);
    case K_ADD:
        return phrase_infix(shader, operands[0], "+", operands[1], SUM);
    case K_SUB:
        return phrase_infix(shader, operands[0], "-", operands[1], SUM);
    case K_MUL:
        return phrase_infix(shader, operands[0], "*", operands[1], PRODUCT);
    case K_DIV:
        return phrase_infix(shader, operands[0], "/", operands[1], PRODUCT);
    case K_REM:
        return phrase_infix(shader, operands[0], "%", operands[1], PRODUCT);
    case K_SHIFT_LEFT:
        return print_shift(shader, x, operands, "<<");
    case K_SHIFT_RIGHT:
        return print_shift(shader, x, operands, ">>");
    case K_EQUAL:
        return print_comparison(shader, x, operands, "==", "equal");
    case K_NOT_EQUAL:
        return print_comparison(shader, x, operands, "!=", "notEqual");
    case K_LESS:
        return print_comparison(shader, x, operands, "<", "lessThan");
    case K_LESS_EQUAL:
        return print_comparison(shader, x, operands, "<=", "lessThanEqual");
    case K_SELECT:
        return print_select(shader, type, operands[0], operands[1], operands[2]);
    }
    BUG("%s is not an operation on values", kernel_op_name(x->op));
}

/* Whether the language lacks this operation, or gives it another meaning. */
static bool needs_helper(const Shader *shader, Expr x)
{
    Type element = x->operands[0]->type.element;
    if (is_pair(element))
        return x->op == K_NEG || (x->op >= K_ADD && x->op <= K_LESS_EQUAL);
    if (x->op == K_ROUND)
        return element == TYPE_F64;
    if (x->op == K_MIN || x->op == K_MAX)
        return type_is_float(element);
    return x->op == K_REM && element == TYPE_I32 && !shader->dialect->has_signed_remainder;
}

static bool is_literal(Expr x);

static bool has_literal_operands(Expr x)
{
    for (int i = 0; i < x->operand_count; i++)
        if (!is_literal(x->operands[i]))
            return false;
    return true;
}

static bool is_literal(Expr x)
{
    return x->op == K_CONSTANT ||
           ((x->op == K_VECTOR || x->op == K_SPLAT) && has_literal_operands(x));
}

/* Drivers fold x * 0 to 0, x + 0 to x and x / 0 to anything, `precise` or not. */
static Phrase print_hidden_zero(const Shader *shader, Expr zero)
{
    Phrase value = phrase_hidden_zero(shader, zero->type);
    return signbit(zero->constant.real) ? phrase_prefix(shader, "-", value) : value;
}

static Phrase print_operand(Shader *shader, Expr x, int number)
{
    Expr operand = x->operands[number];
    if (is_float_arithmetic(x) && operand->op == K_CONSTANT && operand->constant.real == 0)
        return print_hidden_zero(shader, operand);
    /* A compiler would fold x in a wider type, and WGSL refuses a result that does not fit. */
    if (number == 0 && !is_literal(x) && has_literal_operands(x))
        return declare_temporary(shader, operand);
    return print_expression(shader, operand);
}

static Phrase print_expression(Shader *shader, Expr x)
{
    if (x->op == K_CONSTANT)
        return phrase_constant(shader, x->type, x->constant);
    if (x->op == K_VARIABLE)
        return shader_variable(shader, x->variable);
    if (x->op == K_LOAD)
        return shader_load(shader, x);
    if (x->op == K_SHUFFLE)
        return print_shuffle(shader, x);

    Phrase operands[4] = {0};
    for (int i = 0; i < x->operand_count; i++)
        operands[i] = print_operand(shader, x, i);
    if (needs_helper(shader, x))
        return phrase_helper(shader, kernel_op_name(x->op), x->operands[0]->type, operands,
                             x->operand_count);
    return print_operation(shader, x, operands);
}
