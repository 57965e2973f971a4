/* Support vector machines, in libsvm's form: one machine for each pair of classes. */
#include "frontend/ops/ml/scores.h"
#include "ir/evaluate/evaluate.h"
#include "ir/tensor/repeat.h"

#include <math.h>

typedef enum KernelType { KERNEL_LINEAR, KERNEL_POLY, KERNEL_RBF, KERNEL_SIGMOID } KernelType;

typedef struct SvmKernel {
    KernelType type;
    double gamma, coef0, degree;
} SvmKernel;

static SvmKernel read_kernel(const OnnxNode *node)
{
    static const char *const names[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    KernelType type = (KernelType)onnx_choice(node, "kernel_type", names);
    Reals parameters = onnx_floats(node, "kernel_params");
    if (!parameters.count || !onnx_check_length(node, parameters.count, 3, "kernel_params"))
        return (SvmKernel){type};
    return (SvmKernel){type, parameters.items[0], parameters.items[1], parameters.items[2]};
}

static Value squared_lengths(Graph *g, Value x)
{
    return t_reduce(g, OP_ADD, t_mul(g, x, x), axis_range(1, 2));
}

/* The squared distances between x's rows and the vectors, summed one feature at a time. */
static Value summed_distances(Graph *g, Value x, Value vectors)
{
    Repeat features = repeat_begin(g, x->shape.dims[1]);
    Graph *body = features.body;
    Value sums = repeat_carry(
        &features, zeros_of(g, TYPE_F32, shape_with(x->shape, 1, vectors->shape.dims[0])));
    Value own = t_slice_axis(body, repeat_use(&features, x), 1, features.trip, dim(1), 1);
    Value by_feature = repeat_use(&features, t_transpose(g, vectors, PERMUTATION(1, 0)));
    Value difference = t_sub(body, own, t_pick(body, by_feature, 0, features.trip));
    sums = t_add(body, sums, t_mul(body, difference, difference));
    repeat_end(&features, &sums, 1);
    return sums;
}

/*
 * |x - v|^2 is |x|^2 + |v|^2 - 2 x.v, which is a GEMM. That form cancels, so it takes the vectors'
 * mean as the origin, and serves only if gamma * |v|^2 leaves the error of the exponent small.
 */
static Value squared_distances(Graph *g, Value x, Value vectors, double gamma)
{
    const double most_exponent = 32, far = 1e19;
    Value mean = mean_over(g, vectors, axis_range(0, 1)), centered = t_sub(g, vectors, mean);
    Value lengths = flattened(g, squared_lengths(g, centered));
    if (failed(g->diagnostic) || !(fabs(gamma) * evaluate_largest(g, lengths) <= most_exponent))
        return summed_distances(g, x, vectors);
    /* An infinite feature would give inf - inf. */
    x = clamped(g, t_sub(g, x, mean), -far, far);
    Value products = times_transposed(g, x, scaled(g, centered, -2));
    return t_add(g, t_add(g, products, lengths), squared_lengths(g, x));
}

static Value raised(Graph *g, Value x, double degree)
{
    if (degree != 2 && degree != 3)
        return t_binary(g, OP_POW, x, number_like(g, x, degree));
    Value square = t_mul(g, x, x);
    return degree == 2 ? square : t_mul(g, square, x);
}

/* The kernel function of each row of the input and each of `count` support vectors. */
static Value kernel_matrix(Graph *g, const OnnxNode *node, SvmKernel kernel, int64_t count)
{
    Value vectors = matrix_attribute(node, "support_vectors", count);
    Value x = onnx_failed(node) ? vectors : float_rows(node, vectors->shape.dims[1].constant);
    if (onnx_failed(node))
        return x;
    if (kernel.type == KERNEL_RBF)
        return t_unary(g, OP_EXP,
                       scaled(g, squared_distances(g, x, vectors, kernel.gamma), -kernel.gamma));
    Value products = times_transposed(g, x, vectors);
    if (kernel.type == KERNEL_LINEAR)
        return products;
    products = plus(g, scaled(g, products, kernel.gamma), kernel.coef0);
    return kernel.type == KERNEL_POLY ? raised(g, products, kernel.degree)
                                      : t_unary(g, OP_TANH, products);
}

static double first_rho(const OnnxNode *node)
{
    Reals rho = onnx_floats(node, "rho");
    if (!rho.count)
        t_fail(node->g, "the attribute 'rho' is missing");
    return rho.count ? rho.items[0] : 0;
}

/* Without support vectors, the coefficients are a linear model's. */
static Value primal_scores(Graph *g, const OnnxNode *node, int64_t outputs)
{
    onnx_ignore(node, "support_vectors");
    Value weights = matrix_attribute(node, "coefficients", outputs);
    if (onnx_failed(node))
        return weights;
    Value x = float_rows(node, weights->shape.dims[1].constant);
    return plus(g, times_transposed(g, x, weights), first_rho(node));
}

void lower_svm_regressor(Graph *g, OnnxNode *node)
{
    /* ONNX Runtime applies no transform to this score. */
    transform_attribute(node);
    SvmKernel kernel = read_kernel(node);
    int64_t count = onnx_int(node, "n_supports", 0);
    Value score;
    if (count) {
        Value kernels = kernel_matrix(g, node, kernel, count);
        Value weights = matrix_attribute(node, "coefficients", 1);
        score = plus(g, times_transposed(g, kernels, weights), first_rho(node));
    } else {
        score = primal_scores(g, node, 1);
    }
    if (onnx_flag(node, "one_class", false))
        score =
            t_select(g, is_above(g, score, 0), number_like(g, score, 1), number_like(g, score, -1));
    node->out[0] = score;
}

/* Pairs of classes i < j are in the order (0, 1), (0, 2) ... (1, 2) ... */
static int64_t count_pairs(int64_t classes)
{
    return classes * (classes - 1) / 2;
}

static Value floats_by_pair(const OnnxNode *node, const char *name, int classes)
{
    Reals reals = onnx_floats(node, name);
    if (reals.count != count_pairs(classes))
        return t_fail(node->g,
                      "the attribute '%s' has %d numbers, but needs one for each pair of "
                      "the %d classes",
                      name, reals.count, classes);
    return vector_of_reals(node->g, TYPE_F32, reals);
}

/*
 * The score of each pair, [rows, pairs], without rho. The vectors of a class have a row of
 * coefficients for each other class, so a pair's score is one such sum from either side.
 */
static Value pair_scores(Graph *g, Value kernels, Value coefficients, Integers counts)
{
    int classes = counts.count, pair = 0, pairs = (int)count_pairs(classes);
    Value *sides = ARENA_ARRAY(g->arena, Value, classes);
    int64_t *lower = ARENA_ARRAY(g->arena, int64_t, pairs);
    int64_t *upper = ARENA_ARRAY(g->arena, int64_t, pairs), first = 0;
    for (int i = 0; i < classes; first += counts.items[i++]) {
        Dim count = dim(counts.items[i]);
        sides[i] = times_transposed(g, t_slice_axis(g, kernels, 1, dim(first), count, 1),
                                    t_slice_axis(g, coefficients, 1, dim(first), count, 1));
        for (int j = i + 1; j < classes; j++, pair++) {
            lower[pair] = (int64_t)i * (classes - 1) + j - 1;
            upper[pair] = (int64_t)j * (classes - 1) + i;
        }
    }
    Value all = t_concat(g, sides, classes, 1);
    return t_add(g, t_gather(g, all, vector_of_integers(g, (Integers){pairs, lower}), 1),
                 t_gather(g, all, vector_of_integers(g, (Integers){pairs, upper}), 1));
}

/*
 * From how far i wins each pair i < j, between 0 and 1, to the same for any i and j, as
 * [classes, classes, rows]. The diagonal is 0. Rows come last, to lie along the vectors.
 */
static Value tournament(Graph *g, Value wins, int classes)
{
    int pairs = (int)count_pairs(classes);
    int64_t *places = ARENA_ARRAY(g->arena, int64_t, classes *classes);
    for (int i = 0, pair = 0; i < classes; i++) {
        for (int j = i + 1; j < classes; j++, pair++) {
            places[i * classes + j] = 1 + pair;
            places[j * classes + i] = 1 + pairs + pair;
        }
    }
    wins = t_transpose(g, wins, PERMUTATION(1, 0));
    Value parts[] = {zeros_of(g, TYPE_F32, shape_with(wins->shape, 0, dim(1))), wins,
                     t_sub(g, number_like(g, wins, 1), wins)};
    Value indices = t_reshape(g, vector_of_integers(g, (Integers){classes * classes, places}),
                              SHAPE(dim(classes), dim(classes)));
    return t_gather(g, t_concat(g, parts, COUNT_OF(parts), 0), indices, 0);
}

static Value sum_along(Graph *g, Value x, int axis)
{
    return without_axes(g, t_reduce(g, OP_ADD, x, 1U << axis), 1U << axis);
}

/* The state of the coupling: p and Q p are [classes, rows], and p' Q p is [rows]. */
enum { STATE_P, STATE_QP, STATE_PQP, STATE_COUNT };

/* Improves each class's probability in turn, in the rows that are not yet settled. */
static Value sweep(Graph *g, Value q, Value *state, Value is_settled)
{
    Repeat classes = repeat_begin(g, q->shape.dims[0]);
    Graph *body = classes.body;
    for (int i = 0; i < STATE_COUNT; i++)
        state[i] = repeat_carry(&classes, state[i]);
    Value p = state[STATE_P], qp = state[STATE_QP], pqp = state[STATE_PQP];
    Value zero = number_like(body, p, 0), own_qp = t_pick(body, qp, 0, classes.trip);
    Value line = t_pick(body, repeat_use(&classes, q), 0, classes.trip);
    Value diagonal = t_pick(body, line, 0, classes.trip);
    Value step = t_select(body, repeat_use(&classes, is_settled), zero,
                          t_div(body, t_sub(body, pqp, own_qp), diagonal));
    Value total = plus(body, step, 1);
    Value is_own =
        t_binary(body, OP_EQUAL, positions_along(body, p->shape, 0), t_dim(body, classes.trip));
    Value slope = t_add(body, t_mul(body, step, diagonal), scaled(body, own_qp, 2));
    state[STATE_P] = t_div(body, t_add(body, p, t_select(body, is_own, step, zero)), total);
    state[STATE_QP] = t_div(body, t_add(body, qp, t_mul(body, step, line)), total);
    state[STATE_PQP] =
        t_div(body, t_add(body, pqp, t_mul(body, step, slope)), t_mul(body, total, total));
    repeat_end(&classes, state, STATE_COUNT);
    return state[STATE_P];
}

/*
 * The classes' probabilities p from those of the pairs, r, by the second method of Wu, Lin and Weng
 * (2004): minimize p' Q p, where Q[i][j] = -r[j][i] r[i][j] and Q[i][i] = sum(r[j][i]^2). The rule
 * for stopping is libsvm's. It leaves errors of about 1e-3, so any other would show in the result.
 */
static Value couple(Graph *g, Value r)
{
    enum { MOST_SWEEPS = 100 };
    const double tolerance = 0.005, classes = (double)r->shape.dims[0].constant;
    Value is_diagonal =
        t_binary(g, OP_EQUAL, positions_along(g, r->shape, 0), positions_along(g, r->shape, 1));
    Value crossed = t_unary(g, OP_NEG, t_mul(g, r, t_transpose(g, r, PERMUTATION(1, 0, 2))));
    Value q = t_select(g, is_diagonal, sum_along(g, t_mul(g, r, r), 0), crossed);

    Repeat sweeps = repeat_begin(g, dim(MOST_SWEEPS));
    Graph *body = sweeps.body;
    Value p = repeat_carry(
        &sweeps, t_fill(g, TYPE_F32, scalar_of(TYPE_F32, 1 / classes), shape_remove(r->shape, 0)));
    q = repeat_use(&sweeps, q);
    Value qp = sum_along(body, t_mul(body, q, p), 1), pqp = sum_along(body, t_mul(body, p, qp), 0);
    Value error = t_reduce(body, OP_MAX, t_unary(body, OP_ABS, t_sub(body, qp, pqp)), 1U);
    Value is_open = flattened(body, is_above(body, error, tolerance / classes));
    p = sweep(body, q, (Value[]){p, qp, pqp}, t_unary(body, OP_NOT, is_open));
    repeat_while(&sweeps, t_reduce(body, OP_MAX, is_open, 1U));
    repeat_end(&sweeps, &p, 1);
    return t_transpose(g, p, PERMUTATION(1, 0));
}

/* Platt's scaling gives each pair's probability: 1 / (1 + exp(a * score + b)). */
static Value probabilities(Graph *g, const OnnxNode *node, Value scores, int classes)
{
    const double least = 1e-7;
    Value a = floats_by_pair(node, "prob_a", classes), b = floats_by_pair(node, "prob_b", classes);
    Value wins = t_unary(g, OP_SIGMOID, t_unary(g, OP_NEG, t_add(g, t_mul(g, scores, a), b)));
    Value r = tournament(g, clamped(g, wins, least, 1 - least), classes);
    return onnx_failed(node) ? r : couple(g, r);
}

static bool has_probabilities(const OnnxNode *node)
{
    onnx_ignore(node, "prob_b");
    return onnx_floats(node, "prob_a").count > 0;
}

static void classify_by_pairs(Graph *g, OnnxNode *node, SvmKernel kernel, Value labels,
                              int64_t vectors)
{
    enum { MOST_CLASSES = 1024 };
    Transform transform = transform_attribute(node);
    Integers counts = onnx_ints(node, "vectors_per_class");
    int classes = (int)labels->shape.dims[0].constant;
    if (classes < 2 || classes > MOST_CLASSES)
        t_fail(g, "it has %d classes, but must have 2 to %d", classes, MOST_CLASSES);
    onnx_check_length(node, counts.count, classes, "vectors_per_class");
    Value rho = floats_by_pair(node, "rho", classes);
    Value kernels = kernel_matrix(g, node, kernel, vectors);
    Value coefficients = matrix_attribute(node, "coefficients", classes - 1);
    if (!onnx_check_shape(node, coefficients, SHAPE(dim(classes - 1), dim(vectors)),
                          "the attribute 'coefficients'"))
        return;
    Value scores = t_add(g, pair_scores(g, kernels, coefficients, counts), rho);
    Value wins = tournament(g, t_cast(g, is_above(g, scores, 0), TYPE_F32), classes);
    node->out[0] = best_labels(g, labels, t_transpose(g, sum_along(g, wins, 1), PERMUTATION(1, 0)));
    if (has_probabilities(node))
        node->out[1] = transformed(g, probabilities(g, node, scores, classes), transform);
    else if (classes == 2)
        node->out[1] = binary_scores(g, scores, transform == TRANSFORM_NONE, transform);
    else
        node->out[1] = transformed(g, scores, transform);
}

/* Of two classes, ONNX Runtime chooses the second whenever the greater score is high enough. */
static void classify_linearly(Graph *g, OnnxNode *node, Value labels)
{
    int64_t classes = labels->shape.dims[0].constant;
    Value scores = primal_scores(g, node, classes);
    node->out[0] = best_labels(g, labels, scores);
    node->out[1] = transformed(g, scores, transform_attribute(node));
    if (has_probabilities(node) || classes != 2)
        return;
    Value greater = flattened(g, t_reduce(g, OP_MAX, scores, axis_range(1, 2)));
    Value is_high = has_negative(onnx_floats(node, "coefficients"))
                        ? is_above(g, greater, 0)
                        : t_binary(g, OP_LESS_EQUAL, number_like(g, greater, 0.5), greater);
    node->out[0] = t_select(g, is_high, t_pick(g, labels, 0, dim(1)), node->out[0]);
}

void lower_svm_classifier(Graph *g, OnnxNode *node)
{
    SvmKernel kernel = read_kernel(node);
    Value labels = class_labels(node, "classlabels_ints");
    Integers counts = onnx_ints(node, "vectors_per_class");
    int64_t vectors = 0;
    for (int i = 0; i < counts.count && !onnx_failed(node); i++) {
        if (counts.items[i] < 0 || counts.items[i] > INT32_MAX)
            t_fail(g, "the attribute 'vectors_per_class' has a count that is out of range");
        vectors += counts.items[i] & INT32_MAX;
    }
    if (onnx_failed(node))
        return;
    if (vectors)
        classify_by_pairs(g, node, kernel, labels, vectors);
    else
        classify_linearly(g, node, labels);
}
