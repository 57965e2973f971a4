/*
 * RNN, GRU and LSTM, the last also with quantized weights. Each direction is a loop over time. The
 * product with the input does not depend on the state, so it is computed for all times at once,
 * before the loop.
 */
#include "frontend/ops/nn/activation.h"
#include "frontend/ops/nn/quantize.h"
#include "ir/tensor/sums.h"

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_STATES, IN_PEEPHOLES = IN_STATES + 2 };
enum { IN_W_STEPS = IN_PEEPHOLES + 1, IN_R_STEPS = IN_W_STEPS + 2 };
enum { MAX_STATES = 2, MAX_ACTIVATIONS = 3, MAX_DIRECTIONS = 2 };

/* W or R, as [directions, inputs, gates]. Floats have no steps. */
typedef struct GateWeights {
    Value matrix;
    Steps steps; /* [directions, 1, gates or 1] */
} GateWeights;

typedef struct Cell Cell;

/* What tells the three operators apart. */
typedef struct CellKind {
    int gate_count, state_count, activation_count;
    const char *activations[MAX_ACTIVATIONS];
    void (*step)(Cell *cell);
} CellKind;

/* A node's operands, with time first and a leading axis for the directions. */
typedef struct Layer {
    const OnnxNode *node;
    const CellKind *kind;
    int direction_count;
    bool is_reversed, is_batch_first, is_quantized;
    Dim time, batch, hidden;
    Activation activations[MAX_DIRECTIONS * MAX_ACTIVATIONS];
    GateWeights w, r;
    Value x, bias, lengths, peepholes, states[MAX_STATES];
} Layer;

/* One direction, while the body of its loop is being built. */
struct Cell {
    const Layer *layer;
    Graph *outer, *g;
    Values operands;
    const Activation *activations;
    Dim now;
    GateWeights w, r; /* These and the next are of the outer graph. */
    Value x, input_bias, state_bias, peepholes;
    Value states[MAX_STATES]; /* Of the body; a step replaces them. */
};

/* Makes a value of the outer graph visible in the body. */
static Value capture(Cell *cell, const char *name, Value v)
{
    LIST_PUSH(cell->outer->arena, &cell->operands, v);
    return graph_add_input(cell->g, name, v->type, v->shape);
}

/* Some of the gates that lie side by side along the last axis. */
static Value gates_of(Graph *g, const Cell *cell, Value v, int first, int count)
{
    Dim hidden = cell->layer->hidden;
    return t_slice_axis(g, v, v->shape.rank - 1, dim_scale(hidden, first), dim_scale(hidden, count),
                        1);
}

/* With quantized weights, x is quantized too, as a whole, and the product is of integers. */
static Value weighted(Graph *g, Value x, GateWeights w)
{
    if (!w.steps.scale)
        return t_matmul(g, x, w.matrix);
    Factor a = quantized_dynamically(g, x);
    Value sum = t_integer_matmul(g, a.integers, w.matrix, a.steps.zero, w.steps.zero);
    Value y = t_mul(g, t_sum_as_real(g, sum, NULL), t_mul(g, a.steps.scale, w.steps.scale));
    return t_cast(g, y, x->type);
}

/* This step's part of x * W + bias. */
static Value input_product(Cell *cell, Value bias)
{
    Graph *g = cell->outer;
    Value all = t_add(g, weighted(g, cell->x, cell->w), bias);
    all = t_reshape(g, all, SHAPE(cell->layer->time, cell->layer->batch, shape_last(bias->shape)));
    return t_pick(cell->g, capture(cell, "inputs", all), 0, cell->now);
}

/* state * R, for some of the gates. Only an LSTM has steps, and it takes all its gates at once. */
static Value state_product(Cell *cell, Value state, int first, int count)
{
    Value matrix = gates_of(cell->outer, cell, cell->r.matrix, first, count);
    GateWeights r = {capture(cell, "weights", matrix)};
    if (cell->r.steps.scale) {
        r.steps.scale = capture(cell, "scale", cell->r.steps.scale);
        r.steps.zero = capture(cell, "zero", cell->r.steps.zero);
    }
    return weighted(cell->g, state, r);
}

/* x * W + h * R + both biases, for every gate. */
static Value gate_sums(Cell *cell)
{
    Value inputs = input_product(cell, t_add(cell->outer, cell->input_bias, cell->state_bias));
    Value states = state_product(cell, cell->states[0], 0, cell->layer->kind->gate_count);
    return t_add(cell->g, states, inputs);
}

static Value gate(const Cell *cell, int activation, Value sum)
{
    const OnnxNode *node = cell->layer->node;
    if (onnx_has(node, "clip")) {
        double limit = onnx_float(node, "clip", 0);
        sum = clamped(cell->g, sum, -limit, limit);
    }
    return activate(cell->g, cell->activations[activation], sum);
}

static void rnn_step(Cell *cell)
{
    cell->states[0] = gate(cell, 0, gate_sums(cell));
}

/* The gates are update (z), reset (r) and candidate. h' = (1 - z) * candidate + z * h */
static void gru_step(Cell *cell)
{
    Graph *g = cell->g, *outer = cell->outer;
    Value h = cell->states[0], state_bias = cell->state_bias, late_bias = NULL;
    bool resets_product = onnx_flag(cell->layer->node, "linear_before_reset", false);
    if (resets_product) {
        /* The candidate's bias is reset along with its product, so it stays in the loop. */
        late_bias = capture(cell, "bias", gates_of(outer, cell, state_bias, 2, 1));
        state_bias = t_pad(outer, gates_of(outer, cell, state_bias, 0, 2), SHAPE(dim(0)),
                           SHAPE(cell->layer->hidden), number_like(outer, state_bias, 0));
    }
    Value inputs = input_product(cell, t_add(outer, cell->input_bias, state_bias));
    Value states = state_product(cell, h, 0, resets_product ? 3 : 2);
    Value sums = t_add(g, gates_of(g, cell, states, 0, 2), gates_of(g, cell, inputs, 0, 2));
    Value update = gate(cell, 0, gates_of(g, cell, sums, 0, 1));
    Value reset = gate(cell, 0, gates_of(g, cell, sums, 1, 1));

    Value recalled = resets_product
                         ? t_mul(g, reset, t_add(g, gates_of(g, cell, states, 2, 1), late_bias))
                         : state_product(cell, t_mul(g, reset, h), 2, 1);
    Value candidate = gate(cell, 1, t_add(g, recalled, gates_of(g, cell, inputs, 2, 1)));
    Value renewed = t_mul(g, t_sub(g, number_like(g, h, 1), update), candidate);
    cell->states[0] = t_add(g, renewed, t_mul(g, update, h));
}

/* A gate of an LSTM, which may look at the cell state through a peephole. */
static Value lstm_gate(Cell *cell, Value sums, int number, Value c)
{
    Graph *g = cell->g;
    Value sum = gates_of(g, cell, sums, number, 1);
    if (cell->peepholes) {
        Value peephole = gates_of(cell->outer, cell, cell->peepholes, number, 1);
        sum = t_add(g, sum, t_mul(g, c, capture(cell, "peephole", peephole)));
    }
    return gate(cell, 0, sum);
}

/* c' = forget * c + input * candidate; h' = output * activation(c') */
static void lstm_step(Cell *cell)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    Graph *g = cell->g;
    Value sums = gate_sums(cell), c = cell->states[1];
    Value input = lstm_gate(cell, sums, INPUT, c);
    Value forget = onnx_flag(cell->layer->node, "input_forget", false)
                       ? t_sub(g, number_like(g, c, 1), input)
                       : lstm_gate(cell, sums, FORGET, c);
    Value candidate = gate(cell, 1, gates_of(g, cell, sums, CANDIDATE, 1));
    c = t_add(g, t_mul(g, forget, c), t_mul(g, input, candidate));
    Value output = lstm_gate(cell, sums, OUTPUT, c);
    cell->states[0] = t_mul(g, output, activate(g, cell->activations[2], c));
    cell->states[1] = c;
}

static GateWeights pick_direction(Graph *g, GateWeights w, Dim which)
{
    w.matrix = t_pick(g, w.matrix, 0, which);
    if (w.steps.scale)
        w.steps = (Steps){t_pick(g, w.steps.scale, 0, which), t_pick(g, w.steps.zero, 0, which)};
    return w;
}

static Cell create_cell(const Layer *layer, int direction)
{
    Graph *g = layer->node->g;
    Dim which = dim(direction);
    int gates = layer->kind->gate_count;
    Cell cell = {.layer = layer, .outer = g, .g = graph_create_like(g), .x = layer->x};
    cell.g->origin = g->origin;
    cell.activations = layer->activations + direction * layer->kind->activation_count;
    cell.w = pick_direction(g, layer->w, which);
    cell.r = pick_direction(g, layer->r, which);
    cell.input_bias = gates_of(g, &cell, t_pick(g, layer->bias, 0, which), 0, gates);
    cell.state_bias = gates_of(g, &cell, t_pick(g, layer->bias, 0, which), gates, gates);
    cell.peepholes = layer->peepholes ? t_pick(g, layer->peepholes, 0, which) : NULL;
    for (int i = 0; i < layer->kind->state_count; i++)
        cell.states[i] = capture(&cell, "state", t_pick(g, layer->states[i], 0, which));
    return cell;
}

/* `yes` in the sequences that reach beyond `time`, and `no` in the others. */
static Value where_running(Graph *g, Value lengths, Dim time, Value yes, Value no)
{
    return lengths ? t_select(g, t_binary(g, OP_LESS, t_dim(g, time), lengths), yes, no) : yes;
}

/* Gives the final states, and then the hidden state at every time. */
static void run_direction(const Layer *layer, int direction, Value *results)
{
    Graph *g = layer->node->g;
    bool is_reversed = layer->is_reversed || direction == 1;
    int count = layer->kind->state_count;
    Dim iteration = dim_symbol(g->symbols, "step", (Range){0, DIM_LIMIT});
    Dim last = dim_offset(layer->time, -1);
    Cell cell = create_cell(layer, direction), before = cell;
    cell.now = is_reversed ? dim_sub(last, iteration) : iteration;
    layer->kind->step(&cell);

    /* Beyond its length, a sequence keeps its state and gives zeros. */
    Value lengths = layer->lengths ? capture(&cell, "lengths", layer->lengths) : NULL;
    for (int i = 0; i < count; i++)
        graph_add_output(
            cell.g, "state",
            where_running(cell.g, lengths, cell.now, cell.states[i], before.states[i]));
    Value zero = number_like(cell.g, layer->x, 0);
    graph_add_output(cell.g, "hidden",
                     where_running(cell.g, lengths, cell.now, cell.states[0], zero));

    Loop loop = {cell.g, layer->time, dim_as_symbol(iteration), count};
    t_loop(g, &loop, cell.operands.items, results);
    /* As in ONNX Runtime, an empty sequence ends in zeros, not in its initial state. */
    for (int i = 0; i < count; i++)
        results[i] =
            where_running(g, layer->lengths, dim(0), results[i], number_like(g, layer->x, 0));
    if (is_reversed)
        results[count] = t_slice_axis(g, results[count], 0, last, layer->time, -1);
}

/* Each function that takes an alpha or a beta takes the next one in its list. */
static void read_activations(Layer *layer)
{
    const OnnxNode *node = layer->node;
    Texts names = onnx_strings(node, "activations");
    Reals alphas = onnx_floats(node, "activation_alpha");
    Reals betas = onnx_floats(node, "activation_beta");
    int each = layer->kind->activation_count, count = each * layer->direction_count;
    if (names.count != 0 && names.count < count)
        t_fail(node->g, "attribute 'activations' has %d names, but needs %d", names.count, count);
    for (int i = 0, alpha = 0, beta = 0; i < count; i++) {
        const char *name = i < names.count ? names.items[i] : layer->kind->activations[i % each];
        Activation f = find_activation(node->g, "activations", name);
        if (f.parameter_count > 0 && alpha < alphas.count)
            f.parameters[0] = alphas.items[alpha++];
        if (f.parameter_count > 1 && beta < betas.count)
            f.parameters[1] = betas.items[beta++];
        layer->activations[i] = f;
    }
}

/* An input of the given shape; zeros if it is absent. */
static Value read_operand(const Layer *layer, int input, Shape shape, const char *name)
{
    Graph *g = layer->node->g;
    Value v = layer->node->in[input];
    if (!v)
        return t_broadcast(g, number_like(g, layer->x, 0), shape);
    const char *what = arena_format(g->arena, "input '%s'", name);
    if (!onnx_check_rank(layer->node, v, shape.rank, shape.rank, what))
        return v;
    what = arena_format(g->arena, "the size of %s and the size that the layer needs", what);
    for (int axis = 0; axis < shape.rank; axis++)
        t_require_equal(g, v->shape.dims[axis], shape.dims[axis], what);
    return t_reshape(g, v, shape);
}

/* A scale or a zero point has one number for each direction, or for each column of each. */
static Value read_step(const Layer *layer, int input, Dim gates, const char *name)
{
    Dim directions = dim(layer->direction_count);
    bool is_per_column = layer->node->in[input]->shape.rank > 1;
    Shape shape = is_per_column ? SHAPE(directions, gates) : SHAPE(directions);
    return t_reshape(layer->node->g, read_operand(layer, input, shape, name),
                     SHAPE(directions, dim(1), is_per_column ? gates : dim(1)));
}

/* ONNX's floats are [directions, gates, inputs], and ONNX Runtime's integers the transpose. */
static GateWeights read_weights(const Layer *layer, int input, int steps, Dim inputs,
                                const char *name)
{
    Graph *g = layer->node->g;
    Dim directions = dim(layer->direction_count);
    Dim gates = dim_scale(layer->hidden, layer->kind->gate_count);
    if (!layer->is_quantized) {
        Value matrix = read_operand(layer, input, SHAPE(directions, gates, inputs), name);
        return (GateWeights){t_move_axis(g, matrix, 1, 2)};
    }
    GateWeights w = {read_operand(layer, input, SHAPE(directions, inputs, gates), name)};
    Value scale = read_step(layer, steps, gates, arena_format(g->arena, "%s_scale", name));
    w.steps.scale = t_cast(g, scale, TYPE_F32);
    w.steps.zero =
        read_step(layer, steps + 1, gates, arena_format(g->arena, "%s_zero_point", name));
    return w;
}

/* Between [batch, time or direction, ...] and the order that the loops use. */
static Value swap_if_batch_first(const Layer *layer, Value v)
{
    return layer->is_batch_first ? t_move_axis(layer->node->g, v, 0, 1) : v;
}

static void read_operands(Layer *layer)
{
    static const char *const state_names[] = {"initial_h", "initial_c"};
    const OnnxNode *node = layer->node;
    Graph *g = node->g;
    Value x = swap_if_batch_first(layer, node->in[IN_X]);
    layer->time = x->shape.dims[0];
    layer->batch = x->shape.dims[1];
    Dim features = x->shape.dims[2], hidden = layer->hidden;
    Dim directions = dim(layer->direction_count);
    Dim gates = dim_scale(hidden, layer->kind->gate_count);
    layer->x = t_reshape(g, x, SHAPE(dim_mul(layer->time, layer->batch), features));
    layer->w = read_weights(layer, IN_W, IN_W_STEPS, features, "W");
    layer->r = read_weights(layer, IN_R, IN_R_STEPS, hidden, "R");
    layer->bias = read_operand(layer, IN_BIAS, SHAPE(directions, dim_scale(gates, 2)), "B");
    if (node->in[IN_LENGTHS]) {
        Value lengths = read_operand(layer, IN_LENGTHS, SHAPE(layer->batch), "sequence_lens");
        layer->lengths = t_insert_axis(g, t_cast(g, lengths, TYPE_I64), 1);
    }
    if (node->in[IN_PEEPHOLES])
        layer->peepholes =
            read_operand(layer, IN_PEEPHOLES, SHAPE(directions, dim_scale(hidden, 3)), "P");
    Shape state = shape_insert(SHAPE(directions, hidden), !layer->is_batch_first, layer->batch);
    for (int i = 0; i < layer->kind->state_count; i++)
        layer->states[i] =
            swap_if_batch_first(layer, read_operand(layer, IN_STATES + i, state, state_names[i]));
}

static bool read_layer(Layer *layer)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    enum { FORWARD, REVERSE, BOTH };
    const OnnxNode *node = layer->node;
    int direction = onnx_choice(node, "direction", directions);
    layer->direction_count = direction == BOTH ? 2 : 1;
    layer->is_reversed = direction == REVERSE;
    layer->is_batch_first = onnx_flag(node, "layout", false);
    read_activations(layer);
    if (!onnx_check_float(node, node->in[IN_X], "input 'X'") ||
        !onnx_check_rank(node, node->in[IN_X], 3, 3, "input 'X'") ||
        !onnx_check_rank(node, node->in[IN_R], 3, 3, "input 'R'"))
        return false;
    layer->hidden = node->in[IN_R]->shape.dims[layer->is_quantized ? 1 : 2];
    if (onnx_has(node, "hidden_size"))
        layer->hidden =
            t_require_equal(node->g, layer->hidden, dim(onnx_int(node, "hidden_size", 0)),
                            "the size of input 'R' and hidden_size");
    if (!onnx_failed(node))
        read_operands(layer);
    return !onnx_failed(node);
}

static void lower_recurrent(Graph *g, OnnxNode *node, const CellKind *kind)
{
    Layer layer = {.node = node, .kind = kind, .is_quantized = node->in[IN_W_STEPS] != NULL};
    if (!read_layer(&layer))
        return;
    Value results[MAX_DIRECTIONS][MAX_STATES + 1];
    for (int direction = 0; direction < layer.direction_count; direction++)
        run_direction(&layer, direction, results[direction]);

    for (int i = 0; i <= kind->state_count; i++) {
        /* Y is [time, direction, batch, hidden], and a final state [direction, batch, hidden]. */
        bool is_y = i == kind->state_count;
        int axis = is_y ? 1 : 0;
        Value parts[MAX_DIRECTIONS];
        for (int direction = 0; direction < layer.direction_count; direction++)
            parts[direction] = t_insert_axis(g, results[direction][i], axis);
        Value joined = t_concat(g, parts, layer.direction_count, axis);
        if (layer.is_batch_first)
            joined = t_move_axis(g, joined, axis + 1, 0);
        node->out[is_y ? 0 : i + 1] = joined;
    }
}

void lower_rnn(Graph *g, OnnxNode *node)
{
    static const CellKind rnn = {1, 1, 1, {"Tanh"}, rnn_step};
    lower_recurrent(g, node, &rnn);
}

void lower_gru(Graph *g, OnnxNode *node)
{
    static const CellKind gru = {3, 1, 2, {"Sigmoid", "Tanh"}, gru_step};
    lower_recurrent(g, node, &gru);
}

void lower_lstm(Graph *g, OnnxNode *node)
{
    static const CellKind lstm = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step};
    lower_recurrent(g, node, &lstm);
}

void lower_dynamic_quantize_lstm(Graph *g, OnnxNode *node)
{
    for (int input = IN_W_STEPS; input < IN_R_STEPS + 2; input++)
        if (!node->in[input])
            t_fail(g, "input %d, a scale or a zero point, is missing", input);
    if (!onnx_failed(node))
        lower_lstm(g, node);
}
