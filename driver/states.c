#include "driver/states.h"

#include "driver/pairs.h"
#include "ir/tensor/first_sizes.h"
#include "ir/tensor/states.h"
#include "passes/passes.h"

static bool check_once(const Driver *driver, Signature signature, StatePairs earlier, State state)
{
    for (int i = 0; i < earlier.count; i++)
        if (earlier.items[i].input == state.input || earlier.items[i].output == state.output)
            return fail(driver->diagnostic, STATUS_USAGE, "'%s' is in another --state too",
                        earlier.items[i].input == state.input
                            ? signature.inputs.items[state.input].name
                            : signature.outputs.items[state.output].name);
    return true;
}

/* The index of a string that the model lacks would mean nothing in the next run. */
static bool check_plain(const Driver *driver, TensorInfos ports, int number)
{
    const TensorInfo *port = &ports.items[number];
    return (port->type != TYPE_STRING && port->form.part == PART_TENSOR && !port->form.labels &&
            !port->form.default_elements && value_ports(ports, number).count == 1) ||
           fail(driver->diagnostic, STATUS_USAGE,
                "a state must be a tensor of numbers without a default, and '%s' is not; pass it "
                "from run to run yourself",
                port->name);
}

/* In generated C a state is an array in the caller's struct. */
static bool check_fixed(const Driver *driver, Signature signature, State state)
{
    const TensorInfo *input = &signature.inputs.items[state.input];
    const TensorInfo *output = &signature.outputs.items[state.output];
    bool is_same = input->type == output->type && input->rank == output->rank;
    for (int axis = 0; axis < input->rank; axis++) {
        if (!axis_is_fixed(input->axes[axis]))
            return fail(driver->diagnostic, STATUS_REFUSED,
                        "a state needs a fixed shape; give axis %d one with --dim %s:%d=SIZE", axis,
                        input->name, axis);
        is_same = is_same && axis_is_fixed(output->axes[axis]) &&
                  input->axes[axis].range.max == output->axes[axis].range.max;
    }
    return is_same || fail(driver->diagnostic, STATUS_REFUSED,
                           "the output is %s, but the input is %s; the two must be alike",
                           tensor_info_string(driver->arena, output),
                           tensor_info_string(driver->arena, input));
}

/* The pairs of every --state; none after a failure. */
static StatePairs find_states(const Driver *driver, Signature signature, bool must_be_fixed)
{
    Strings options = driver->options->states;
    StatePairs states = {0};
    for (int i = 0; i < options.count; i++) {
        StatePairs named =
            pairs_named(signature, options.items[i], driver->arena, driver->diagnostic);
        for (int j = 0; j < named.count && !failed(driver->diagnostic); j++) {
            State state = named.items[j];
            if (check_once(driver, signature, states, state) &&
                check_plain(driver, signature.inputs, state.input) &&
                check_plain(driver, signature.outputs, state.output) &&
                (!must_be_fixed || check_fixed(driver, signature, state)))
                LIST_PUSH(driver->arena, &states, state);
        }
        if (failed(driver->diagnostic)) {
            fail_context(driver->diagnostic, "--state %s", options.items[i]);
            return (StatePairs){0};
        }
    }
    return states;
}

/* Returns false if no --dim can say what the model forces on this extent. */
static bool describe_forced(const Driver *driver, const FirstSize *first, Dim extent,
                            DimOption *option)
{
    Dim size = dim_substitute(extent, first->symbol, first->size);
    if (dim_is_constant(size)) {
        option->extent = (Extent){{size.constant, size.constant}, 1};
        return size.constant > 0 &&
               (first_size_is_steady(first) || driver->back_end->state_owner == OWNER_CALLER);
    }
    if (!dim_as_symbol(size) || !first_size_is_steady(first))
        return false;
    option->extent = (Extent){{0, DIM_LIMIT}, 1};
    option->same_as = arena_string(driver->arena, dim_as_symbol(size)->name);
    return true;
}

StateOptions states_options(const Driver *driver, const ImportedModel *model)
{
    StateOptions options = {0};
    StatePairs states = find_states(driver, model->signature, false);
    if (!states.count)
        return options;
    FirstSizes sizes = find_first_sizes(model->imported.graph, states.items, states.count);
    for (int i = 0; i < states.count; i++) {
        const Port *port = &model->imported.graph->inputs.items[states.items[i].input];
        LIST_PUSH(driver->arena, &options.inputs, arena_string(driver->arena, port->name));
        for (int axis = 0; axis < port->value->shape.rank; axis++) {
            Dim extent = port->value->shape.dims[axis];
            const FirstSize *first = first_size_of(sizes, extent);
            DimOption option = {arena_format(driver->arena, "%s:%d", port->name, axis)};
            if (first && describe_forced(driver, first, extent, &option))
                LIST_PUSH(driver->arena, &options.dims, option);
        }
    }
    return options;
}

/* --io quantized may have given the two ports of a state different steps, or only one of them any.
 */
static Signature requantize_states(const Driver *driver, const ImportedModel *model)
{
    StatePairs pairs = find_states(driver, model->signature, false);
    bool has_changed = false;
    for (Graph *g = model->imported.graph; g; g = g->fallback)
        for (int i = 0; i < pairs.count; i++)
            has_changed |= requantize_state(g, pairs.items[i]);
    return has_changed ? signature_of_graph(model->imported.graph, driver->arena)
                       : model->signature;
}

const Interface *states_bind(const Driver *driver, const ImportedModel *model)
{
    StateOwner owner = driver->back_end->state_owner;
    Graph *g = model->imported.graph;
    Signature signature = requantize_states(driver, model);
    StatePairs pairs = {0};
    if (!failed(driver->diagnostic))
        pairs = find_states(driver, signature, owner == OWNER_CALLER);
    if (failed(driver->diagnostic))
        return NULL;
    if (pairs.count && !graph_keep_states(g, pairs.items, pairs.count, owner)) {
        fail_context(driver->diagnostic, "--state");
        return NULL;
    }
    /* A fallback in which the states cannot be kept is left out. */
    for (Graph *kept = g; pairs.count && kept->fallback;) {
        if (graph_keep_states(kept->fallback, pairs.items, pairs.count, owner))
            kept = kept->fallback;
        else
            kept->fallback = kept->fallback->fallback;
        forget_failure(driver->diagnostic);
    }
    Interface *interface = ARENA_NEW(driver->arena, Interface);
    *interface =
        (Interface){g, pairs.count ? signature_of_graph(g, driver->arena) : model->signature};
    return interface;
}
