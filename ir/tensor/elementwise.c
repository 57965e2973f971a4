/* The builders of elementwise operators. Every rule here is exact, down to the sign of a zero. */
#include "ir/tensor/internal.h"

#include <math.h>

enum { MAX_OPERANDS = 3 };

static bool check_types(Graph *g, ScalarOp op, Type type, const Value *operands, int count)
{
    Value last = operands[count - 1];
    if (op == OP_SELECT && operands[0]->type != TYPE_BOOL)
        t_fail(g, "the condition must be bool, but is %s", type_name(operands[0]->type));
    if (op == OP_CAST && (type == TYPE_STRING) != (last->type == TYPE_STRING))
        t_fail(g,
               "%s cannot be converted to %s: a compiled model only moves, compares and looks up "
               "strings, so convert them outside the model",
               type_name(last->type), type_name(type));
    if (op == OP_BITCAST && type_bits(type) != type_bits(last->type))
        t_fail(g, "the bits of %s cannot be read as %s, which has another size",
               type_name(last->type), type_name(type));
    if ((op == OP_QUANTIZE || op == OP_DEQUANTIZE) && operands[0]->type != TYPE_F32)
        t_fail(g, "%s needs f32, not %s", scalar_op_info(op)->name, type_name(operands[0]->type));
    if (op == OP_QUANTIZE && type_bytes(last->type) > 2 && last->type != TYPE_I32)
        t_fail(g, "a tensor cannot be quantized to %s", type_name(last->type));
    if (op == OP_DEQUANTIZE && type_bytes(last->type) > 2 && last->type != TYPE_I32)
        t_fail(g, "a tensor of %s cannot be dequantized", type_name(last->type));
    return (count == 1 || op == OP_QUANTIZE || check_same_type(g, operands[count - 2], last)) &&
           check_accepts(g, op, last->type);
}

static Type result_type(ScalarOp op, Type wanted, Value last)
{
    if (op == OP_CAST || op == OP_BITCAST)
        return wanted;
    if (op == OP_DEQUANTIZE)
        return TYPE_F32;
    return scalar_op_info(op)->flags & GIVES_BOOL ? TYPE_BOOL : last->type;
}

/* x without its explicit broadcast, or as a scalar if uniform: the node broadcasts it anyway. */
static Value shrink_operand(Graph *g, Value x, Shape shape)
{
    if (x->shape.rank == 0)
        return x;
    x = align_with(g, x, shape);
    Scalar uniform;
    if (t_as_scalar(x, &uniform))
        return t_scalar(g, x->type, uniform);
    return x->primitive == T_BROADCAST ? x->operands[0] : x;
}

/* x `op` y, if the constant y makes it x or y; otherwise NULL. */
static Value fold_constant_operand(ScalarOp op, Value x, Value y)
{
    Scalar value;
    if (!t_as_scalar(y, &value))
        return NULL;
    bool is_zero = t_is_number(y, 0), is_one = t_is_number(y, 1);
    bool is_float = type_is_float(y->type), is_true = is_one && y->type == TYPE_BOOL;
    switch (op) {
    case OP_ADD:
        return is_zero && (!is_float || signbit(value.real)) ? x : NULL;
    case OP_SUB:
        return is_zero && (!is_float || !signbit(value.real)) ? x : NULL;
    case OP_MUL:
        return is_one ? x : is_zero && !is_float ? y : NULL;
    case OP_DIV:
    case OP_POW:
        return is_one ? x : NULL;
    case OP_AND:
        return is_true ? x : is_zero ? y : NULL;
    case OP_OR:
        return is_zero ? x : is_true ? y : NULL;
    case OP_XOR:
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
        return is_zero ? x : NULL;
    default:
        return NULL;
    }
}

/* An operand that is the result already, but for broadcasting; otherwise NULL. */
static Value fold_identity(ScalarOp op, Type type, const Value *operands, int count)
{
    Value x = operands[0];
    Scalar condition;
    if (op == OP_CAST || op == OP_BITCAST)
        return x->type == type ? x : NULL;
    if (op == OP_DEQUANTIZE || op == OP_RESCALE)
        return NULL;
    if (op == OP_NOT)
        return x->primitive == T_ELEMENTWISE && x->attributes.op == op ? x->operands[0] : NULL;
    if (count == 3 && t_as_scalar(x, &condition))
        return operands[condition.integer ? 1 : 2];
    if (count == 3)
        return operands[1] == operands[2] ? operands[1] : NULL;
    if (count != 2)
        return NULL;
    if (x == operands[1] && (op == OP_MIN || op == OP_MAX || op == OP_AND || op == OP_OR))
        return x;
    return fold_constant_operand(op, x, operands[1]);
}

/* Orders the operands of a commutative operator: the more constant goes second, where patterns
 * look. */
static int constancy(Value x)
{
    return x->is_known + (x->is_known && x->shape.rank == 0);
}

static Value build_elementwise(Graph *g, ScalarOp op, Type type, const Value *operands, int count)
{
    const ScalarOpInfo *info = scalar_op_info(op);
    ASSERT(count == info->operand_count && count >= 1 && count <= MAX_OPERANDS);
    if (poisoned(g) || !check_types(g, op, type, operands, count))
        return poison(g);
    type = result_type(op, type, operands[count - 1]);

    Shape shape = SCALAR_SHAPE, least = SCALAR_SHAPE;
    for (int i = 0; i < count; i++)
        shape = t_broadcast_shapes(g, shape, operands[i]->shape);
    Value own[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        own[i] = shrink_operand(g, operands[i], shape);
        least = t_broadcast_shapes(g, least, own[i]->shape);
    }
    if (poisoned(g))
        return poison(g);
    if (count == 2 && info->flags & COMMUTES && constancy(own[0]) > constancy(own[1])) {
        Value first = own[0];
        own[0] = own[1];
        own[1] = first;
    }

    Value result = fold_identity(op, type, own, count);
    if (!result)
        result = build(g, (Node){T_ELEMENTWISE, type, least, count, own, .attributes.op = op});
    return t_broadcast(g, result, shape);
}

Value t_elementwise(Graph *g, ScalarOp op, Type type, const Value *operands)
{
    return build_elementwise(g, op, type, operands, scalar_op_info(op)->operand_count);
}

Value t_unary(Graph *g, ScalarOp op, Value x)
{
    return poisoned(g) ? poison(g) : build_elementwise(g, op, x->type, &x, 1);
}

Value t_binary(Graph *g, ScalarOp op, Value x, Value y)
{
    return poisoned(g) ? poison(g) : build_elementwise(g, op, x->type, (Value[]){x, y}, 2);
}

Value t_select(Graph *g, Value condition, Value x, Value y)
{
    return poisoned(g) ? poison(g)
                       : build_elementwise(g, OP_SELECT, x->type, (Value[]){condition, x, y}, 3);
}

Value t_cast(Graph *g, Value x, Type type)
{
    return build_elementwise(g, OP_CAST, type, &x, 1);
}

Value t_bitcast(Graph *g, Value x, Type type)
{
    return build_elementwise(g, OP_BITCAST, type, &x, 1);
}

Value t_add(Graph *g, Value x, Value y)
{
    return t_binary(g, OP_ADD, x, y);
}

Value t_sub(Graph *g, Value x, Value y)
{
    return t_binary(g, OP_SUB, x, y);
}

Value t_mul(Graph *g, Value x, Value y)
{
    return t_binary(g, OP_MUL, x, y);
}

Value t_div(Graph *g, Value x, Value y)
{
    return t_binary(g, OP_DIV, x, y);
}

Value t_quantize(Graph *g, Value x, Value zero)
{
    return t_binary(g, OP_QUANTIZE, x, zero);
}

Value t_dequantize(Graph *g, Value scale, Value x, Value zero)
{
    return build_elementwise(g, OP_DEQUANTIZE, TYPE_F32, (Value[]){scale, x, zero}, 3);
}
