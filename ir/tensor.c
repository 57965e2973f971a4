/* What all builders share: failure, facts about sizes, leaves, and the folding of constants. */
#include "ir/evaluate.h"
#include "ir/tensor_internal.h"

#include <string.h>

#define MAX_ELEMENTS ((int64_t)1 << 40)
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
        t_fail(g, "%s is not defined on %s", scalar_op_info(op)->name, type_name(type));
    return !poisoned(g);
}

bool shape_is_empty(Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (dim_is(shape.dims[axis], 0))
            return true;
    return false;
}

int64_t constant_count(Shape shape)
{
    return shape_is_constant(shape) ? shape_count(shape).constant : INT64_MAX;
}

/* Facts about sizes. */

static void add_check(Graph *g, EffectKind kind, Dim left, Dim right, const char *what)
{
    for (int i = 0; i < g->effects.count; i++) {
        const Effect *effect = &g->effects.items[i];
        bool same = dim_equal(effect->left, left) && dim_equal(effect->right, right);
        bool mirrored = dim_equal(effect->left, right) && dim_equal(effect->right, left);
        if (effect->kind == EFFECT_EQUAL ? same || mirrored : effect->kind == kind && same)
            return;
    }
    Effect check = {kind, left, right, NULL, arena_string(g->arena, what), g->origin};
    LIST_PUSH(g->arena, &g->effects, check);
}

/* Older symbols count as simpler, so that all the extents which must agree settle on one. */
static int64_t complexity(Dim a)
{
    enum { SYMBOL = 1 << 20, OPERATION = 4 * SYMBOL };
    int64_t total = a.sum && a.constant ? SYMBOL : 0;
    for (int i = 0; a.sum && i < a.sum->term_count; i++) {
        const Term *term = &a.sum->terms[i];
        total += term->coefficient == 1 ? 0 : SYMBOL;
        for (int j = 0; j < term->factor_count; j++)
            total +=
                term->factors[j]->kind == ATOM_SYMBOL ? SYMBOL + term->factors[j]->id : OPERATION;
    }
    return total;
}

Dim t_require_equal(Graph *g, Dim a, Dim b, const char *what)
{
    if (poisoned(g) || dim_equal(a, b))
        return a;
    if (dim_proves_less(a, b) || dim_proves_less(b, a))
        t_fail(g, "%s must be equal, but are %s and %s", what, dim_string(g->arena, a),
               dim_string(g->arena, b));
    else if (!dim_proves_at_most(a, b) || !dim_proves_at_most(b, a))
        add_check(g, EFFECT_EQUAL, a, b, what);
    return complexity(b) < complexity(a) ? b : a;
}

void t_require_at_most(Graph *g, Dim a, Dim b, const char *what)
{
    if (poisoned(g) || dim_proves_at_most(a, b))
        return;
    if (dim_proves_less(b, a))
        t_fail(g, "%s is out of range: %s must be at most %s", what, dim_string(g->arena, a),
               dim_string(g->arena, b));
    else
        add_check(g, EFFECT_AT_MOST, a, b, what);
}

static Dim require_in_range(Graph *g, Dim value, Range range, const char *what)
{
    if (range.min != INT64_MIN)
        t_require_at_most(g, dim(range.min), value, what);
    /* A size that is a product of dimensions is not held to the default limit of one. */
    if (range.max != INT64_MAX && (range.max != DIM_LIMIT || dim_is_constant(value)))
        t_require_at_most(g, value, dim(range.max), what);
    return poisoned(g) ? dim(0) : value;
}

Dim t_size_symbol(Graph *g, const char *label, Range range)
{
    const char *name =
        arena_format(g->arena, "%s#%s", g->origin ? g->origin->tensor_name : "", label);
    SizeBound *bound = g->bounds ? names_get(g->bounds, name) : NULL;
    if (bound) {
        bound->is_used = true;
        int64_t most = bound->range.max < range.max ? bound->range.max : range.max;
        range.min = range.min < -most ? -most : range.min;
        range.max = most > range.min ? most : range.min + 1;
    }
    return dim_symbol(g->symbols, name, range);
}

Dim t_define(Graph *g, Value scalar, Range range, const char *what)
{
    if (!poisoned(g) && !type_is_integer(scalar->type))
        t_fail(g, "%s must be an integer, but is %s", what, type_name(scalar->type));
    if (!poisoned(g) && !dim_is(shape_count(scalar->shape), 1))
        t_fail(g, "%s must be a single number, but has the shape %s", what,
               shape_string(g->arena, scalar->shape));
    scalar = t_cast(g, t_reshape(g, scalar, SCALAR_SHAPE), TYPE_I64);
    if (poisoned(g))
        return dim(0);

    const Dim *known = t_as_dims(g, scalar);
    if (known)
        return require_in_range(g, *known, range, what);
    for (int i = 0; i < g->effects.count; i++)
        if (g->effects.items[i].value == scalar)
            return require_in_range(g, g->effects.items[i].left, range, what);

    /* A range of one value would give a constant, and leave nothing to check the scalar against. */
    Range wide = {range.min, range.max > range.min ? range.max : INT64_MAX};
    int number = 0;
    for (int i = 0; i < g->effects.count; i++)
        number += g->effects.items[i].value && g->effects.items[i].origin == g->origin;
    Dim symbol = t_size_symbol(g, arena_format(g->arena, "%d", number), wide);
    Effect definition = {EFFECT_DEFINE, symbol, dim(0), scalar, arena_string(g->arena, what),
                         g->origin};
    LIST_PUSH(g->arena, &g->effects, definition);
    return require_in_range(g, symbol, range, what);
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

static Value rebuild_pad(Graph *g, Value like, const Value *operands)
{
    Shape before = like->shape, after = like->shape;
    for (int axis = 0; axis < like->shape.rank; axis++) {
        before.dims[axis] = like->attributes.padding->before[axis];
        Dim added = dim_sub(like->shape.dims[axis], like->operands[0]->shape.dims[axis]);
        after.dims[axis] = dim_sub(added, before.dims[axis]);
    }
    return t_pad(g, operands[0], before, after, operands[1]);
}

static Value rebuild(Graph *g, Value like, const Value *operands)
{
    if (poisoned(g))
        return poison(g);
    const Attributes *a = &like->attributes;
    switch (like->primitive) {
    case T_POISON:
    case T_INPUT:
        BUG("%s cannot be rebuilt", primitive_name(like->primitive));
    case T_CONSTANT:
        return t_constant(g, like->type, like->shape, a->elements);
    case T_DIMS:
        return t_dims(g, like->type, like->shape, a->dims);
    case T_IOTA:
        return t_iota(g, like->shape.dims[0]);
    case T_RESHAPE:
        return t_reshape(g, operands[0], like->shape);
    case T_TRANSPOSE:
        return t_transpose(g, operands[0], a->permutation);
    case T_BROADCAST:
        return t_broadcast(g, operands[0], like->shape);
    case T_SLICE:
        return t_slice(g, operands[0], a->slice, like->shape);
    case T_ELEMENTWISE:
        return t_elementwise(g, a->op, like->type, operands);
    case T_GATHER:
        return t_gather(g, operands[0], operands[1], a->axis);
    case T_PAD:
        return rebuild_pad(g, like, operands);
    case T_CONCAT:
        return t_concat(g, operands, like->operand_count, a->axis);
    case T_CHECK_INDEX:
        return t_check_index(g, operands[0], a->extent);
    case T_REDUCE:
        return t_reduce(g, a->op, operands[0], a->axes);
    case T_ARG_REDUCE:
        return t_arg_reduce(g, a->op, operands[0], a->axis, a->last_wins);
    case T_CUMULATE:
        return t_cumulate(g, a->op, operands[0], a->axis);
    case T_SCATTER:
        return t_scatter(g, a->op, operands[0], operands[1], operands[2],
                         like->operand_count > 3 ? operands[3] : NULL);
    case T_MERGE:
        return t_merge(g, operands[0], operands[1], a->extent);
    case T_COMPACT:
        return t_compact(g, operands[0], operands[1], like->shape.dims[0]);
    case T_SUPPRESS:
        return t_suppress(g, operands[0], operands[1], operands[2], a->extent);
    case T_MATMUL:
        if (is_integer_product(like))
            return t_integer_matmul(g, operands[0], operands[1], operands[2], operands[3]);
        return t_matmul(g, operands[0], operands[1]);
    case T_CONV:
        if (is_integer_product(like))
            return t_integer_conv(g, operands[0], operands[1], operands[2], operands[3], a->window,
                                  a->number);
        return t_conv(g, operands[0], operands[1], a->window, a->number);
    case T_POOL:
        return t_pool(g, a->op, operands[0], a->window);
    case T_SOFTMAX:
        return t_softmax(g, operands[0]);
    case T_NORMALIZE:
        return t_normalize(g, operands[0], a->epsilon, a->centered);
    case T_ATTENTION:
        return t_attention(g, operands[0], operands[1], operands[2],
                           like->operand_count > 3 ? operands[3] : NULL, a->zero_nan);
    case T_LOOP:
        return build_loop(g, a->loop, operands);
    case T_RESULT:
        return build_result(g, operands[0], a->number);
    }
    BUG("unknown primitive %d", like->primitive);
}

Value t_rebuild(Graph *g, Value like, const Value *operands)
{
    const Origin *current = g->origin;
    g->origin = like->origin;
    Value rebuilt = rebuild(g, like, operands);
    g->origin = current;
    return rebuilt;
}
