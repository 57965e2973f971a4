/* What all builders share: failure, checks, leaves, and the folding of constants. */
#include "ir/evaluate/evaluate.h"
#include "ir/narrow_float.h"
#include "ir/tensor/internal.h"

#include <string.h>

enum { MAX_EXTENT_LENGTH = 1 << 18 }; /* See dim_length. */

Value poison(Graph *g)
{
    return graph_intern(g, &(Node){.primitive = T_POISON, .type = TYPE_F32});
}

bool poisoned(const Graph *g)
{
    return failed(g->diagnostic);
}

Value t_fail(Graph *g, const char *format, ...)
{
    if (!poisoned(g)) {
        Text text = {.arena = g->arena};
        va_list arguments;
        va_start(arguments, format);
        text_vprintf(&text, format, arguments);
        va_end(arguments);
        fail(g->diagnostic, STATUS_REFUSED, "%s", text_string(&text));
    }
    return poison(g);
}

bool check_shape(Graph *g, Shape shape)
{
    if (shape.rank < 0 || shape.rank > MAX_RANK)
        t_fail(g, "a tensor may have at most %d axes", MAX_RANK);
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank && !poisoned(g); axis++) {
        if (dim_length(shape.dims[axis]) > MAX_EXTENT_LENGTH) {
            t_fail(g, "the formula for a size has grown too long; fix its dimensions with --dim");
            break;
        }
        Range range = dim_range(shape.dims[axis]);
        if (range.max < 0)
            t_fail(g, "the shape %s has a negative extent", shape_string(g->arena, shape));
        else if (range.min > MAX_ELEMENTS / count)
            t_fail(g, "the shape %s is too large: a tensor may have at most 2^40 elements",
                   shape_string(g->arena, shape));
        else if (range.min > 1)
            count *= range.min;
    }
    return !poisoned(g);
}

bool check_axis(Graph *g, Value x, int axis)
{
    if (!poisoned(g) && (axis < 0 || axis >= x->shape.rank))
        t_fail(g, "a tensor of shape %s has no axis %d", shape_string(g->arena, x->shape), axis);
    return !poisoned(g);
}

bool check_same_type(Graph *g, Value x, Value y)
{
    if (!poisoned(g) && x->type != y->type)
        t_fail(g, "the operands must have the same type, but are %s and %s", type_name(x->type),
               type_name(y->type));
    return !poisoned(g);
}

bool check_accepts(Graph *g, ScalarOp op, Type type)
{
    if (!scalar_op_accepts(op, type))
        t_fail(g, "%s is not defined on %s%s", scalar_op_info(op)->name, type_name(type),
               type == TYPE_STRING ? ": strings have no arithmetic and no order here, so map them "
                                     "to numbers first, as with LabelEncoder"
                                   : "");
    return !poisoned(g);
}

/* Folding. */

/* Small integers are often sizes, which the frontend needs at once. Large weights can wait. */
static bool is_evaluated_at_once(Value v)
{
    if (!v->is_known || constant_count(v->shape) > MAX_SMALL_ELEMENTS ||
        v->attributes.op == OP_DEQUANTIZE)
        return false;
    for (int i = 0; i < v->operand_count; i++)
        if (v->operands[i]->primitive != T_CONSTANT)
            return !type_is_float(v->type);
    return true;
}

static Value evaluate_now(Graph *g, Value v)
{
    Scalar elements[MAX_SMALL_ELEMENTS];
    return evaluate_known(g, v, elements) ? t_constant(g, v->type, v->shape, elements) : poison(g);
}

Value build(Graph *g, Node node)
{
    if (!check_shape(g, node.shape))
        return poison(g);
    if (shape_is_empty(node.shape))
        return t_fill(g, node.type, scalar_of(node.type, 0), node.shape);
    Value dims = fold_dims(g, &node);
    if (dims)
        return dims;
    Value v = graph_intern(g, &node);
    return is_evaluated_at_once(v) ? evaluate_now(g, v) : v;
}

/* Leaves. */

Value t_constant(Graph *g, Type type, Shape shape, const void *elements)
{
    if (!check_shape(g, shape))
        return poison(g);
    ASSERT(shape_is_constant(shape));
    Node node = {T_CONSTANT, type, shape, .attributes.elements = elements};
    return graph_intern(g, &node);
}

Value t_fill(Graph *g, Type type, Scalar value, Shape shape)
{
    if (!check_shape(g, shape))
        return poison(g);
    Scalar elements[MAX_SMALL_ELEMENTS];
    int64_t count = constant_count(shape);
    bool is_small = count <= MAX_SMALL_ELEMENTS;
    for (int64_t i = 0; i < (is_small ? count : 1); i++)
        scalar_store(type, elements, i, value);
    if (is_small)
        return t_constant(g, type, shape, elements);
    if (shape_is_empty(shape))
        elements[0].integer = 0;
    Value one = t_constant(g, type, shape_filled(shape.rank, dim(1)), elements);
    return graph_intern(g, &(Node){T_BROADCAST, type, shape, 1, .operands = &one});
}

Value t_scalar(Graph *g, Type type, Scalar value)
{
    return t_fill(g, type, value, SCALAR_SHAPE);
}

Value t_number(Graph *g, Type type, double value)
{
    return t_scalar(g, type, scalar_of(type, value));
}

Value t_dims(Graph *g, Type type, Shape shape, const Dim *elements)
{
    if (!check_shape(g, shape))
        return poison(g);
    ASSERT(shape_is_constant(shape) && !type_is_float(type));
    int64_t count = constant_count(shape);
    for (int64_t i = 0; i < count; i++)
        if (!dim_is_constant(elements[i]))
            return graph_intern(g, &(Node){T_DIMS, type, shape, .attributes.dims = elements});
    void *constants = arena_allocate(g->arena, (size_t)count, (size_t)type_bytes(type));
    for (int64_t i = 0; i < count; i++)
        scalar_store(type, constants, i, (Scalar){.integer = elements[i].constant});
    return t_constant(g, type, shape, constants);
}

Value t_dim(Graph *g, Dim value)
{
    return t_dims(g, TYPE_I64, SCALAR_SHAPE, &value);
}

Value t_iota(Graph *g, Dim count)
{
    return build(g, (Node){T_IOTA, TYPE_I64, .shape = SHAPE(count)});
}

Value t_stream(Graph *g)
{
    return build(g, (Node){T_STREAM, TYPE_U64, .shape = SHAPE(dim(STREAM_WORDS))});
}

const Dim *t_as_dims(Graph *g, Value v)
{
    if (poisoned(g))
        return NULL;
    if (v->primitive == T_DIMS)
        return v->attributes.dims;
    int64_t count = constant_count(v->shape);
    if (type_is_float(v->type) || count > MAX_FREE_ELEMENTS ||
        (v->primitive != T_CONSTANT && count > 0))
        return NULL;
    Dim *dims = ARENA_ARRAY(g->arena, Dim, count + 1);
    for (int64_t i = 0; i < count; i++)
        dims[i] = dim(scalar_load(v->type, v->attributes.elements, i).integer);
    return dims;
}

bool t_as_scalar(Value v, Scalar *value)
{
    if (v->primitive == T_BROADCAST)
        v = v->operands[0];
    if (v->primitive != T_CONSTANT || shape_is_empty(v->shape))
        return false;
    /* The elements are all the same if they equal themselves shifted by one. */
    const unsigned char *bytes = v->attributes.elements;
    size_t size = (size_t)type_bytes(v->type);
    if (memcmp(bytes, bytes + size, (size_t)(constant_count(v->shape) - 1) * size) != 0)
        return false;
    *value = scalar_load(v->type, bytes, 0);
    return true;
}

bool t_is_number(Value v, double value)
{
    Scalar scalar;
    return t_as_scalar(v, &scalar) && scalar_as_double(v->type, scalar) == value;
}

Value t_main_operand(Value v)
{
    Value largest = v->operands[0];
    for (int i = 1; i < v->operand_count; i++)
        if (constant_count(v->operands[i]->shape) > constant_count(largest->shape))
            largest = v->operands[i];
    return largest;
}

Type t_source_type(Value v)
{
    if (!v->is_known || v->type != TYPE_F32 || constant_count(v->shape) < LEAST_NARROWED)
        return v->type;
    while (v->type == TYPE_F32 && v->operand_count)
        v = t_main_operand(v);
    return type_is_half(v->type) ? v->type : TYPE_F32;
}

Value graph_add_input(Graph *g, const char *name, Type type, Shape shape)
{
    Node node = {.primitive = T_INPUT, .type = type, .shape = shape};
    node.attributes.number = g->inputs.count;
    Value input = check_shape(g, shape) ? graph_intern(g, &node) : poison(g);
    LIST_PUSH(g->arena, &g->inputs, (Port){name, input});
    return input;
}
