#include "driver/options.h"

#include "codegen/wasm/wasm.h"
#include "driver/dump.h"
#include "driver/stages.h"
#include "support/file.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static bool refuse_for_back_end(const Driver *driver, const char *option)
{
    return fail(driver->diagnostic, STATUS_USAGE, "%s is not for %s", option,
                driver->back_end->title);
}

static bool check_max_ram(const Driver *driver)
{
    if (!driver->options->max_ram || !driver->back_end->gpu)
        return true;
    return driver->back_end->name
               ? fail(driver->diagnostic, STATUS_USAGE, "--max-ram is not for a GPU")
               : refuse_for_back_end(driver, "--max-ram");
}

static bool check_cpus(const Driver *driver)
{
    const CompileOptions *options = driver->options;
    const BackEnd *back_end = driver->back_end;
    if (!(back_end->takes & TAKES_CPU) && (options->triple || options->cpu))
        return refuse_for_back_end(driver, options->triple ? "--target" : "--cpu");
    const char *needs_one = !(back_end->takes & TAKES_SEVERAL_CPUS) ? back_end->title
                            : options->wants_profile                ? "--profile"
                            : options->purpose == PURPOSE_VERIFY    ? "verify"
                                                                    : NULL;
    return !needs_one || !options->cpu || !strchr(options->cpu, ',') ||
           fail(driver->diagnostic, STATUS_USAGE, "--cpu %s: %s takes one CPU", options->cpu,
                needs_one);
}

static bool check_firmware_options(const Driver *driver)
{
    const CompileOptions *options = driver->options;
    const char *given = options->wants_selftest  ? "--selftest"
                        : options->banks.count   ? "--ram"
                        : options->reuses_inputs ? "--reuse-input"
                                                 : NULL;
    return !given || driver->back_end->takes & TAKES_FIRMWARE_OPTIONS ||
           fail(driver->diagnostic, STATUS_USAGE, "%s is only for generated C; use %s", given,
                options->purpose == PURPOSE_WRITE ? "-o NAME.c" : "--on c");
}

static bool check_bundle_options(const Driver *driver)
{
    const CompileOptions *options = driver->options;
    if (!(driver->back_end->takes & TAKES_BUNDLE_OPTIONS) &&
        (options->has_demo || options->most_file_bytes))
        return fail(driver->diagnostic, STATUS_USAGE,
                    "%s is only for WebAssembly, as with -o NAME.wasm",
                    options->has_demo ? "--demo" : "--split-weights");
    return !options->most_file_bytes || options->most_file_bytes >= LEAST_FILE_BYTES ||
           fail(driver->diagnostic, STATUS_USAGE,
                "--split-weights: expected at least 1K; for mebibytes, write 25M");
}

/* A misspelled triple or CPU shows only when the hardware is described. */
static bool check_hardware(const Driver *driver)
{
    return !(driver->options->triple || driver->options->cpu) || driver_describe_hardware(driver);
}

bool check_options(const Driver *driver)
{
    return check_max_ram(driver) && check_cpus(driver) && check_firmware_options(driver) &&
           dump_check_stage(driver) && check_bundle_options(driver) && check_hardware(driver);
}

const char *prefix_from(Arena *arena, const char *name)
{
    /* The runtime's own symbols and macros start with "onnxcc". */
    bool can_lead = isalpha((unsigned char)*name) && strcasecmp(name, "onnxcc") != 0;
    Text text = {.arena = arena};
    text_put(&text, can_lead ? "" : *name ? "model_" : "model");
    for (; *name; name++)
        text_append(&text, isalnum((unsigned char)*name) ? name : "_", 1);
    return text_string(&text);
}

const char *symbol_prefix(const CompileOptions *options, Arena *arena)
{
    if (options->prefix)
        return options->prefix;
    const char *name = options->output ? path_name(options->output) : "";
    return prefix_from(arena, path_without_extension(arena, name));
}
