#include "cli/cpus.h"

#include "cli/device.h"
#include "cli/dump.h"
#include "cli/source.h"

#include <string.h>

bool cpus_check_options(const Options *options, Diagnostic *diagnostic)
{
    const char *single = source_is_wanted(options)            ? "generated C"
                         : device_wanted(options)             ? "a library for a GPU"
                         : options->wants_profile             ? "--profile"
                         : options->command == COMMAND_VERIFY ? "verify"
                                                              : NULL;
    return !single || !options->cpu || !strchr(options->cpu, ',') ||
           fail(diagnostic, STATUS_USAGE, "--cpu %s: %s takes one CPU", options->cpu, single);
}

const char *cpus_native_option(const Options *options)
{
    return options->triple            ? "--target"
           : options->cpu             ? "--cpu"
           : dump_is(options, "llvm") ? "--dump llvm"
           : dump_is(options, "asm")  ? "--dump asm"
                                      : NULL;
}

static bool add_cpu(Model *model, const char *name)
{
    const Options *options = model->options;
    Variants *variants = &model->variants;
    Variant added = {0};
    if (!machine_describe(&added.machine, options->triple, name, model->arena, model->diagnostic))
        return false;
    if (variants->count && !added.machine.has_sessions)
        return fail(model->diagnostic, STATUS_USAGE,
                    "--cpu %s: only Linux on x86-64 or AArch64 can choose among CPUs",
                    options->cpu);
    LIST_PUSH(model->arena, variants, added);
    /* It moves forward past each CPU that is less capable. */
    for (int i = variants->count - 1; i > 0; i--) {
        Variant before = variants->items[i - 1];
        int order = machine_compare(&added.machine, &before.machine);
        if (order == 0)
            return fail(model->diagnostic, STATUS_USAGE,
                        "--cpu: %s and %s have the same features, so name only one of them",
                        before.machine.cpu, added.machine.cpu);
        if (order < 0)
            break;
        variants->items[i - 1] = added;
        variants->items[i] = before;
    }
    return true;
}

bool cpus_describe(Model *model)
{
    if (!model->options->cpu)
        return add_cpu(model, NULL);
    Strings names = split_at_commas(model->arena, model->options->cpu);
    for (int i = 0; i < names.count && !failed(model->diagnostic); i++)
        add_cpu(model, names.items[i]);
    return !failed(model->diagnostic);
}
