/* From a triple and a CPU of codegen/cpus.h, or from this machine, to what LLVM needs of them. */
#include "codegen/llvm/machine.h"

#include "runtime/cpu.h"
#include "runtime/embedded.h"
#include "support/integers.h"

#include <llvm-c/Core.h>
#include <llvm-c/Support.h>
#include <string.h>
#include <unistd.h>

static const Architecture ARCHITECTURES[] = {
    [ISA_X86_64] = {"", PROTECTION_CET, .picks_features = true},
    [ISA_AARCH64] = {"+neon", PROTECTION_BTI, .picks_features = true},
    [ISA_I686] = {"", PROTECTION_CET},
    [ISA_ARMV7] = {"+vfp3d16,-neon"},
    [ISA_THUMBV6M] = {""},
    [ISA_THUMBV7M] = {""},
    [ISA_THUMBV7EM] = {""},
    [ISA_THUMBV8M] = {""},
    [ISA_RISCV32] = {"+m,+c"},
    [ISA_RISCV64] = {"+m,+a,+f,+d,+c"},
    [ISA_POWERPC64LE] = {""},
};

static const struct {
    Isa isa;
    System system; /* SYSTEM_GLIBC stands for musl too. */
    const char *on_cpu, *on_vulkan;
} RUNTIMES[] = {
    {ISA_X86_64, SYSTEM_GLIBC, embedded_x86_64_linux_s, embedded_x86_64_vulkan_s},
    {ISA_AARCH64, SYSTEM_GLIBC, embedded_aarch64_linux_s, embedded_aarch64_vulkan_s},
    {ISA_AARCH64, SYSTEM_ANDROID, embedded_aarch64_android_s},
    {ISA_X86_64, SYSTEM_MACOS, embedded_x86_64_macos_s},
    {ISA_AARCH64, SYSTEM_MACOS, embedded_aarch64_macos_s},
    {ISA_AARCH64, SYSTEM_IOS, embedded_aarch64_ios_s},
    {ISA_X86_64, SYSTEM_WINDOWS, embedded_x86_64_windows_s},
};

const char *machine_runtime(const Machine *machine, bool is_for_vulkan)
{
    System system = machine->system == SYSTEM_MUSL ? SYSTEM_GLIBC : machine->system;
    for (int i = 0; i < COUNT_OF(RUNTIMES); i++)
        if (RUNTIMES[i].isa == machine->isa && RUNTIMES[i].system == system)
            return is_for_vulkan ? RUNTIMES[i].on_vulkan : RUNTIMES[i].on_cpu;
    return NULL;
}

bool machine_is_apple(const Machine *machine)
{
    return machine->system == SYSTEM_MACOS || machine->system == SYSTEM_IOS;
}

bool machine_uses_elf(const Machine *machine)
{
    return !machine_is_apple(machine) && machine->system != SYSTEM_WINDOWS;
}

Protection machine_protection(const Machine *machine)
{
    return machine_uses_elf(machine) ? machine->architecture->protection : PROTECTION_NONE;
}

/* Moves one of LLVM's strings into the arena. */
static const char *keep_message(Arena *arena, char *message)
{
    const char *kept = arena_string(arena, message);
    LLVMDisposeMessage(message);
    return kept;
}

static const char *host_triple(Arena *arena)
{
    return keep_message(arena, LLVMGetDefaultTargetTriple());
}

static bool is_host(const Triple *triple, Arena *arena)
{
    return triple == triple_find(host_triple(arena), arena);
}

static const char *normalized_name(const Triple *triple, Arena *arena)
{
    return keep_message(
        arena, LLVMNormalizeTargetTriple(triple->llvm_name ? triple->llvm_name : triple->name));
}

static CpuFeature byte_dot_feature(int x86_level)
{
    return x86_level == 4 ? FEATURE_AVX512VNNI : x86_level ? FEATURE_AVXVNNI : FEATURE_DOTPROD;
}

static FeatureSet host_features(Arena *arena)
{
    const char *listed = arena_format(arena, "%s,", keep_message(arena, LLVMGetHostCPUFeatures()));
    FeatureSet present = 0;
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        if (strstr(listed, arena_format(arena, "+%s,", cpu_feature_name((CpuFeature)feature))))
            present |= 1U << feature;
    return present;
}

static int x86_level_of(FeatureSet present)
{
    int level = 4;
    while (cpu_features_of_level(level) & ~present)
        level--;
    return level;
}

/* A virtual machine may hide features or caches, so what the host reports overrides the CPU
 * table. */
static Cpu host_cpu(Isa isa, Arena *arena)
{
    const char *name = keep_message(arena, LLVMGetHostCPUName());
    const Cpu *listed = cpu_find(isa, name);
    Cpu cpu = *(listed ? listed : cpu_baseline(isa));
    cpu.name = name;
    FeatureSet present = host_features(arena);
    if (cpu.x86_level)
        cpu.x86_level = x86_level_of(present);
    cpu.has_byte_dot =
        present >> byte_dot_feature(cpu.x86_level) & 1 && (!cpu.x86_level || cpu.x86_level >= 3);
#ifdef _SC_LEVEL2_CACHE_SIZE
    long l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE), l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (l1 >= KIB && l2 > l1) {
        cpu.l1_kib = (int)(l1 / KIB);
        cpu.l2_kib = (int)(l2 / KIB);
    }
#endif
    return cpu;
}

bool machine_detect_cpu(Cpu *cpu, const char *triple_name, Arena *arena, Diagnostic *diagnostic)
{
    const Triple *triple =
        triple_choose(triple_name ? triple_name : host_triple(arena), diagnostic);
    if (!triple)
        return false;
    if (!is_host(triple, arena))
        return fail(diagnostic, STATUS_USAGE, "--cpu native is this machine, which is not %s",
                    normalized_name(triple, arena));
    *cpu = host_cpu(triple->isa, arena);
    return true;
}

bool machine_describe(Machine *machine, const char *triple_name, const char *cpu_name, Arena *arena,
                      Diagnostic *diagnostic)
{
    const Triple *triple =
        triple_choose(triple_name ? triple_name : host_triple(arena), diagnostic);
    if (!triple)
        return false;
    Cpu detected = {0};
    const Cpu *cpu = &detected;
    if (cpu_name ? strcmp(cpu_name, "native") == 0 : !triple_name)
        machine_detect_cpu(&detected, triple_name, arena, diagnostic);
    else
        cpu = cpu_choose(triple->isa, cpu_name ? cpu_name : triple->oldest_cpu,
                         is_host(triple, arena), diagnostic);
    if (failed(diagnostic))
        return false;

    machine->triple = normalized_name(triple, arena);
    machine->cpu = cpu->name;
    machine->isa = triple->isa;
    machine->system = triple->system;
    machine->architecture = &ARCHITECTURES[triple->isa];
    machine->is_host = is_host(triple, arena);
    machine->has_sessions = machine_runtime(machine, false) != NULL;
    machine->x86_level = cpu->x86_level;
    machine->target = cpu_target(cpu);
    machine->target.has_threads = machine->has_sessions;
    return true;
}

static bool has_byte_dot(const Machine *machine)
{
    return machine->target.dot_types & (1U << TYPE_I8 | 1U << TYPE_U8);
}

int machine_compare(const Machine *first, const Machine *second)
{
    return 2 * (first->x86_level - second->x86_level) + has_byte_dot(first) - has_byte_dot(second);
}

FeatureSet machine_needs(const Machine *machine, const Program *program)
{
    bool uses_bytes = program->uses_dots && has_byte_dot(machine);
    return cpu_features_of_level(machine->x86_level) | (FeatureSet)uses_bytes
                                                           << byte_dot_feature(machine->x86_level);
}

const char *machine_features(const Machine *machine, const Program *program, Arena *arena)
{
    Text text = {.arena = arena};
    text_put(&text, machine->architecture->features);
    FeatureSet features = machine_needs(machine, program);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        if (features >> feature & 1)
            text_printf(&text, "%s+%s", text.length ? "," : "",
                        cpu_feature_name((CpuFeature)feature));
    if (features >> FEATURE_AVX512F & 1)
        text_put(&text, ",+evex512");
    return text_string(&text);
}

static void release_target_machine(void *target_machine)
{
    LLVMDisposeTargetMachine(target_machine);
}

LLVMTargetMachineRef machine_to_llvm(const Machine *machine, Arena *arena, Diagnostic *diagnostic)
{
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
    LLVMInitializeAllAsmParsers();
    /* On AArch64, LLVM's scheduler would move loads so early that a full tile spills. */
    bool keeps_order = machine->isa == ISA_AARCH64;
    const char *options[] = {"onnxcc", keeps_order ? "-enable-misched=0" : "-enable-misched=1"};
    LLVMParseCommandLineOptions(COUNT_OF(options), options, "");

    LLVMTargetRef target;
    char *message;
    if (LLVMGetTargetFromTriple(machine->triple, &target, &message)) {
        fail(diagnostic, STATUS_MISSING, "this machine's LLVM cannot compile for %s: %s",
             machine->triple, keep_message(arena, message));
        return NULL;
    }
    const Architecture *architecture = machine->architecture;
    const char *cpu =
        architecture->picks_features ? cpu_baseline(machine->isa)->name : machine->cpu;
    LLVMTargetMachineRef target_machine =
        LLVMCreateTargetMachine(target, machine->triple, cpu, architecture->features,
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
    arena_defer(arena, release_target_machine, target_machine);
    return target_machine;
}
