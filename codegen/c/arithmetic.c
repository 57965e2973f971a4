/* The pragmas and checks that make the generated file's arithmetic that of kernel IR, whatever the
 * compiler, its flags and the start-up code. Where nothing can ensure that, the file does not
 * compile. */
#include "codegen/c/printer.h"

static const char INTEGER_NEEDS[] =
    "#include <limits.h>\n"
    "#if INT_MAX < 0x7fffffff || -1 >> 1 != -1\n"
    "#error \"this file needs an int of at least 32 bits, whose >> keeps the sign\"\n"
    "#endif\n";

static const char BYTE_ORDER_NEEDS[] =
    "#if defined(__ARM_BIG_ENDIAN) || \\\n"
    "    (defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)\n"
    "#error \"this model's weights are laid out for a little-endian CPU\"\n"
    "#endif\n";

/* --exact promises the same bits, so it does not rely on gcc's pragma. */
static const char EXACT_RULES[] =
    "#ifdef __FAST_MATH__\n"
    "#error \"this model was compiled with --exact, which fast math would break\"\n"
    "#endif\n";

/*
 * A fused multiply-add changes a rounding, so only those that the schedules chose may appear.
 * FLT_EVAL_METHOD is 16 or 32 where only types narrower than float are widened.
 */
static const char FLOAT_RULES[] =
    "\n/* The arithmetic below is IEEE 754, to be neither fused nor reordered. */\n"
    "#if defined(__GNUC__) && !defined(__clang__)\n"
    "#pragma GCC push_options\n"
    "#pragma GCC optimize(\"no-fast-math\", \"fp-contract=off\")\n"
    "#elif defined(__FAST_MATH__) || defined(_M_FP_FAST) || \\\n"
    "    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)\n"
    "#error \"compile this file without fast math (-fno-fast-math)\"\n"
    "#elif defined(_MSC_VER) && !defined(__clang__)\n"
    "#pragma fp_contract(off)\n"
    "#else\n"
    "#pragma STDC FP_CONTRACT OFF\n"
    "#endif\n"
    "#include <float.h>\n"
    "#if defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16 && \\\n"
    "    FLT_EVAL_METHOD != 32\n"
    "#error \"compile this file without excess precision (on x86: -msse2 -mfpmath=sse)\"\n"
    "#endif\n"
    "#if FLT_MANT_DIG != 24\n"
    "#error \"this file needs a float of 32 bits\"\n"
    "#endif\n";

/* C99 has no static assertion, but the error for an array of negative size names it. */
static const char DOUBLE_NEEDS[] =
    "#if DBL_MANT_DIG != 53\n"
    "#error \"this file needs a double of 64 bits\"\n"
    "#endif\n"
    "typedef char compile_without_single_precision_constant[sizeof 1.0 == 8 ? 1 : -1];\n";

/* clang's pragmas leave some operations to fast math (on 32-bit Arm, most), and no macro reveals
 * its separate flags. So the file uses what those flags forbid: the two pragmas and the two
 * builtins are then errors in recent releases. In any release, the optimizer then folds one of the
 * conditions, which it cannot do under IEEE 754. */
static const char CLANG_RULES[] =
    "#ifdef __clang__ /* Any part of fast math is an error here. */\n"
    "#pragma clang diagnostic push\n"
    "#pragma clang diagnostic ignored \"-Weverything\"\n"
    "#pragma clang diagnostic error \"-Wnan-infinity-disabled\"\n"
    "void onnxcc_fast_math(void)\n"
    "    __attribute__((error(\"compile this file without fast math (-fno-fast-math)\")));\n"
    "static __attribute__((used)) void onnxcc_check_math(float x)\n"
    "{\n"
    "    const union { float value; uint32_t bits; } same[] = {\n"
    "        {x}, {x + 0.0f}, {x / 3.0f}, {x * (1.0f / 3.0f)}};\n"
    "    const int is_nan = __builtin_isnan(x); /* Compile without fast math. */\n"
    "    const int is_infinite = __builtin_isinf(x); /* Compile without fast math. */\n"
    "    const int ignores_sign = same[0].bits == same[1].bits;\n"
    "    const int multiplies = same[2].bits == same[3].bits;\n"
    "    if (__builtin_constant_p(is_nan) || __builtin_constant_p(is_infinite) ||\n"
    "        __builtin_constant_p(ignores_sign) || __builtin_constant_p(multiplies))\n"
    "        onnxcc_fast_math();\n"
    "#if __clang_major__ >= 16\n"
    "    {\n"
    "#pragma clang fp eval_method(source) /* Compile without fast math. */\n"
    "#pragma float_control(except, on) /* Compile without fast math. */\n"
    "    }\n"
    "#endif\n"
    "}\n"
    "#pragma clang diagnostic pop\n"
    "#endif\n";

/* Keeps clang from fusing a product into an FMA. An empty asm hides the product for free, but stops
 * clang from vectorizing scalars, and its operand must fit a register. Elsewhere a -0 that clang
 * cannot see is added to the product. That changes no number, and uses up the one FMA that the
 * product can join. A Cortex-M4 takes the asm: it would not fuse that sum, and has no vectors to
 * lose. */
static const char ROUNDING_RULES[] =
    "\n/* Under -ffp-contract=fast, clang ignores the pragma, and fuses any product that it "
    "sees. */\n"
    "#if !defined(__clang__)%s\n"
    "#define ONNXCC_ROUNDS_PRODUCTS (void)0\n"
    "#define ONNXCC_ROUNDED(x) (x)\n"
    "#define ONNXCC_HIDDEN(x) (x)\n"
    "#else\n"
    "#define ONNXCC_HIDDEN(x) __extension__({ __auto_type x_ = (x); __asm__(\"\" : \"+%c\"(x_)); "
    "x_; })\n"
    "#if defined(__arm__)%s\n"
    "#define ONNXCC_ROUNDS_PRODUCTS (void)0\n"
    "#define ONNXCC_ROUNDED ONNXCC_HIDDEN\n"
    "#else\n"
    "#define ONNXCC_ROUNDS_PRODUCTS \\\n"
    "    union { uint32_t bits; float value; } minus_zero_ = {0x80000000u}; \\\n"
    "    __asm__(\"\" : \"+r\"(minus_zero_.bits))\n"
    "#define ONNXCC_ROUNDED(x) \\\n"
    "    __extension__({ _Pragma(\"clang fp contract(on)\") (x) + minus_zero_.value; })\n"
    "#endif\n"
    "#endif\n";

static const char OR_LACKS_FMA[] =
    " || (defined(__SSE2__) && !defined(__FMA__) && !defined(__FMA4__)) || \\\n"
    "    (defined(__arm__) && !defined(__ARM_FEATURE_FMA)) || \\\n"
    "    (defined(__riscv) && !defined(__riscv_flen))";

static const char MODE_RULES[] =
    "\n/* Kernels keep subnormals and round to nearest, whatever mode the program has set, as it "
    "does\n"
    " * when it is linked with fast math. ONNXCC_MODE_BITS are those that must be 0. */\n"
    "#if defined(__GNUC__) && defined(__SSE__)\n"
    "#define ONNXCC_MODE_BITS 0xe040u\n"
    "#define ONNXCC_GET_MODE(m) __asm__ volatile(\"stmxcsr %0\" : \"=m\"(m))\n"
    "#define ONNXCC_SET_MODE(m) __asm__ volatile(\"ldmxcsr %0\" : : \"m\"(m) : \"memory\")\n"
    "#elif defined(__GNUC__) && defined(__ARM_FP) && defined(__aarch64__)\n"
    "#define ONNXCC_MODE_BITS 0x1c00003u\n"
    "#define ONNXCC_GET_MODE(m) __asm__ volatile(\"mrs %x0, fpcr\" : \"=r\"(m))\n"
    "#define ONNXCC_SET_MODE(m) __asm__ volatile(\"msr fpcr, %x0\" : : \"r\"((uint64_t)m) : "
    "\"memory\")\n"
    "#elif defined(__GNUC__) && defined(__ARM_FP)\n"
    "#define ONNXCC_MODE_BITS 0x1c00000u\n"
    "#define ONNXCC_GET_MODE(m) __asm__ volatile(\"vmrs %0, fpscr\" : \"=r\"(m))\n"
    "#define ONNXCC_SET_MODE(m) __asm__ volatile(\"vmsr fpscr, %0\" : : \"r\"(m) : \"memory\")\n"
    "#endif\n"
    "#ifdef ONNXCC_MODE_BITS\n"
    "#define ONNXCC_LAUNCH(call) \\\n"
    "    do { \\\n"
    "        uint32_t mode_, ieee_; \\\n"
    "        ONNXCC_GET_MODE(mode_); \\\n"
    "        ieee_ = mode_ & ~ONNXCC_MODE_BITS; \\\n"
    "        if (ieee_ != mode_) ONNXCC_SET_MODE(ieee_); \\\n"
    "        const int status_ = call; \\\n"
    "        if (ieee_ != mode_) ONNXCC_SET_MODE(mode_); \\\n"
    "        if (status_) return status_; \\\n"
    "    } while (0)\n"
    "#else\n"
    "#define ONNXCC_LAUNCH ONNXCC_TRY\n"
    "#endif\n";

/* Helium flushes subnormals in any mode. gcc knows that, but clang puts scalar floats there. That
 * cannot be helped in a file that has vectors of floats itself. */
static const char HELIUM_RULES[] =
    "#if defined(__clang__) && defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)\n"
    "#define ONNXCC_AVOIDS_HELIUM\n"
    "#pragma clang attribute push(__attribute__((target(\"no-mve.fp\"))), apply_to = function)\n"
    "#endif\n";

static const char END_OF_HELIUM_RULES[] = "#ifdef ONNXCC_AVOIDS_HELIUM\n"
                                          "#pragma clang attribute pop\n"
                                          "#endif\n";

/* gcc would reassociate a tile's sums and load their operands early, and so run out of
 * registers. */
static const char TILE_RULES[] =
    "#if defined(__GNUC__) && !defined(__clang__)\n"
    "#pragma GCC push_options\n"
    "#pragma GCC optimize(\"no-schedule-insns\", \"no-tree-reassoc\", \"no-tree-ter\")\n"
    "#endif\n";

/* Undoes the pragmas, since the caller may #include this file in one of its own. */
static const char END_OF_RULES[] = "\n#if defined(__GNUC__) && !defined(__clang__)\n"
                                   "#pragma GCC pop_options\n"
                                   "#endif\n";

static bool has_tight_tiles(const Unit *unit)
{
    const Program *program = unit->program;
    if (unit->source->dialect.family == FAMILY_HELIUM)
        return true;
    for (int i = 0; i < program->launches.count; i++)
        if (program->launches.items[i].is_integer && program->launches.items[i].multiply_adds)
            return program->target.favours_size;
    return false;
}

void c_begin_arithmetic(Text *text, const Unit *unit)
{
    const Dialect *dialect = &unit->source->dialect;
    text_put(text, INTEGER_NEEDS);
    if (unit->header.takes_weights || unit->program->uses_dots || dialect->family == FAMILY_X86 ||
        dialect->family == FAMILY_NEON)
        text_put(text, BYTE_ORDER_NEEDS);
    if (unit->program->target.is_exact)
        text_put(text, EXACT_RULES);
    if (unit->uses_floats) {
        text_put(text, FLOAT_RULES);
        text_put(text, unit->uses_doubles ? DOUBLE_NEEDS : "");
        text_put(text, CLANG_RULES);
        /* From x86-64-v3 on, the kernels ask for FMA themselves. */
        text_printf(text, ROUNDING_RULES, dialect->x86_level >= 3 ? "" : OR_LACKS_FMA,
                    dialect->family == FAMILY_X86 ? 'v' : 'w',
                    unit->uses_doubles ? " && (__ARM_FP & 8)" : "");
        text_put(text, MODE_RULES);
        text_put(text, unit->vector_types[TYPE_F32] ? "" : HELIUM_RULES);
    } else {
        text_put(text, "#define ONNXCC_LAUNCH ONNXCC_TRY\n");
    }
    if (has_tight_tiles(unit))
        text_put(text, TILE_RULES);
}

void c_end_arithmetic(Text *text, const Unit *unit)
{
    if (unit->uses_floats) {
        text_put(text, END_OF_RULES);
        text_put(text, END_OF_HELIUM_RULES);
    }
    if (has_tight_tiles(unit))
        text_put(text, END_OF_RULES);
}
