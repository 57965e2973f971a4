#include "codegen/cpus.h"

#include "support/integers.h"
#include "support/suggest.h"

#include <string.h>

/* Without an FPU each float operation is a call, so a large tile only costs code and stack. */
#define WITHOUT_FPU(integers) \
    .float_registers = 8, .lacks_fpu = true, .integer_registers = (integers)
#define WITH_FPU_AND_DSP \
    .float_registers = 30, .integer_registers = THUMB_2, .has_fma = true, .has_dsp = true
#define WITH_HELIUM WITH_FPU_AND_DSP, .has_helium = true
#define XTENSA_WITH_FPU .float_registers = 16, .integer_registers = XTENSA
#define RISC_V_WITH_FPU .float_registers = 30, .integer_registers = RISC_V, .has_fma = true

/* The integer registers that an inner loop has left. Most of Thumb-1 reaches only eight in all. */
enum { THUMB_1 = 7, THUMB_2 = 11, XTENSA = 11, RISC_V = 22 };

/* The first row of an instruction set is its baseline. */
const Cpu cpu_table[] = {
    /* name, instruction set, core, L1 and L2 in KiB, x86 level */
    {"generic", ISA_NONE, CORE_GENERIC, 32, 256, .float_registers = 24,
     .integer_registers = THUMB_2},

    {"x86-64", ISA_X86_64, CORE_INTEL, 32, 256, 1},
    {"x86-64-v2", ISA_X86_64, CORE_INTEL, 32, 256, 2},
    {"x86-64-v3", ISA_X86_64, CORE_INTEL, 32, 256, 3},
    {"x86-64-v4", ISA_X86_64, CORE_INTEL, 32, 1024, 4},
    {"core2", ISA_X86_64, CORE_INTEL, 32, 1024, 1},
    {"nehalem", ISA_X86_64, CORE_INTEL, 32, 256, 2},
    {"westmere", ISA_X86_64, CORE_INTEL, 32, 256, 2},
    {"sandybridge", ISA_X86_64, CORE_INTEL, 32, 256, 2},
    {"ivybridge", ISA_X86_64, CORE_INTEL, 32, 256, 2},
    {"silvermont", ISA_X86_64, CORE_INTEL, 24, 512, 2},
    {"goldmont", ISA_X86_64, CORE_INTEL, 24, 512, 2},
    {"tremont", ISA_X86_64, CORE_INTEL, 32, 512, 2},
    {"haswell", ISA_X86_64, CORE_INTEL, 32, 256, 3},
    {"broadwell", ISA_X86_64, CORE_INTEL, 32, 256, 3},
    {"skylake", ISA_X86_64, CORE_INTEL, 32, 256, 3},
    {"alderlake", ISA_X86_64, CORE_INTEL, 48, 1280, 3, .has_byte_dot = true},
    {"raptorlake", ISA_X86_64, CORE_INTEL, 48, 2048, 3, .has_byte_dot = true},
    {"meteorlake", ISA_X86_64, CORE_INTEL, 48, 2048, 3, .has_byte_dot = true},
    {"arrowlake", ISA_X86_64, CORE_INTEL, 48, 3072, 3, .has_byte_dot = true},
    {"lunarlake", ISA_X86_64, CORE_INTEL, 48, 2560, 3, .has_byte_dot = true},
    {"gracemont", ISA_X86_64, CORE_INTEL, 32, 512, 3, .has_byte_dot = true},
    {"sierraforest", ISA_X86_64, CORE_INTEL, 32, 1024, 3, .has_byte_dot = true},
    {"skylake-avx512", ISA_X86_64, CORE_INTEL, 32, 1024, 4},
    {"cascadelake", ISA_X86_64, CORE_INTEL, 32, 1024, 4, .has_byte_dot = true},
    {"cooperlake", ISA_X86_64, CORE_INTEL, 32, 1024, 4, .has_byte_dot = true},
    {"icelake-client", ISA_X86_64, CORE_INTEL, 48, 512, 4, .has_byte_dot = true},
    {"icelake-server", ISA_X86_64, CORE_INTEL, 48, 1280, 4, .has_byte_dot = true},
    {"tigerlake", ISA_X86_64, CORE_INTEL, 48, 1280, 4, .has_byte_dot = true},
    {"rocketlake", ISA_X86_64, CORE_INTEL, 48, 512, 4, .has_byte_dot = true},
    {"sapphirerapids", ISA_X86_64, CORE_INTEL, 48, 2048, 4, .has_byte_dot = true},
    {"emeraldrapids", ISA_X86_64, CORE_INTEL, 48, 2048, 4, .has_byte_dot = true},
    {"graniterapids", ISA_X86_64, CORE_INTEL, 48, 2048, 4, .has_byte_dot = true},
    {"znver1", ISA_X86_64, CORE_ZEN, 32, 512, 3},
    {"znver2", ISA_X86_64, CORE_ZEN, 32, 512, 3},
    {"znver3", ISA_X86_64, CORE_ZEN, 32, 512, 3},
    {"znver4", ISA_X86_64, CORE_ZEN, 32, 1024, 4, .has_byte_dot = true},
    {"znver5", ISA_X86_64, CORE_ZEN, 48, 1024, 4, .has_byte_dot = true},

    {"generic", ISA_AARCH64, CORE_ARM, 32, 256},
    {"cortex-a53", ISA_AARCH64, CORE_ARM, 32, 128},
    {"cortex-a55", ISA_AARCH64, CORE_ARM, 32, 128, .has_byte_dot = true},
    {"cortex-a57", ISA_AARCH64, CORE_ARM, 32, 512},
    {"cortex-a72", ISA_AARCH64, CORE_ARM, 32, 256},
    {"cortex-a73", ISA_AARCH64, CORE_ARM, 64, 256},
    {"cortex-a76", ISA_AARCH64, CORE_ARM, 64, 512, .has_byte_dot = true},
    {"cortex-a78", ISA_AARCH64, CORE_ARM, 64, 256, .has_byte_dot = true},
    {"cortex-a710", ISA_AARCH64, CORE_ARM, 32, 256, .has_byte_dot = true},
    {"cortex-x1", ISA_AARCH64, CORE_ARM, 64, 1024, .has_byte_dot = true},
    {"neoverse-n1", ISA_AARCH64, CORE_ARM, 64, 1024, .has_byte_dot = true},
    {"neoverse-n2", ISA_AARCH64, CORE_ARM, 64, 1024, .has_byte_dot = true},
    {"neoverse-v1", ISA_AARCH64, CORE_ARM, 64, 1024, .has_byte_dot = true},
    {"neoverse-v2", ISA_AARCH64, CORE_ARM, 64, 1024, .has_byte_dot = true},
    {"ampere1", ISA_AARCH64, CORE_ARM, 64, 2048, .has_byte_dot = true},
    {"apple-m1", ISA_AARCH64, CORE_ARM, 128, 3072, .has_byte_dot = true},
    {"apple-m2", ISA_AARCH64, CORE_ARM, 128, 4096, .has_byte_dot = true},
    {"apple-m3", ISA_AARCH64, CORE_ARM, 128, 4096, .has_byte_dot = true},

    {"cortex-m0", ISA_THUMBV6M, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(THUMB_1)},
    {"cortex-m0plus", ISA_THUMBV6M, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(THUMB_1)},
    {"cortex-m3", ISA_THUMBV7M, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(THUMB_2)},
    {"cortex-m23", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(THUMB_1)},
    {"cortex-m4", ISA_THUMBV7EM, CORE_MICROCONTROLLER, 32, 256, WITH_FPU_AND_DSP},
    {"cortex-m7", ISA_THUMBV7EM, CORE_MICROCONTROLLER, 16, 256, WITH_FPU_AND_DSP},
    {"cortex-m33", ISA_THUMBV8M, CORE_MICROCONTROLLER, 32, 256, WITH_FPU_AND_DSP},
    {"cortex-m55", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITH_HELIUM},
    {"cortex-m85", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITH_HELIUM},
    {"esp32", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, XTENSA_WITH_FPU},
    {"esp32-s2", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(XTENSA)},
    {"esp32-s3", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, XTENSA_WITH_FPU},
    {"esp32-c3", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(RISC_V)},
    {"esp32-c6", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(RISC_V)},
    {"esp32-p4", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, RISC_V_WITH_FPU},
    {"rv32imc", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(RISC_V)},
    {"rv32imac", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, WITHOUT_FPU(RISC_V)},
    {"rv32imafc", ISA_NONE, CORE_MICROCONTROLLER, 32, 256, RISC_V_WITH_FPU},

    {"pentium4", ISA_I686, CORE_GENERIC, 32, 256},
    {"generic", ISA_ARMV7, CORE_GENERIC, 32, 256},
    {"cortex-a7", ISA_ARMV7, CORE_GENERIC, 32, 128},
    {"cortex-a9", ISA_ARMV7, CORE_GENERIC, 32, 256},
    {"generic-rv32", ISA_RISCV32, CORE_GENERIC, 32, 256},
    {"generic-rv64", ISA_RISCV64, CORE_GENERIC, 32, 256},
    {"ppc64le", ISA_POWERPC64LE, CORE_GENERIC, 32, 256},
    {NULL},
};

/* All are little-endian, like the weights. */
static const Triple triples[] = {
    {"x86_64-linux-gnu", ISA_X86_64, SYSTEM_GLIBC},
    {"x86_64-linux-musl", ISA_X86_64, SYSTEM_MUSL},
    {"x86_64-none-elf", ISA_X86_64, SYSTEM_NONE},
    {"aarch64-linux-gnu", ISA_AARCH64, SYSTEM_GLIBC},
    {"aarch64-linux-musl", ISA_AARCH64, SYSTEM_MUSL},
    {"aarch64-none-elf", ISA_AARCH64, SYSTEM_NONE},
    {"aarch64-linux-android", ISA_AARCH64, SYSTEM_ANDROID, "aarch64-linux-android24"},
    {"x86_64-apple-macos", ISA_X86_64, SYSTEM_MACOS, "x86_64-apple-macos11"},
    {"aarch64-apple-macos", ISA_AARCH64, SYSTEM_MACOS, "arm64-apple-macos11", "apple-m1"},
    {"aarch64-apple-ios", ISA_AARCH64, SYSTEM_IOS, "arm64-apple-ios14"},
    {"x86_64-windows", ISA_X86_64, SYSTEM_WINDOWS, "x86_64-pc-windows-gnu"},
    {"i686-linux-gnu", ISA_I686, SYSTEM_GLIBC},
    {"armv7-linux-gnueabihf", ISA_ARMV7, SYSTEM_GLIBC},
    {"thumbv6m-none-eabi", ISA_THUMBV6M, SYSTEM_NONE},
    {"thumbv7m-none-eabi", ISA_THUMBV7M, SYSTEM_NONE},
    {"thumbv7em-none-eabihf", ISA_THUMBV7EM, SYSTEM_NONE},
    {"thumbv8m.main-none-eabihf", ISA_THUMBV8M, SYSTEM_NONE},
    {"riscv32-none-elf", ISA_RISCV32, SYSTEM_NONE},
    {"riscv64-linux-gnu", ISA_RISCV64, SYSTEM_GLIBC},
    {"riscv64-none-elf", ISA_RISCV64, SYSTEM_NONE},
    {"powerpc64le-linux-gnu", ISA_POWERPC64LE, SYSTEM_GLIBC},
};

/* Other tools' names for the same. */
static const struct {
    const char *name, *meaning;
} synonyms[] = {
    {"x86_64-windows-msvc", "x86_64-windows"},       {"x86_64-windows-gnu", "x86_64-windows"},
    {"x86_64-w64-mingw32", "x86_64-windows"},        {"x86_64-apple-darwin", "x86_64-apple-macos"},
    {"aarch64-apple-darwin", "aarch64-apple-macos"}, {"arm64-apple-darwin", "aarch64-apple-macos"},
    {"arm64-apple-macos", "aarch64-apple-macos"},    {"arm64-apple-ios", "aarch64-apple-ios"},
};

static const char *isa_name(Isa isa)
{
#define X(name, text) [ISA_##name] = (text),
    static const char *const names[] = {ISAS(X)};
#undef X
    return names[isa];
}

const Cpu *cpu_named(const char *name)
{
    for (const Cpu *cpu = cpu_table; cpu->name; cpu++)
        if (strcmp(cpu->name, name) == 0)
            return cpu;
    return NULL;
}

const Cpu *cpu_find(Isa isa, const char *name)
{
    for (const Cpu *cpu = cpu_table; cpu->name; cpu++)
        if (cpu->isa == isa && strcmp(cpu->name, name) == 0)
            return cpu;
    return NULL;
}

const Cpu *cpu_baseline(Isa isa)
{
    const Cpu *cpu = cpu_table;
    while (cpu->isa != isa)
        cpu++;
    return cpu;
}

static bool refuse_cpu(Isa isa, const char *name, bool is_host, Diagnostic *diagnostic)
{
    for (int i = 0; i < COUNT_OF(triples); i++)
        if (cpu_find(triples[i].isa, name))
            return fail(diagnostic, STATUS_USAGE,
                        "the CPU '%s' is not one of %s; write C with -o NAME.c, or give a target "
                        "such as --target %s",
                        name, isa_name(isa), triples[i].name);
    Suggestion suggestion = {.arena = diagnostic->arena, .typed = name};
    if (is_host)
        suggestion_offer(&suggestion, "native");
    for (const Cpu *cpu = cpu_table; cpu->name; cpu++)
        if (cpu->isa == isa)
            suggestion_offer(&suggestion, cpu->name);
    return fail(diagnostic, STATUS_USAGE, "unknown CPU '%s' for %s%s", name, isa_name(isa),
                suggestion_hint(&suggestion));
}

const Cpu *cpu_choose(Isa isa, const char *name, bool is_host, Diagnostic *diagnostic)
{
    if (!name || strcmp(name, "generic") == 0)
        return cpu_baseline(isa);
    const Cpu *cpu = cpu_find(isa, name);
    if (!cpu)
        refuse_cpu(isa, name, is_host, diagnostic);
    return cpu;
}

bool cpu_has_vectors(const Cpu *cpu)
{
    return cpu->isa == ISA_X86_64 || cpu->isa == ISA_AARCH64;
}

static Costs costs_of(const Cpu *cpu)
{
    Costs costs = typical_costs;
    /* A multiply-add of 512 bits takes longer, or is split in two. */
    if (cpu->x86_level == 4)
        costs.memory_bytes_per_cycle = 6;
    /* Software prefetch of a stream is known to gain only on Intel's cores. */
    if (cpu->core == CORE_INTEL && cpu->x86_level >= 3)
        costs.prefetch_steps = 8;
    return costs;
}

Target cpu_target(const Cpu *cpu)
{
    bool is_64_bit = cpu_has_vectors(cpu) || cpu->isa == ISA_RISCV64 || cpu->isa == ISA_POWERPC64LE;
    Target target = {
        .index_type = is_64_bit ? TYPE_I64 : TYPE_I32,
        .lanes = 1,
        .registers = 16,
        .unroll = 2,
        .costs = costs_of(cpu),
        .l1_bytes = (int64_t)cpu->l1_kib * KIB,
        .l2_bytes = (int64_t)cpu->l2_kib * KIB,
        .alignment = MEMORY_ALIGNMENT,
    };
    if (!cpu_has_vectors(cpu))
        return target;
    bool is_neon = cpu->isa == ISA_AARCH64;
    target.lanes = cpu->x86_level == 4 ? 16 : cpu->x86_level == 3 ? 8 : 4;
    target.registers = is_neon || cpu->x86_level == 4 ? 32 : 16;
    target.vector_types = (1U << TYPE_COUNT) - 1;
    target.dot_types = 1U << TYPE_I16 | (unsigned)cpu->has_byte_dot
                                            << (is_neon ? TYPE_I8 : TYPE_U8);
    target.dot_types |= (unsigned)(cpu->x86_level >= 2) << TYPE_U4;
    target.splits_pairs = is_neon;
    target.has_fma = target.has_f16_loads = is_neon || cpu->x86_level >= 3;
    target.has_permute = cpu->x86_level >= 3;
    target.has_rounding = is_neon || cpu->x86_level >= 2;
    target.has_sqrt = target.has_prefetch = true;
    return target;
}

static const char *without_vendor(Arena *arena, const char *triple)
{
    static const char *const vendors[] = {"-unknown-", "-pc-"};
    size_t length = strcspn(triple, "-");
    const char *rest = triple + length;
    for (int i = 0; i < COUNT_OF(vendors); i++)
        if (strncmp(rest, vendors[i], strlen(vendors[i])) == 0)
            rest += strlen(vendors[i]) - 1;
    if (strcmp(rest, "-elf") == 0 || strcmp(rest, "-unknown-elf") == 0)
        rest = "-none-elf";
    return arena_format(arena, "%.*s%s", (int)length, triple, rest);
}

const Triple *triple_find(const char *name, Arena *arena)
{
    const char *bare = without_vendor(arena, name);
    for (int i = 0; i < COUNT_OF(synonyms); i++)
        bare = strcmp(synonyms[i].name, bare) == 0 ? synonyms[i].meaning : bare;
    for (int i = 0; i < COUNT_OF(triples); i++)
        if (strcmp(triples[i].name, bare) == 0)
            return &triples[i];
    return NULL;
}

const Triple *triple_choose(const char *name, Diagnostic *diagnostic)
{
    Arena *arena = diagnostic->arena;
    const Triple *triple = triple_find(name, arena);
    if (triple)
        return triple;
    Suggestion suggestion = {.arena = arena, .typed = without_vendor(arena, name)};
    for (int i = 0; i < COUNT_OF(triples); i++)
        suggestion_offer(&suggestion, triples[i].name);
    fail(diagnostic, STATUS_USAGE, "unknown target '%s'%s\nOther systems take C: -o NAME.c", name,
         suggestion_hint(&suggestion));
    return NULL;
}
