/* The syntax of expressions, which both languages share, and their constants. */
#include "codegen/shader/printer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Phrase phrase_format(const Shader *shader, const char *format, ...)
{
    Text text = {.arena = shader->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return (Phrase){text_string(&text), *text_string(&text) == '-' ? PREFIX : PRIMARY};
}

const char *phrase_bound(const Shader *shader, Phrase phrase, Precedence least)
{
    return phrase.precedence >= least ? phrase.text
                                      : arena_format(shader->arena, "(%s)", phrase.text);
}

Phrase phrase_prefix(const Shader *shader, const char *symbol, Phrase operand)
{
    const char *text = phrase_bound(shader, operand, PRIMARY);
    return (Phrase){arena_format(shader->arena, "%s%s", symbol, text), PREFIX};
}

Phrase phrase_infix(const Shader *shader, Phrase left, const char *symbol, Phrase right,
                    Precedence precedence)
{
    const char *first = phrase_bound(shader, left, precedence == LOOSE ? PREFIX : precedence);
    const char *second = phrase_bound(shader, right, precedence == LOOSE ? PREFIX : precedence + 1);
    return (Phrase){arena_format(shader->arena, "%s %s %s", first, symbol, second), precedence};
}

Phrase phrase_call(const Shader *shader, const char *function, const Phrase *arguments, int count)
{
    Text text = {.arena = shader->arena};
    text_printf(&text, "%s(", shader_word(shader, function));
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", arguments[i].text);
    text_put(&text, ")");
    return (Phrase){text_string(&text), PRIMARY};
}

Phrase phrase_helper(Shader *shader, const char *operation, KType type, const Phrase *arguments,
                     int count)
{
    return phrase_call(shader, shader_helper(shader, operation, type), arguments, count);
}

Phrase phrase_vector(const Shader *shader, KType type, const Phrase *lanes)
{
    return type.lanes == 1 ? lanes[0]
                           : phrase_call(shader, shader_type(shader, type), lanes, type.lanes);
}

Phrase phrase_lane(const Shader *shader, Phrase value, int lanes, int lane)
{
    if (lanes == 1)
        return value;
    return phrase_format(shader, "%s.%c", phrase_bound(shader, value, PRIMARY), "xyzw"[lane]);
}

Phrase phrase_hidden_zero(const Shader *shader, KType type)
{
    Phrase sign = {"group >> 31u"};
    Phrase zero = phrase_call(shader, shader_type(shader, (KType){type.element, 1}), &sign, 1);
    return type.lanes == 1 ? zero : phrase_call(shader, shader_type(shader, type), &zero, 1);
}

static Phrase print_word(const Shader *shader, uint32_t word)
{
    return word <= UINT16_MAX ? phrase_format(shader, "%" PRIu32 "u", word)
                              : phrase_format(shader, "0x%" PRIx32 "u", word);
}

static Phrase print_pair(const Shader *shader, uint64_t bits)
{
    Phrase halves[] = {print_word(shader, (uint32_t)bits), print_word(shader, bits >> 32)};
    return phrase_vector(shader, (KType){TYPE_U32, 2}, halves);
}

/* Both compilers read digits as a double, and then round that. */
static Phrase print_digits(const Shader *shader, Type type, double value)
{
    char digits[32];
    for (int precision = 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (scalar_of(type, strtod(digits, NULL)).real == value)
            break;
    }
    return phrase_format(shader, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                         type == TYPE_F64 ? "lf" : "");
}

/* A literal does not serve every float: a compiler may drop a zero's sign or a subnormal, and
 * refuse the digits of the largest number. One that sees an infinity or a NaN may make anything
 * of it, so their bits are only complete at run time. */
static Phrase print_float(Shader *shader, Type type, Scalar value)
{
    double size = fabs(value.real);
    bool is_normal =
        type == TYPE_F32 ? size > FLT_MIN && size < FLT_MAX : size > DBL_MIN && size < DBL_MAX;
    if (is_normal || (size == 0 && !signbit(value.real)))
        return print_digits(shader, type, value.real);
    Phrase bits = type == TYPE_F32
                      ? print_word(shader, scalar_bitcast(type, TYPE_U32, value).integer)
                      : print_pair(shader, scalar_bitcast(type, TYPE_U64, value).integer);
    if (!isfinite(size))
        bits = phrase_infix(shader, bits, "|",
                            phrase_hidden_zero(shader, (KType){TYPE_U32, type_bytes(type) / 4}),
                            LOOSE);
    return phrase_helper(shader, "from_bits", (KType){type, 1}, &bits, 1);
}

static Phrase print_scalar(Shader *shader, Type type, Scalar value)
{
    if (type == TYPE_BOOL)
        return (Phrase){value.integer ? "true" : "false", PRIMARY};
    if (type_is_float(type))
        return print_float(shader, type, value);
    if (type_bytes(type) == 8)
        return print_pair(shader, (uint64_t)value.integer);
    return type == TYPE_U32 ? print_word(shader, (uint32_t)value.integer)
                            : phrase_format(shader, "%" PRId64, value.integer);
}

Phrase phrase_constant(Shader *shader, KType type, Scalar value)
{
    Phrase scalar = print_scalar(shader, type.element, value);
    return type.lanes == 1 ? scalar : phrase_call(shader, shader_type(shader, type), &scalar, 1);
}
