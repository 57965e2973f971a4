/* The way from a Program to machine code: print it, tidy it, add the runtime, and compile it. */
#include "codegen/header.h"
#include "codegen/llvm/library.h"
#include "codegen/llvm/linker.h"
#include "codegen/llvm/printer.h"
#include "runtime/plan.h"
#include "support/folder.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

/*
 * Schedules have already tiled, unrolled, vectorized and hoisted, with the registers in mind.
 * LLVM's own passes for that would take most of the time of a compile, and only add spills.
 * Even instcombine does harm: it takes apart the selects that would become minps and maxps.
 */
static const char PASSES[] = "function(mem2reg,early-cse,simplifycfg)";

static void release_context(void *context)
{
    LLVMContextDispose(context);
}

static void release_builder(void *builder)
{
    LLVMDisposeBuilder(builder);
}

static void release_buffer(void *buffer)
{
    LLVMDisposeMemoryBuffer(buffer);
}

/* By default LLVM ends the process on an error, or goes on as if there had been none. */
static void on_llvm_diagnostic(LLVMDiagnosticInfoRef info, void *unused)
{
    (void)unused;
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        BUG("LLVM: %s", LLVMGetDiagInfoDescription(info));
}

/*
 * A symbol at the start of an empty section, which library.c fills. On x86-64, linkers keep a
 * section that is marked large out of the way, and LLVM reaches it with 64 bits. The byte of .bss
 * ensures that there is such a section for far weights to follow.
 */
static const char *elf_weights(const Module *module, const char *name, bool is_far)
{
    const char *section = is_far ? FAR_WEIGHTS_SECTION : WEIGHTS_SECTION;
    return arena_format(module->arena,
                        ".pushsection %s,\"a%s\"\n.balign %d\n\"%s\":\n%s.popsection\n", section,
                        is_far && module->machine->isa == ISA_X86_64 ? "l" : "",
                        module->program->target.alignment, name, is_far ? ".bss\n.zero 1\n" : "");
}

/* A dump has no file of weights. */
static const char *included_weights(const Module *module, const char *name)
{
    Text text = {.arena = module->arena};
    bool is_apple = machine_is_apple(module->machine);
    text_printf(&text, ".section %s\n.balign %d\n\"%s%s\":\n",
                is_apple ? "__TEXT,__weights" : ".weights,\"dr\"",
                module->program->target.alignment, is_apple ? "_" : "", name);
    if (module->weights_file) {
        text_put(&text, ".incbin \"");
        for (const char *next = module->weights_file; *next; next++)
            text_printf(&text, "\\%03o", (unsigned char)*next);
        text_put(&text, "\"\n");
    }
    text_put(&text, ".byte 0\n.text\n");
    return text_string(&text);
}

static LLVMValueRef declare_weights(const Module *module, Variants variants)
{
    const char *name = arena_format(module->arena, "%s.weights", module->prefix);
    bool is_elf = machine_uses_elf(module->machine);
    bool is_far = is_elf && library_has_far_weights(variants);
    const char *assembly =
        is_elf ? elf_weights(module, name, is_far) : included_weights(module, name);
    LLVMSetModuleInlineAsm2(module->llvm, assembly, strlen(assembly));
    LLVMTypeRef bytes =
        LLVMArrayType2(element_type(module, TYPE_U8), library_weight_bytes(variants));
    LLVMValueRef weights = LLVMAddGlobal(module->llvm, bytes, name);
    LLVMSetGlobalConstant(weights, true);
    if (is_far)
        LLVMSetSection(weights, FAR_WEIGHTS_SECTION);
    LLVMSetVisibility(weights, LLVMHiddenVisibility);
    return weights;
}

static LLVMValueRef declare_profile(const Module *module)
{
    LLVMTypeRef type = LLVMArrayType2(module->i64, module->program->launches.count *
                                                       sizeof(LaunchTime) / sizeof(int64_t));
    LLVMValueRef profile = constant_global(module, LLVMConstNull(type));
    LLVMSetGlobalConstant(profile, false);
    return profile;
}

/* The context owns the LLVM module, and the arena owns the context. */
static void begin_module(Module *module, LLVMTargetMachineRef target_machine)
{
    module->context = LLVMContextCreate();
    arena_defer(module->arena, release_context, module->context);
    LLVMContextSetDiagnosticHandler(module->context, on_llvm_diagnostic, NULL);
    module->builder = LLVMCreateBuilderInContext(module->context);
    arena_defer(module->arena, release_builder, module->builder);

    module->llvm = LLVMModuleCreateWithNameInContext(module->prefix, module->context);
    LLVMSetTarget(module->llvm, module->machine->triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(target_machine);
    LLVMSetModuleDataLayout(module->llvm, layout);
    LLVMDisposeTargetData(layout);

    module->pointer = LLVMPointerTypeInContext(module->context, 0);
    module->i32 = element_type(module, TYPE_I32);
    module->i64 = element_type(module, TYPE_I64);
    module->index = element_type(module, module->program->target.index_type);
    protect_module(module);
}

static Module print_variant(const Module *common, Variants variants, int number)
{
    const Program *program = variants.items[number].program;
    Module module = *common;
    Arena *arena = module.kernels.arena = module.task_ranges.arena = module.arena;
    module.program = program;
    module.machine = &variants.items[number].machine;
    module.scope = variants.count > 1
                       ? arena_format(arena, "%s.%s", module.prefix, module.machine->cpu)
                       : module.prefix;
    module.profile = module.machine->is_profiled ? declare_profile(&module) : NULL;

    for (int i = 0; i < program->kernels.count && !program->target.device; i++)
        print_kernel(&module, program->kernels.items[i]);
    module.segments = ARENA_ARRAY(arena, LLVMValueRef, program->segments.count);
    for (int i = 0; i < program->segments.count; i++)
        module.segments[i] = print_segment(&module, program->segments.items[i]);
    return module;
}

static void print_library(Module *module, Variants variants, bool is_shared)
{
    module->weights = declare_weights(module, variants);
    module->strings = print_strings(module);
    module->metadata = module->machine->has_sessions ? print_metadata(module) : NULL;
    Module *modules = ARENA_ARRAY(module->arena, Module, variants.count);
    for (int i = 0; i < variants.count; i++)
        modules[i] = print_variant(module, variants, i);
    if (header_has_run(module->program))
        print_entry(modules, variants.count);
    if (module->machine->has_sessions)
        print_descriptor(modules, variants.count, is_shared);

    char *message;
    if (LLVMVerifyModule(module->llvm, LLVMReturnStatusAction, &message))
        BUG("the LLVM printer wrote invalid code: %s", message);
    LLVMDisposeMessage(message);
}

static void run_passes(const Module *module, LLVMTargetMachineRef target_machine)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module->llvm, PASSES, target_machine, options);
    if (error)
        BUG("LLVM's passes: %s", LLVMGetErrorMessage(error));
    LLVMDisposePassBuilderOptions(options);
}

static bool compile_shaders(Module *module, Diagnostic *diagnostic)
{
    if (!machine_runtime(module->machine, true))
        return fail(diagnostic, STATUS_USAGE,
                    "--device vulkan needs Linux on x86-64 or AArch64, not %s; -o NAME.spv serves "
                    "any system",
                    module->machine->triple);
    module->shaders = ARENA_ARRAY(module->arena, SpirvModule, module->program->kernels.count);
    return spirv_compile(module->shaders, module->program, module->arena, diagnostic);
}

/* Gives the finished module, and the target machine that compiles it; NULL after a failure. */
static LLVMTargetMachineRef build_module(Module *module, Variants variants, bool is_shared,
                                         Diagnostic *diagnostic)
{
    const Machine *machine = module->machine = &variants.items[0].machine;
    module->program = variants.items[0].program;
    if (module->program->target.device && !compile_shaders(module, diagnostic))
        return NULL;
    if (!machine->has_sessions && !header_has_run(module->program)) {
        fail(diagnostic, STATUS_REFUSED,
             "%s has no sessions, so every size needs a bound there, but %s", machine->triple,
             header_missing_bound(module->arena, module->program));
        return NULL;
    }
    LLVMTargetMachineRef target_machine = machine_to_llvm(machine, module->arena, diagnostic);
    if (!target_machine)
        return NULL;
    begin_module(module, target_machine);
    print_library(module, variants, is_shared);
    run_passes(module, target_machine);
    return target_machine;
}

static Bytes compile_module(const Module *module, LLVMTargetMachineRef target_machine,
                            LLVMCodeGenFileType type)
{
    LLVMMemoryBufferRef buffer;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(target_machine, module->llvm, type, &message, &buffer))
        BUG("LLVM cannot compile the model: %s", message);
    arena_defer(module->arena, release_buffer, buffer);
    return (Bytes){(const unsigned char *)LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

static void export_header_symbol(Library *library, const Module *module)
{
    LLVMValueRef byte =
        constant_global(module, LLVMConstInt(element_type(module, TYPE_U8), 1, false));
    const char *name = library->names.header_symbol;
    LLVMSetValueName2(byte, name, strlen(name));
    LLVMSetLinkage(byte, LLVMExternalLinkage);
    LIST_PUSH(module->arena, &library->exports, name);
}

/* Finds the linker, and writes the weights where they have to pass through LLVM. */
static bool prepare_files(Library *library, Module *module, const char *path,
                          Diagnostic *diagnostic)
{
    const int64_t most_included_bytes = 2000000000; /* Offsets there have 32 bits. */
    const Machine *machine = &library->variants.items[0].machine;
    Arena *arena = module->arena;
    bool is_shared = library->format == NATIVE_SHARED, is_elf = machine_uses_elf(machine);
    if (!is_elf && library_weight_bytes(library->variants) > most_included_bytes)
        return fail(diagnostic, STATUS_REFUSED,
                    "a library for %s holds at most 2 GB of weights; try --weights f16, or split "
                    "the model",
                    machine->triple);
    library->linker = is_shared ? linker_find(machine, arena, diagnostic) : NULL;
    if (failed(diagnostic) || (is_elf && !is_shared))
        return !failed(diagnostic);
    const char *folder = folder_temporary(path_folder(arena, path), arena, diagnostic);
    if (!folder)
        return false;
    library->folder = arena_format(arena, "%s%s", folder[0] == '/' ? "" : "./", folder);
    module->weights_file = is_elf ? NULL : arena_format(arena, "%s/weights", library->folder);
    return is_elf || library_write_weights(library->variants, module->weights_file, diagnostic);
}

bool native_write(const char *path, NativeFormat format, Variants variants, NativeNames names,
                  Arena *arena, Diagnostic *diagnostic)
{
    const Machine *machine = &variants.items[0].machine;
    Library library = {.format = format, .variants = variants, .names = names};
    Module module = {.arena = arena, .prefix = names.prefix};
    if (!prepare_files(&library, &module, path, diagnostic))
        return false;
    LLVMTargetMachineRef target_machine =
        build_module(&module, variants, format == NATIVE_SHARED, diagnostic);
    if (!target_machine)
        return false;
    for (LLVMValueRef f = LLVMGetFirstFunction(module.llvm); f; f = LLVMGetNextFunction(f))
        if (!LLVMIsDeclaration(f) && LLVMGetLinkage(f) == LLVMExternalLinkage)
            LIST_PUSH(arena, &library.exports, arena_string(arena, LLVMGetValueName(f)));
    export_header_symbol(&library, &module);
    /* Each model has its own hidden copy of the runtime, so that any two link into one program. */
    const char *runtime = machine_runtime(machine, module.program->target.device != NULL);
    if (runtime)
        LLVMAppendModuleInlineAsm(module.llvm, runtime, strlen(runtime));
    library.code = compile_module(&module, target_machine, LLVMObjectFile);
    return (machine_uses_elf(machine)   ? library_write
            : machine_is_apple(machine) ? apple_write
                                        : windows_write)(&library, path, arena, diagnostic);
}

bool native_dump(Text *text, NativeStage stage, Variants variants, const char *prefix, Arena *arena,
                 Diagnostic *diagnostic)
{
    Module module = {.arena = arena, .prefix = prefix};
    LLVMTargetMachineRef target_machine = build_module(&module, variants, false, diagnostic);
    if (!target_machine)
        return false;
    if (stage == NATIVE_ASSEMBLY) {
        Bytes assembly = compile_module(&module, target_machine, LLVMAssemblyFile);
        text_append(text, (const char *)assembly.data, assembly.size);
    } else {
        char *printed = LLVMPrintModuleToString(module.llvm);
        text_put(text, printed);
        LLVMDisposeMessage(printed);
    }
    return true;
}
