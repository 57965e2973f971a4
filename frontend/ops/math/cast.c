/* Conversions between element types. */
#include "frontend/node.h"

#include <math.h>

/* The bits of |x|, to compare as integers: a GPU may flush e8m0's least power, an f32 subnormal. */
static Value magnitude(Graph *g, Value x)
{
    Type bits = x->type == TYPE_F64 ? TYPE_I64 : TYPE_I32;
    return t_binary(g, OP_AND, t_bitcast(g, x, bits), t_scalar(g, bits, scalar_highest(bits)));
}

/* The rounding starts from the nearest power of two, which is what t_cast gives. */
static Value to_power_of_two(Graph *g, const OnnxNode *node, Value x)
{
    enum { UP, DOWN, NEAREST };
    static const char *const modes[] = {"up", "down", "nearest", NULL};
    int mode = onnx_choice(node, "round_mode", modes);
    double largest = type_largest(TYPE_F8E8M0);
    x = as_real(g, x);
    Value size = magnitude(g, x);
    Value inside = t_binary(g, OP_MAX, size, magnitude(g, number_like(g, x, 1 / largest)));
    inside = t_binary(g, OP_MIN, inside, magnitude(g, number_like(g, x, largest)));
    Value nearest = t_cast(g, t_bitcast(g, inside, x->type), TYPE_F8E8M0);
    Value power = magnitude(g, t_cast(g, nearest, x->type)), code = t_bitcast(g, nearest, TYPE_U8);
    if (mode == UP)
        code = t_add(g, code, t_cast(g, t_binary(g, OP_LESS, power, inside), TYPE_U8));
    if (mode == DOWN)
        code = t_sub(g, code, t_cast(g, t_binary(g, OP_LESS, inside, power), TYPE_U8));
    Value is_kept =
        onnx_flag(node, "saturate", true)
            ? t_binary(g, OP_LESS_EQUAL, size, magnitude(g, number_like(g, x, INFINITY)))
            : t_binary(g, OP_EQUAL, inside, size);
    return t_bitcast(g, t_select(g, is_kept, code, number_like(g, code, UINT8_MAX)), TYPE_F8E8M0);
}

/* The standard leaves a float that is out of range undefined, but its tests expect 0. */
static Value to_tiny_integer(Graph *g, Value x, Type type)
{
    x = as_real(g, x);
    Value fits = t_binary(g, OP_AND, is_above(g, x, (double)scalar_lowest(type).integer - 1),
                          is_below(g, x, (double)scalar_highest(type).integer + 1));
    return t_cast(g, t_select(g, fits, x, number_like(g, x, 0)), type);
}

/* A cast to f16 or bf16 rounds, unless the input is already declared to have that type. */
static Value cast(Graph *g, const OnnxNode *node, Type type)
{
    Value x = node->in[0];
    if (x->type == type && type != TYPE_F8E5M2)
        return x;
    if (type == TYPE_F8E8M0)
        return to_power_of_two(g, node, x);
    if (type_is_float(type) && type_bits(type) == 8 && onnx_flag(node, "saturate", true))
        return saturated_to(g, x, type);
    if (type_is_float(x->type) && type_is_integer(type) && type_bits(type) < 8)
        return to_tiny_integer(g, x, type);
    return held(g, t_cast(g, x, declared_type(type)));
}

void lower_cast(Graph *g, OnnxNode *node)
{
    onnx_require(node, "to");
    node->out[0] = cast(g, node, onnx_type(node, "to", TYPE_F32));
}

/* Before opset 6 the type goes by its name. */
void lower_cast_by_name(Graph *g, OnnxNode *node)
{
    static const char *const names[] = {"FLOAT",  "UINT8",  "INT8", "UINT16",  "INT16",
                                        "INT32",  "INT64",  "BOOL", "FLOAT16", "DOUBLE",
                                        "UINT32", "UINT64", NULL};
    static const Type types[] = {TYPE_F32, TYPE_U8,   TYPE_I8,  TYPE_U16, TYPE_I16, TYPE_I32,
                                 TYPE_I64, TYPE_BOOL, TYPE_F16, TYPE_F64, TYPE_U32, TYPE_U64};
    onnx_require(node, "to");
    node->out[0] = cast(g, node, held_type(types[onnx_choice(node, "to", names)]));
}

void lower_cast_like(Graph *g, OnnxNode *node)
{
    node->out[0] = cast(g, node, node->in[1]->type);
}

/* A bool is always 0 or 1, whatever byte it is made from. */
void lower_bit_cast(Graph *g, OnnxNode *node)
{
    onnx_require(node, "to");
    Type type = onnx_type(node, "to", TYPE_F32);
    if (type == TYPE_STRING || node->in[0]->type == TYPE_STRING)
        t_fail(g, "a string has no bits to cast");
    Type bits = type == TYPE_BOOL ? TYPE_U8 : declared_type(type);
    node->out[0] = t_cast(g, t_bitcast(g, rounded_as_declared(g, node->in[0]), bits), type);
}
