/* Sizes and amounts of work, which may be far beyond the index type. */
#include "ir/kernel/builder.h"

static Expr approximate_atom(Builder *b, const Atom *atom)
{
    if (atom_is_leaf(atom))
        return k_convert(b, k_dim(b, dim_of_atom(atom)), TYPE_F32);
    Expr left = k_approximate(b, atom->left), right = k_approximate(b, atom->right);
    if (atom->kind == ATOM_QUOTIENT)
        return k_div(b, left, k_binary(b, K_MAX, right, k_like(b, right, 1)));
    return k_binary(b, atom->kind == ATOM_MIN ? K_MIN : K_MAX, left, right);
}

Expr k_approximate(Builder *b, Dim value)
{
    Expr sum = k_number(b, TYPE_F32, (double)value.constant);
    for (int i = 0; i < dim_term_count(value); i++) {
        const Term *term = &value.sum->terms[i];
        Expr product = k_like(b, sum, (double)term->coefficient);
        for (int j = 0; j < term->factor_count; j++)
            product = k_mul(b, product, approximate_atom(b, term->factors[j]));
        sum = k_add(b, sum, product);
    }
    return sum;
}

Expr k_estimate(Builder *b, Dim value, int64_t unit)
{
    enum { MOST = 1 << 30 };
    if (b->target->index_type == TYPE_I64 || dim_range(value).max < DIM_LIMIT)
        return k_dim(b, dim_min(dim_div(value, dim(unit)), dim(MOST)));
    Expr units = k_mul(b, k_approximate(b, value), k_number(b, TYPE_F32, 1 / (double)unit));
    units =
        k_binary(b, K_MIN, k_binary(b, K_MAX, units, k_like(b, units, 0)), k_like(b, units, MOST));
    return k_convert(b, units, b->target->index_type);
}
