/*
 * Einsum. A letter labels an axis. The axes of an ellipsis get the labels 1, 2, ... from the back,
 * so that they broadcast as numpy's do. Operands are multiplied in from left to right.
 */
#include "frontend/node.h"

#include <string.h>

typedef struct Labelled {
    Value value;
    char labels[MAX_RANK + 1];
} Labelled;

typedef struct Equation {
    int count;
    Labelled *operands;
    char output[MAX_RANK + 1];
} Equation;

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool append_label(char *labels, int label)
{
    size_t count = strlen(labels);
    if (count < MAX_RANK) {
        labels[count] = (char)label;
        labels[count + 1] = '\0';
    }
    return count < MAX_RANK;
}

static bool append_ellipsis(char *labels, int rank)
{
    bool fits = rank >= 0;
    for (int label = rank; fits && label > 0; label--)
        fits = append_label(labels, label);
    return fits;
}

static bool parse_term(const char *term, size_t length, int ellipsis_rank, char *labels)
{
    bool ok = true, has_ellipsis = false;
    for (size_t i = 0; ok && i < length; i++) {
        if (!has_ellipsis && strncmp(term + i, "...", 3) == 0) {
            ok = has_ellipsis = append_ellipsis(labels, ellipsis_rank);
            i += 2;
        } else {
            ok = is_letter(term[i]) && append_label(labels, term[i]);
        }
    }
    return ok;
}

static int count_uses(const Equation *equation, int first_operand, int label)
{
    int uses = 0;
    for (int i = first_operand; i < equation->count; i++)
        for (const char *at = equation->operands[i].labels; *at; at++)
            uses += *at == label;
    return uses;
}

/* Without an arrow, the output has the ellipsis and then the letters that appear once, sorted. */
static bool parse_output(Equation *equation, const char *text)
{
    int ellipsis_rank = 0;
    while (ellipsis_rank < MAX_RANK && count_uses(equation, 0, ellipsis_rank + 1) > 0)
        ellipsis_rank++;
    if (*text)
        return strncmp(text, "->", 2) == 0 &&
               parse_term(text + 2, strlen(text + 2), ellipsis_rank, equation->output);
    bool ok = append_ellipsis(equation->output, ellipsis_rank);
    for (int label = 'A'; ok && label <= 'z'; label++)
        ok = count_uses(equation, 0, label) != 1 || append_label(equation->output, label);
    return ok;
}

static bool parse_equation(Equation *equation, const char *text)
{
    for (int i = 0; i < equation->count; i++) {
        Labelled *operand = &equation->operands[i];
        if (i > 0 && *text++ != ',')
            return false;
        size_t length = strcspn(text, ",-");
        int rank = operand->value->shape.rank;
        if (!parse_term(text, length, rank - ((int)length - 3), operand->labels) ||
            (int)strlen(operand->labels) != rank)
            return false;
        text += length;
    }
    if (!parse_output(equation, text))
        return false;
    for (const char *at = equation->output; *at; at++)
        if (count_uses(equation, 0, *at) == 0 || strchr(at + 1, *at))
            return false;
    return true;
}

static int axis_of(const Labelled *x, char label)
{
    const char *at = strchr(x->labels, label);
    return at ? (int)(at - x->labels) : -1;
}

static void remove_label(Labelled *x, int axis)
{
    memmove(x->labels + axis, x->labels + axis + 1, strlen(x->labels + axis));
}

/* Where a label appears twice, keeps the elements whose two positions are equal. */
static void take_diagonals(Graph *g, Labelled *x)
{
    for (int axis = (int)strlen(x->labels) - 1; axis > 0; axis--) {
        int first = axis_of(x, x->labels[axis]);
        if (first == axis)
            continue;
        Shape shape = x->value->shape;
        if (failed(g->diagnostic))
            return;
        Dim n = t_require_equal(g, shape.dims[first], shape.dims[axis], "the axes of a diagonal");
        Value square = t_reshape(g, t_move_axis(g, x->value, axis, first + 1),
                                 shape_with(shape_remove(shape, axis), first, dim_mul(n, n)));
        Value steps = t_iota(g, n);
        x->value = t_gather(g, square, t_mul(g, steps, t_dim(g, dim_offset(n, 1))), first);
        remove_label(x, axis);
    }
}

static bool is_needed(const Equation *equation, int first_operand, char label)
{
    return strchr(equation->output, label) || count_uses(equation, first_operand, label) > 0;
}

/* Sums over the axes that nothing else has, and those of extent 1 that `other` broadcasts. */
static void sum_unneeded(Graph *g, Labelled *x, const Labelled *other, const Equation *equation,
                         int next)
{
    AxisSet axes = 0;
    for (int axis = (int)strlen(x->labels) - 1; axis >= 0; axis--) {
        int match = other ? axis_of(other, x->labels[axis]) : -1;
        bool stretches = match >= 0 && dim_is(x->value->shape.dims[axis], 1) &&
                         !dim_is(other->value->shape.dims[match], 1);
        if (stretches || (match < 0 && !is_needed(equation, next, x->labels[axis]))) {
            axes |= 1U << axis;
            remove_label(x, axis);
        }
    }
    x->value = without_axes(g, t_reduce(g, OP_ADD, x->value, axes), axes);
}

static Value arranged(Graph *g, const Labelled *x, const char *labels)
{
    Permutation order = {(int)strlen(labels)};
    for (int axis = 0; axis < order.rank; axis++)
        order.axes[axis] = axis_of(x, labels[axis]);
    return t_transpose(g, x->value, order);
}

static Shape shape_of_labels(const Labelled *x, const char *labels)
{
    Shape shape = SCALAR_SHAPE;
    for (const char *at = labels; *at; at++)
        shape_push(&shape, x->value->shape.dims[axis_of(x, *at)]);
    return shape;
}

/* [batch..., rows, columns], where each of the last two merges a group of axes. */
static Value as_matrices(Graph *g, const Labelled *x, const char *batch, const char *rows,
                         const char *columns)
{
    Shape shape = shape_of_labels(x, batch);
    shape_push(&shape, shape_count(shape_of_labels(x, rows)));
    shape_push(&shape, shape_count(shape_of_labels(x, columns)));
    return t_reshape(g, arranged(g, x, arena_format(g->arena, "%s%s%s", batch, rows, columns)),
                     shape);
}

/* Gives both operands the same extent for each label that they share. */
static void broadcast_together(Graph *g, Labelled *a, Labelled *b)
{
    for (int axis = 0; a->labels[axis] && !failed(g->diagnostic); axis++) {
        int match = axis_of(b, a->labels[axis]);
        if (match < 0)
            continue;
        Shape left = a->value->shape, right = b->value->shape;
        Dim extent =
            t_broadcast_shapes(g, SHAPE(left.dims[axis]), SHAPE(right.dims[match])).dims[0];
        a->value = t_broadcast(g, a->value, shape_with(left, axis, extent));
        b->value = t_broadcast(g, b->value, shape_with(right, match, extent));
    }
}

static Labelled contract(Graph *g, Labelled a, Labelled b, const Equation *equation, int next)
{
    broadcast_together(g, &a, &b);
    if (failed(g->diagnostic))
        return a;
    char batch[MAX_RANK + 1] = "", inner[MAX_RANK + 1] = "";
    char rows[MAX_RANK + 1] = "", columns[MAX_RANK + 1] = "";
    for (int axis = 0; a.labels[axis]; axis++) {
        char label = a.labels[axis];
        int match = axis_of(&b, label);
        append_label(match < 0 ? rows : is_needed(equation, next, label) ? batch : inner, label);
    }
    for (const char *at = b.labels; *at; at++)
        if (axis_of(&a, *at) < 0)
            append_label(columns, *at);

    Value left = as_matrices(g, &a, batch, rows, inner);
    Value right = as_matrices(g, &b, batch, inner, columns);
    Shape shape = shape_join(shape_of_labels(&a, batch), shape_of_labels(&a, rows));
    shape = shape_join(shape, shape_of_labels(&b, columns));
    Labelled result = {t_reshape(g, t_matmul(g, left, right), shape)};
    for (const char *at = arena_format(g->arena, "%s%s%s", batch, rows, columns); *at; at++)
        append_label(result.labels, *at);
    return result;
}

static const char *without_spaces(Arena *arena, const char *text)
{
    Text kept = {.arena = arena};
    for (; *text; text++)
        if (*text != ' ')
            text_append(&kept, text, 1);
    return text_string(&kept);
}

void lower_einsum(Graph *g, OnnxNode *node)
{
    onnx_require(node, "equation");
    const char *text = onnx_string(node, "equation", "");
    Equation equation = {node->input_count, ARENA_ARRAY(g->arena, Labelled, node->input_count)};
    for (int i = 0; i < equation.count; i++)
        equation.operands[i].value = node->in[i];
    if (!parse_equation(&equation, without_spaces(g->arena, text))) {
        t_fail(g, "the equation '%s' is malformed, or does not fit the inputs' ranks", text);
        return;
    }
    for (int i = 0; i < equation.count; i++)
        take_diagonals(g, &equation.operands[i]);

    Labelled result = equation.operands[0];
    for (int i = 1; i < equation.count && !onnx_failed(node); i++) {
        Labelled operand = equation.operands[i];
        sum_unneeded(g, &result, &operand, &equation, i + 1);
        sum_unneeded(g, &operand, &result, &equation, i + 1);
        result = contract(g, result, operand, &equation, i + 1);
    }
    sum_unneeded(g, &result, NULL, &equation, equation.count);
    node->out[0] = arranged(g, &result, equation.output);
}
