/* Activations. Each lets a NaN through, unless ONNX's formula says otherwise. */
#include "frontend/ops/nn/activation.h"

#include <float.h>
#include <math.h>
#include <strings.h>

/* The upper bound wins if the two cross. Either may be NULL. */
static Value clamp(Graph *g, Value x, Value low, Value high)
{
    if (low)
        x = t_binary(g, OP_MAX, x, low);
    return high ? t_binary(g, OP_MIN, x, high) : x;
}

static Value float_input(const OnnxNode *node)
{
    onnx_check_float(node, node->in[0], "the input");
    return node->in[0];
}

static Value relu(Graph *g, Value x, const double *parameters)
{
    (void)parameters;
    return clamp(g, x, number_like(g, x, 0), NULL);
}

void lower_relu(Graph *g, OnnxNode *node)
{
    node->out[0] = relu(g, node->in[0], NULL);
}

/* A bound that is absent is the largest finite float, `limit`. Integers need none. */
static void clip(Graph *g, OnnxNode *node, Value low, Value high, double limit)
{
    Value x = node->in[0];
    if (type_is_float(x->type)) {
        limit = fmin(limit, type_largest(x->type));
        low = low ? low : number_like(g, x, -limit);
        high = high ? high : number_like(g, x, limit);
    }
    node->out[0] = clamp(g, x, low, high);
}

static Value bound_attribute(Graph *g, const OnnxNode *node, const char *name)
{
    return onnx_has(node, name) ? number_like(g, node->in[0], onnx_float(node, name, 0)) : NULL;
}

/* From opset 6 the attributes have defaults, which are f32 whatever the input is. */
void lower_clip_by_attributes(Graph *g, OnnxNode *node)
{
    Value low = bound_attribute(g, node, "min");
    Value high = bound_attribute(g, node, "max");
    clip(g, node, low, high, node->opset >= 6 ? FLT_MAX : DBL_MAX);
}

void lower_clip(Graph *g, OnnxNode *node)
{
    Value low = onnx_input_scalar(node, 1, "min");
    Value high = onnx_input_scalar(node, 2, "max");
    clip(g, node, low, high, DBL_MAX);
}

static Value leaky(Graph *g, Value x, Value slope)
{
    Value is_negative = is_below(g, x, 0);
    return t_select(g, is_negative, t_mul(g, x, slope), x);
}

/* Before opset 7, a vector of slopes has one for each channel. */
void lower_prelu(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], slope = node->in[1];
    if (node->opset < 7 && slope->shape.rank == 1 && x->shape.rank > 2)
        slope =
            t_reshape(g, slope, shape_join(slope->shape, shape_filled(x->shape.rank - 2, dim(1))));
    node->out[0] = leaky(g, x, slope);
}

/* x < 0 ? alpha * (exp(exponent) - 1) : x */
static Value exponential_unit(Graph *g, Value x, double alpha, Value exponent)
{
    Value is_negative = is_below(g, x, 0);
    return t_select(g, is_negative, scaled(g, t_unary(g, OP_EXPM1, exponent), alpha), x);
}

void lower_celu(Graph *g, OnnxNode *node)
{
    Value x = float_input(node);
    double alpha = onnx_float(node, "alpha", 1);
    node->out[0] = exponential_unit(g, x, alpha, t_div(g, x, number_like(g, x, alpha)));
}

void lower_mish(Graph *g, OnnxNode *node)
{
    Value x = float_input(node);
    node->out[0] = t_mul(g, x, t_unary(g, OP_TANH, softplus(g, x)));
}

/* x < -lambd ? x + bias : x > lambd ? x - bias : 0, in floats even for integers. */
void lower_shrink(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    x = type_is_float(x->type) ? x : t_cast(g, x, TYPE_F64);
    double limit = onnx_float(node, "lambd", 0.5);
    Value bias = number_like(g, x, onnx_float(node, "bias", 0));
    Value upper = t_select(g, is_above(g, x, limit), t_sub(g, x, bias), number_like(g, x, 0));
    Value y = t_select(g, is_below(g, x, -limit), t_add(g, x, bias), upper);
    node->out[0] = t_cast(g, y, node->in[0]->type);
}

/* x / 2 * (1 + tanh(u)) = x * sigmoid(2 * u), where u = sqrt(2 / pi) * (x + 0.044715 * x^3) */
Value gelu_by_tanh(Graph *g, Value x)
{
    Value cube = t_mul(g, t_mul(g, x, x), x);
    Value inner = t_add(g, x, scaled(g, cube, 0.044715));
    return t_mul(g, x, t_unary(g, OP_SIGMOID, scaled(g, inner, M_2_SQRTPI * M_SQRT2)));
}

/* GeGLU and SwiGLU are Gelu and Swish, times a second input. */
static Value gated(Graph *g, const OnnxNode *node, Value y)
{
    return node->in[1] ? t_mul(g, y, node->in[1]) : y;
}

void lower_gelu(Graph *g, OnnxNode *node)
{
    static const char *const forms[] = {"none", "tanh", NULL};
    Value x = float_input(node);
    Value y = onnx_choice(node, "approximate", forms) ? gelu_by_tanh(g, x) : t_unary(g, OP_GELU, x);
    node->out[0] = gated(g, node, y);
}

Value swish(Graph *g, Value x, double alpha)
{
    return t_mul(g, x, t_unary(g, OP_SIGMOID, scaled(g, x, alpha)));
}

void lower_swish(Graph *g, OnnxNode *node)
{
    node->out[0] = gated(g, node, swish(g, float_input(node), onnx_float(node, "alpha", 1)));
}

/* The activations that another operator may name. `p` holds their parameters. */

static Value sigmoid(Graph *g, Value x, const double *p)
{
    (void)p;
    return t_unary(g, OP_SIGMOID, x);
}

static Value plain_tanh(Graph *g, Value x, const double *p)
{
    (void)p;
    return t_unary(g, OP_TANH, x);
}

static Value plain_softplus(Graph *g, Value x, const double *p)
{
    (void)p;
    return softplus(g, x);
}

static Value softsign(Graph *g, Value x, const double *p)
{
    (void)p;
    return t_div(g, x, plus(g, t_unary(g, OP_ABS, x), 1));
}

static Value leaky_relu(Graph *g, Value x, const double *p)
{
    return leaky(g, x, number_like(g, x, p[0]));
}

static Value thresholded_relu(Graph *g, Value x, const double *p)
{
    return t_select(g, is_above(g, x, p[0]), x, number_like(g, x, 0));
}

static Value elu(Graph *g, Value x, const double *p)
{
    return exponential_unit(g, x, p[0], x);
}

static Value selu(Graph *g, Value x, const double *p)
{
    return scaled(g, elu(g, x, p), p[1]);
}

static Value affine(Graph *g, Value x, const double *p)
{
    return plus(g, scaled(g, x, p[0]), p[1]);
}

static Value scaled_tanh(Graph *g, Value x, const double *p)
{
    return scaled(g, t_unary(g, OP_TANH, scaled(g, x, p[1])), p[0]);
}

static Value parametric_softplus(Graph *g, Value x, const double *p)
{
    return scaled(g, softplus(g, scaled(g, x, p[1])), p[0]);
}

static Value hard_sigmoid(Graph *g, Value x, const double *p)
{
    return clamped(g, affine(g, x, p), 0, 1);
}

static Value hard_swish(Graph *g, Value x, const double *p)
{
    (void)p;
    return t_mul(g, x, hard_sigmoid(g, x, (double[]){1.0 / 6, 0.5}));
}

static Value clipped(Graph *g, Value x, const double *p)
{
    return clamped(g, x, p[0], p[1]);
}

static const Activation activations[] = {
    {"Affine", affine, 2, {1, 0}},
    {"Clip", clipped, 2, {-FLT_MAX, FLT_MAX}},
    {"Elu", elu, 1, {1}},
    {"HardSigmoid", hard_sigmoid, 2, {0.2F, 0.5}},
    {"HardSwish", hard_swish},
    {"LeakyRelu", leaky_relu, 1, {0.01F}},
    {"ParametricSoftplus", parametric_softplus, 2, {1, 1}},
    {"Relu", relu},
    {"ScaledTanh", scaled_tanh, 2, {1, 1}},
    {"Selu", selu, 2, {1.67326319217681884765625, 1.05070102214813232421875}},
    {"Sigmoid", sigmoid},
    {"Softplus", plain_softplus},
    {"Softsign", softsign},
    {"Tanh", plain_tanh},
    {"ThresholdedRelu", thresholded_relu, 1, {1}},
};

Activation find_activation(Graph *g, const char *attribute, const char *name)
{
    for (int i = 0; i < COUNT_OF(activations); i++)
        if (strcasecmp(name, activations[i].name) == 0)
            return activations[i];
    t_fail(g, "attribute '%s' names '%s', which is not a known activation", attribute, name);
    return activations[0];
}

Value activate(Graph *g, Activation f, Value x)
{
    return f.apply(g, x, f.parameters);
}

/* The operator of this name, whose parameters are alpha and beta. */
static void lower_named(Graph *g, OnnxNode *node, const char *name)
{
    Activation f = find_activation(g, "", name);
    for (int i = 0; i < f.parameter_count; i++)
        f.parameters[i] = onnx_float(node, i ? "beta" : "alpha", f.parameters[i]);
    node->out[0] = activate(g, f, float_input(node));
}

void lower_elu(Graph *g, OnnxNode *node)
{
    lower_named(g, node, "Elu");
}

void lower_hard_sigmoid(Graph *g, OnnxNode *node)
{
    lower_named(g, node, "HardSigmoid");
}

void lower_hard_swish(Graph *g, OnnxNode *node)
{
    lower_named(g, node, "HardSwish");
}

void lower_leaky_relu(Graph *g, OnnxNode *node)
{
    lower_named(g, node, "LeakyRelu");
}

void lower_softplus(Graph *g, OnnxNode *node)
{
    lower_named(g, node, "Softplus");
}

void lower_softsign(Graph *g, OnnxNode *node)
{
    lower_named(g, node, "Softsign");
}

void lower_thresholded_relu(Graph *g, OnnxNode *node)
{
    lower_named(g, node, "ThresholdedRelu");
}

void lower_selu(Graph *g, OnnxNode *node)
{
    Activation f = find_activation(g, "", "Selu");
    bool is_rounded = node->opset < 6; /* The first version gives its defaults to five digits. */
    f.parameters[0] = onnx_float(node, "alpha", is_rounded ? 1.6732F : f.parameters[0]);
    f.parameters[1] = onnx_float(node, "gamma", is_rounded ? 1.0507F : f.parameters[1]);
    node->out[0] = activate(g, f, float_input(node));
}
