/* Winograd's 1-D transforms B^T and A^T, written out so that their zeros and ones cost nothing. */
#include "codegen/lower/products/winograd.h"

/* factor * x + y */
static Expr scaled(Builder *b, double factor, Expr x, Expr y)
{
    return k_madd(b, k_like(b, x, factor), x, y);
}

static void replace_1d(Builder *b, Expr *x, ptrdiff_t step, const Expr *results, int count)
{
    for (int i = 0; i < count; i++)
        k_let(b, &x[i * step], "point", results[i]);
}

static void transform_strided_input(Builder *b, int out_size, Expr *x, ptrdiff_t step)
{
    Expr e0 = x[0], e1 = x[2 * step], e2 = x[4 * step], results[MAX_PATCH_SIZE] = {0};
    if (out_size == 2) {
        results[0] = k_sub(b, e0, e1);
        results[1] = e1;
        results[2] = k_sub(b, e2, e1);
    } else {
        Expr e3 = x[6 * step], e4 = x[8 * step], rise = k_sub(b, e3, e2);
        k_let(b, &results[3], "point", k_sub(b, e3, e1));
        results[0] = scaled(b, 2, k_sub(b, e0, e2), results[3]);
        results[1] = scaled(b, -2, e1, rise);
        results[2] = scaled(b, 2, k_sub(b, e1, e2), rise);
        results[4] = scaled(b, -2, results[3], k_sub(b, e4, e2));
    }
    for (int i = 0; i < out_size; i++)
        results[out_size + 1 + i] = x[(2 * i + 1) * step];
    replace_1d(b, x, step, results, 2 * out_size + 1);
}

static void transform_strided_output(Builder *b, int out_size, Expr *x, ptrdiff_t step)
{
    Expr results[MAX_PATCH_SIZE] = {0}, even = k_add(b, x[step], x[2 * step]);
    if (out_size == 2) {
        results[0] = k_add(b, x[0], x[step]);
        results[1] = even;
    } else {
        Expr odd = k_sub(b, x[step], x[2 * step]), third = x[3 * step];
        results[0] = k_add(b, k_add(b, x[0], even), third);
        results[1] = scaled(b, 2, third, odd);
        results[2] = scaled(b, 4, third, even);
        results[3] = k_add(b, scaled(b, 8, third, odd), x[4 * step]);
    }
    for (int i = 0; i < out_size; i++)
        results[i] = k_add(b, results[i], x[(out_size + 1 + i) * step]);
    replace_1d(b, x, step, results, out_size);
}

void transform_input_1d(Builder *b, const Winograd *w, Expr *x, ptrdiff_t step)
{
    if (w->stride == 2) {
        transform_strided_input(b, w->out_size, x, step);
        return;
    }
    Expr x0 = x[0], x1 = x[step], x2 = x[2 * step], x3 = x[3 * step];
    if (w->out_size == 2) {
        replace_1d(b, x, step,
                   (Expr[]){k_sub(b, x0, x2), k_add(b, x1, x2), k_sub(b, x2, x1), k_sub(b, x1, x3)},
                   4);
        return;
    }
    Expr x4 = x[4 * step], x5 = x[5 * step], even1, odd1, even2, odd2;
    k_let(b, &even1, "even", scaled(b, -4, x2, x4));
    k_let(b, &odd1, "odd", scaled(b, -4, x1, x3));
    k_let(b, &even2, "even", k_sub(b, x4, x2));
    k_let(b, &odd2, "odd", k_sub(b, x3, x1));
    Expr results[] = {scaled(b, 4, x0, scaled(b, -5, x2, x4)),
                      k_add(b, even1, odd1),
                      k_sub(b, even1, odd1),
                      scaled(b, 2, odd2, even2),
                      scaled(b, -2, odd2, even2),
                      scaled(b, 4, x1, scaled(b, -5, x3, x5))};
    replace_1d(b, x, step, results, COUNT_OF(results));
}

void transform_output_1d(Builder *b, const Winograd *w, Expr *x, ptrdiff_t step)
{
    if (w->stride == 2) {
        transform_strided_output(b, w->out_size, x, step);
        return;
    }
    Expr even1, odd1, even2, odd2;
    k_let(b, &even1, "even", k_add(b, x[step], x[2 * step]));
    k_let(b, &odd1, "odd", k_sub(b, x[step], x[2 * step]));
    if (w->out_size == 2) {
        replace_1d(b, x, step, (Expr[]){k_add(b, x[0], even1), k_sub(b, odd1, x[3 * step])}, 2);
        return;
    }
    k_let(b, &even2, "even", k_add(b, x[3 * step], x[4 * step]));
    k_let(b, &odd2, "odd", k_sub(b, x[3 * step], x[4 * step]));
    Expr results[] = {k_add(b, k_add(b, x[0], even1), even2), scaled(b, 2, odd2, odd1),
                      scaled(b, 4, even2, even1), k_add(b, scaled(b, 8, odd2, odd1), x[5 * step])};
    replace_1d(b, x, step, results, COUNT_OF(results));
}
