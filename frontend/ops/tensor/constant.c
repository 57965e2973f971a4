/* Operators that make a tensor from nothing. */
#include "frontend/node.h"

#include <math.h>

void lower_constant(Graph *g, OnnxNode *node)
{
    Integers integers = onnx_ints(node, "value_ints");
    Reals reals = onnx_floats(node, "value_floats");
    Value y;
    if (onnx_has(node, "value"))
        y = onnx_tensor(node, "value");
    else if (onnx_has(node, "sparse_value"))
        y = onnx_tensor(node, "sparse_value");
    else if (onnx_has(node, "value_int"))
        y = t_dim(g, dim(onnx_int(node, "value_int", 0)));
    else if (onnx_has(node, "value_float"))
        y = t_number(g, TYPE_F32, onnx_float(node, "value_float", 0));
    else if (integers.items)
        y = t_constant(g, TYPE_I64, SHAPE(dim(integers.count)), integers.items);
    else if (reals.items)
        y = t_cast(g, t_constant(g, TYPE_F64, SHAPE(dim(reals.count)), reals.items), TYPE_F32);
    else if (onnx_has(node, "value_string"))
        y = onnx_string_scalar(node, "value_string", "");
    else if (onnx_has(node, "value_strings"))
        y = onnx_string_vector(node, "value_strings");
    else
        y = t_fail(g, "it has no value");
    node->out[0] = y;
}

void lower_constant_of_shape(Graph *g, OnnxNode *node)
{
    Shape shape = onnx_input_extents(node, 0, "input");
    Value value = onnx_tensor(node, "value");
    value = value ? t_reshape(g, value, SCALAR_SHAPE) : t_number(g, TYPE_F32, 0);
    node->out[0] = t_broadcast(g, value, shape);
}

/* Sees through the floats that exporters make of sizes, so that arange(n) has n elements. */
static bool as_whole_number(Graph *g, Value v, Dim *number)
{
    Scalar scalar;
    if (type_is_float(v->type) && t_as_scalar(v, &scalar)) {
        bool is_whole = scalar.real == floor(scalar.real) && fabs(scalar.real) <= DIM_LIMIT;
        *number = dim(is_whole ? (int64_t)scalar.real : 0);
        return is_whole;
    }
    bool is_cast = v->primitive == T_ELEMENTWISE && v->attributes.op == OP_CAST;
    const Dim *known = t_as_dims(g, is_cast && type_is_float(v->type) ? v->operands[0] : v);
    /* The difference of two larger numbers could wrap. */
    if (!known || fabs((double)known->constant) > 0x1p60)
        return false;
    *number = *known;
    return true;
}

/*
 * ceil((limit - start) / delta), without f64 where possible, since WebGPU has none. A delta of 0
 * never ends.
 */
static Value count_steps(Graph *g, Value start, Value limit, Value delta)
{
    if (type_is_float(start->type)) {
        Value span = t_sub(g, limit, start);
        if (!t_is_number(delta, 1))
            span = t_div(g, t_cast(g, span, TYPE_F64), t_cast(g, delta, TYPE_F64));
        return t_unary(g, OP_CEIL, span);
    }
    /* The span may not fit in the type of its ends, but its magnitude fits a u64. */
    Value descends = is_below(g, delta, 0);
    Value low = t_select(g, descends, limit, start), high = t_select(g, descends, start, limit);
    Value span = t_sub(g, t_cast(g, high, TYPE_U64), t_cast(g, low, TYPE_U64));
    Value stride = t_cast(g, t_unary(g, OP_ABS, t_cast(g, delta, TYPE_I64)), TYPE_U64);
    Value zero = number_like(g, span, 0), endless = number_like(g, span, 0x1p62);
    Value steps = plus(g, t_div(g, t_sub(g, span, number_like(g, span, 1)), stride), 1);
    steps = t_select(g, t_binary(g, OP_LESS, low, high), t_binary(g, OP_MIN, steps, endless), zero);
    return t_select(g, t_binary(g, OP_EQUAL, stride, zero), endless, steps);
}

/* max(ceil((limit - start) / delta), 0) */
static Dim range_length(Graph *g, Value start, Value limit, Value delta)
{
    Dim first, end, step;
    if (as_whole_number(g, start, &first) && as_whole_number(g, limit, &end) &&
        as_whole_number(g, delta, &step) && dim_is_constant(step)) {
        Dim sign = dim(step.constant < 0 ? -1 : 1);
        Dim span = dim_max(dim_mul(dim_sub(end, first), sign), dim(0));
        return dim_ceil_div(span, dim_mul(step, sign));
    }
    Value steps = count_steps(g, start, limit, delta);
    Value count = t_cast(g, t_binary(g, OP_MAX, steps, number_like(g, steps, 0)), TYPE_I64);
    return t_define(g, count, ANY_EXTENT, "the length of the range");
}

static Value range_input(OnnxNode *node, int input, const char *what)
{
    node->in[input] = onnx_input_specialized(node, input);
    Value x = onnx_input_scalar(node, input, what);
    return type_is_half(declared_type(x->type)) ? onnx_in_precision(node, "stash_type", x) : x;
}

void lower_range(Graph *g, OnnxNode *node)
{
    Value start = range_input(node, 0, "start");
    Value limit = range_input(node, 1, "limit");
    Value delta = range_input(node, 2, "delta");
    if (t_is_number(delta, 0))
        t_fail(g, "'delta' is 0");
    Value y = t_cast(g, t_iota(g, range_length(g, start, limit, delta)), start->type);
    if (!t_is_number(delta, 1))
        y = t_mul(g, y, delta);
    if (!t_is_number(start, 0))
        y = t_add(g, y, start);
    node->out[0] = t_cast(g, y, node->in[0]->type);
}
