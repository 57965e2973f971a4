#include "codegen/lower/generic/boxes.h"

void read_box(Kernel *k, Shape position, Box *box)
{
    for (int i = 0; i < BOX_FIELDS; i++)
        k_let(k->b, &box->fields[i], "box",
              kernel_read(k, k->anchor->operands[1], shape_insert(position, 0, dim(i)), ONE_LANE));
}

Expr is_spared(Builder *b, const Box *earlier, const Box *later, Expr threshold)
{
    const Expr *x = earlier->fields, *y = later->fields;
    Expr sides[2];
    for (int axis = 0; axis < 2; axis++)
        sides[axis] = k_sub(b, k_binary(b, K_MIN, x[BOX_HIGH + axis], y[BOX_HIGH + axis]),
                            k_binary(b, K_MAX, x[BOX_LOW + axis], y[BOX_LOW + axis]));
    Expr zero = k_like(b, sides[0], 0), shared = k_mul(b, sides[0], sides[1]);
    Expr ratio =
        math_binary(b, OP_DIV, shared, k_sub(b, k_add(b, x[BOX_AREA], y[BOX_AREA]), shared));
    Expr meet = k_binary(b, K_AND, k_binary(b, K_LESS, zero, sides[0]),
                         k_binary(b, K_LESS, zero, sides[1]));
    return k_unary(b, K_NOT, k_binary(b, K_AND, meet, k_binary(b, K_LESS, threshold, ratio)));
}
