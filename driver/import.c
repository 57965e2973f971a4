/* The first stage: from the ONNX file to tensor IR. */
#include "driver/console.h"
#include "driver/driver.h"
#include "driver/states.h"
#include "ir/tensor/verify.h"

#include <string.h>

void driver_free_graph(ImportedModel *model)
{
    arena_destroy(model->graph_arena);
    model->graph_arena = NULL;
    model->imported.graph = NULL;
}

static void release_graph(void *model)
{
    driver_free_graph(model);
}

static const char **copy_strings(Arena *arena, const char *const *strings, int count)
{
    const char **copies = ARENA_ARRAY(arena, const char *, count);
    for (int i = 0; i < count; i++)
        copies[i] = arena_string(arena, strings[i]);
    return copies;
}

/* Copies the facts about the file out of the graph's arena, which they must outlast. */
static void move_facts(Imported *imported, Arena *arena)
{
    imported->producer = arena_string(arena, imported->producer ? imported->producer : "");
    imported->files.items = copy_strings(arena, imported->files.items, imported->files.count);
    imported->files.capacity = imported->files.count;
    imported->node_operators.items =
        copy_strings(arena, imported->node_operators.items, imported->node_operators.count);
    imported->node_operators.capacity = imported->node_operators.count;
}

static bool quantize_all_ports(Graph **link)
{
    for (Graph *g = *link; g; g = g->fallback, link = &(*link)->fallback)
        if (!(*link = quantize_ports(g)))
            return false;
    return true;
}

static bool read_graph(ImportedModel *model, const Driver *driver, NamedTensors samples,
                       StateOptions states)
{
    Arena *arena = model->graph_arena;
    ImportOptions wanted = driver->options->import;
    wanted.wants_listing = driver->options->purpose == PURPOSE_VERIFY;
    for (int i = 0; i < samples.count; i++)
        LIST_PUSH(arena, &wanted.samples, samples.items[i]);
    for (int i = 0; i < states.dims.count; i++)
        LIST_PUSH(arena, &wanted.dims, states.dims.items[i]);
    wanted.states = states.inputs;
    return import_model(&model->imported, driver->options->model, &wanted, arena,
                        driver->diagnostic) &&
           (!wanted.has_quantized_io || quantize_all_ports(&model->imported.graph));
}

static ImportedModel *import_once(const Driver *driver, NamedTensors samples, StateOptions states)
{
    ImportedModel *model = ARENA_NEW(driver->arena, ImportedModel);
    model->graph_arena = arena_create();
    arena_defer(driver->arena, release_graph, model);

    console_show_progress(driver->options, "reading");
    bool is_read = read_graph(model, driver, samples, states);
    console_show_progress(driver->options, NULL);
    if (!is_read) {
        driver_free_graph(model);
        return NULL;
    }
    graph_verify(model->imported.graph);
    move_facts(&model->imported, driver->arena);
    model->signature = signature_of_graph(model->imported.graph, driver->arena);
    return model;
}

/* The samples in the order of the graph's inputs, or NULL unless each input has one that fits. */
static const Tensor *samples_for(const Graph *g, NamedTensors samples, Arena *arena)
{
    Tensor *inputs = ARENA_ARRAY(arena, Tensor, g->inputs.count + 1);
    for (int i = 0; i < g->inputs.count; i++) {
        const Port *port = &g->inputs.items[i];
        const NamedTensor *sample = samples.items, *end = sample + samples.count;
        while (sample < end &&
               (sample->name ? strcmp(sample->name, port->name) != 0 : sample->position != i))
            sample++;
        if (sample == end || sample->tensor.type != port_type(port) ||
            sample->tensor.shape.rank != port->value->shape.rank)
            return NULL;
        inputs[i] = sample->tensor;
    }
    return inputs;
}

/*
 * The model has failed on the fixed shapes of these samples, at some inner tensor. With its shapes
 * open it can say which input is at fault, so that message is taken if there is one.
 */
static void blame_samples(const Driver *driver, NamedTensors samples)
{
    Diagnostic original = *driver->diagnostic;
    forget_failure(driver->diagnostic);
    const ImportedModel *open = import_once(driver, (NamedTensors){0}, (StateOptions){0});
    const Tensor *inputs = open ? samples_for(open->imported.graph, samples, driver->arena) : NULL;
    if (!inputs || evaluate_first_checks(open->imported.graph, inputs))
        *driver->diagnostic = original;
}

ImportedModel *driver_import(const Driver *driver, NamedTensors samples)
{
    ImportedModel *model = import_once(driver, samples, (StateOptions){0});
    if (!model && samples.count && driver->diagnostic->status == STATUS_REFUSED)
        blame_samples(driver, samples);
    if (!model)
        return NULL;
    /* Only the graph can tell which sizes its states must have, and those change the import. */
    StateOptions states = states_options(driver, model);
    if (failed(driver->diagnostic))
        return NULL;
    if (!states.dims.count && !(states.inputs.count && model->imported.graph->fallback))
        return model;
    driver_free_graph(model);
    return import_once(driver, samples, states);
}
