/* The back ends that write a library through LLVM: for one or several CPUs, or for Vulkan. */
#include "driver/budget.h"
#include "driver/console.h"
#include "driver/stages.h"
#include "support/file.h"
#include "support/integers.h"

#include <string.h>

/* Keeps the machines in order, the most capable first. A NULL `cpu` is the default one. */
static bool add_machine(Hardware *hardware, const Driver *driver, const char *cpu)
{
    const CompileOptions *options = driver->options;
    Machine added = {.is_profiled = options->wants_profile};
    if (!machine_describe(&added, options->triple, cpu, driver->arena, driver->diagnostic))
        return false;
    if (hardware->machines.count && !added.has_sessions)
        return fail(driver->diagnostic, STATUS_USAGE,
                    "--cpu %s: only a target with sessions can choose among CPUs", options->cpu);
    LIST_PUSH(driver->arena, &hardware->machines, added);
    Machine *machines = hardware->machines.items;
    for (int i = hardware->machines.count - 1; i > 0; i--) {
        int order = machine_compare(&added, &machines[i - 1]);
        if (order == 0)
            return fail(driver->diagnostic, STATUS_USAGE,
                        "--cpu: %s and %s have the same features, so name only one of them",
                        machines[i - 1].cpu, added.cpu);
        if (order < 0)
            break;
        machines[i] = machines[i - 1];
        machines[i - 1] = added;
    }
    return true;
}

/* Each system has its own kinds of file. */
static bool check_suffix(const Driver *driver, const Machine *machine)
{
    const char *output = driver->options->output, *suffix = output ? path_extension(output) : "";
    const char *allowed = machine->system == SYSTEM_WINDOWS ? ".dll"
                          : machine->system == SYSTEM_MACOS ? ".dylib, .a or .o"
                          : machine->system == SYSTEM_IOS   ? ".a or .o"
                                                            : ".so, .a or .o";
    if (strstr(allowed, suffix))
        return true;
    const char *hint = strcmp(suffix, ".dll") == 0     ? ", or give --target x86_64-windows"
                       : strcmp(suffix, ".dylib") == 0 ? ", or give --target aarch64-apple-macos"
                                                       : "";
    return fail(driver->diagnostic, STATUS_USAGE, "-o %s: for %s the name must end with %s%s",
                output, machine->triple, allowed, hint);
}

/* `cpus` is as in --cpu, and may be NULL. */
static bool describe_cpus(Hardware *hardware, const Driver *driver, const char *cpus)
{
    Strings names = cpus ? split_at_commas(driver->arena, cpus) : (Strings){&cpus, 1};
    for (int i = 0; i < names.count; i++)
        if (!add_machine(hardware, driver, names.items[i]))
            return false;
    Text summary = {.arena = driver->arena};
    for (int i = 0; i < hardware->machines.count; i++) {
        const Machine *machine = &hardware->machines.items[i];
        LIST_PUSH(driver->arena, &hardware->targets, machine->target);
        text_printf(&summary, "%s%s", i ? " or " : "", machine->cpu);
    }
    hardware->triple = hardware->machines.items[0].triple;
    hardware->cpu = hardware->machines.items[0].cpu;
    hardware->summary = text_string(&summary);
    return check_suffix(driver, &hardware->machines.items[0]);
}

bool describe_native(Hardware *hardware, const Driver *driver)
{
    return describe_cpus(hardware, driver, driver->options->cpu);
}

/* The CPU only computes sizes for the GPU, so by default the library runs on any CPU. */
bool describe_vulkan(Hardware *hardware, const Driver *driver)
{
    if (!describe_cpus(hardware, driver, driver->options->cpu ? driver->options->cpu : "generic"))
        return false;
    hardware->targets.items[0].device = driver->back_end->gpu;
    hardware->summary = driver->back_end->name;
    return true;
}

/* Each CPU's program extends the library's block of weights, and its workspace must do for each. */
bool package_native(Artifact *artifact, const Interface *interface)
{
    (void)interface;
    Footprint *total = &artifact->footprint;
    for (int i = 1; i < artifact->lowered.programs.count; i++) {
        Footprint other = footprint_of(artifact->lowered.programs.items[i]);
        total->weight_bytes = other.weight_bytes;
        total->workspace_bytes = larger(total->workspace_bytes, other.workspace_bytes);
    }
    return true;
}

static Variants variants_of(const Lowered *lowered, Arena *arena)
{
    Variants variants = {0};
    for (int i = 0; i < lowered->programs.count; i++)
        LIST_PUSH(arena, &variants,
                  (Variant){lowered->hardware->machines.items[i], lowered->programs.items[i]});
    return variants;
}

void print_llvm_ir(Text *text, const Driver *driver, const Lowered *lowered)
{
    native_dump(text, NATIVE_LLVM_IR, variants_of(lowered, driver->arena),
                symbol_prefix(driver->options, driver->arena), driver->arena, driver->diagnostic);
}

void print_assembly(Text *text, const Driver *driver, const Lowered *lowered)
{
    native_dump(text, NATIVE_ASSEMBLY, variants_of(lowered, driver->arena),
                symbol_prefix(driver->options, driver->arena), driver->arena, driver->diagnostic);
}

/*
 * A linker takes two libraries with one SONAME for the same. So a file that is not named after its
 * model gets none: a/model.so and b/model.so may be two models, told apart by --name.
 */
static const char *soname_of(const char *path, const char *given_prefix)
{
    const char *name = path_name(path);
    if (!given_prefix || strstr(name, given_prefix) == name)
        return name;
    return strstr(name, "lib") == name && strstr(name + 3, given_prefix) == name + 3 ? name : NULL;
}

static bool write_library(const Artifact *artifact, const Header *header, const char *path,
                          const char *import_library)
{
    const Driver *driver = artifact->driver;
    const char *suffix = path_extension(path);
    NativeFormat format = strcmp(suffix, ".a") == 0   ? NATIVE_ARCHIVE
                          : strcmp(suffix, ".o") == 0 ? NATIVE_OBJECT
                                                      : NATIVE_SHARED;
    console_show_progress(driver->options, "generating code");
    NativeNames names = {header->prefix, soname_of(path, driver->options->prefix),
                         header_symbol(header, driver->arena), import_library};
    bool is_written = native_write(path, format, variants_of(&artifact->lowered, driver->arena),
                                   names, driver->arena, driver->diagnostic);
    console_show_progress(driver->options, NULL);
    return is_written;
}

const char *write_native(const Artifact *artifact, const char *path, Staging *staging)
{
    Arena *arena = artifact->driver->arena;
    Diagnostic *diagnostic = artifact->driver->diagnostic;
    const char *header_path = arena_format(arena, "%s.h", path_without_extension(arena, path));
    const char *staged_header = staging_add(staging, header_path, diagnostic);
    const char *staged_library = staging_add(staging, path, diagnostic);
    bool is_dll = artifact->lowered.hardware->machines.items[0].system == SYSTEM_WINDOWS;
    const char *import_path = arena_format(arena, "%s.lib", path_without_extension(arena, path));
    const char *staged_import = is_dll ? staging_add(staging, import_path, diagnostic) : NULL;

    Header header =
        header_describe(artifact->program, symbol_prefix(artifact->driver->options, arena), arena);
    header.workspaces.items[0].bytes = artifact->footprint.workspace_bytes;
    header.is_for_dll = is_dll;
    Text text = {.arena = arena};
    header_print(&text, header, artifact->lowered.hardware->machines.items[0].has_sessions);
    bool is_written = !failed(diagnostic) &&
                      file_write(staged_header, text.bytes, text.length, diagnostic) &&
                      write_library(artifact, &header, staged_library, staged_import);
    return !is_written ? NULL
           : is_dll ? arena_format(arena, "%s, %s", path_name(header_path), path_name(import_path))
                    : path_name(header_path);
}
