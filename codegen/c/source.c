/* The files as a whole: what comes before the kernels, and what the header adds for C. */
#include "codegen/c/printer.h"

#include "support/integers.h"

#include <inttypes.h>
#include <string.h>

/* Above this, C compilers take minutes and gigabytes over the initializers. */
enum { MOST_EMBEDDED_BYTES = 8 << 20 };

/* In these templates, $P is the prefix, $M is that of the macros, and $1 is an argument. */

static const char HOOK[] =
    "#ifndef $M_YIELD\n"
    "#define $M_YIELD()\n"
    "#endif\n"
    "ONNXCC_INLINE int yield_to_caller(void)\n"
    "{\n"
    "    $M_YIELD();\n"
    "    return 0;\n"
    "}\n"
    "#define ONNXCC_TRY(call) \\\n"
    "    do { const int status = call; if (status) return status; } while (0)\n"
    "#define ONNXCC_AT(type, bank, offset) ((type *)(void *)((char *)bank + (offset)))\n";

static const char WEIGHTS_ACCESS[] =
    "#define ONNXCC_WEIGHTS(type, offset) \\\n"
    "    ((const type *)(const void *)((const char *)weights + (offset)))\n";

static const char AVX512_RULES[] =
    "#if !defined(__clang__) && !defined(__OPTIMIZE__) /* gcc's intrinsics are then macros. */\n"
    "#pragma GCC diagnostic ignored \"-Wsign-conversion\"\n"
    "#endif\n";

static const char ATTRIBUTES[] =
    "/* Kernels stay apart, so that stack frames do not add up, and so that no optimizer sees one\n"
    " * part of the workspace under two types. Helpers are inlined even at -Os. */\n"
    "#ifdef __GNUC__\n"
    "#define ONNXCC_KERNEL static __attribute__((noinline$1))\n"
    "#define ONNXCC_INLINE static inline __attribute__((always_inline, unused))\n"
    "#define ONNXCC_RARE static __attribute__((noinline, cold, unused))\n"
    "#else\n"
    "#define ONNXCC_RARE static\n"
    "#define ONNXCC_KERNEL static\n"
    "#define ONNXCC_INLINE static inline\n"
    "#endif\n"
    "#ifdef __cplusplus\n"
    "#define ONNXCC_RESTRICT __restrict\n"
    "#else\n"
    "#define ONNXCC_RESTRICT restrict\n"
    "#endif\n"
    "#ifdef $M_WEIGHTS_SECTION\n"
    "#define ONNXCC_DATA \\\n"
    "    static const __attribute__((aligned($M_ALIGNMENT), section($M_WEIGHTS_SECTION)))\n"
    "#elif defined(__GNUC__)\n"
    "#define ONNXCC_DATA static const __attribute__((aligned($M_ALIGNMENT)))\n"
    "#else\n"
    "#define ONNXCC_DATA static const\n"
    "#endif\n\n";

static const char HEADER_MACROS[] =
    "\n/*\n"
    " * You may define these macros, with -D or in a file that then includes the source:\n"
    " *\n"
    " *   $M_WEIGHTS_SECTION  The linker section of the weights, such as \".qspi\".\n"
    " *   $M_YIELD()          A statement that runs before each task of each kernel. It may\n"
    " *       `return` a nonzero int, which cancels the run and becomes its result.\n"
    " */\n";

static const char HEADER_WORKSPACE[] =
    "\n/* Declares a workspace, in C99 or C++. $1_SECTION may name its linker section. */\n"
    "#ifdef $1_SECTION\n"
    "#define $1(name) unsigned char name[$1_BYTES] \\\n"
    "    __attribute__((aligned($M_ALIGNMENT), section($1_SECTION)))\n"
    "#elif defined(__GNUC__)\n"
    "#define $1(name) unsigned char name[$1_BYTES] \\\n"
    "    __attribute__((aligned($M_ALIGNMENT)))\n"
    "#else\n"
    "#define $1(name) uint64_t name[$1_BYTES / 8]\n"
    "#endif\n";

static const char HEADER_WEIGHTS[] =
    "\n/* `weights` points to the $M_WEIGHT_BYTES bytes of the .bin file, at a multiple of\n"
    " * $M_ALIGNMENT. They are little-endian. */\n";

#define RESET_PROTOTYPE "void $P_reset($P_state *state)"
#define SELFTEST_PROTOTYPE "int $P_selftest($1)"

static const char HEADER_RESET[] = "\n/* Zeroes the state, as it must be before the first run. A "
                                   "run that fails leaves it alone. */\n" RESET_PROTOTYPE ";\n";

static const char HEADER_SELFTEST[] =
    "\n/* Checks the weights and runs a built-in case. Returns 0 if both are right. */\n"
    "#define $M_ERROR_SELFTEST (-1)\n" SELFTEST_PROTOTYPE ";\n";

static const char *const X86_FEATURES[] = {
    [1] = "sse2",
    [2] = "sse4.2",
    [3] = "avx2,fma",
    [4] = "avx2,fma,avx512f,avx512vl,avx512dq,avx512bw",
};

static void print_template(Text *text, const Header *header, const char *template,
                           const char *argument)
{
    for (const char *c = template; *c; c++) {
        if (*c != '$')
            text_append(text, c, 1);
        else if (*++c == '1')
            text_put(text, argument);
        else
            text_put(text, *c == 'P' ? header->prefix : header->macro_prefix);
    }
}

bool source_has_weights_file(const Source *source)
{
    return source->program->weight_bytes > MOST_EMBEDDED_BYTES;
}

const char *c_selftest_parameters(const Header *header, Arena *arena)
{
    Strings parameters = {0};
    if (header->takes_weights)
        LIST_PUSH(arena, &parameters, "const void *weights");
    for (int i = 0; i < header->workspaces.count; i++)
        LIST_PUSH(arena, &parameters,
                  arena_format(arena, "void *%s", header->workspaces.items[i].identifier));
    return c_join(arena, parameters);
}

static void add_function(Header *header, const char *prototype, Arena *arena)
{
    Text text = {.arena = arena};
    print_template(&text, header, prototype, c_selftest_parameters(header, arena));
    LIST_PUSH(arena, &header->further_functions, text_string(&text));
}

Header source_header(const Source *source, Arena *arena)
{
    const Program *program = source->program;
    Header header = header_describe(program, source->prefix, arena);
    header.is_source = true;
    header.takes_weights = source_has_weights_file(source);
    if (source->samples)
        header.workspaces.items[0].bytes = c_selftest_workspace_bytes(&header);
    /* C has no empty arrays. */
    for (int i = 0; i < header.workspaces.count; i++)
        if (!header.workspaces.items[i].bytes)
            header.workspaces.items[i].bytes = program->target.alignment;
    if (program->states.count)
        add_function(&header, RESET_PROTOTYPE, arena);
    if (source->samples)
        add_function(&header, SELFTEST_PROTOTYPE, arena);
    return header;
}

static int64_t largest_buffer(const Source *source, Arena *arena)
{
    Header header = source_header(source, arena);
    int64_t largest = source->program->weight_bytes;
    for (int i = 0; i < header.workspaces.count; i++)
        largest = larger(largest, header.workspaces.items[i].bytes);
    for (int i = 0; i < header.parameters.count; i++)
        largest = larger(largest, header.parameters.items[i].tensor->max_bytes);
    return largest;
}

bool source_check(const Source *source, Diagnostic *diagnostic)
{
    const Program *program = source->program;
    if (!header_has_run(program))
        return fail(diagnostic, STATUS_REFUSED, "generated C needs a bound on every size, but %s",
                    header_missing_bound(diagnostic->arena, program));
    int64_t largest = largest_buffer(source, diagnostic->arena);
    if (program->target.index_type == TYPE_I32 && largest > INT32_MAX)
        return fail(diagnostic, STATUS_REFUSED,
                    "portable C has 32-bit indices, but the model needs a buffer of %" PRId64
                    " bytes; lower its bounds, or name a 64-bit CPU with --cpu",
                    largest);
    for (const char *c = source->stem; *c; c++)
        if ((unsigned char)*c < ' ' || strchr("\"\\", *c) || strncmp(c, "??", 2) == 0)
            return fail(diagnostic, STATUS_USAGE,
                        "C has no way to include '%s.h'; choose another name", source->stem);
    return true;
}

void source_print_header(Text *text, const Source *source)
{
    Header header = source_header(source, text->arena);
    Text appendix = {.arena = text->arena};
    if (header.takes_weights)
        print_template(&appendix, &header, HEADER_WEIGHTS, "");
    if (source->program->states.count)
        print_template(&appendix, &header, HEADER_RESET, "");
    if (source->samples)
        print_template(&appendix, &header, HEADER_SELFTEST,
                       c_selftest_parameters(&header, text->arena));
    for (int i = 0; i < header.workspaces.count; i++)
        print_template(&appendix, &header, HEADER_WORKSPACE, header.workspaces.items[i].macro);
    print_template(&appendix, &header, HEADER_MACROS, "");
    header.appendix = text_string(&appendix);
    header_print(text, header, false);
}

static void print_prelude(const Unit *unit, Text *text)
{
    const Source *source = unit->source;
    const Dialect *dialect = &source->dialect;
    text_printf(text, "/* The model \"%s\", compiled by onnxcc for %s. Do not edit. */\n",
                source->prefix, dialect_cpu_string(dialect));
    if (source->command)
        text_printf(text, "/* %s */\n", header_escape_comment(unit->arena, source->command));
    text_put(text, "\n");
    text_printf(text, "#include \"%s.h\"\n", source->stem);
    header_print_source_check(text, &unit->header);
    text_put(text, "\n#include <stdbool.h>\n");
    if (dialect->family == FAMILY_HELIUM)
        helium_print_types(text, unit);
    c_begin_arithmetic(text, unit);
    if (unit->uses_intrinsics)
        text_printf(text, "#include <%s.h>\n",
                    dialect->family == FAMILY_X86 ? "immintrin" : "arm_neon");
    if (unit->uses_intrinsics && dialect->x86_level == 4)
        text_put(text, AVX512_RULES);
    text_put(text, "\n");

    bool has_vnni = unit->program->uses_dots && dialect->target.dot_types >> TYPE_U8 & 1;
    const char *vnni = !has_vnni ? "" : dialect->x86_level == 4 ? ",avx512vnni" : ",avxvnni";
    const char *target = dialect->x86_level ? arena_format(unit->arena, ", target(\"%s%s\")",
                                                           X86_FEATURES[dialect->x86_level], vnni)
                                            : "";
    print_template(text, &unit->header, ATTRIBUTES, target);
    print_template(text, &unit->header, HOOK, "");
    if (unit->header.takes_weights)
        text_put(text, WEIGHTS_ACCESS);
    text_put(text, "\n");
    if (dialect->family != FAMILY_HELIUM)
        c_print_vector_types(text, unit);
    text_put(text, text_string(&unit->helpers));
}

void source_print(Text *text, const Source *source)
{
    Arena *arena = text->arena;
    Unit unit = {arena,
                 source,
                 source->program,
                 source_header(source, arena),
                 .kernels = {.arena = arena},
                 .arguments = {.arena = arena},
                 .weight_names = ARENA_ARRAY(arena, const char *, source->program->weights.count),
                 .helper_names = {.arena = arena},
                 .helpers = {.arena = arena}};
    Text body = {.arena = arena};
    c_print_kernels(&unit, &body);
    if (!unit.header.takes_weights)
        c_print_weights(&unit, &body);
    if (program_has_strings(source->program))
        c_print_strings(&unit, &body);
    c_print_run(&unit, &body);
    if (source->samples)
        c_print_selftest(&unit, &body);
    print_prelude(&unit, text);
    text_append(text, body.bytes, body.length);
    c_end_arithmetic(text, &unit);
}
