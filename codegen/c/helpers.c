/*
 * Types, and the operations for which C has no operator. Those on vectors are macros, since a
 * function that takes a vector wider than the compiler's flags allow draws a warning.
 */
#include "codegen/c/printer.h"

#include <string.h>

/*
 * In a definition, $F is the helper's name, $T the element type, $V the type of the value, $I and
 * $U that with signed and unsigned elements of the same size, and $N its lanes.
 * "@op(" calls another helper on the same type, and "@@op(" on one element.
 */
typedef struct Definition {
    const char *operation;
    const char *scalar; /* Its parameters and body */
    const char *vector; /* Its parameters and expansion */
    bool is_rare;       /* Not worth inlining */
} Definition;

#define EACH_LANE(declarations, value)           \
    " __extension__({ $V " declarations "; \\\n" \
    "    for (int i_ = 0; i_ < $N; i_++) { a_[i_] = " value "; } a_; })"

#define WRAPPING(symbol)                                          \
    "$V $F($V a, $V b) { return ($V)(($U)a " symbol " ($U)b); }", \
        "(a, b) (($V)(($U)(a) " symbol " ($U)(b)))"

#define CHOOSING(symbol)                                    \
    "$V $F($V a, $V b) { return a " symbol " b ? a : b; }", \
        "(a, b) __extension__({ $V a_ = (a), b_ = (b); @select(a_ " symbol " b_, a_, b_); })"

#define COMPARING(symbol) "bool $F($V a, $V b) { return a " symbol " b; }"

#define COPYING(to, from)                                                         \
    "#ifdef __GNUC__\n    __builtin_memcpy(" to ", " from ", sizeof a);\n#else\n" \
    "    for (unsigned i = 0; i < sizeof a; i++)\n"                               \
    "        ((unsigned char *)" to ")[i] = ((const unsigned char *)" from ")[i];\n#endif\n"

/* An instruction that Arm has with this feature, and the same in plain C. */
#define WITH_ARM(feature, instruction, operands, plain)                                    \
    "\n{\n#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FEATURE_" feature     \
    ")\n    $V r;\n"                                                                       \
    "    __asm__(\"" instruction "\" : \"=r\"(r) : " operands ");\n    return r;\n#else\n" \
    "    return " plain ";\n#endif\n}"
#define WITH_DSP(...) WITH_ARM("SIMD32", __VA_ARGS__)
#define WITH_SATURATION(instruction, plain) WITH_ARM("SAT", instruction, "\"r\"(a)", plain)

/* The top half of a product, or up to 2 less where the CPU has no long multiply. */
#define MULTIPLY_HIGH                                                        \
    "$V $F($V a, $V b)\n{\n"                                                 \
    "#if defined(__ARM_ARCH_ISA_THUMB) && __ARM_ARCH_ISA_THUMB == 1 && "     \
    "!defined(__ARM_ARCH_ISA_ARM)\n"                                         \
    "    return (a >> 16) * (b >> 16) + ((a >> 16) * (uint16_t)b >> 16) +\n" \
    "           ((uint16_t)a * (b >> 16) >> 16);\n"                          \
    "#else\n    return ($V)((int64_t)a * b >> 32);\n#endif\n}"

/*
 * K_RESCALE is a product with 15 bits of fraction. Unless that is next to a tie, which one in 4,096
 * is, the roundings of f32 cannot change its nearest integer.
 */
#define RESCALE                                                                    \
    "$V $F($V a, $V b, $V c)\n{\n"                                                 \
    "    const $V x = ($V)(($U)a << c), raised = @multiply_high(x, b) + 0x4004;\n" \
    "    if (x >> c != a || ($U)raised << 17 < 8u << 17)\n"                        \
    "        return @rescale_exactly(a, b, c);\n"                                  \
    "    return raised >> 15;\n}"

#define RESCALE_EXACTLY                                                                            \
    "$V $F($V a, $V b, $V c)\n{\n"                                                                 \
    "    uint64_t x = a < 0 ? 0u - ($U)a : ($U)a;\n"                                               \
    "    if (x >> (31 - c) && c)\n"                                                                \
    "        return a < 0 ? -256 : 256;\n"                                                         \
    "    for (int step = 0; step < 3; step++) { /* a to 24 bits, its product too, and that to an " \
    "integer */\n"                                                                                 \
    "        int drop = step < 2 ? 0 : 47 - (int)c;\n"                                             \
    "        while (step < 2 && x >> drop >> 24)\n"                                                \
    "            drop += x >> drop >> 32 ? 8 : 1;\n"                                               \
    "        if (drop)\n"                                                                          \
    "            x = (x + ((uint64_t)1 << (drop - 1)) - 1 + (x >> drop & 1)) >> drop;\n"           \
    "        if (step < 2)\n"                                                                      \
    "            x = (x << drop) * (step ? 1 : ($U)b);\n"                                          \
    "    }\n"                                                                                      \
    "    return a < 0 ? -($V)x : ($V)x;\n}"

/* An f32 FMA without libm, which __builtin_fmaf calls with clang on bare metal, and gcc at -O0.
 * Without the instruction, the product is exact in a double. The sum then rounds twice, which
 * matters only if the first rounding makes a tie. A step toward the true sum, whose error comes
 * from Knuth's TwoSum, breaks that tie. */
#define FUSED_MULTIPLY_ADD                                                                   \
    "$V $F($V a, $V b, $V c)\n{\n"                                                           \
    "#if defined(__GNUC__) && defined(__FP_FAST_FMAF) && defined(__OPTIMIZE__) && "          \
    "!defined(__clang__)\n"                                                                  \
    "    return __builtin_fmaf(a, b, c);\n"                                                  \
    "#elif defined(__GNUC__) && defined(__arm__) && defined(__ARM_FEATURE_FMA) && "          \
    "defined(__ARM_FP)\n"                                                                    \
    "    __asm__(\"vfma.f32 %0, %1, %2\" : \"+t\"(c) : \"t\"(a), \"t\"(b));\n"               \
    "    return c;\n"                                                                        \
    "#elif defined(__GNUC__) && defined(__riscv_flen)\n"                                     \
    "    __asm__(\"fmadd.s %0, %1, %2, %0\" : \"+f\"(c) : \"f\"(a), \"f\"(b));\n"            \
    "    return c;\n"                                                                        \
    "#elif DBL_MANT_DIG != 53\n"                                                             \
    "#error \"this file needs an FPU with fused multiply-adds, or a double of 64 bits\"\n"   \
    "#else\n"                                                                                \
    "    const double product = (double)a * (double)b, addend = (double)c;\n"                \
    "    union { double value; uint64_t bits; } sum = {product + addend};\n"                 \
    "    if (!(sum.bits & 0xfffffffu)) {\n"                                                  \
    "        const double part = sum.value - product;\n"                                     \
    "        const double error = (product - (sum.value - part)) + (addend - part);\n"       \
    "        if (error < 0 || error > 0)\n"                                                  \
    "            sum.bits = (error < 0) == (sum.value < 0) ? sum.bits + 1 : sum.bits - 1;\n" \
    "    }\n"                                                                                \
    "    return (float)sum.value;\n"                                                         \
    "#endif\n}"

/* Adding 1.5 * 2^23 rounds to an integer, which the low bits then hold. */
#define NEAREST                                                                                  \
    "$I $F($V a)\n{\n"                                                                           \
    "#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)\n"                           \
    "    __asm__(\"vcvtr.s32.f32 %0, %0\" : \"+t\"(a));\n"                                       \
    "    return ($I)@bits(a);\n"                                                                 \
    "#elif defined(__GNUC__) && defined(__riscv_flen)\n    $I r;\n"                              \
    "    __asm__(\"fcvt.w.s %0, %1, rne\" : \"=r\"(r) : \"f\"(a));\n    return r;\n"             \
    "#else\n"                                                                                    \
    "    return ($I)@bits(@max(@min(a, 4194304.0f), -4194304.0f) + 12582912.0f) - 0x4b400000;\n" \
    "#endif\n}"

static const Definition DEFINITIONS[] = {
    {"add", WRAPPING("+")},
    {"sub", WRAPPING("-")},
    {"mul", WRAPPING("*")},
    {"shift_left", WRAPPING("<<")},
    {"neg", "$V $F($V a) { return ($V)(0u - ($U)a); }", "(a) (($V)-($U)(a))"},
    {"min", CHOOSING("<")},
    {"max", CHOOSING(">")},
    {"equal", COMPARING("==")},
    {"not_equal", COMPARING("!=")},
    {"less", COMPARING("<")},
    {"less_equal", COMPARING("<=")},
    {"bits",
     "$U $F($V a)\n{\n    const union { $V value; $U bits; } u = {a};\n    return u.bits;\n}"},
    {"from_bits",
     "$V $F($U a)\n{\n    const union { $U bits; $V value; } u = {a};\n    return u.value;\n}"},
    {"abs", "$V $F($V a) { return @from_bits(@bits(a) << 1 >> 1); }",
     "(a) (($V)(($U)(a) << 1 >> 1))"},
    {"fma", FUSED_MULTIPLY_ADD,
     "(a, b, c)" EACH_LANE("a_ = (a), b_ = (b), c_ = (c)", "@@fma(a_[i_], b_[i_], c_[i_])")},
    {"sqrt", NULL, "(a)" EACH_LANE("a_ = (a)", "@@sqrt(a_[i_])")},
    {"floor", NULL, "(a)" EACH_LANE("a_ = (a)", "@@floor(a_[i_])")},
    {"ceil", NULL, "(a)" EACH_LANE("a_ = (a)", "@@ceil(a_[i_])")},
    {"round", NULL, "(a)" EACH_LANE("a_ = (a)", "@@round(a_[i_])")},
    /* Unlike adding zero, subtracting it keeps the sign of a zero. */
    {"splat", NULL, "(a) (($T)(a) - ($V){0})"},
    {"select", NULL,
     "(m, a, b) __extension__({ $I m_ = __builtin_convertvector(m, $I); \\\n"
     "    ($V)((m_ & ($I)(a)) | (~m_ & ($I)(b))); })"},
    {"load", NULL, "(p) (($V)*(const $V_in_memory *)(p))"},
    {"store", NULL, "(p, a) (*($V_in_memory *)(p) = (a))"},
    {"load_words", "$V $F(const void *p)\n{\n    $V a;\n" COPYING("&a", "p") "    return a;\n}",
     "(p) __extension__({ $V a_; __builtin_memcpy(&a_, p, sizeof a_); a_; })"},
    {"store_words", "void $F(void *p, $V a)\n{\n" COPYING("p", "&a") "}",
     "(p, a) __extension__({ $V a_ = (a); __builtin_memcpy(p, &a_, sizeof a_); })"},
    {"dot_i16", "$V $F($V a, $V b, $V c)" WITH_DSP(
                    "smlad %0, %1, %2, %3", "\"r\"(a), \"r\"(b), \"r\"(c)",
                    "($V)(($U)c + ($U)((int16_t)a * (int16_t)b) + ($U)((a >> 16) * (b >> 16)))")},
    {"even_bytes",
     "$V $F($V a)" WITH_DSP("sxtb16 %0, %1", "\"r\"(a)",
                            "($V)((uint16_t)(int8_t)a | ($U)(int8_t)(a >> 16) << 16)")},
    {"odd_bytes", "$V $F($V a)" WITH_DSP("sxtb16 %0, %1, ror #8", "\"r\"(a)",
                                         "($V)((uint16_t)(int8_t)(a >> 8) | ($U)(a >> 24) << 16)")},
    {"not_negative", "$V $F($V a)" WITH_SATURATION("usat %0, #31, %1", "a < 0 ? 0 : a")},
    {"saturate_i8",
     "$V $F($V a)" WITH_SATURATION("ssat %0, #8, %1", "a < -128 ? -128 : a > 127 ? 127 : a")},
    {"saturate_u8",
     "$V $F($V a)" WITH_SATURATION("usat %0, #8, %1", "a < 0 ? 0 : a > 255 ? 255 : a")},
    {"nearest", NEAREST},
    {"multiply_high", MULTIPLY_HIGH},
    {"rescale", RESCALE},
    {"rescale_exactly", RESCALE_EXACTLY, .is_rare = true},
    {"flush", "$V $F($V a)\n{\n    return @bits(a) & 0x7f800000u ? a : @from_bits(@bits(a) & "
              "0x80000000u);\n}"},
    {"load_first", NULL,
     "(p, n) __extension__({ $V a_ = {0}; int64_t n_ = (n); \\\n"
     "    if (n_ > 0) { __builtin_memcpy(&a_, p, (unsigned)n_ * sizeof($T)); } a_; "
     "})"},
    {"store_first", NULL,
     "(p, n, a) __extension__({ $V a_ = (a); int64_t n_ = (n); \\\n"
     "    if (n_ > 0) __builtin_memcpy(p, &a_, (unsigned)n_ * sizeof($T)); })"},
};

/*
 * Single instructions on floats. $P and $S are the parts of an
 * intrinsic's name before and after the operation. $A, $B and $C are the operands as registers.
 */
typedef struct Intrinsic {
    const char *operation, *parameters;
    const char *x86, *avx512, *neon;
} Intrinsic;

#define ROUNDING(mode) "$Pround$S($A, " mode ")", "$Proundscale$S($A, " mode ")"

static const Intrinsic INTRINSICS[] = {
    {"fma", "a, b, c", "$Pfmadd$S($A, $B, $C)", NULL, "vfma$S($C, $A, $B)"},
    {"sqrt", "a", "$Psqrt$S($A)", NULL, "vsqrt$S($A)"},
    {"round", "a", ROUNDING("8"), "vrndn$S($A)"},
    {"floor", "a", ROUNDING("9"), "vrndm$S($A)"},
    {"ceil", "a", ROUNDING("10"), "vrndp$S($A)"},
    {"min", "a, b", "$Pmin$S($A, $B)"},
    {"max", "a, b", "$Pmax$S($A, $B)"},
};

/* The same on the narrow integers in vectors of words. */
static const Intrinsic WORD_INTRINSICS[] = {
    {"dot_i16", "a, b, c", "@add(($V)$Pmadd_epi16($A, $B), c)", NULL,
     "vmlal_s16(vmlal_s16($C, vmovn_s32($A), vmovn_s32($B)), vshrn_n_s32($A, 16), "
     "vshrn_n_s32($B, 16))"},
    {"dot_u8", "a, b, c", "$Pdpbusd_avx_epi32($C, $A, $B)", "$Pdpbusd_epi32($C, $A, $B)"},
    {"dot_u4", "a, b, c", "$Padd_epi16($Pmaddubs_epi16($A, $B), $C)"},
    {"even_bytes", "a", "$Psrai_epi16($Pslli_epi16($A, 8), 8)", NULL,
     "vshrq_n_s16(vshlq_n_s16((int16x8_t)(a), 8), 8)"},
    {"odd_bytes", "a", "$Psrai_epi16($A, 8)", NULL, "vshrq_n_s16((int16x8_t)(a), 8)"},
};

static const char *const SCALAR_TYPES[TYPE_COUNT] = {
    [TYPE_BOOL] = "bool",    [TYPE_I8] = "int8_t",     [TYPE_U8] = "uint8_t",
    [TYPE_I16] = "int16_t",  [TYPE_U16] = "uint16_t",  [TYPE_I32] = "int32_t",
    [TYPE_U32] = "uint32_t", [TYPE_I64] = "int64_t",   [TYPE_U64] = "uint64_t",
    [TYPE_F16] = "uint16_t", [TYPE_BF16] = "uint16_t", [TYPE_F32] = "float",
    [TYPE_F64] = "double",
};

static const char *type_suffix(Arena *arena, KType type)
{
    const char *element = type_name(type.element);
    return type.lanes == 1 ? element : arena_format(arena, "%sx%d", element, type.lanes);
}

const char *c_scalar_type(Unit *unit, Type type)
{
    unit->uses_floats |= type_is_float(type);
    unit->uses_doubles |= type == TYPE_F64;
    return SCALAR_TYPES[type];
}

const char *c_type(Unit *unit, KType type)
{
    const char *scalar = c_scalar_type(unit, type.element);
    if (type.lanes == 1)
        return scalar;
    if (unit->source->dialect.family == FAMILY_HELIUM)
        return helium_type(unit, type.element);
    /* A vector of bools is a mask, with all the bits of a lane alike. */
    if (type.element == TYPE_BOOL)
        type.element = TYPE_I32;
    unit->vector_types[type.element] |= (unsigned)type.lanes;
    return type_suffix(unit->arena, type);
}

void c_print_vector_types(Text *text, const Unit *unit)
{
    for (Type element = 0; (int)element < TYPE_COUNT; element++) {
        for (int lanes = 2; lanes <= MAX_LANES; lanes *= 2) {
            if (!(unit->vector_types[element] & (unsigned)lanes))
                continue;
            const char *name = type_suffix(unit->arena, (KType){element, lanes});
            text_printf(text, "typedef %s %s __attribute__((vector_size(%d)));\n",
                        SCALAR_TYPES[element], name, lanes * type_bytes(element));
            text_printf(text, "typedef %s %s_in_memory __attribute__((aligned(%d), may_alias));\n",
                        name, name, type_bytes(element));
        }
    }
}

static int bits_of(KType type)
{
    return 8 * type.lanes * type_bytes(type.element);
}

static const char *x86_prefix(Arena *arena, KType type)
{
    return bits_of(type) <= 128 ? "_mm_" : arena_format(arena, "_mm%d_", bits_of(type));
}

static const char *intrinsic_suffix(const Unit *unit, KType type)
{
    bool is_single = type.element == TYPE_F32;
    if (unit->source->dialect.family == FAMILY_X86)
        return is_single ? "_ps" : "_pd";
    return is_single ? "q_f32" : "q_f64";
}

/* A macro's operand as the intrinsic's register type. A scalar is broadcast to fill it. */
static const char *in_register(Unit *unit, KType type, char operand)
{
    const char *suffix = intrinsic_suffix(unit, type);
    bool is_single = type.element == TYPE_F32;
    if (type.element == TYPE_I32)
        return unit->source->dialect.family == FAMILY_NEON
                   ? arena_format(unit->arena, "(int32x4_t)(%c)", operand)
                   : arena_format(unit->arena, "(__m%di)(%c)", bits_of(type), operand);
    if (unit->source->dialect.family == FAMILY_NEON)
        return type.lanes == 1 ? arena_format(unit->arena, "vdupq_n%s(%c)", suffix + 1, operand)
                               : arena_format(unit->arena, "(%s_t)(%c)",
                                              is_single ? "float32x4" : "float64x2", operand);
    return type.lanes == 1 ? arena_format(unit->arena, "_mm_set1%s(%c)", suffix, operand)
                           : arena_format(unit->arena, "(__m%d%s)(%c)", bits_of(type),
                                          is_single ? "" : "d", operand);
}

static const char *substitution(Unit *unit, char key, const char *name, KType type)
{
    bool is_wide = type_bytes(type.element) == 8;
    switch (key) {
    case 'F':
        return name;
    case 'T':
        return c_scalar_type(unit, type.element);
    case 'V':
        return c_type(unit, type);
    case 'I':
        return c_type(unit, (KType){is_wide ? TYPE_I64 : TYPE_I32, type.lanes});
    case 'U':
        return c_type(unit, (KType){is_wide ? TYPE_U64 : TYPE_U32, type.lanes});
    case 'N':
        return arena_format(unit->arena, "%d", type.lanes);
    case 'P':
        return x86_prefix(unit->arena, type);
    case 'S':
        return intrinsic_suffix(unit, type);
    default:
        return in_register(unit, type, (char)(key - 'A' + 'a'));
    }
}

static const char *expand(Unit *unit, const char *pattern, const char *name, KType type)
{
    Text text = {.arena = unit->arena};
    while (*pattern) {
        if (*pattern == '$') {
            text_put(&text, substitution(unit, pattern[1], name, type));
            pattern += 2;
        } else if (*pattern == '@') {
            KType callee = {type.element, pattern[1] == '@' ? 1 : type.lanes};
            pattern += strspn(pattern, "@");
            int length = (int)strcspn(pattern, "(");
            text_put(&text,
                     c_helper(unit, arena_format(unit->arena, "%.*s", length, pattern), callee));
            pattern += length;
        } else {
            text_append(&text, pattern++, 1);
        }
    }
    return text_string(&text);
}

bool c_fills_a_register(const Unit *unit, KType type)
{
    return bits_of(type) >= 128 && bits_of(type) <= 32 * unit->program->target.lanes;
}

/* AVX2 and AVX-512 can mask an access. */
static const char *masked_access(const Unit *unit, const char *operation, KType type)
{
    int level = unit->source->dialect.x86_level;
    if (level < 3 || type.element != TYPE_F32 || !c_fills_a_register(unit, type))
        return NULL;
    if (strcmp(operation, "first") == 0 && level == 4)
        return type.lanes == 16 ? "(n) ((n) > 0 ? (__mmask16)((1u << (n)) - 1) : (__mmask16)0)"
                                : "(n) ((n) > 0 ? (__mmask8)((1u << (n)) - 1) : (__mmask8)0)";
    if (strcmp(operation, "first") == 0)
        return type.lanes == 8
                   ? "(n) ((__m256i)(($I){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)((n) > 0 ? (n) : 0)))"
                   : "(n) ((__m128i)(($I){0, 1, 2, 3} < (int32_t)((n) > 0 ? (n) : 0)))";
    if (strcmp(operation, "load_first") == 0)
        return level == 4 ? "(p, n) (($V)$Pmaskz_loadu_ps(@first(n), p))"
                          : "(p, n) (($V)$Pmaskload_ps(p, @first(n)))";
    if (strcmp(operation, "store_first") == 0)
        return level == 4 ? "(p, n, a) $Pmask_storeu_ps(p, @first(n), $A)"
                          : "(p, n, a) $Pmaskstore_ps(p, @first(n), $A)";
    return NULL;
}

/* The parameters and expansion of a macro that is one instruction, or NULL. */
static const char *instruction(const Unit *unit, const char *operation, KType type)
{
    Family family = unit->source->dialect.family;
    bool is_scalar = type.lanes == 1;
    bool is_words = type.element == TYPE_I32 && !is_scalar;
    if (family == FAMILY_PORTABLE || family == FAMILY_HELIUM ||
        !(type_is_float(type.element) || is_words) ||
        !(is_scalar || c_fills_a_register(unit, type)))
        return NULL;
    const Intrinsic *rows = is_words ? WORD_INTRINSICS : INTRINSICS;
    int count = is_words ? COUNT_OF(WORD_INTRINSICS) : COUNT_OF(INTRINSICS);
    for (const Intrinsic *row = rows; row < rows + count; row++) {
        /* A row with no NEON form is for x86 vectors only: plain C does it well on a scalar. */
        if (strcmp(row->operation, operation) != 0 ||
            (!row->neon && (is_scalar || family == FAMILY_NEON)))
            continue;
        const char *call = family == FAMILY_NEON                 ? row->neon
                           : bits_of(type) == 512 && row->avx512 ? row->avx512
                                                                 : row->x86;
        return is_scalar ? arena_format(unit->arena, "(%s) (%s[0])", row->parameters, call)
                         : arena_format(unit->arena, "(%s) (($V)%s)", row->parameters, call);
    }
    return masked_access(unit, operation, type);
}

static const char *pattern_of(Unit *unit, const char *operation, KType type)
{
    const char *macro = instruction(unit, operation, type);
    unit->uses_intrinsics |= macro != NULL;
    /* An optimizing gcc needs the builtin to stay scalar, and is the only compiler that never turns
     * it into a call of libm. */
    if (macro && type.lanes == 1 && strcmp(operation, "fma") == 0)
        return arena_format(unit->arena,
                            "#if defined(__OPTIMIZE__) && !defined(__clang__)\n"
                            "#define $F __builtin_fma%s\n#else\n#define $F%s\n#endif\n",
                            type.element == TYPE_F32 ? "f" : "", macro);
    for (int i = 0; !macro && i < COUNT_OF(DEFINITIONS); i++) {
        if (strcmp(DEFINITIONS[i].operation, operation) != 0)
            continue;
        if (type.lanes == 1 && DEFINITIONS[i].scalar)
            return arena_format(unit->arena, "ONNXCC_%s %s\n",
                                DEFINITIONS[i].is_rare ? "RARE" : "INLINE", DEFINITIONS[i].scalar);
        macro = type.lanes > 1 ? DEFINITIONS[i].vector : NULL;
    }
    if (!macro)
        BUG("C has no %s of %s", operation, type_suffix(unit->arena, type));
    return arena_format(unit->arena, "#define $F%s\n", macro);
}

const char *c_helper(Unit *unit, const char *operation, KType type)
{
    if (type.element == TYPE_BOOL)
        type.element = TYPE_I32;
    const char *name =
        arena_format(unit->arena, "%s_%s", operation, type_suffix(unit->arena, type));
    if (!names_get(&unit->helper_names, name)) {
        names_put(&unit->helper_names, name, name);
        /* Expanding it first defines the helpers that it calls. */
        const char *definition = expand(unit, pattern_of(unit, operation, type), name, type);
        text_put(&unit->helpers, definition);
    }
    return name;
}
