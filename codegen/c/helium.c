/*
 * Vectors for Arm's Helium (MVE). Each operation is a small function with two bodies: an intrinsic,
 * and a loop over the lanes in plain C that gives the same bits. So the file builds with any
 * compiler and flags. An operation that Helium lacks has only the loop.
 *
 * A vector always has four lanes, of which one of two uses the first. Bools are a predicate.
 */
#include "codegen/c/printer.h"
#include "codegen/query.h"

#include <string.h>

/* The bits of __ARM_FEATURE_MVE. */
enum { INTEGERS = 1, FLOATS = 2, LANES = 4 };

enum { ON_I32 = 1 << TYPE_I32, ON_WORDS = ON_I32 | 1 << TYPE_U32, ON_F32 = 1 << TYPE_F32 };

/* An intrinsic on the operands a, b and c, of these types. $ is their suffix, such as s32. */
typedef struct Instruction {
    KernelOp op;
    unsigned types;
    const char *call;
    int scalar; /* The bit of the operand that is a scalar here, if any */
} Instruction;

/* A float's "less" is also true of a NaN here, so the comparisons are turned around. clang 19 gets
 * that wrong when it turns one back or sees equal operands, so one operand is hidden from it. */
static const Instruction INSTRUCTIONS[] = {
    {K_SPLAT, ON_WORDS | ON_F32, "vdupq_n_$(a)"},
    {K_NEAREST, ON_F32, "vcvtnq_s32_$(a)"},
    {K_NEG, ON_I32 | ON_F32, "vnegq_$(a)"},
    {K_ABS, ON_F32, "vabsq_$(a)"},
    {K_NOT, ON_WORDS, "vmvnq_$(a)"},
    {K_AND, ON_WORDS, "vandq_$(a, b)"},
    {K_OR, ON_WORDS, "vorrq_$(a, b)"},
    {K_XOR, ON_WORDS, "veorq_$(a, b)"},
    {K_ADD, ON_WORDS | ON_F32, "vaddq_n_$(a, b)", 2},
    {K_ADD, ON_WORDS | ON_F32, "vaddq_$(a, b)"},
    {K_SUB, ON_WORDS | ON_F32, "vsubq_n_$(a, b)", 2},
    {K_SUB, ON_WORDS | ON_F32, "vsubq_$(a, b)"},
    {K_MUL, ON_WORDS, "vmulq_n_$(a, b)", 2},
    {K_MUL, ON_WORDS, "vmulq_n_$(b, a)", 1},
    {K_MUL, ON_WORDS, "vmulq_$(a, b)"},
    {K_MUL, ON_F32, "ONNXCC_HIDDEN(vmulq_n_$(a, b))", 2},
    {K_MUL, ON_F32, "ONNXCC_HIDDEN(vmulq_n_$(b, a))", 1},
    {K_MUL, ON_F32, "ONNXCC_HIDDEN(vmulq_$(a, b))"},
    {K_FMA, ON_F32, "vfmaq_n_$(c, b, a)", 1},
    {K_FMA, ON_F32, "vfmaq_n_$(c, a, b)", 2},
    {K_FMA, ON_F32, "vfmaq_$(c, a, b)"},
    {K_MIN, ON_WORDS, "vminq_$(a, b)"},
    {K_MIN, ON_F32, "b = ONNXCC_HIDDEN(b), vpselq_$(a, b, vcmpgtq_$(b, a))"},
    {K_MAX, ON_WORDS, "vmaxq_$(a, b)"},
    {K_MAX, ON_F32, "a = ONNXCC_HIDDEN(a), vpselq_$(a, b, vcmpgtq_$(a, b))"},
    {K_SHIFT_LEFT, ON_WORDS, "vshlq_r_$(a, (int32_t)b)", 2},
    {K_SHIFT_LEFT, ON_WORDS, "vshlq_$(a, (int32x4_t)b)"},
    {K_SHIFT_RIGHT, ON_WORDS, "a >> b", 2},
    {K_SHIFT_RIGHT, ON_WORDS, "vshlq_$(a, vnegq_s32((int32x4_t)b))"},
    {K_DOT_ACROSS, ON_I32, "vmladavaq_s8(c, (int8x16_t)a, (int8x16_t)b)"},
    {K_EQUAL, ON_WORDS, "vcmpeqq_$(a, b)"},
    {K_EQUAL, ON_F32, "vcmpeqq_$(ONNXCC_HIDDEN(a), b)"},
    {K_NOT_EQUAL, ON_WORDS, "vcmpneq_$(a, b)"},
    {K_NOT_EQUAL, ON_F32, "vpnot(vcmpeqq_$(ONNXCC_HIDDEN(a), b))"},
    {K_LESS, ON_I32, "vcmpgtq_$(b, a)"},
    {K_LESS, 1 << TYPE_U32, "vcmphiq_$(b, a)"},
    {K_LESS, ON_F32, "vcmpgtq_$(ONNXCC_HIDDEN(b), a)"},
    {K_LESS_EQUAL, ON_I32, "vcmpgeq_$(b, a)"},
    {K_LESS_EQUAL, 1 << TYPE_U32, "vcmpcsq_$(b, a)"},
    {K_LESS_EQUAL, ON_F32, "vcmpgeq_$(ONNXCC_HIDDEN(b), a)"},
    {K_SELECT, ON_WORDS | ON_F32, "vpselq_$(b, c, a)"},
};

/* As helpers.c has it for a scalar, to which a vector with a lane next to a tie is left. */
static const char RESCALE[] =
    "    const int32x4_t raised = vaddq_n_s32(vmulhq_s32(vqshlq_s32(a, c), b), 0x4004);\n"
    "    if (vminvq_u32(8u << 17, (uint32x4_t)raised << 17) == 8u << 17)\n"
    "        return raised >> 15;\n";

/* A function that is about to be defined. Its parameters are a, b, c and d. */
typedef struct Helper {
    Unit *unit;
    const char *name, *result;
    Strings parameters;
    int needs;        /* For `fast` */
    const char *fast; /* Its first statements with Helium, or NULL */
    Text loop;        /* Those that do without */
} Helper;

bool helium_prints(const Unit *unit, Expr x)
{
    return unit->source->dialect.family == FAMILY_HELIUM &&
           (x->type.lanes > 1 || (x->operand_count && x->operands[0]->type.lanes > 1));
}

const char *helium_type(Unit *unit, Type element)
{
    c_scalar_type(unit, element);
    unit->vector_types[element] = LANES;
    return arena_format(unit->arena, "%sx4", type_name(element));
}

static int needs_of(Type element)
{
    return element == TYPE_F32 ? FLOATS : INTEGERS;
}

static const char *suffix_of(Type element)
{
    return element == TYPE_I32 ? "s32" : type_name(element);
}

static const char *lane_of(Unit *unit, Type element, const char *vector, const char *lane)
{
    if (element == TYPE_BOOL)
        return arena_format(unit->arena, "((%s >> 4 * %s & 1) != 0)", vector, lane);
    return arena_format(unit->arena, "LANE_%s(%s, %s)", helium_type(unit, element), vector, lane);
}

static void set_lane(Helper *helper, Type element, const char *lane, const char *value)
{
    Unit *unit = helper->unit;
    if (element == TYPE_BOOL)
        text_printf(&helper->loop, "r = (boolx4)(r | ((%s) ? 15 : 0) << 4 * %s);\n", value, lane);
    else
        text_printf(&helper->loop, "%s = %s;\n", lane_of(unit, element, "r", lane), value);
}

static void declare_result(Helper *helper, Type element)
{
    helper->result = helium_type(helper->unit, element);
    text_printf(&helper->loop, "    %s r = ZERO_%s;\n", helper->result, helper->result);
}

static Helper begin_helper(Unit *unit, const char *name)
{
    return (Helper){unit, name, "void", .needs = INTEGERS, .loop = {.arena = unit->arena}};
}

static void add_parameter(Helper *helper, const char *type)
{
    Arena *arena = helper->unit->arena;
    LIST_PUSH(arena, &helper->parameters,
              arena_format(arena, "%s%s%c", type, strchr(type, '*') ? "" : " ",
                           'a' + helper->parameters.count));
}

/* Defines the helper if it is new, and calls it. */
static const char *call(const Helper *helper, Strings arguments)
{
    Unit *unit = helper->unit;
    Text *text = &unit->helpers;
    if (!names_get(&unit->helper_names, helper->name)) {
        names_put(&unit->helper_names, helper->name, helper->name);
        text_printf(text, "ONNXCC_INLINE %s %s(%s)\n{\n", helper->result, helper->name,
                    c_join(unit->arena, helper->parameters));
        bool is_whole = helper->fast && helper->fast != RESCALE;
        if (helper->fast)
            text_printf(text, "#if ONNXCC_HELIUM & %d\n%s%s", helper->needs, helper->fast,
                        is_whole ? "#else\n" : "#endif\n");
        text_printf(text, "%s%s}\n", text_string(&helper->loop), is_whole ? "#endif\n" : "");
    }
    return arena_format(unit->arena, "%s(%s)", helper->name, c_join(unit->arena, arguments));
}

static const char *returning(Arena *arena, const char *pattern, const char *suffix)
{
    Text text = {.arena = arena};
    text_put(&text, "    return ");
    for (; *pattern; pattern++)
        text_printf(&text, "%.*s", *pattern == '$' ? 3 : 1, *pattern == '$' ? suffix : pattern);
    text_put(&text, ";\n");
    return text_string(&text);
}

/* Accesses */

static const char *access_intrinsic(Arena *arena, Access access, Type type, bool is_store,
                                    bool is_partial)
{
    Type stored = access.is_words ? TYPE_I8 : access.buffer->element;
    const char *predicate = !is_partial       ? ""
                            : access.is_words ? ", vctp8q((uint32_t)b * 4)"
                                              : ", vctp32q(b > 0 ? (uint32_t)b : 0)";
    const char *suffix = access.is_words                        ? "s8"
                         : type_class(stored) == CLASS_UNSIGNED ? "u32"
                                                                : suffix_of(type);
    const char *vector = access.is_words ? "int8x16_t" : *suffix == 'u' ? "uint32x4_t" : NULL;
    const char *address = !access.is_words ? "a" : is_store ? "(int8_t *)a" : "(const int8_t *)a";
    char size = " bh w"[type_bytes(stored)];
    if (!is_store)
        return arena_format(arena, "    return (%sx4)vldr%cq_%s%s(%s%s);\n", type_name(type), size,
                            is_partial ? "z_" : "", suffix, address, predicate);
    return arena_format(arena, "    vstr%cq_%s%s(%s, %s%c%s);\n", size, is_partial ? "p_" : "",
                        suffix, address, vector ? arena_format(arena, "(%s)", vector) : "",
                        is_partial ? 'c' : 'b', predicate);
}

static void access_by_lane(Helper *helper, Access access, Type type, bool is_store, bool is_partial)
{
    Unit *unit = helper->unit;
    Arena *arena = unit->arena;
    if (!is_store)
        declare_result(helper, type);
    text_printf(&helper->loop, "    for (int i = 0; i < 4%s; i++)\n        ",
                is_partial ? " && i < b" : "");
    const char *lane = lane_of(unit, type, is_partial ? "c" : "b", "i");
    const char *words = !access.is_words ? NULL
                                         : c_helper(unit, is_store ? "store_words" : "load_words",
                                                    (KType){TYPE_I32, 1});
    if (is_store && words)
        text_printf(&helper->loop, "%s((char *)a + 4 * i, %s);\n", words, lane);
    else if (is_store)
        text_printf(&helper->loop, "a[i] = (%s)%s;\n", c_scalar_type(unit, access.buffer->element),
                    lane);
    else
        set_lane(helper, type, "i",
                 words ? arena_format(arena, "%s((const char *)a + 4 * i)", words) : "a[i]");
    text_put(&helper->loop, is_store ? "" : "    return r;\n");
}

/* `value` is NULL for a load. */
static const char *print_access(Printer *printer, Access access, KType type, Expr value)
{
    Unit *unit = printer->unit;
    Arena *arena = unit->arena;
    bool is_partial = access.active || type.lanes < LANES;
    Helper helper = begin_helper(
        unit, arena_format(arena, "%s%s_%sx4", value ? "store" : "load", is_partial ? "_first" : "",
                           access.is_words ? "words" : type_name(access.buffer->element)));
    Strings arguments = {0};
    add_parameter(
        &helper,
        arena_format(arena, "%s%s *", value ? "" : "const ",
                     access.is_words ? "void" : c_scalar_type(unit, access.buffer->element)));
    LIST_PUSH(arena, &arguments, c_address_string(printer, access));
    if (is_partial) {
        add_parameter(&helper, "int32_t");
        LIST_PUSH(arena, &arguments,
                  access.active ? c_expression_string(printer, access.active) : "2");
    }
    if (value) {
        add_parameter(&helper, helium_type(unit, type.element));
        LIST_PUSH(arena, &arguments, c_expression_string(printer, value));
    }
    helper.needs = needs_of(type.element);
    if (type_bytes(type.element) == 4)
        helper.fast = access_intrinsic(arena, access, type.element, value, is_partial);
    access_by_lane(&helper, access, type.element, value, is_partial);
    return call(&helper, arguments);
}

const char *helium_store_string(Printer *printer, Access access, Expr value)
{
    return print_access(printer, access, value->type, value);
}

/* Operations */

static bool is_uniform(Expr x)
{
    return x->type.lanes > 1 && (x->op == K_SPLAT || x->op == K_CONSTANT);
}

static const char *scalar_of_uniform(Printer *printer, Expr x)
{
    ExprNode scalar = *x;
    scalar.type.lanes = 1;
    return c_expression_string(printer, x->op == K_SPLAT ? x->operands[0] : &scalar);
}

/* The type that decides an operation's instruction. */
static Type operand_type(Expr x)
{
    return x->operands[x->op == K_SELECT]->type.element;
}

static const Instruction *find_instruction(Expr x)
{
    for (const Instruction *row = INSTRUCTIONS; row < INSTRUCTIONS + COUNT_OF(INSTRUCTIONS); row++)
        if (row->op == x->op && row->types >> operand_type(x) & 1 &&
            (!row->scalar || is_uniform(x->operands[row->scalar / 2])))
            return row;
    return NULL;
}

static const char *fast_statements(Unit *unit, Expr x, const Instruction *row)
{
    Arena *arena = unit->arena;
    Type from = operand_type(x), to = x->type.element;
    if (row)
        return returning(arena, row->call, suffix_of(from));
    if (x->op == K_RESCALE)
        return RESCALE;
    if (from == TYPE_BOOL && x->op >= K_NOT && x->op <= K_XOR)
        return arena_format(arena, "    return (boolx4)(%s);\n",
                            (const char *[]){"~a", "a & b", "a | b", "a ^ b"}[x->op - K_NOT]);
    if (type_bytes(from) != 4 || type_bytes(to) != 4 || (x->op != K_CONVERT && x->op != K_BITCAST))
        return NULL;
    /* clang 19 would merge this with a product by a power of two, and take the wrong power. */
    if (x->op == K_CONVERT && to == TYPE_F32)
        return arena_format(arena, "    return ONNXCC_HIDDEN(vcvtq_f32_%s(a));\n", suffix_of(from));
    return arena_format(arena, "    return v%sq_%s_%s(a);\n",
                        x->op == K_CONVERT ? "cvt" : "reinterpret", suffix_of(to), suffix_of(from));
}

static const char *flushed(Unit *unit, const char *value)
{
    return arena_format(unit->arena, "%s(%s)", c_helper(unit, "flush", (KType){TYPE_F32, 1}),
                        value);
}

/* The same operation on the lanes x, y and z. */
static const char *one_lane(Printer *printer, Expr x)
{
    Unit *unit = printer->unit;
    const char *names[] = {"x", "y", "z"};
    if (x->op == K_SPLAT)
        return "x";
    ExprNode scalar = *x, operands[COUNT_OF(names)];
    Expr pointers[COUNT_OF(names)];
    bool flushes = query_may_flush(x);
    for (int i = 0; i < x->operand_count; i++) {
        operands[i] = (ExprNode){K_VARIABLE, {x->operands[i]->type.element, 1}};
        pointers[i] = &operands[i];
        names[i] = flushes ? flushed(unit, names[i]) : names[i];
    }
    if (flushes && (x->op == K_MIN || x->op == K_MAX))
        return arena_format(unit->arena, "%s %c %s ? x : y", names[0], x->op == K_MIN ? '<' : '>',
                            names[1]);
    scalar = (ExprNode){x->op, {x->type.element, 1}, x->operand_count, pointers};
    const char *result = c_operation_string(printer, &scalar, names);
    return flushes && x->type.element == TYPE_F32 ? flushed(unit, result) : result;
}

/* Only the lanes in use are computed, since the others may break an operator's precondition. */
static void loop_over_lanes(Helper *helper, Printer *printer, Expr x, int scalar)
{
    Unit *unit = helper->unit;
    if (x->op == K_DOT_ACROSS) {
        helper->result = "int32_t";
        text_put(&helper->loop, "    for (int i = 0; i < 16; i++)\n"
                                "        c = (int32_t)((uint32_t)c + "
                                "(uint32_t)((int8_t)(LANE_i32x4(a, i / 4) >> i % 4 * 8) *\n"
                                "                                               "
                                "(int8_t)(LANE_i32x4(b, i / 4) >> i % 4 * 8)));\n"
                                "    return c;\n");
        return;
    }
    declare_result(helper, x->type.element);
    text_printf(&helper->loop, "    for (int i = 0; i < %d; i++) {\n", x->type.lanes);
    for (int i = 0; i < x->operand_count; i++) {
        KType type = x->operands[i]->type;
        const char name[] = {(char)('a' + i), 0};
        text_printf(&helper->loop, "        const %s %c = %s;\n", c_scalar_type(unit, type.element),
                    'x' + i,
                    type.lanes == 1 || scalar >> i & 1 ? name
                                                       : lane_of(unit, type.element, name, "i"));
    }
    text_put(&helper->loop, "        ");
    set_lane(helper, x->type.element, "i", one_lane(printer, x));
    text_put(&helper->loop, "    }\n    return r;\n");
}

static const char *print_operation(Printer *printer, Expr x)
{
    Unit *unit = printer->unit;
    Arena *arena = unit->arena;
    const Instruction *row = find_instruction(x);
    int scalar = row ? row->scalar : 0;
    Type from = operand_type(x), to = x->type.element;
    bool converts = x->op == K_CONVERT || x->op == K_BITCAST;
    Helper helper = begin_helper(
        unit, arena_format(arena, "%s%s_%sx%d%s%s", kernel_op_name(x->op),
                           (const char *[]){"", "_scalar", "_by_scalar"}[scalar], type_name(from),
                           x->op == K_DOT_ACROSS ? LANES : x->type.lanes, converts ? "_to_" : "",
                           converts ? type_name(to) : ""));
    Strings arguments = {0};
    for (int i = 0; i < x->operand_count; i++) {
        Expr operand = x->operands[i];
        bool is_scalar = scalar >> i & 1;
        add_parameter(&helper, c_type(unit, (KType){operand->type.element,
                                                    is_scalar ? 1 : operand->type.lanes}));
        LIST_PUSH(arena, &arguments,
                  (is_scalar ? scalar_of_uniform : c_expression_string)(printer, operand));
    }
    helper.needs = to == TYPE_F32 ? FLOATS : needs_of(from);
    helper.fast = fast_statements(unit, x, row);
    loop_over_lanes(&helper, printer, x, scalar);
    return call(&helper, arguments);
}

/* Lanes */

static const char *print_vector(Printer *printer, Expr x)
{
    Unit *unit = printer->unit;
    Type element = x->type.element;
    Helper helper = begin_helper(
        unit, arena_format(unit->arena, "vector_%sx%d", type_name(element), x->type.lanes));
    Strings arguments = {0};
    declare_result(&helper, element);
    for (int i = 0; i < x->operand_count; i++) {
        add_parameter(&helper, c_scalar_type(unit, element));
        LIST_PUSH(unit->arena, &arguments, c_expression_string(printer, x->operands[i]));
        text_put(&helper.loop, "    ");
        set_lane(&helper, element, (char[]){(char)('0' + i), 0}, (char[]){(char)('a' + i), 0});
    }
    text_put(&helper.loop, "    return r;\n");
    return call(&helper, arguments);
}

static const char *print_shuffle(Printer *printer, Expr x)
{
    Unit *unit = printer->unit;
    KType from = x->operands[0]->type;
    Text name = {.arena = unit->arena};
    text_printf(&name, "pick_%sx%d_", type_name(from.element), from.lanes);
    Helper helper = begin_helper(unit, NULL);
    Strings arguments = {0};
    for (int i = 0; i < x->operand_count; i++) {
        add_parameter(&helper, c_type(unit, from));
        LIST_PUSH(unit->arena, &arguments, c_expression_string(printer, x->operands[i]));
    }
    if (x->type.lanes > 1)
        declare_result(&helper, from.element);
    else
        helper.result = c_scalar_type(unit, from.element);
    for (int i = 0; i < x->type.lanes; i++) {
        const char *lane = lane_of(unit, from.element, x->picks[i] < from.lanes ? "a" : "b",
                                   (char[]){(char)('0' + x->picks[i] % from.lanes), 0});
        text_printf(&name, "%d", x->picks[i]);
        text_put(&helper.loop, "    ");
        if (x->type.lanes > 1)
            set_lane(&helper, from.element, (char[]){(char)('0' + i), 0}, lane);
        else
            text_printf(&helper.loop, "return %s;\n", lane);
    }
    text_put(&helper.loop, x->type.lanes > 1 ? "    return r;\n" : "");
    helper.name = text_string(&name);
    return call(&helper, arguments);
}

const char *helium_expression_string(Printer *printer, Expr x)
{
    ASSERT(x->type.lanes <= LANES);
    ExprNode scalar = *x;
    scalar.type.lanes = 1;
    if (x->op == K_CONSTANT)
        return print_operation(printer, &(ExprNode){K_SPLAT, x->type, 1, (Expr[]){&scalar}});
    if (x->op == K_LOAD)
        return print_access(printer, x->access, x->type, NULL);
    return (x->op == K_VECTOR    ? print_vector
            : x->op == K_SHUFFLE ? print_shuffle
                                 : print_operation)(printer, x);
}

void helium_print_types(Text *text, const Unit *unit)
{
    text_put(text, "\n#if defined(__GNUC__) && defined(__ARM_FEATURE_MVE)\n"
                   "#include <arm_mve.h>\n"
                   "#define ONNXCC_HELIUM __ARM_FEATURE_MVE\n"
                   "#else\n#define ONNXCC_HELIUM 0\n#endif\n"
                   "typedef uint16_t boolx4;\n#define ZERO_boolx4 0\n");
    for (Type element = TYPE_I32; (int)element < TYPE_COUNT; element++) {
        if (!unit->vector_types[element])
            continue;
        const char *name = arena_format(unit->arena, "%sx4", type_name(element));
        const char *scalar = header_c_type(element);
        if (type_bytes(element) == 4)
            text_printf(text,
                        "#if ONNXCC_HELIUM & %d\ntypedef %s32x4_t %s;\n"
                        "#define LANE_%s(v, i) (v)[i]\n#define ZERO_%s vdupq_n_%s(0)\n#else\n",
                        needs_of(element),
                        element == TYPE_F32   ? "float"
                        : element == TYPE_I32 ? "int"
                                              : "uint",
                        name, name, name, suffix_of(element));
        text_printf(text,
                    "typedef struct { %s lane[4]; } %s;\n"
                    "#define LANE_%s(v, i) (v).lane[i]\n#define ZERO_%s {{0}}\n%s",
                    scalar, name, name, name, type_bytes(element) == 4 ? "#endif\n" : "");
    }
}
