#include "driver/states.h"

#include "ir/tensor/first_sizes.h"
#include "ir/tensor/states.h"
#include "support/suggest.h"

#include <string.h>

static int find_tensor(TensorInfos infos, const char *name, size_t length)
{
    for (int i = 0; i < infos.count; i++)
        if (strlen(infos.items[i].name) == length && !strncmp(infos.items[i].name, name, length))
            return i;
    return -1;
}

static bool refuse_name(const Driver *driver, TensorInfos infos, const char *role, const char *name)
{
    Suggestion suggestion = {.arena = driver->arena, .typed = name};
    for (int i = 0; i < infos.count; i++)
        suggestion_offer(&suggestion, infos.items[i].name);
    return fail(driver->diagnostic, STATUS_USAGE, "the model has no %s '%s'%s", role, name,
                suggestion_hint(&suggestion));
}

/* A tensor's name may hold an equals sign too, so each one is tried as the separator. */
static bool find_state(State *state, const Driver *driver, Signature signature, const char *pair)
{
    const char *input = NULL;
    for (const char *sign = strchr(pair, '='); sign; sign = strchr(sign + 1, '=')) {
        state->output = find_tensor(signature.outputs, pair, (size_t)(sign - pair));
        state->input = find_tensor(signature.inputs, sign + 1, strlen(sign + 1));
        if (state->output >= 0 && state->input >= 0)
            return true;
        input = state->output >= 0 ? sign + 1 : input;
    }
    if (input)
        return refuse_name(driver, signature.inputs, "input", input);
    return refuse_name(driver, signature.outputs, "output",
                       arena_format(driver->arena, "%.*s", (int)strcspn(pair, "="), pair));
}

static bool check_once(const Driver *driver, Signature signature, const State *earlier, int count,
                       State state)
{
    for (int i = 0; i < count; i++)
        if (earlier[i].input == state.input || earlier[i].output == state.output)
            return fail(driver->diagnostic, STATUS_USAGE, "'%s' is in another --state too",
                        earlier[i].input == state.input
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

/* One for each --state; NULL after a failure. */
static const State *find_states(const Driver *driver, Signature signature)
{
    const CompileOptions *options = driver->options;
    State *states = ARENA_ARRAY(driver->arena, State, options->states.count + 1);
    for (int i = 0; i < options->states.count; i++) {
        if (!find_state(&states[i], driver, signature, options->states.items[i]) ||
            !check_once(driver, signature, states, i, states[i]) ||
            !check_plain(driver, signature.inputs, states[i].input) ||
            !check_plain(driver, signature.outputs, states[i].output)) {
            fail_context(driver->diagnostic, "--state %s", options->states.items[i]);
            return NULL;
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
    int count = driver->options->states.count;
    const State *states = count ? find_states(driver, model->signature) : NULL;
    if (!states)
        return options;
    FirstSizes sizes = find_first_sizes(model->imported.graph, states, count);
    for (int i = 0; i < count; i++) {
        const Port *port = &model->imported.graph->inputs.items[states[i].input];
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

const Interface *states_bind(const Driver *driver, const ImportedModel *model)
{
    Strings pairs = driver->options->states;
    const State *states = find_states(driver, model->signature);
    if (!states)
        return NULL;
    StateOwner owner = driver->back_end->state_owner;
    for (int i = 0; i < pairs.count && owner == OWNER_CALLER; i++) {
        if (!check_fixed(driver, model->signature, states[i])) {
            fail_context(driver->diagnostic, "--state %s", pairs.items[i]);
            return NULL;
        }
    }
    Graph *g = model->imported.graph;
    if (pairs.count && !graph_keep_states(g, states, pairs.count, owner)) {
        fail_context(driver->diagnostic, "--state");
        return NULL;
    }
    /* A fallback in which the states cannot be kept is left out. */
    for (Graph *kept = g; pairs.count && kept->fallback;) {
        if (graph_keep_states(kept->fallback, states, pairs.count, owner))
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
