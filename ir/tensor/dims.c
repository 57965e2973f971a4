/*
 * Folds small integer tensors whose elements are Dims, so that the arithmetic which a model does on
 * shapes leaves no trace at run time, even when the shapes are symbolic.
 */
#include "ir/tensor/internal.h"

/* Dims are reasoned about as if they never wrap, so larger constants are kept out of sums. */
#define MAX_MAGNITUDE ((int64_t)1 << 40)

/* Larger formulas are left to run time, since each operator may double a Dim's length or square
 * it. */
enum { MAX_OPERAND_LENGTH = 4096, MAX_PRODUCT_TERMS = 256 };

typedef struct Folding {
    const Graph *g;
    const Node *node;
    const Dim **operands;
} Folding;

static bool is_moderate(Dim a)
{
    return a.constant >= -MAX_MAGNITUDE && a.constant <= MAX_MAGNITUDE;
}

/* Exporters compute shapes in i32 as well as in i64, and both are taken to be wide enough. */
static bool fits(Dim a, Type type)
{
    int64_t lowest = scalar_lowest(type).integer;
    int64_t highest = type == TYPE_U64 ? INT64_MAX : scalar_highest(type).integer;
    Range range = dim_range(a);
    if (type == TYPE_I32 || type == TYPE_I64)
        range = (Range){a.constant, a.constant};
    return range.min >= lowest && range.max <= highest;
}

static Dim negate(Dim a)
{
    return dim_sub(dim(0), a);
}

static Dim truth_not(Dim a)
{
    return dim_sub(dim(1), a);
}

/* Tensors divide toward zero and Dims round down, which agree only on nonnegative numbers. So the
 * dividend is split into its positive and its negative part. In (height - 1) / 32 + 1, as PyTorch
 * writes the size of a feature map, the negative part vanishes once a convolution has checked that
 * height >= 1. */
static bool divide(const Graph *g, ScalarOp op, Dim a, Dim b, Dim *result)
{
    int sign = is_never_negative(g, b) ? 1 : -1;
    b = dim_scale(b, sign);
    if (!is_never_negative(g, b))
        return false;
    Dim above = is_never_negative(g, a) ? a : dim_max(a, dim(0));
    Dim below = dim_equal(above, a) ? dim(0) : dim_max(negate(a), dim(0));
    if (op == OP_DIV)
        *result = dim_scale(dim_sub(dim_div(above, b), dim_div(below, b)), sign);
    else
        *result = dim_mul(dim_sub(dim_mod(above, b), dim_mod(below, b)), dim_test_less(dim(0), b));
    return true;
}

static bool apply_binary(const Graph *g, ScalarOp op, Type type, Dim a, Dim b, Dim *result)
{
    bool is_bool = type == TYPE_BOOL;
    switch (op) {
    case OP_ADD:
        *result = dim_add(a, b);
        return true;
    case OP_SUB:
        *result = dim_sub(a, b);
        return true;
    case OP_MUL:
        *result = dim_mul(a, b);
        return true;
    case OP_DIV:
    case OP_REM:
        return divide(g, op, a, b, result);
    case OP_MIN:
    case OP_AND:
        *result = dim_min(a, b);
        return op == OP_MIN || is_bool;
    case OP_MAX:
    case OP_OR:
        *result = dim_max(a, b);
        return op == OP_MAX || is_bool;
    case OP_XOR:
        *result = truth_not(dim_test_equal(a, b));
        return is_bool;
    case OP_EQUAL:
        *result = dim_test_equal(a, b);
        return true;
    case OP_LESS:
        *result = dim_test_less(a, b);
        return true;
    case OP_LESS_EQUAL:
        *result = truth_not(dim_test_less(b, a));
        return true;
    default:
        return false;
    }
}

static bool apply_unary(ScalarOp op, Type to, Dim a, Dim *result)
{
    switch (op) {
    case OP_CAST:
        *result = to == TYPE_BOOL ? truth_not(dim_test_equal(a, dim(0))) : a;
        return true;
    case OP_NEG:
        *result = negate(a);
        return true;
    case OP_ABS:
        *result = dim_max(a, negate(a));
        return true;
    case OP_NOT:
        *result = to == TYPE_BOOL ? truth_not(a) : dim_offset(negate(a), -1);
        return true;
    default:
        return false;
    }
}

/* Models write "no limit" as an extreme constant. Ordering a size against one needs no sum. */
static bool apply_to_extreme(ScalarOp op, Dim a, Dim b, Dim *result)
{
    Range left = dim_range(a), right = dim_range(b);
    bool is_below = left.max < right.min;
    if (!is_below && left.min <= right.max)
        return false;
    if (op == OP_MIN || op == OP_MAX)
        *result = is_below == (op == OP_MIN) ? a : b;
    else
        *result = dim(op != OP_EQUAL && is_below);
    return op == OP_MIN || op == OP_MAX || scalar_op_info(op)->flags & GIVES_BOOL;
}

static bool stays_short(ScalarOp op, const Dim *operands, int count)
{
    int64_t terms = 1;
    for (int i = 0; i < count; i++) {
        if (dim_length(operands[i]) > MAX_OPERAND_LENGTH)
            return false;
        terms *= dim_term_count(operands[i]) + 1;
    }
    return op != OP_MUL || terms <= MAX_PRODUCT_TERMS;
}

/* As scalar_apply. Returns false if no Dim expresses the result. */
static bool apply(const Graph *g, ScalarOp op, Type from, Type to, const Dim *operands, Dim *result)
{
    int count = scalar_op_info(op)->operand_count;
    bool all_constant = true, all_moderate = true;
    Scalar constants[3];
    for (int i = 0; i < count; i++) {
        if (from == TYPE_U64 && dim_range(operands[i]).min < 0)
            return false;
        all_constant &= dim_is_constant(operands[i]);
        all_moderate &= is_moderate(operands[i]);
        constants[i].integer = operands[i].constant;
    }
    if (all_constant) {
        *result = dim(scalar_apply(op, from, to, constants).integer);
        return true;
    }
    if (op == OP_SELECT && dim_is_constant(operands[0])) {
        *result = operands[operands[0].constant ? 1 : 2];
        return true;
    }
    if (!stays_short(op, operands, count))
        return false;
    if (!all_moderate)
        return count == 2 && apply_to_extreme(op, operands[0], operands[1], result);
    if (op == OP_SELECT) {
        *result = dim_select(operands[0], operands[1], operands[2]);
        return true;
    }
    bool applied = count == 1 ? apply_unary(op, to, operands[0], result)
                              : apply_binary(g, op, from, operands[0], operands[1], result);
    return applied && (to == TYPE_BOOL || fits(*result, to));
}

/* Fails outside the operand, and at a position that is not constant. */
static bool element_at(const Folding *f, int operand, Shape position, Dim *result)
{
    Shape shape = f->node->operands[operand]->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Dim at = position.dims[axis];
        if (!dim_is_constant(at) || at.constant < 0 || at.constant >= shape.dims[axis].constant)
            return false;
    }
    position.rank = shape.rank;
    *result = f->operands[operand][shape_linearize(shape, position).constant];
    return true;
}

static bool stretched_at(const Folding *f, int operand, Shape position, Dim *result)
{
    Shape shape = f->node->operands[operand]->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (dim_is(shape.dims[axis], 1))
            position.dims[axis] = dim(0);
    return element_at(f, operand, position, result);
}

static bool fold_elementwise(const Folding *f, Shape position, Dim *result)
{
    const Node *node = f->node;
    Dim operands[3] = {{0}};
    for (int i = 0; i < node->operand_count; i++)
        if (!stretched_at(f, i, position, &operands[i]))
            return false;
    Type from = node->operands[node->operand_count - 1]->type;
    return apply(f->g, node->attributes.op, from, node->type, operands, result);
}

static bool fold_gather(const Folding *f, Shape position, Dim *result)
{
    int axis = f->node->attributes.axis, end = axis + f->node->operands[1]->shape.rank;
    Shape source = shape_part(position, 0, axis);
    Dim index;
    if (!element_at(f, 1, shape_part(position, axis, end), &index))
        return false;
    shape_push(&source, index);
    return element_at(f, 0, shape_join(source, shape_part(position, end, position.rank)), result);
}

static bool fold_concat(const Folding *f, Shape position, Dim *result)
{
    int axis = f->node->attributes.axis;
    for (int i = 0; i < f->node->operand_count; i++) {
        if (element_at(f, i, position, result))
            return true;
        position.dims[axis] = dim_sub(position.dims[axis], f->node->operands[i]->shape.dims[axis]);
    }
    return false;
}

static bool fold_pad(const Folding *f, Shape position, Dim *result)
{
    for (int axis = 0; axis < position.rank; axis++)
        position.dims[axis] =
            dim_sub(position.dims[axis], f->node->attributes.padding->before[axis]);
    return shape_is_constant(position) &&
           (element_at(f, 0, position, result) || element_at(f, 1, SCALAR_SHAPE, result));
}

static bool fold_reduce(const Folding *f, Shape position, Dim *result)
{
    const Node *node = f->node;
    Shape reduced = node->operands[0]->shape;
    for (int axis = 0; axis < reduced.rank; axis++)
        if (!(node->attributes.axes >> axis & 1))
            reduced.dims[axis] = dim(1);
    bool folds = element_at(f, 0, position, result);
    for (int64_t i = 1; folds && i < constant_count(reduced); i++) {
        Shape source = shape_delinearize(reduced, dim(i));
        for (int axis = 0; axis < source.rank; axis++)
            source.dims[axis] = dim_add(source.dims[axis], position.dims[axis]);
        Dim pair[3] = {*result};
        folds = element_at(f, 0, source, &pair[1]) &&
                apply(f->g, node->attributes.op, node->type, node->type, pair, result);
    }
    return folds;
}

static bool fold_element(const Folding *f, int64_t offset, Dim *result)
{
    const Attributes *a = &f->node->attributes;
    Shape position = shape_delinearize(f->node->shape, dim(offset));
    switch (f->node->primitive) {
    case T_RESHAPE:
        *result = f->operands[0][offset];
        return true;
    case T_TRANSPOSE:
        return element_at(f, 0, shape_permute(position, permutation_invert(a->permutation)),
                          result);
    case T_BROADCAST:
        return stretched_at(f, 0, position, result);
    case T_SLICE:
        for (int axis = 0; axis < position.rank; axis++)
            position.dims[axis] =
                dim_madd(position.dims[axis], a->slice->steps[axis], a->slice->starts[axis]);
        return element_at(f, 0, position, result);
    case T_ELEMENTWISE:
        return fold_elementwise(f, position, result);
    case T_GATHER:
        return fold_gather(f, position, result);
    case T_PAD:
        return fold_pad(f, position, result);
    case T_CONCAT:
        return fold_concat(f, position, result);
    case T_REDUCE:
        return fold_reduce(f, position, result);
    default:
        return false;
    }
}

/* Operands that are all constants are left to the evaluator. */
static bool has_symbolic_operand(const Node *node)
{
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->primitive == T_DIMS)
            return true;
    return false;
}

Value fold_dims(Graph *g, const Node *node)
{
    int64_t count = constant_count(node->shape);
    if (type_is_float(node->type) || count > MAX_DIMS_ELEMENTS || !has_symbolic_operand(node))
        return NULL;
    Folding folding = {g, node, ARENA_ARRAY(g->arena, const Dim *, node->operand_count)};
    for (int i = 0; i < node->operand_count; i++)
        if (!(folding.operands[i] = t_as_dims(g, node->operands[i])))
            return NULL;
    Dim elements[MAX_DIMS_ELEMENTS];
    for (int64_t i = 0; i < count; i++)
        if (!fold_element(&folding, i, &elements[i]))
            return NULL;
    return t_dims(g, node->type, node->shape, elements);
}
