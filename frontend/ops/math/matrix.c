/* Det, which loops over a matrix's columns. */
#include "frontend/node.h"
#include "ir/tensor/repeat.h"
#include "ir/tensor/sort.h"

/* One step of Gaussian elimination with partial pivoting. Rows up to k are no longer kept. */
static void eliminate(Graph *g, Dim k, Value *matrices, Value *product)
{
    Value a = *matrices, rows = positions_along(g, a->shape, 1), now = t_dim(g, k);
    Value sizes = t_unary(g, OP_ABS, t_slice_axis(g, a, 2, k, dim(1), 1));
    sizes = t_select(g, t_binary(g, OP_LESS, rows, now), number_like(g, a, -1), sizes);
    Value best = t_arg_reduce(g, OP_MAX, sizes, 1, false);
    Value pivot_row = t_gather_in_rows(g, a, without_axes(g, best, axis_range(2, 3)));
    Value pivot = t_slice_axis(g, pivot_row, 2, k, dim(1), 1);
    *product =
        t_mul(g, *product,
              t_select(g, t_binary(g, OP_EQUAL, best, now), pivot, t_unary(g, OP_NEG, pivot)));

    a = t_select(g, t_binary(g, OP_EQUAL, rows, best), t_slice_axis(g, a, 1, k, dim(1), 1), a);
    Value divisor = t_select(g, t_binary(g, OP_EQUAL, pivot, number_like(g, a, 0)),
                             number_like(g, a, 1), pivot);
    Value factors = t_div(g, t_slice_axis(g, a, 2, k, dim(1), 1), divisor);
    *matrices = t_sub(g, a, t_mul(g, factors, pivot_row));
}

void lower_det(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    if (!onnx_check_rank(node, x, 2, MAX_RANK, "the input") ||
        !onnx_check_float(node, x, "the input"))
        return;
    Shape outer = shape_part(x->shape, 0, x->shape.rank - 2);
    Dim n = t_require_equal(g, x->shape.dims[outer.rank], shape_last(x->shape),
                            "the rows and the columns of the matrix");
    Value matrices = t_reshape(g, x, SHAPE(shape_count(outer), n, n));
    Value ones =
        t_broadcast(g, number_like(g, matrices, 1), SHAPE(shape_count(outer), dim(1), dim(1)));
    Repeat columns = repeat_begin(g, n);
    Value state[2];
    state[0] = repeat_carry(&columns, matrices);
    state[1] = repeat_carry(&columns, ones);
    eliminate(columns.body, columns.trip, &state[0], &state[1]);
    repeat_end(&columns, state, 2);
    node->out[0] = t_reshape(g, state[1], outer);
}
