/* Expressions of kernel IR: interning and folding. No fold changes the bits of a number. */
#include "ir/kernel/builder.h"
#include "ir/scalar.h"

#include <math.h>
#include <string.h>

static uint64_t hash_node(const ExprNode *node)
{
    uint64_t hash = hash_integer(node->op, node->type.element * 32U + (unsigned)node->type.lanes);
    for (int i = 0; i < node->operand_count; i++)
        hash = hash_pointer(hash, node->operands[i]);
    if (node->op == K_SHUFFLE)
        return hash_bytes(hash, node->picks, sizeof node->picks);
    if (node->op == K_LOAD)
        return hash_integer(hash_pointer(hash, node->access.buffer), (uint64_t)node->access.offset);
    return hash_integer(hash_pointer(hash, node->variable), (uint64_t)node->constant.integer);
}

static bool same_node(const void *item, const void *other)
{
    Expr x = item, y = other;
    if (x->op != y->op || !same_type(x->type, y->type) || x->operand_count != y->operand_count)
        return false;
    for (int i = 0; i < x->operand_count; i++)
        if (x->operands[i] != y->operands[i])
            return false;
    return x->constant.integer == y->constant.integer && x->variable == y->variable &&
           x->access.buffer == y->access.buffer && x->access.offset == y->access.offset &&
           x->access.is_words == y->access.is_words &&
           memcmp(x->picks, y->picks, sizeof x->picks) == 0;
}

void summarize_operands(ExprNode *node)
{
    node->depth = node->variable ? node->variable->depth : 0;
    node->is_stable =
        node->variable ? node->variable->kind != VARIABLE_MUTABLE : node->op != K_LOAD;
    for (int i = 0; i < node->operand_count; i++) {
        if (node->operands[i]->depth > node->depth)
            node->depth = node->operands[i]->depth;
        node->is_stable &= node->operands[i]->is_stable;
    }
}

Expr builder_intern(Builder *b, ExprNode node)
{
    uint64_t hash = hash_node(&node);
    Expr found = set_find(&b->interned, hash, &node, same_node);
    if (found)
        return found;

    node.id = b->expressions.count;
    summarize_operands(&node);
    if (node.operand_count)
        node.operands = ARENA_COPY(b->draft, Expr, node.operands, node.operand_count);
    Expr made = ARENA_COPY(b->draft, ExprNode, &node, 1);
    set_add(&b->interned, hash, made);
    LIST_PUSH(b->draft, &b->expressions, made);
    return made;
}

static Expr make(Builder *b, KernelOp op, KType type, int count, const Expr *operands)
{
    return builder_intern(
        b, (ExprNode){.op = op, .type = type, .operand_count = count, .operands = operands});
}

/* Constants */

Expr k_constant(Builder *b, KType type, Scalar value)
{
    value = scalar_narrow(type.element, value);
    /* The sign of a computed NaN depends on the machine that runs the compiler. */
    if (type_is_float(type.element) && isnan(value.real))
        value.real = NAN;
    return builder_intern(b, (ExprNode){.op = K_CONSTANT, .type = type, .constant = value});
}

Expr k_number(Builder *b, Type type, double value)
{
    return k_constant(b, scalar_type(type), scalar_of(type, value));
}

Expr k_integer(Builder *b, Type type, int64_t value)
{
    return k_constant(b, scalar_type(type),
                      scalar_cast(TYPE_I64, type, (Scalar){.integer = value}));
}

Expr k_like(Builder *b, Expr like, double value)
{
    return k_constant(b, like->type, scalar_of(like->type.element, value));
}

Expr k_get(Builder *b, const Variable *variable)
{
    return builder_intern(
        b, (ExprNode){.op = K_VARIABLE, .type = variable->type, .variable = variable});
}

static bool is_constant(Expr x)
{
    return x->op == K_CONSTANT;
}

static Expr truth(Builder *b, int lanes, bool value)
{
    return k_constant(b, (KType){TYPE_BOOL, lanes}, (Scalar){.integer = value});
}

/* Arithmetic */

static bool is_comparison(KernelOp op)
{
    return op == K_EQUAL || op == K_NOT_EQUAL || op == K_LESS || op == K_LESS_EQUAL;
}

/* Folds through tensor IR's scalar operators, which agree with these where the preconditions
 * hold. */
Scalar kernel_op_apply(KernelOp op, Type type, Scalar x, Scalar y)
{
    static const ScalarOp meanings[] = {
        [K_NEG] = OP_NEG,
        [K_ABS] = OP_ABS,
        [K_SQRT] = OP_SQRT,
        [K_FLOOR] = OP_FLOOR,
        [K_CEIL] = OP_CEIL,
        [K_ROUND] = OP_ROUND,
        [K_NOT] = OP_NOT,
        [K_AND] = OP_AND,
        [K_OR] = OP_OR,
        [K_XOR] = OP_XOR,
        [K_ADD] = OP_ADD,
        [K_SUB] = OP_SUB,
        [K_MUL] = OP_MUL,
        [K_DIV] = OP_DIV,
        [K_REM] = OP_REM,
        [K_SHIFT_LEFT] = OP_SHIFT_LEFT,
        [K_SHIFT_RIGHT] = OP_SHIFT_RIGHT,
        [K_EQUAL] = OP_EQUAL,
        [K_LESS] = OP_LESS,
        [K_LESS_EQUAL] = OP_LESS_EQUAL,
    };
    if (op == K_MIN)
        return kernel_op_apply(K_LESS, type, x, y).integer ? x : y;
    if (op == K_MAX)
        return kernel_op_apply(K_LESS, type, y, x).integer ? x : y;
    if (op == K_NOT_EQUAL)
        return (Scalar){.integer = !kernel_op_apply(K_EQUAL, type, x, y).integer};
    return scalar_apply(meanings[op], type, is_comparison(op) ? TYPE_BOOL : type, (Scalar[]){x, y});
}

Expr k_unary(Builder *b, KernelOp op, Expr x)
{
    ASSERT(op >= K_NEG && op <= K_NOT);
    ASSERT(op != K_SQRT || b->target->has_sqrt);
    ASSERT((op != K_FLOOR && op != K_CEIL && op != K_ROUND) || b->target->has_rounding);
    if (is_constant(x))
        return k_constant(b, x->type,
                          kernel_op_apply(op, x->type.element, x->constant, x->constant));
    if ((op == K_NEG || op == K_NOT) && x->op == op)
        return x->operands[0];
    if (op == K_ABS && (x->op == K_ABS || x->op == K_NEG))
        return k_unary(b, K_ABS, x->operands[0]);
    return make(b, op, x->type, 1, &x);
}

static bool commutes(KernelOp op, Type type)
{
    if (op == K_MIN || op == K_MAX)
        return !type_is_float(type);
    return op == K_ADD || op == K_MUL || op == K_AND || op == K_OR || op == K_XOR ||
           op == K_EQUAL || op == K_NOT_EQUAL;
}

/* These three give NULL where nothing is simpler. In the first two, y is a constant. */

static Expr fold_float(Builder *b, KernelOp op, Expr x, Expr y)
{
    double value = y->constant.real;
    if ((op == K_MUL || op == K_DIV) && value == 1)
        return x;
    if (value == 0 && op == (signbit(value) ? K_ADD : K_SUB))
        return x;
    int exponent;
    if (op == K_DIV && fabs(frexp(value, &exponent)) == 0.5 && exponent > -100 && exponent < 100)
        return k_mul(b, x, k_like(b, x, 1 / value));
    return NULL;
}

static Expr fold_bits(Builder *b, KernelOp op, Expr x, Expr y)
{
    Type type = x->type.element;
    int64_t value = y->constant.integer;
    if (value == 0 && (op == K_ADD || op == K_SUB || op == K_OR || op == K_XOR ||
                       op == K_SHIFT_LEFT || op == K_SHIFT_RIGHT))
        return x;
    if (value == 0 && (op == K_MUL || op == K_AND))
        return y;
    if (value == 1 && (op == K_MUL || op == K_DIV))
        return x;
    if (value == 1 && op == K_REM)
        return k_like(b, x, 0);
    if (op == K_AND || op == K_OR || op == K_XOR) {
        bool is_all_ones = kernel_op_apply(K_NOT, type, y->constant, y->constant).integer == 0;
        if (is_all_ones)
            return op == K_AND ? x : op == K_OR ? y : k_unary(b, K_NOT, x);
    }
    if (x->op == op && commutes(op, type) && !is_comparison(op) && is_constant(x->operands[1]))
        return k_binary(b, op, x->operands[0], k_binary(b, op, x->operands[1], y));
    return NULL;
}

static Expr fold_equal_bits(Builder *b, KernelOp op, Expr x)
{
    if (op == K_AND || op == K_OR || op == K_MIN || op == K_MAX)
        return x;
    if (op == K_SUB || op == K_XOR)
        return k_like(b, x, 0);
    if (is_comparison(op))
        return truth(b, x->type.lanes, op == K_EQUAL || op == K_LESS_EQUAL);
    return NULL;
}

/* Brings operands to the same number of lanes. */
static void widen(Builder *b, Expr *operands, int count)
{
    int lanes = 1;
    for (int i = 0; i < count; i++)
        if (operands[i]->type.lanes > lanes)
            lanes = operands[i]->type.lanes;
    for (int i = 0; i < count; i++)
        operands[i] = k_splat(b, operands[i], lanes);
}

static void require_alike(KernelOp op, Expr x, Expr y)
{
    if (x->type.element != y->type.element)
        BUG("%s of %s and %s", kernel_op_name(op), type_name(x->type.element),
            type_name(y->type.element));
}

Expr k_binary(Builder *b, KernelOp op, Expr x, Expr y)
{
    ASSERT(op >= K_AND && op <= K_LESS_EQUAL && op != K_FMA &&
           (op < K_RESCALE || op > K_ODD_BYTES));
    require_alike(op, x, y);
    Type element = x->type.element;
    bool swaps = is_constant(x) && commutes(op, element);
    Expr operands[] = {swaps ? y : x, swaps ? x : y};
    widen(b, operands, 2);
    x = operands[0];
    y = operands[1];

    KType type = {is_comparison(op) ? TYPE_BOOL : element, x->type.lanes};
    Expr folded = NULL;
    if (is_constant(x) && is_constant(y))
        folded = k_constant(b, type, kernel_op_apply(op, element, x->constant, y->constant));
    else if (is_constant(y))
        folded = type_is_float(element) ? fold_float(b, op, x, y) : fold_bits(b, op, x, y);
    else if (x == y && !type_is_float(element))
        folded = fold_equal_bits(b, op, x);
    if (folded)
        return folded;
    if (b->target->is_gpu && element == TYPE_F32) {
        if (x == y && (op == K_EQUAL || op == K_NOT_EQUAL))
            return op == K_EQUAL ? k_unary(b, K_NOT, builder_test_nan(b, x))
                                 : builder_test_nan(b, x);
        for (int i = 0; i < 2 && b->target->reorders_floats && op >= K_ADD && op <= K_DIV; i++)
            operands[i] = builder_keep_rounding(b, operands[i]);
    }
    return make(b, op, type, 2, operands);
}

Expr k_add(Builder *b, Expr x, Expr y)
{
    return k_binary(b, K_ADD, x, y);
}

Expr k_sub(Builder *b, Expr x, Expr y)
{
    return k_binary(b, K_SUB, x, y);
}

Expr k_mul(Builder *b, Expr x, Expr y)
{
    return k_binary(b, K_MUL, x, y);
}

Expr k_div(Builder *b, Expr x, Expr y)
{
    return k_binary(b, K_DIV, x, y);
}

static bool may_fuse(const Target *target, Type type)
{
    return target->has_fma && !target->is_exact &&
           (type == TYPE_F32 || (type == TYPE_F64 && !target->lacks_f64_fma));
}

bool k_fuses(const Builder *b, Type type)
{
    return may_fuse(b->target, type) && !b->target->may_split_fma;
}

/* A GPU's driver may turn x * y + (x * u + v) into x * (y + u) + v, which loses the low digits. */
static bool invites_factoring(const Target *target, Expr x, Expr y, Expr z)
{
    return target->is_gpu && z->op == K_FMA &&
           (z->operands[0] == x || z->operands[0] == y || z->operands[1] == x ||
            z->operands[1] == y);
}

Expr k_madd(Builder *b, Expr x, Expr y, Expr z)
{
    if (!may_fuse(b->target, x->type.element) || invites_factoring(b->target, x, y, z))
        return k_add(b, k_mul(b, x, y), z);
    require_alike(K_FMA, x, y);
    require_alike(K_FMA, x, z);
    Expr operands[] = {x, y, z};
    widen(b, operands, 3);
    KType type = operands[0]->type;
    if (!is_constant(x) || !is_constant(y) || !is_constant(z))
        return make(b, K_FMA, type, 3, operands);

    double p = x->constant.real, q = y->constant.real, r = z->constant.real;
    double fused = type.element == TYPE_F32 ? fmaf((float)p, (float)q, (float)r) : fma(p, q, r);
    return k_constant(b, type, (Scalar){.real = fused});
}

Expr k_dot(Builder *b, Type parts, Expr x, Expr y, Expr sum)
{
    Expr operands[] = {x, y, sum};
    widen(b, operands, 3);
    ASSERT(b->target->dot_types >> parts & 1 && operands[0]->type.lanes == b->target->lanes);
    KernelOp op = parts == TYPE_I16  ? K_DOT_I16
                  : parts == TYPE_I8 ? K_DOT_I8
                  : parts == TYPE_U8 ? K_DOT_U8
                                     : K_DOT_U4;
    return make(b, op, operands[0]->type, 3, operands);
}

Expr k_dot_across(Builder *b, Expr x, Expr y, Expr sum)
{
    ASSERT(b->target->dot_types & DOTS_ACROSS && x->type.lanes == b->target->lanes);
    return make(b, K_DOT_ACROSS, sum->type, 3, (Expr[]){x, y, sum});
}

Expr k_rescale(Builder *b, Expr x, Expr multiplier, Expr shift)
{
    Expr operands[] = {x, multiplier, shift};
    widen(b, operands, 3);
    ASSERT(b->target->favours_size);
    return make(b, K_RESCALE, operands[0]->type, 3, operands);
}

Expr k_permute(Builder *b, Expr table, Expr indices)
{
    ASSERT(b->target->has_permute && table->type.lanes == b->target->lanes);
    return make(b, K_PERMUTE, table->type, 2, (Expr[]){table, indices});
}

Expr k_convert_half(Builder *b, Expr x)
{
    bool is_float = x->type.element == TYPE_F32;
    ASSERT(b->target->has_f16_loads && (is_float || x->type.element == TYPE_I32));
    return make(b, is_float ? K_TO_HALF : K_FROM_HALF,
                (KType){is_float ? TYPE_I32 : TYPE_F32, x->type.lanes}, 1, &x);
}

Expr k_spread_bytes(Builder *b, Expr x, int first)
{
    ASSERT(b->target->dot_types >> TYPE_I16 & 1 && x->type.lanes == b->target->lanes);
    return make(b, first ? K_ODD_BYTES : K_EVEN_BYTES, x->type, 1, &x);
}

Expr k_select(Builder *b, Expr condition, Expr x, Expr y)
{
    ASSERT(condition->type.element == TYPE_BOOL);
    require_alike(K_SELECT, x, y);
    if (condition->op == K_NOT)
        return k_select(b, condition->operands[0], y, x);
    Expr operands[] = {condition, x, y};
    widen(b, operands, 3);
    if (is_constant(condition))
        return operands[condition->constant.integer ? 1 : 2];
    if (operands[1] == operands[2])
        return operands[1];
    if (x->type.element == TYPE_BOOL && is_constant(x))
        return x->constant.integer ? k_binary(b, K_OR, operands[0], y)
                                   : k_binary(b, K_AND, k_unary(b, K_NOT, operands[0]), y);
    if (x->type.element == TYPE_BOOL && is_constant(y))
        return y->constant.integer ? k_binary(b, K_OR, k_unary(b, K_NOT, operands[0]), x)
                                   : k_binary(b, K_AND, operands[0], x);
    return make(b, K_SELECT, operands[1]->type, 3, operands);
}

/* Conversions */

Expr k_convert(Builder *b, Expr x, Type type)
{
    Type from = x->type.element;
    KType result = {type, x->type.lanes};
    if (from == type)
        return x;
    if (type == TYPE_BOOL)
        return k_binary(b, K_NOT_EQUAL, x, k_like(b, x, 0));
    if (from == TYPE_BOOL)
        return k_select(b, x, k_number(b, type, 1), k_number(b, type, 0));
    if (is_constant(x))
        return k_constant(b, result, scalar_cast(from, type, x->constant));
    if (type_is_integer(from) && type_is_integer(type) && type_bytes(from) == type_bytes(type))
        return k_bitcast(b, x, type);
    return make(b, K_CONVERT, result, 1, &x);
}

Expr k_nearest(Builder *b, Expr x)
{
    ASSERT(b->target->has_nearest && x->type.element == TYPE_F32);
    return make(b, K_NEAREST, (KType){TYPE_I32, x->type.lanes}, 1, &x);
}

Expr k_bitcast(Builder *b, Expr x, Type type)
{
    ASSERT(type_bytes(x->type.element) == type_bytes(type));
    KType result = {type, x->type.lanes};
    if (x->type.element == type)
        return x;
    if (x->op == K_BITCAST)
        return k_bitcast(b, x->operands[0], type);
    if (is_constant(x)) {
        Scalar value = scalar_apply(OP_BITCAST, x->type.element, type, &x->constant);
        /* A constant cannot hold the bits of a particular NaN. */
        if (!type_is_float(type) || !isnan(value.real))
            return k_constant(b, result, value);
    }
    return make(b, K_BITCAST, result, 1, &x);
}

/* Lanes */

Expr k_splat(Builder *b, Expr x, int lanes)
{
    if (x->type.lanes == lanes)
        return x;
    if (x->type.lanes != 1)
        BUG("%d lanes where %d are needed", x->type.lanes, lanes);
    KType type = {x->type.element, lanes};
    return is_constant(x) ? k_constant(b, type, x->constant) : make(b, K_SPLAT, type, 1, &x);
}

Expr k_vector(Builder *b, const Expr *elements, int lanes)
{
    for (int i = 1; i < lanes; i++)
        if (elements[i] != elements[0])
            return make(b, K_VECTOR, (KType){elements[0]->type.element, lanes}, lanes, elements);
    return k_splat(b, elements[0], lanes);
}

/* The scalar from which a lane was made, or NULL. */
static Expr known_lane(Builder *b, Expr x, int lane)
{
    if (x->type.lanes == 1)
        return x;
    if (is_constant(x))
        return k_constant(b, scalar_type(x->type.element), x->constant);
    if (x->op == K_SPLAT || x->op == K_VECTOR)
        return x->operands[x->op == K_SPLAT ? 0 : lane];
    return NULL;
}

Expr k_shuffle(Builder *b, Expr x, Expr y, const uint8_t *picks, int lanes)
{
    Expr operands[] = {x, y ? y : x};
    require_alike(K_SHUFFLE, operands[0], operands[1]);
    widen(b, operands, 2);
    int width = operands[0]->type.lanes;

    Expr known[MAX_LANES] = {0};
    int known_count = 0, from_second = 0;
    ASSERT(lanes >= 1 && lanes <= MAX_LANES);
    for (int i = 0; i < lanes; i++) {
        ASSERT(picks[i] < (y ? 2 * width : width));
        known[i] = known_lane(b, operands[picks[i] / width], picks[i] % width);
        known_count += known[i] != NULL;
        from_second += picks[i] / width;
    }
    if (known_count == lanes)
        return k_vector(b, known, lanes);

    bool has_two = from_second > 0 && from_second < lanes && operands[0] != operands[1];
    ExprNode node = {.op = K_SHUFFLE,
                     .type = {x->type.element, lanes},
                     .operand_count = has_two ? 2 : 1,
                     .operands = &operands[from_second == lanes]};
    bool is_identity = !has_two && lanes == width;
    for (int i = 0; i < lanes; i++) {
        node.picks[i] = has_two ? picks[i] : (uint8_t)(picks[i] % width);
        is_identity &= node.picks[i] == i;
    }
    return is_identity ? node.operands[0] : builder_intern(b, node);
}

Expr k_lane(Builder *b, Expr x, int lane)
{
    return x->type.lanes == 1 ? x : k_shuffle(b, x, NULL, (uint8_t[]){(uint8_t)lane}, 1);
}
