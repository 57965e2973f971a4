/*
 * --io quantized. An input that the model only quantizes arrives as those integers, and an output
 * that it dequantizes leaves as them. Views and pads may lie between a port and its conversion.
 */
#include "passes/passes.h"
#include "passes/quantized.h"

#include "ir/tensor/tensor.h"

#include <math.h>

/* The per-tensor scale and zero point, if they are constant. Otherwise the scale is 0. */
static Quantization constant_steps(Quantized quantized)
{
    double scale, zero;
    if (!match_number(quantized.scale, &scale) || !match_number(quantized.zero, &zero) ||
        !(scale > 0 && isfinite(scale)) || type_bytes(quantized.zero->type) > 2)
        return (Quantization){0};
    return (Quantization){quantized.zero->type, (float)scale, (int)zero};
}

/* What the uses of one input have shown so far. */
typedef struct Survey {
    Quantization steps;
    bool is_read_as_float;
} Survey;

static void note_use(Survey *survey, Quantization steps)
{
    survey->is_read_as_float |=
        !steps.scale || (survey->steps.scale && !same_steps(survey->steps, steps));
    survey->steps = steps;
}

/* `holders` maps each value that holds an input's unchanged elements to that input's survey. */
static Survey *survey_behind(const Table *holders, Value v)
{
    return map_get(holders, is_op(v, OP_DIV) ? v->operands[0] : v);
}

static void survey_value(Graph *g, Table *holders, Value v)
{
    Value real;
    Quantized quantized;
    Survey *first = v->operand_count ? map_get(holders, v->operands[0]) : NULL;
    bool moves = first && (primitive_class(v->primitive) == VIEW || v->primitive == T_PAD);
    if (moves)
        map_put(holders, v, first);
    /* A division may be part of a quantization, so only its users count as uses. */
    bool is_first_fine = moves || (first && is_op(v, OP_DIV));
    if (match_quantized(g, v, &real, &quantized) && map_get(holders, real)) {
        note_use(map_get(holders, real), constant_steps(quantized));
        is_first_fine = true;
    }
    for (int i = is_first_fine; i < v->operand_count; i++)
        if (survey_behind(holders, v->operands[i]))
            note_use(survey_behind(holders, v->operands[i]), (Quantization){0});
}

static int mark_inputs(Graph *g)
{
    Table holders = {.arena = g->arena};
    Survey *surveys = ARENA_ARRAY(g->arena, Survey, g->inputs.count);
    for (int i = 0; i < g->inputs.count; i++)
        map_put(&holders, g->inputs.items[i].value, &surveys[i]);
    Values order = graph_order(g, g->arena);
    for (int i = 0; i < order.count; i++)
        survey_value(g, &holders, order.items[i]);
    for (int i = 0; i < g->outputs.count; i++)
        if (survey_behind(&holders, g->outputs.items[i].value))
            note_use(survey_behind(&holders, g->outputs.items[i].value), (Quantization){0});

    int count = 0;
    for (int i = 0; i < g->inputs.count; i++) {
        if (surveys[i].steps.scale && !surveys[i].is_read_as_float)
            g->inputs.items[i].quantization = surveys[i].steps;
        count += g->inputs.items[i].quantization.scale != 0;
    }
    return count;
}

static int strip_outputs(Graph *g)
{
    int count = 0;
    for (Port *port = g->outputs.items; port < g->outputs.items + g->outputs.count; port++) {
        Quantized quantized;
        if (match_dequantized(g, port->value, &quantized) && constant_steps(quantized).scale) {
            port->value = quantized.integers;
            port->quantization = constant_steps(quantized);
        }
        count += port->quantization.scale != 0;
    }
    return count;
}

static Value sink(Rewriter *r, Value v)
{
    return sink_dequantize(r->g, v);
}

Graph *quantize_ports(Graph *g)
{
    int count = mark_inputs(g);
    Graph *result = rewrite(g, sink);
    if (result && count + strip_outputs(result) == 0)
        fail(g->diagnostic, STATUS_REFUSED,
             "--io quantized needs an input that goes only into QuantizeLinear, or an output that "
             "comes from DequantizeLinear, with one constant scale and zero point; this model has "
             "neither, so leave the option out");
    return failed(g->diagnostic) ? NULL : result;
}

static bool is_converted(Quantization steps)
{
    return steps.scale && !steps.is_declared;
}

bool requantize_state(Graph *g, State state)
{
    Port *output = &g->outputs.items[state.output];
    Quantization from = output->quantization, to = g->inputs.items[state.input].quantization;
    bool is_real = is_converted(from) || output->value->type == TYPE_F32;
    if (!is_real || same_steps(from, to) || !(is_converted(from) || is_converted(to)) ||
        to.is_declared)
        return false;
    Value next = output->value;
    g->origin = next->origin;
    if (is_converted(from))
        next = t_dequantize(g, t_number(g, TYPE_F32, from.scale), next,
                            t_number(g, from.type, from.zero));
    if (is_converted(to))
        next = t_quantize(g, t_div(g, next, t_number(g, TYPE_F32, to.scale)),
                          t_number(g, to.type, to.zero));
    g->origin = NULL;
    output->value = next;
    output->quantization = to;
    return true;
}
