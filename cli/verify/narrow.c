/*
 * Reduces a fault to a small test case. It compiles excerpts (subgraphs) of the model, with the
 * evaluator's values as their inputs, until one shows the fault.
 */
#include "cli/model/outputs.h"
#include "cli/verify/checks.h"
#include "frontend/excerpt.h"
#include "ir/tensor/tensor.h"
#include "support/escape.h"
#include "support/file.h"
#include "support/folder.h"

#include <limits.h>
#include <stdlib.h>

typedef struct Search {
    Subject *subject;
    const Listing *listing;
    Result *result;
    const BackEnd *twin;
    Arena *arena;

    Difference difference; /* Of the latest excerpt that showed the fault */
} Search;

/* The evaluator's tensors for these ports, or NULL after a failure. */
static Tensor *tensors_of(const Search *search, Ports ports)
{
    Subject *subject = search->subject;
    const Imported *imported = &subject->model->onnx->imported;
    Values values = {0};
    for (int i = 0; i < ports.count; i++) {
        Value v =
            graph_follow(imported->graph, listing_graph(search->listing), ports.items[i].value);
        if (!v)
            return NULL;
        Type declared = declared_type(ports.items[i].value->type);
        LIST_PUSH(search->arena, &values, t_cast(imported->graph, v, declared));
    }
    if (!keep_values(subject, imported->graph, values, &subject->values))
        return NULL;
    Tensor *tensors = ARENA_ARRAY(search->arena, Tensor, ports.count + 1);
    for (int i = 0; i < ports.count; i++)
        tensors[i] = *(const Tensor *)map_get(&subject->values, values.items[i]);
    return tensors;
}

static bool write_model(const Search *search, const Excerpt *excerpt, const char *path,
                        Arena *arena)
{
    Text bytes = {.arena = arena};
    const Tensor *constants = tensors_of(search, excerpt->constants);
    if (constants)
        excerpt_write(&bytes, search->listing, excerpt, constants);
    return constants &&
           file_write(path, bytes.bytes, bytes.length, search->subject->model->diagnostic);
}

/*
 * With --dynamic, generated C needs a bound on each dimension, and the user's --dim flags do not
 * name those of an excerpt.
 */
static void bound_sizes(Options *options, const Excerpt *excerpt, const Tensor *inputs)
{
    Table seen = {.arena = options->arena};
    for (int i = 0; options->is_dynamic && i < excerpt->inputs.count; i++) {
        Shape shape = excerpt->inputs.items[i].value->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            const char *label = dim_string(options->arena, shape.dims[axis]);
            int64_t most = dim_range(shape.dims[axis]).max,
                    size = inputs[i].shape.dims[axis].constant;
            if (dim_is_constant(shape.dims[axis]) || most >= DIM_LIMIT || names_get(&seen, label))
                continue;
            names_put(&seen, label, label);
            LIST_PUSH(options->arena, &options->compile.import.dims,
                      (DimOption){label, {{0, most > size ? most : size}, 1}});
        }
    }
}

static Options options_for(const Search *search, const Excerpt *excerpt, const Tensor *inputs,
                           Arena *arena)
{
    Options options = *search->subject->model->options;
    options.arena = arena;
    options.compile.import = (ImportOptions){0};
    options.bindings.count = 0;
    bound_sizes(&options, excerpt, inputs);
    return options;
}

static bool open_excerpt(const Search *search, const Excerpt *excerpt, Subject *part, Arena *arena)
{
    Diagnostic *diagnostic = search->subject->model->diagnostic;
    const Tensor *inputs = tensors_of(search, excerpt->inputs);
    const char *folder = inputs ? folder_temporary(NULL, arena, diagnostic) : NULL;
    if (!folder)
        return false;
    Options options = options_for(search, excerpt, inputs, arena);
    options.compile.model = arena_format(arena, "%s/model.onnx", folder);
    Model *model = model_create(ARENA_COPY(arena, Options, &options, 1), arena, diagnostic);
    NamedTensors samples = {0};
    for (int i = 0; i < excerpt->inputs.count && !options.is_dynamic; i++)
        LIST_PUSH(arena, &samples, (NamedTensor){excerpt->inputs.items[i].name, i, inputs[i]});
    return model && write_model(search, excerpt, options.compile.model, arena) &&
           model_open(model, samples) && subject_begin(part, model, inputs);
}

static bool part_shows_fault(const Search *search, Subject *part, Difference *difference)
{
    const Result *result = search->result;
    Outcome outcome = {0}, other;
    const Tensor *outputs = NULL;
    if (!result->back_end)
        outputs = peer_run(part);
    else if (subject_run(part, result->back_end, &outcome))
        outputs = outcome.outputs;
    if (!outputs || result->verdict == VERDICT_FAILED)
        return outcome.has_failed_running && result->verdict == VERDICT_FAILED;
    if (search->twin) {
        if (subject_run(part, search->twin, &other))
            *difference = subject_compare(part, outputs, other.outputs, SAME_BITS);
        return difference->count > 0;
    }
    *difference = find_unexplained(part, result->back_end, outputs);
    return difference->count > 0;
}

/* An excerpt that cannot run, for some reason of its own, counts as showing no fault. */
static bool shows_fault(Search *search, const Excerpt *excerpt)
{
    Arena *arena = arena_create();
    Subject part;
    Difference difference = {0};
    bool shows = excerpt->outputs.count && open_excerpt(search, excerpt, &part, arena) &&
                 part_shows_fault(search, &part, &difference);
    if (shows) {
        search->difference = difference;
        search->difference.name = excerpt->outputs.items[difference.number].name;
    }
    subject_take_failure(search->subject);
    arena_destroy(arena);
    return shows;
}

/* Bisects over prefixes of the model, for the first node whose addition shows the fault. */
static int bisect(Search *search)
{
    int agreeing = 0, differing = listing_count(search->listing);
    while (differing - agreeing > 1) {
        int middle = (agreeing + differing) / 2;
        Excerpt excerpt = excerpt_before(search->listing, middle, search->arena);
        if (shows_fault(search, &excerpt))
            differing = middle;
        else
            agreeing = middle;
    }
    return differing - 1;
}

typedef LIST(int) Numbers;

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static Numbers number_suspects(Search *search)
{
    Numbers numbers = {0};
    Origins suspects = search->result->suspects;
    for (int i = 0; i < suspects.count; i++) {
        int number = listing_number(search->listing, suspects.items[i]);
        bool is_new = number >= 0;
        for (int j = 0; j < numbers.count; j++)
            is_new &= numbers.items[j] != number;
        if (is_new)
            LIST_PUSH(search->arena, &numbers, number);
    }
    if (!numbers.count)
        LIST_PUSH(search->arena, &numbers, bisect(search));
    qsort(numbers.items, (size_t)numbers.count, sizeof(int), ascending);
    return numbers;
}

/* One run of the evaluator keeps the inputs of the small excerpts, which saves a run for each. */
static void evaluate_near(const Search *search, int node)
{
    enum { LARGEST = 32 };
    Ports near = {0};
    for (int size = 1; size <= LARGEST; size++) {
        Ports inputs = excerpt_ending_with(search->listing, node, size, search->arena).inputs;
        for (int i = 0; i < inputs.count; i++)
            LIST_PUSH(search->arena, &near, inputs.items[i]);
    }
    tensors_of(search, near);
}

/*
 * Tries ever larger excerpts. The small ones end with each suspect in turn, and the large ones with
 * the last. The nodes after a wrong pass's suspect may be what makes the pass act, so the last
 * resort is the whole model.
 */
static bool find_excerpt(Search *search, Numbers suspects, Excerpt *excerpt, int *culprit)
{
    static const int sizes[] = {1, 2, 3, 4, 6, 8, 16, 32, INT_MAX};
    enum { MOST_FOR_EACH = 8 };
    int last = suspects.count - 1;
    evaluate_near(search, suspects.items[last]);
    int *tried = ARENA_ARRAY(search->arena, int, suspects.count);
    for (int size = 0; size < COUNT_OF(sizes); size++) {
        for (int i = sizes[size] > MOST_FOR_EACH ? last : 0; i <= last; i++) {
            *culprit = suspects.items[i];
            *excerpt = excerpt_ending_with(search->listing, *culprit, sizes[size], search->arena);
            if (excerpt->nodes.count > tried[i] && shows_fault(search, excerpt))
                return true;
            tried[i] = excerpt->nodes.count;
        }
    }
    *excerpt = excerpt_before(search->listing, listing_count(search->listing), search->arena);
    return false;
}

static bool stage_tensors(const Search *search, Staging *staging, Ports ports, const char *stem)
{
    Diagnostic *diagnostic = search->subject->model->diagnostic;
    const Tensor *tensors = tensors_of(search, ports);
    for (int i = 0; tensors && i < ports.count; i++) {
        Text bytes = {.arena = search->arena};
        tensor_proto_write(&bytes, ports.items[i].name, &tensors[i]);
        const char *staged =
            staging_add(staging, arena_format(search->arena, "%s_%d.pb", stem, i), diagnostic);
        if (!staged || !file_write(staged, bytes.bytes, bytes.length, diagnostic))
            return false;
    }
    return tensors != NULL;
}

static const char *repro_command(const Search *search, const Options *options, const char *data)
{
    Arena *arena = search->subject->model->arena;
    const Result *result = search->result;
    Text text = {.arena = arena};
    text_printf(&text, "onnxcc verify %s --data %s --on %s",
                escape_shell(arena, options->compile.model), escape_shell(arena, data),
                result->back_end ? result->name : "ref");
    if (search->twin)
        text_printf(&text, ",%s", search->twin->name);
    options_print_compiled(&text, options);
    if (!result->back_end)
        text_printf(&text, " --against %s", escape_shell(arena, options->peer));
    return text_string(&text);
}

/* Writes the excerpt as a test case in ONNX's layout, with the evaluator's outputs. */
static bool write_repro(const Search *search, const Excerpt *excerpt, const char *folder)
{
    Arena *arena = search->arena;
    Diagnostic *diagnostic = search->subject->model->diagnostic;
    const char *data = arena_format(arena, "%s/test_data_set_0", folder);
    const Tensor *inputs = tensors_of(search, excerpt->inputs);
    if (!inputs || !folder_create(data, diagnostic))
        return false;
    Options options = options_for(search, excerpt, inputs, arena);
    options.compile.model = arena_format(arena, "%s/model.onnx", folder);
    search->result->repro = repro_command(search, &options, data);
    search->result->repro_nodes = excerpt->nodes.count;
    Staging staging = {.arena = arena};
    const char *staged = staging_add(&staging, options.compile.model, diagnostic);
    return staged && write_model(search, excerpt, staged, arena) &&
           stage_tensors(search, &staging, excerpt->inputs,
                         arena_format(arena, "%s/input", data)) &&
           stage_tensors(search, &staging, excerpt->outputs,
                         arena_format(arena, "%s/output", data)) &&
           outputs_commit(search->subject->model, &staging);
}

bool narrow_down(Subject *subject, Result *result, const BackEnd *twin, const char *folder)
{
    Search search = {subject, subject->model->onnx->imported.listings.items[0], result, twin,
                     arena_create()};
    Excerpt excerpt = {0};
    int culprit = -1;
    if (listing_count(search.listing) &&
        find_excerpt(&search, number_suspects(&search), &excerpt, &culprit)) {
        result->local = search.difference;
        /* A suspect inside a function or a subgraph says more than the node around it. */
        if (listing_number(search.listing, result->node) != culprit)
            result->node = listing_origin(search.listing, culprit);
    } else if (!result->node && culprit >= 0) {
        result->node = listing_origin(search.listing, culprit);
    }
    if (folder && excerpt.nodes.count)
        write_repro(&search, &excerpt, folder);
    arena_destroy(search.arena);
    return !failed(subject->model->diagnostic);
}
