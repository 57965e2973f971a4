#include "cli/device.h"

#include "support/file.h"
#include "support/suggest.h"

#include <string.h>

static const Device devices[] = {
    {"vulkan", &vulkan_target, ".so, .a, .o or .spv"},
    {"webgpu", &webgpu_target, ".wasm"},
};

const Device *device_named(const char *name)
{
    for (int i = 0; name && i < COUNT_OF(devices); i++)
        if (strcmp(devices[i].name, name) == 0)
            return &devices[i];
    return NULL;
}

bool parse_device(void *device, const char *value, Diagnostic *diagnostic)
{
    const Device *found = *(const Device **)device = device_named(value);
    Suggestion suggestion = {.arena = diagnostic->arena, .typed = value};
    for (int i = 0; i < COUNT_OF(devices); i++)
        suggestion_offer(&suggestion, devices[i].name);
    return found ||
           fail(diagnostic, STATUS_USAGE, "unknown device%s", suggestion_hint(&suggestion));
}

const Device *device_wanted(const Options *options)
{
    return options->device ? options->device : device_named(options->engine);
}

static bool has_extension(const Device *device, const char *output)
{
    const char *extension = path_extension(output);
    for (const char *next = strchr(device->outputs, '.'); next; next = strchr(next + 1, '.'))
        if (strlen(extension) == strcspn(next, ", ") && strstr(next, extension) == next)
            return true;
    return false;
}

bool device_check_options(const Options *options, Diagnostic *diagnostic)
{
    const Device *device = device_wanted(options);
    if (!device)
        return true;
    if (options->engine && strcmp(options->engine, device->name) != 0)
        return fail(diagnostic, STATUS_USAGE, "--device %s does not run --on %s; use --on %s",
                    device->name, options->engine, device->name);
    if (options->output && !has_extension(device, options->output))
        return fail(diagnostic, STATUS_USAGE, "--device %s does not go with -o %s; it needs a %s",
                    device->name, options->output, device->outputs);
    if (options->max_ram)
        return fail(diagnostic, STATUS_USAGE, "--max-ram is not for a GPU");
    return true;
}
