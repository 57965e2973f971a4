/* Expressions, loads and stores. Nothing here may overflow a signed integer. */
#include "codegen/c/printer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How tightly a phrase binds. Compilers warn about mixing LOOSE operators, so those never do. */
typedef enum Precedence { LOOSE, COMPARISON, SUM, PRODUCT, PREFIX, PRIMARY } Precedence;

typedef struct Phrase {
    const char *text;
    Precedence precedence;
} Phrase;

static Phrase print_expression(Printer *printer, Expr x);

const char *c_float_literal(Arena *arena, Type type, double value)
{
    char digits[32];
    for (int precision = 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (type == TYPE_F32 ? strtof(digits, NULL) == (float)value : strtod(digits, NULL) == value)
            break;
    }
    return arena_format(arena, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                        type == TYPE_F32 ? "f" : "");
}

const char *c_integer_literal(Arena *arena, Type type, int64_t value)
{
    if (type_class(type) == CLASS_UNSIGNED)
        return arena_format(arena, "%" PRIu64 "u", (uint64_t)value);
    /* The most negative integer has no literal: its magnitude does not fit its type. */
    if (type_bytes(type) >= 4 && value == scalar_lowest(type).integer)
        return type == TYPE_I64 ? "INT64_MIN" : "INT32_MIN";
    return arena_format(arena, "%" PRId64, value);
}

static const char *bound(const Printer *printer, Phrase phrase, Precedence least)
{
    return phrase.precedence >= least ? phrase.text
                                      : arena_format(printer->unit->arena, "(%s)", phrase.text);
}

static const char *list(const Printer *printer, const Phrase *phrases, int count)
{
    Strings strings = {0};
    for (int i = 0; i < count; i++)
        LIST_PUSH(printer->unit->arena, &strings, phrases[i].text);
    return c_join(printer->unit->arena, strings);
}

static Phrase call(Printer *printer, const char *operation, KType type, const Phrase *arguments,
                   int count)
{
    const char *name = c_helper(printer->unit, operation, type);
    return (Phrase){
        arena_format(printer->unit->arena, "%s(%s)", name, list(printer, arguments, count)),
        PRIMARY};
}

static Phrase prefix(const Printer *printer, const char *symbol, Phrase operand)
{
    return (Phrase){
        arena_format(printer->unit->arena, "%s%s", symbol, bound(printer, operand, PRIMARY)),
        PREFIX};
}

static Phrase infix(const Printer *printer, Phrase left, const char *symbol, Phrase right,
                    Precedence precedence)
{
    bool is_logic = strcmp(symbol, "&&") == 0 || strcmp(symbol, "||") == 0;
    Precedence least = is_logic                   ? COMPARISON
                       : precedence == LOOSE      ? PRODUCT
                       : precedence == COMPARISON ? SUM
                                                  : precedence;
    return (Phrase){arena_format(printer->unit->arena, "%s %s %s", bound(printer, left, least),
                                 symbol, bound(printer, right, least + (precedence >= SUM))),
                    precedence};
}

/* A cast of a vector is a bitcast. */
static Phrase cast(Printer *printer, KType type, Phrase operand)
{
    const char *name = c_type(printer->unit, type);
    return (Phrase){
        arena_format(printer->unit->arena, "(%s)%s", name, bound(printer, operand, PREFIX)),
        PREFIX};
}

static Phrase convert(Printer *printer, KType type, Phrase operand)
{
    if (type.lanes == 1)
        return cast(printer, type, operand);
    const char *name = c_type(printer->unit, type);
    return (Phrase){
        arena_format(printer->unit->arena, "__builtin_convertvector(%s, %s)", operand.text, name),
        PRIMARY};
}

static Type bits_type(Type type)
{
    return type_bytes(type) == 8 ? TYPE_U64 : TYPE_U32;
}

static Phrase print_number(Printer *printer, Type type, Scalar value)
{
    Arena *arena = printer->unit->arena;
    if (type == TYPE_BOOL)
        return (Phrase){value.integer ? "true" : "false", PRIMARY};
    if (type_is_float(type) && !isfinite(value.real)) {
        uint64_t bits = (uint64_t)scalar_bitcast(type, bits_type(type), value).integer;
        const char *meaning = isnan(value.real) ? "NaN" : value.real < 0 ? "-inf" : "inf";
        Phrase digits = {arena_format(arena, "0x%" PRIx64 "u /* %s */", bits, meaning), PRIMARY};
        return call(printer, "from_bits", (KType){type, 1}, &digits, 1);
    }
    const char *text = type_is_float(type) ? c_float_literal(arena, type, value.real)
                                           : c_integer_literal(arena, type, value.integer);
    return (Phrase){text, *text == '-' ? PREFIX : PRIMARY};
}

static Phrase in_lane(const Printer *printer, Type type, Phrase scalar)
{
    return type == TYPE_BOOL ? prefix(printer, "-(int32_t)", scalar) : scalar;
}

static Phrase splat(Printer *printer, KType type, Phrase scalar)
{
    if (type.lanes == 1)
        return scalar;
    scalar = in_lane(printer, type.element, scalar);
    return call(printer, "splat", type, &scalar, 1);
}

static Phrase print_vector(Printer *printer, KType type, Phrase *lanes)
{
    if (type.lanes == 1)
        return lanes[0];
    for (int i = 0; i < type.lanes; i++)
        lanes[i] = in_lane(printer, type.element, lanes[i]);
    const char *name = c_type(printer->unit, type);
    return (Phrase){
        arena_format(printer->unit->arena, "((%s){%s})", name, list(printer, lanes, type.lanes)),
        PRIMARY};
}

static Phrase print_shuffle(Printer *printer, Expr x, const Phrase *operands)
{
    Arena *arena = printer->unit->arena;
    int width = x->operands[0]->type.lanes;
    Phrase picks[MAX_LANES];
    for (int i = 0; i < x->type.lanes; i++)
        picks[i] = width == 1 ? operands[x->picks[i]]
                              : (Phrase){arena_format(arena, "%d", x->picks[i]), PRIMARY};
    if (width == 1)
        return print_vector(printer, x->type, picks);
    if (x->type.lanes > 1)
        return (Phrase){arena_format(arena, "__builtin_shufflevector(%s, %s, %s)", operands[0].text,
                                     operands[x->operand_count - 1].text,
                                     list(printer, picks, x->type.lanes)),
                        PRIMARY};
    const char *vector = bound(printer, operands[x->picks[0] / width], PRIMARY);
    Phrase lane = {arena_format(arena, "%s[%d]", vector, x->picks[0] % width), PRIMARY};
    return x->type.element == TYPE_BOOL ? cast(printer, x->type, lane) : lane;
}

static Phrase print_bitcast(Printer *printer, Expr x, Phrase operand)
{
    KType from = x->operands[0]->type, bits = {bits_type(from.element), 1};
    if (from.lanes == 1 && type_is_float(from.element)) {
        operand = call(printer, "bits", from, &operand, 1);
        return x->type.element == bits.element ? operand : cast(printer, x->type, operand);
    }
    if (from.lanes > 1 || !type_is_float(x->type.element))
        return cast(printer, x->type, operand);
    operand = from.element == bits.element ? operand : cast(printer, bits, operand);
    return call(printer, "from_bits", x->type, &operand, 1);
}

/* A literal takes its type from the other operand, which some places lack. */
static Phrase typed(Printer *printer, Expr x, Phrase phrase)
{
    bool is_literal = x->op == K_CONSTANT && x->type.lanes == 1 && type_is_integer(x->type.element);
    return is_literal ? cast(printer, x->type, phrase) : phrase;
}

static bool may_overflow(Expr x)
{
    return type_class(x->type.element) == CLASS_SIGNED && !x->is_size;
}

static Phrase print_arithmetic(Printer *printer, Expr x, const Phrase *operands, const char *symbol,
                               Precedence precedence)
{
    if (may_overflow(x))
        return call(printer, kernel_op_name(x->op), x->type, operands, 2);
    return infix(printer, operands[0], symbol, operands[1], precedence);
}

static Phrase print_addition(Printer *printer, Expr x, const Phrase *operands)
{
    Expr right = x->operands[1];
    if (!x->is_size || x->type.lanes > 1 || right->op != K_CONSTANT ||
        right->constant.integer >= 0 || right->constant.integer <= INT32_MIN)
        return print_arithmetic(printer, x, operands, "+", SUM);
    Phrase less =
        print_number(printer, x->type.element, (Scalar){.integer = -right->constant.integer});
    return infix(printer, operands[0], "-", less, SUM);
}

static Phrase print_logic(Printer *printer, Expr x, const Phrase *operands, const char *on_bools,
                          const char *on_bits)
{
    bool is_bool = x->type.element == TYPE_BOOL && x->type.lanes == 1;
    return infix(printer, operands[0], is_bool ? on_bools : on_bits, operands[1], LOOSE);
}

/* Whether a C compiler cannot tell x's range. If it could, it might warn of a constant
 * comparison. */
static bool is_opaque(Expr x)
{
    return type_class(x->type.element) == CLASS_SIGNED &&
           (x->op == K_VARIABLE || x->is_size ||
            (x->op == K_CONSTANT && llabs(x->constant.integer / 2) < INT32_MAX / 2));
}

static Phrase print_comparison(Printer *printer, Expr x, const Phrase *operands, const char *symbol)
{
    KType type = x->operands[0]->type;
    bool is_plain =
        is_opaque(x->operands[0]) && is_opaque(x->operands[1]) && x->operands[0] != x->operands[1];
    if (type.lanes == 1 && !type_is_float(type.element) && !is_plain)
        return call(printer, kernel_op_name(x->op), type, operands, 2);
    Phrase result = infix(printer, operands[0], symbol, operands[1], COMPARISON);
    if (type.lanes == 1)
        return result;
    return type_bytes(type.element) == 8 ? convert(printer, x->type, result)
                                         : cast(printer, x->type, result);
}

static Phrase print_select(Printer *printer, Expr x, Phrase *operands)
{
    if (x->type.lanes > 1)
        return call(printer, "select", x->type, operands, 3);
    if (x->operands[2]->op == K_CONSTANT)
        operands[1] = typed(printer, x->operands[1], operands[1]);
    return (Phrase){
        arena_format(printer->unit->arena, "%s ? %s : %s", bound(printer, operands[0], COMPARISON),
                     bound(printer, operands[1], SUM), bound(printer, operands[2], SUM)),
        LOOSE};
}

static Phrase print_operation(Printer *printer, Expr x, Phrase *operands)
{
    switch (x->op) {
    case K_CONSTANT:
    case K_VARIABLE:
    case K_LOAD:
        break;
    case K_SPLAT:
        return splat(printer, x->type, operands[0]);
    case K_VECTOR:
        return print_vector(printer, x->type, operands);
    case K_SHUFFLE:
        return print_shuffle(printer, x, operands);
    case K_CONVERT:
        return convert(printer, x->type, operands[0]);
    case K_NEAREST:
        return call(printer, "nearest", (KType){TYPE_F32, 1}, operands, 1);
    case K_BITCAST:
        return print_bitcast(printer, x, operands[0]);
    case K_NEG:
        return may_overflow(x) ? call(printer, "neg", x->type, operands, 1)
                               : prefix(printer, "-", operands[0]);
    case K_ABS:
    case K_SQRT:
    case K_FLOOR:
    case K_CEIL:
    case K_ROUND:
    case K_FMA:
    case K_MIN:
    case K_MAX:
    case K_RESCALE:
    case K_DOT_I16:
    case K_DOT_I8:
    case K_DOT_U8:
    case K_DOT_U4:
    case K_EVEN_BYTES:
    case K_ODD_BYTES:
        return call(printer, kernel_op_name(x->op), x->type, operands, x->operand_count);
    case K_NOT:
        return prefix(printer, x->type.element == TYPE_BOOL && x->type.lanes == 1 ? "!" : "~",
                      operands[0]);
    case K_AND:
        return print_logic(printer, x, operands, "&&", "&");
    case K_OR:
        return print_logic(printer, x, operands, "||", "|");
    case K_XOR:
        if (x->type.element == TYPE_BOOL && x->type.lanes == 1)
            return call(printer, "not_equal", x->type, operands, 2);
        return infix(printer, operands[0], "^", operands[1], LOOSE);
    case K_ADD:
        return print_addition(printer, x, operands);
    case K_SUB:
        return print_arithmetic(printer, x, operands, "-", SUM);
    case K_MUL:
        return print_arithmetic(printer, x, operands, "*", PRODUCT);
    case K_DIV:
        return infix(printer, operands[0], "/", operands[1], PRODUCT);
    case K_REM:
        return infix(printer, operands[0], "%", operands[1], PRODUCT);
    case K_SHIFT_LEFT:
        operands[0] = typed(printer, x->operands[0], operands[0]);
        return print_arithmetic(printer, x, operands, "<<", LOOSE);
    case K_SHIFT_RIGHT:
        return infix(printer, typed(printer, x->operands[0], operands[0]), ">>", operands[1],
                     LOOSE);
    case K_EQUAL:
        return print_comparison(printer, x, operands, "==");
    case K_NOT_EQUAL:
        return print_comparison(printer, x, operands, "!=");
    case K_LESS:
        return print_comparison(printer, x, operands, "<");
    case K_LESS_EQUAL:
        return print_comparison(printer, x, operands, "<=");
    case K_SELECT:
        return print_select(printer, x, operands);
    case K_DOT_ACROSS: /* helium.c has this. */
    case K_TO_HALF:    /* No dialect has these. */
    case K_FROM_HALF:
    case K_PERMUTE:
        break;
    }
    BUG("%s is not an operation on values", kernel_op_name(x->op));
}

const char *c_operation_string(Printer *printer, Expr x, const char *const *operands)
{
    Phrase phrases[MAX_LANES] = {0};
    for (int i = 0; i < x->operand_count; i++)
        phrases[i] = (Phrase){operands[i], PRIMARY};
    return print_operation(printer, x, phrases).text;
}

static Phrase print_index(Printer *printer, Access access)
{
    Phrase offset = print_number(printer, TYPE_I64, (Scalar){.integer = access.offset});
    if (access.index->op == K_CONSTANT && access.index->constant.integer == 0)
        return offset;
    Phrase index = print_expression(printer, access.index);
    return access.offset ? infix(printer, index, "+", offset, SUM) : index;
}

static Phrase print_element(Printer *printer, Access access)
{
    const char *index = print_index(printer, access).text;
    return (Phrase){
        arena_format(printer->unit->arena, "%s[%s]", c_buffer_name(printer, access.buffer), index),
        PRIMARY};
}

const char *c_address_string(Printer *printer, Access access)
{
    Phrase buffer = {c_buffer_name(printer, access.buffer), PRIMARY};
    return infix(printer, buffer, "+", print_index(printer, access), SUM).text;
}

/* `value` is NULL for a load. */
static Phrase access_vector(Printer *printer, Access access, int lanes, const Phrase *value)
{
    static const char *const operations[2][2] = {{"load", "load_first"}, {"store", "store_first"}};
    Phrase arguments[3] = {{c_address_string(printer, access), SUM}};
    int count = 1;
    if (access.active)
        arguments[count++] = print_expression(printer, access.active);
    if (value)
        arguments[count++] = *value;
    if (access.is_words)
        return call(printer, value ? "store_words" : "load_words", (KType){TYPE_I32, lanes},
                    arguments, count);
    return call(printer, operations[value != NULL][access.active != NULL],
                (KType){access.buffer->element, lanes}, arguments, count);
}

static Phrase print_load(Printer *printer, Access access, KType type)
{
    ASSERT(access.buffer->element != TYPE_F16);
    if (access.is_words)
        return access_vector(printer, access, type.lanes, NULL);
    Phrase value = type.lanes > 1 ? access_vector(printer, access, type.lanes, NULL)
                                  : print_element(printer, access);
    if (access.buffer->element != type.element)
        value = convert(printer, type, value);
    if (type.lanes > 1 || !access.active)
        return value;
    const char *active = c_term_string(printer, access.active);
    return (Phrase){arena_format(printer->unit->arena, "%s > 0 ? %s : 0", active, value.text),
                    LOOSE};
}

static bool is_bound(Expr x, KernelOp op, int64_t limit)
{
    return x->op == op && x->type.element == TYPE_I32 && x->type.lanes == 1 && !x->is_size &&
           x->operands[1]->op == K_CONSTANT && x->operands[1]->constant.integer == limit;
}

/* The helper for a clamp that is one Arm saturating instruction, which gcc seldom finds; or
 * NULL. */
static const char *match_saturation(Expr x, Expr *operand)
{
    if (is_bound(x, K_MAX, 0)) {
        *operand = x->operands[0];
        return "not_negative";
    }
    bool is_signed = is_bound(x, K_MIN, INT8_MAX) && is_bound(x->operands[0], K_MAX, INT8_MIN);
    if (!is_signed && !(is_bound(x, K_MIN, UINT8_MAX) && is_bound(x->operands[0], K_MAX, 0)))
        return NULL;
    *operand = x->operands[0]->operands[0];
    return is_signed ? "saturate_i8" : "saturate_u8";
}

/* A division counts too, since a compiler may turn one by a constant into a multiplication. */
static bool is_float_product(Expr x)
{
    return type_is_float(x->type.element) && (x->op == K_MUL || x->op == K_DIV);
}

/* Prints a product without ONNXCC_ROUNDED, which one inside another product does not need. */
static Phrase print_unrounded(Printer *printer, Expr x)
{
    if (x->op == K_CONSTANT)
        return splat(printer, x->type, print_number(printer, x->type.element, x->constant));
    if (x->op == K_VARIABLE)
        return (Phrase){c_variable_name(printer, x->variable), PRIMARY};
    if (x->op == K_LOAD)
        return print_load(printer, x->access, x->type);
    Phrase operands[MAX_LANES] = {0};
    Expr saturated;
    const char *saturation = match_saturation(x, &saturated);
    if (saturation &&
        (printer->unit->program->uses_dots || printer->unit->program->target.favours_size)) {
        operands[0] = print_expression(printer, saturated);
        return call(printer, saturation, x->type, operands, 1);
    }
    for (int i = 0; i < x->operand_count; i++)
        operands[i] = (is_float_product(x) && is_float_product(x->operands[i])
                           ? print_unrounded
                           : print_expression)(printer, x->operands[i]);
    return print_operation(printer, x, operands);
}

static Phrase print_expression(Printer *printer, Expr x)
{
    if (x->op != K_VARIABLE && helium_prints(printer->unit, x))
        return (Phrase){helium_expression_string(printer, x), PRIMARY};
    Phrase phrase = print_unrounded(printer, x);
    if (!is_float_product(x))
        return phrase;
    ASSERT(function_is_kernel(printer->function));
    bool is_hidden = c_fills_a_register(printer->unit, x->type);
    printer->rounds_products |= !is_hidden;
    return (Phrase){arena_format(printer->unit->arena, "ONNXCC_%s(%s)",
                                 is_hidden ? "HIDDEN" : "ROUNDED", phrase.text),
                    PRIMARY};
}

const char *c_expression_string(Printer *printer, Expr x)
{
    return print_expression(printer, x).text;
}

const char *c_term_string(Printer *printer, Expr x)
{
    return bound(printer, print_expression(printer, x), PRODUCT);
}

const char *c_store_string(Printer *printer, Access access, Expr value)
{
    Arena *arena = printer->unit->arena;
    if (value->type.lanes > 1 && helium_prints(printer->unit, value))
        return helium_store_string(printer, access, value);
    KType stored = {access_element(access), value->type.lanes};
    Phrase phrase = print_expression(printer, value);
    if (stored.element != value->type.element)
        phrase = convert(printer, stored, phrase);
    if (stored.lanes > 1 || access.is_words)
        return access_vector(printer, access, stored.lanes, &phrase).text;
    const char *store =
        arena_format(arena, "%s = %s", print_element(printer, access).text, phrase.text);
    if (!access.active)
        return store;
    return arena_format(arena, "if (%s > 0) %s", c_term_string(printer, access.active), store);
}

/* The address may lie outside the buffer, where no pointer may be formed. */
const char *c_prefetch_string(Printer *printer, Access access)
{
    const char *index = bound(printer, print_index(printer, access), PREFIX);
    return arena_format(printer->unit->arena,
                        "__builtin_prefetch((const void *)((uintptr_t)%s + (uintptr_t)%s * %d))",
                        c_buffer_name(printer, access.buffer), index,
                        type_bytes(access.buffer->element));
}
