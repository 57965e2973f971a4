/* The scale and zero point of a port that the model declares as integers, as those from TensorFlow
 * Lite do. They are read off the nodes, since --image needs them before any node is lowered. */
#include "frontend/ports/ports.h"

#include <math.h>
#include <string.h>

/* How many nodes that only move elements may lie between a port and its conversion. */
enum { MAX_MOVES = 8 };

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

#define IS_AMONG(name, ...) is_among(name, (const char *const[]){__VA_ARGS__, NULL})

static bool only_moves(const NodeProto *node)
{
    return node->n_input && node->n_output &&
           IS_AMONG(node->op_type, "Identity", "Transpose", "Reshape", "Flatten", "Squeeze",
                    "Unsqueeze", "Slice", "Gather", "Pad", "MaxPool", "DepthToSpace",
                    "SpaceToDepth");
}

static bool is_qlinear(const NodeProto *node)
{
    return strncmp(node->op_type, "QLinear", strlen("QLinear")) == 0 ||
           strcmp(node->op_type, "QGemm") == 0;
}

/* Which of the node's inputs is the scale of its output, or -1. The zero point follows it. */
static int output_scale_position(const NodeProto *node)
{
    const char *op = node->op_type;
    if (IS_AMONG(op, "QuantizeLinear"))
        return 1;
    if (IS_AMONG(op, "QLinearConcat"))
        return 0;
    if (IS_AMONG(op, "QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"))
        return 6;
    if (IS_AMONG(op, "QGemm", "QLinearWhere"))
        return 7;
    return is_qlinear(node) ? 3 : -1;
}

static const NodeProto *producer_of(const GraphProto *graph, const char *name)
{
    for (size_t i = 0; i < graph->n_node; i++)
        if (graph->node[i]->n_output && strcmp(graph->node[i]->output[0], name) == 0)
            return graph->node[i];
    return NULL;
}

/* False unless the tensor is one constant number. */
static bool read_number(const Scope *scope, const char *name, double *number)
{
    const NodeProto *node = producer_of(scope->importer->ports->graph, name);
    Value value = NULL;
    if (node && IS_AMONG(node->op_type, "Constant") && node->n_attribute == 1) {
        const AttributeProto *attribute = node->attribute[0];
        if (IS_AMONG(attribute->name, "value_float"))
            value = t_number(scope->g, TYPE_F32, attribute->f);
        else if (attribute->t)
            value = import_constant(scope, attribute->t, NULL);
    } else if (!node && scope_binds(scope, name)) {
        value = scope_lookup(scope, name).parts.items[0];
    }
    Scalar scalar;
    if (!value || !t_as_scalar(value, &scalar))
        return false;
    *number = scalar_as_double(value->type, scalar);
    return true;
}

static Quantization steps_at(const Scope *scope, const NodeProto *node, size_t position, Type type)
{
    double scale, zero = 0;
    bool has_zero = position + 1 < node->n_input && *node->input[position + 1];
    if (!type_is_integer(type) || type_bytes(type) > 2 || position >= node->n_input ||
        !read_number(scope, node->input[position], &scale) || !(scale > 0 && isfinite(scale)) ||
        (has_zero && !read_number(scope, node->input[position + 1], &zero)))
        return (Quantization){0};
    return (Quantization){type, (float)scale, (int)zero, .is_declared = true};
}

/* What the readers of an input take its integers for. */
typedef struct Readings {
    Type type;
    Quantization steps;
    bool differ;
} Readings;

static void read_from(const Scope *scope, const char *name, int moves_left, Readings *readings)
{
    const GraphProto *graph = scope->importer->ports->graph;
    for (size_t i = 0; i < graph->n_node; i++) {
        const NodeProto *node = graph->node[i];
        for (size_t j = 0; j < node->n_input; j++) {
            if (strcmp(node->input[j], name) != 0)
                continue;
            if (j == 0 && moves_left && only_moves(node))
                read_from(scope, node->output[0], moves_left - 1, readings);
            if (!is_qlinear(node) && !(j == 0 && IS_AMONG(node->op_type, "DequantizeLinear")))
                continue;
            Quantization steps = steps_at(scope, node, j + 1, readings->type);
            readings->differ |=
                !steps.scale || (readings->steps.scale && !same_steps(readings->steps, steps));
            readings->steps = steps;
        }
    }
}

Quantization input_steps(const Scope *scope, const char *name, Type type)
{
    Readings readings = {type};
    if (type_is_integer(type) && type_bytes(type) <= 2)
        read_from(scope, name, MAX_MOVES, &readings);
    return readings.differ ? (Quantization){0} : readings.steps;
}

Quantization output_steps(const Scope *scope, const char *name, Type type)
{
    if (!type_is_integer(type) || type_bytes(type) > 2)
        return (Quantization){0};
    const GraphProto *graph = scope->importer->ports->graph;
    const NodeProto *node = producer_of(graph, name);
    for (int i = 0; i < MAX_MOVES && node && only_moves(node); i++)
        node = producer_of(graph, node->input[0]);
    int position = node ? output_scale_position(node) : -1;
    return position < 0 ? (Quantization){0} : steps_at(scope, node, (size_t)position, type);
}
