/* The back end that writes C source. */
#include "codegen/c/interpreter.h"
#include "codegen/weight_file.h"
#include "driver/console.h"
#include "driver/made_up.h"
#include "driver/stages.h"
#include "support/file.h"

#include <string.h>

/* C is not tied to a triple, so the name of a CPU is enough. */
static bool choose_cpu(Cpu *cpu, const Driver *driver)
{
    const CompileOptions *options = driver->options;
    if (options->cpu && strcmp(options->cpu, "native") == 0)
        return machine_detect_cpu(cpu, options->triple, driver->arena, driver->diagnostic);
    const Cpu *found = NULL;
    if (options->triple) {
        const Triple *triple = triple_choose(options->triple, driver->diagnostic);
        found = triple ? cpu_choose(triple->isa, options->cpu, false, driver->diagnostic) : NULL;
    } else {
        found = dialect_choose_cpu(options->cpu, driver->diagnostic);
    }
    if (found)
        *cpu = *found;
    return found != NULL;
}

bool describe_source(Hardware *hardware, const Driver *driver)
{
    Cpu cpu;
    if (!choose_cpu(&cpu, driver))
        return false;
    hardware->dialect = dialect_of(&cpu);
    hardware->triple = "c99";
    hardware->cpu = hardware->summary = hardware->dialect.cpu;
    LIST_PUSH(driver->arena, &hardware->targets, hardware->dialect.target);
    return true;
}

bool check_source(const Driver *driver, const ImportedModel *model)
{
    return !driver->options->reuses_inputs || signature_is_fixed(model->signature) ||
           fail(driver->diagnostic, STATUS_REFUSED,
                "--reuse-input needs inputs of fixed shapes; give them with --shape or --dim");
}

/* Made-up integers are zeros, in case they are indices. But 8-bit ones are pixels or samples. */
static void fill_bytes(Tensor *tensor, Arena *arena)
{
    if (tensor->type != TYPE_U8 && tensor->type != TYPE_I8)
        return;
    size_t count = tensor_bytes(tensor);
    unsigned char *bytes = arena_allocate(arena, count, 1);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (unsigned char)hash_integer(0, i);
    tensor->elements = bytes;
}

/* The inputs of --selftest, with room for the outputs after them. NULL after a failure. */
static Sample *make_up_samples(const Driver *driver, Signature signature)
{
    int inputs = signature.inputs.count;
    Tensor *tensors = ARENA_ARRAY(driver->arena, Tensor, inputs);
    if (!make_up_inputs(tensors, signature.inputs, &(LabelSizes){.arena = driver->arena},
                        driver->diagnostic))
        return NULL;
    Sample *samples = ARENA_ARRAY(driver->arena, Sample, inputs + signature.outputs.count);
    for (int i = 0; i < inputs; i++) {
        if (!signature.inputs.items[i].form.default_elements)
            fill_bytes(&tensors[i], driver->arena);
        samples[i].elements = tensors[i].elements;
        samples[i].byte_count = (int64_t)tensor_bytes(&tensors[i]);
        for (int axis = 0; axis < tensors[i].shape.rank; axis++)
            samples[i].dims[axis] = tensors[i].shape.dims[axis].constant;
    }
    return samples;
}

static bool compute_expected_outputs(const Driver *driver, const Source *source)
{
    if (source->program->has_recipes)
        return fail(
            driver->diagnostic, STATUS_REFUSED,
            "--selftest takes up to 256 MiB of weights; check this model with `onnxcc verify`");
    console_show_progress(driver->options, "running the self-test");
    const ProgramError *error = interpret_program(source->program, source->samples, driver->arena);
    console_show_progress(driver->options, NULL);
    return !error || fail(driver->diagnostic, STATUS_REFUSED,
                          "--selftest: the model does not run on made-up inputs: %s",
                          source_error_text(driver->arena, error));
}

bool package_source(Artifact *artifact, const Interface *interface)
{
    const Driver *driver = artifact->driver;
    const CompileOptions *options = driver->options;
    Arena *arena = driver->arena;
    Source *source = ARENA_NEW(arena, Source);
    *source = (Source){
        .program = artifact->program,
        .dialect = artifact->lowered.hardware->dialect,
        .prefix = symbol_prefix(options, arena),
        .stem =
            options->output ? path_without_extension(arena, path_name(options->output)) : "model",
        .samples = options->wants_selftest ? make_up_samples(driver, interface->signature) : NULL,
        .command = options->command,
    };
    artifact->source = source;
    if (failed(driver->diagnostic))
        return false;
    /* `inspect` reports a missing bound, and does not refuse the model for it. */
    if (!header_has_run(source->program) && options->purpose == PURPOSE_INSPECT)
        return true;
    if (!source_check(source, driver->diagnostic) ||
        (source->samples && !source->program->target.memory.is_draft &&
         !compute_expected_outputs(driver, source)))
        return false;
    Header header = source_header(source, arena);
    artifact->footprint.workspace_bytes = 0;
    for (int i = 0; i < header.workspaces.count; i++)
        artifact->footprint.workspace_bytes += header.workspaces.items[i].bytes;
    return true;
}

static bool stage_text(const Artifact *artifact, void (*print)(Text *, const Source *),
                       const char *path, Staging *staging)
{
    Diagnostic *diagnostic = artifact->driver->diagnostic;
    Text text = {.arena = artifact->driver->arena};
    print(&text, artifact->source);
    const char *staged = staging_add(staging, path, diagnostic);
    return staged && file_write(staged, text.bytes, text.length, diagnostic);
}

static bool stage_weights(const Artifact *artifact, const char *path, Staging *staging)
{
    Diagnostic *diagnostic = artifact->driver->diagnostic;
    const char *staged = staging_add(staging, path, diagnostic);
    return staged && weight_file_write(staged, artifact->program, artifact->program->weight_bytes,
                                       diagnostic);
}

const char *write_source(const Artifact *artifact, const char *path, Staging *staging)
{
    Arena *arena = artifact->driver->arena;
    const char *stem = path_without_extension(arena, path);
    const char *header = arena_format(arena, "%s.h", stem);
    const char *weights = arena_format(arena, "%s.bin", stem);
    bool has_weights = source_has_weights_file(artifact->source);
    if ((has_weights && !stage_weights(artifact, weights, staging)) ||
        !stage_text(artifact, source_print_header, header, staging) ||
        !stage_text(artifact, source_print, path, staging))
        return NULL;
    return has_weights ? arena_format(arena, "%s, %s", path_name(header), path_name(weights))
                       : path_name(header);
}
