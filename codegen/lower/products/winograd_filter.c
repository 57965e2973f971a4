/*
 * Winograd's filter transform. G g G^T is up to four times as large as the filter g, so it is made
 * at one of three times:
 *
 *     at compile time   by default;
 *     at load           on a target that derives_at_load, where the file's size matters;
 *     in each task      for integers, which then stay bytes; for a model whose filters are large
 *                       already; and for halves with no load step, since A^T and A would amplify
 *                       the rounding of a transformed filter that was stored as halves.
 */
#include "codegen/lower/access/weights.h"
#include "codegen/lower/products/winograd.h"
#include "codegen/math/float.h"
#include "ir/tensor/tensor.h"
#include "support/integers.h"

bool transforms_in_tasks(const Kernel *k)
{
    bool has_halves =
        k->target->halves_weights || type_is_half(t_source_type(k->anchor->operands[1]));
    return is_integer_product(k->anchor) || k->lowering->has_large_filters ||
           (has_halves && !k->target->derives_at_load);
}

/* A row of G. */
static const double *filter_row(const Winograd *w, int row)
{
    static const double small[][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
    static const double large[][3] = {{1.0 / 4, 0, 0},
                                      {-1.0 / 6, -1.0 / 6, -1.0 / 6},
                                      {-1.0 / 6, 1.0 / 6, -1.0 / 6},
                                      {1.0 / 24, 1.0 / 12, 1.0 / 6},
                                      {1.0 / 24, -1.0 / 12, 1.0 / 6},
                                      {0, 0, 1}};
    static const double small_strided[][3] = {{1, 0, 0}, {1, 0, 1}, {0, 0, 1}, {0, 1, 0}};
    static const double large_strided[][3] = {{1.0 / 2, 0, 0},
                                              {-1.0 / 2, 0, -1.0 / 2},
                                              {-1.0 / 6, 0, 1.0 / 6},
                                              {1.0 / 6, 0, 1.0 / 3},
                                              {0, 0, 1},
                                              {0, 1, 0}};
    if (w->stride == 2)
        return w->out_size == 2 ? small_strided[row] : large_strided[row];
    return w->out_size == 2 ? small[row] : large[row];
}

static double factor_down(const Winograd *w, int row, int tap)
{
    return w->filter_height > 1 ? filter_row(w, row)[tap] : 1;
}

/*
 * G g G^T is stored as [panels][points][channels][width]. Where a tile spans several panels, the
 * points come first instead, so that what it reads for one point is still contiguous.
 */
static bool has_points_first(const Kernel *k, const Winograd *w)
{
    return w->tile.packing.multiple > w->tile.packing.width && !k->target->derives_at_load;
}

/* G g G^T, as one matmul: the Kronecker product of G with itself, times each panel of g. */
static Value transform_filter(Kernel *k, Winograd *w, Value filter)
{
    Graph *g = k->group->graph;
    float *pairs = ARENA_ARRAY(g->arena, float, w->filter_points * w->taps);
    for (int point = 0; point < w->filter_points; point++)
        for (int tap = 0; tap < w->taps; tap++)
            pairs[point * w->taps + tap] = (float)(factor_down(w, point / w->filter_size, tap / 3) *
                                                   filter_row(w, point % w->filter_size)[tap % 3]);
    g->origin = filter->origin;
    Value transform = t_constant(g, TYPE_F32, SHAPE(dim(w->filter_points), dim(w->taps)), pairs);
    Packing packing = w->tile.packing;
    w->raw_filter = pack_matrices(
        g, t_reshape(g, flat_filter(k), SHAPE(dim(1), dim_scale(w->channels, w->taps), w->columns)),
        packing);
    Dim count = dim_div(packed_columns(packing, w->columns), dim(packing.width));
    Value panels = t_reshape(g, w->raw_filter,
                             SHAPE(count, dim(w->taps), dim_scale(w->channels, packing.width)));
    weights_inherit(k->lowering, w->raw_filter, filter);
    weights_inherit(k->lowering, panels, filter);
    Value points = t_matmul(g, transform, panels);
    if (has_points_first(k, w))
        points = t_move_axis(g, points, 1, 0);
    return k->target->derives_at_load ? weights_derive(k->lowering, g, points)
                                      : t_reshape(g, points, SHAPE(shape_count(points->shape)));
}

/* Packs g as [panels][channels][taps][width]. Integers keep four channels in a word. */
static Value pack_filter(Kernel *k, Winograd *w, Value filter)
{
    Graph *g = k->group->graph;
    Dim together = dim(w->tile.form->is_integer ? WORD_BYTES : 1);
    g->origin = filter->origin;
    Value taps =
        t_reshape(g, flat_filter(k),
                  SHAPE(dim(w->taps), dim_div(w->channels, together), together, w->columns));
    taps = t_reshape(g, t_move_axis(g, taps, 0, 1),
                     SHAPE(dim(1), dim_scale(w->channels, w->taps), w->columns));
    if (filter->type == TYPE_I8)
        taps = t_bitcast(g, t_binary(g, OP_XOR, taps, t_number(g, TYPE_I8, INT8_MIN)), TYPE_U8);
    w->raw_filter = pack_matrices(g, taps, w->tile.packing);
    weights_inherit(k->lowering, w->raw_filter, filter);
    return w->raw_filter;
}

void plan_filter(Kernel *k, Winograd *w)
{
    if (transforms_in_tasks(k))
        w->filter_scratch = scratch_reserve_words(
            k, dim_scale(w->steps, (int64_t)w->filter_size * w->tile.columns));
    w->packed =
        (transforms_in_tasks(k) ? pack_filter : transform_filter)(k, w, k->anchor->operands[1]);
    packing_settle(k->lowering, k->group->graph, k->anchor->operands[1], w->tile.packing);
}

static Panel raw_panel(const Winograd *w, Dim number)
{
    return packed_panel(w->raw_filter, w->tile, dim_scale(w->steps, w->taps),
                        dim_scale(number, w->tile.columns));
}

/* The panel of G g G^T for a point. The one after the last point is the next panel's first. */
static Panel transformed_panel(const Kernel *k, const Winograd *w, Dim number, Dim point)
{
    Tile tile = w->tile;
    Dim points = dim(w->filter_points);
    if (!has_points_first(k, w)) {
        Panel first = packed_panel(w->packed, tile, dim_mul(points, w->steps),
                                   dim_scale(number, tile.columns));
        return panel_after(first, tile, dim_mul(point, w->steps));
    }
    Dim column = dim_scale(dim_add(number, dim_div(point, points)), tile.columns);
    return packed_panel(
        w->packed, tile, w->steps,
        dim_madd(dim_mod(point, points), packed_columns(tile.packing, w->columns), column));
}

Expr read_tap(Kernel *k, const Winograd *w, Dim panel_number, Dim tap, Dim channel, int vector)
{
    Panel taps = raw_panel(w, panel_number);
    Dim step = transforms_in_tasks(k) ? dim_madd(channel, dim(w->taps), tap)
                                      : dim_madd(tap, w->channels, channel);
    return panel_vector(k, &taps, w->tile, vector, step);
}

/* sum + factor * x, where the sum may be NULL. */
static Expr add_scaled(Builder *b, Expr sum, double factor, Expr x)
{
    return sum ? k_madd(b, k_like(b, x, factor), x, sum) : k_mul(b, k_like(b, x, factor), x);
}

static void stage_point(Kernel *k, const Winograd *w, int column, Dim step, int vector, Expr point)
{
    Dim first = dim_offset(w->filter_scratch, (int64_t)vector * w->tile.lanes);
    scratch_store_words(
        k, dim_madd(dim_madd(dim(column), w->steps, step), dim(w->tile.columns), first), point);
}

/* G x, for the three vectors at x[0], x[1] and x[2]. */
static void transform_filter_1d(Builder *b, const Winograd *w, Expr *x)
{
    Expr results[MAX_PATCH_SIZE] = {0};
    for (int i = 0; i < w->filter_size; i++) {
        const double *row = filter_row(w, i);
        /* The middle tap is last, so rows that differ only in its sign share a subexpression. */
        static const int order[] = {0, 2, 1};
        for (int j = 0; j < 3; j++) {
            int tap = order[j];
            if (row[tap] != 0)
                results[i] = add_scaled(b, results[i], row[tap], x[tap]);
        }
    }
    for (int i = 0; i < w->filter_size; i++)
        k_let(b, &x[i], "point", results[i]);
}

/* Computes one row of G g G^T for a panel, into the scratch. */
static void stage_filter(Kernel *k, const Winograd *w, const Panel *taps, Dim row)
{
    Builder *b = k->b;
    Tile tile = w->tile;
    Expr factors[3] = {0};
    for (int i = 0; i < w->taps / 3; i++) {
        Expr chosen = k_number(b, TYPE_F32, factor_down(w, 0, i));
        for (int later = 1; later < w->filter_height; later++)
            chosen = k_select(b, k_dim_less(b, row, dim(later)), chosen,
                              k_number(b, TYPE_F32, factor_down(w, later, i)));
        k_let(b, &factors[i], "factor", k_splat(b, chosen, tile.lanes));
    }
    K_FOR(b, channel, w->channels) {
        for (int vector = 0; vector < tile.vectors; vector++) {
            Expr x[MAX_PATCH_SIZE] = {0};
            for (int tap = 0; tap < w->taps; tap++) {
                Expr weight =
                    panel_vector(k, taps, tile, vector, dim_madd(channel, dim(w->taps), dim(tap)));
                Expr factor = factors[tap / 3], *sum = &x[tap % 3];
                k_let(b, sum, "w",
                      *sum ? k_madd(b, factor, weight, *sum) : k_mul(b, factor, weight));
            }
            transform_filter_1d(b, w, x);
            for (int i = 0; i < w->filter_size; i++)
                stage_point(k, w, i, channel, vector, x[i]);
        }
    }
}

/*
 * Integers use 2G, whose entries are integers. Two channels are transformed at once in one i32, as
 * low + 65536 * high (SWAR). The packed bytes are unsigned, so a mask gives that form, and the zero
 * point is subtracted last.
 */

/* A row of 2G, times the three vectors at x[0], x[step] and x[2 * step]. */
static Expr doubled_row(Builder *b, int row, const Expr *x, ptrdiff_t step)
{
    if (row == 0 || row == 3)
        return with_integer(b, K_SHIFT_LEFT, x[row ? 2 * step : 0], 1);
    return k_binary(b, row == 1 ? K_ADD : K_SUB, k_add(b, x[0], x[2 * step]), x[step]);
}

/*
 * Turns low + 65536 * high into a pair of i16: subtracts the zero point's contribution from both,
 * and undoes the borrow that a negative `low` took from `high`.
 */
static Expr finish_pair(Kernel *k, Expr sum, int row, int column)
{
    static const int64_t row_sums[] = {2, 3, 1, 2}, both_halves = 0x10001, low_sign = 0x8000;
    Scalar zero;
    t_as_scalar(k->anchor->operands[3], &zero);
    int64_t unsigned_zero = zero.integer - scalar_lowest(k->anchor->operands[1]->type).integer;
    int64_t excess = unsigned_zero * row_sums[row] * row_sums[column] * both_halves;
    return with_integer(k->b, K_XOR, with_integer(k->b, K_ADD, sum, low_sign - excess), low_sign);
}

static void stage_integer_pairs(Kernel *k, const Winograd *w, const Expr *words, int row, Dim step,
                                int vector, int shift)
{
    const int64_t even_bytes = 0xff00ff;
    Builder *b = k->b;
    Expr taps[9], line[3];
    for (int i = 0; i < 9; i++)
        taps[i] =
            with_integer(b, K_AND, with_integer(b, K_SHIFT_RIGHT, words[i], shift), even_bytes);
    for (int i = 0; i < 3; i++)
        k_let(b, &line[i], "w", doubled_row(b, row, &taps[i], 3));
    for (int i = 0; i < w->filter_size; i++)
        stage_point(k, w, i, step, vector, finish_pair(k, doubled_row(b, i, line, 1), row, i));
}

static void stage_integer_filter(Kernel *k, const Winograd *w, const Panel *taps, int row)
{
    Builder *b = k->b;
    Tile tile = w->tile;
    K_FOR(b, quad, dim_div(w->channels, dim(WORD_BYTES))) {
        for (int vector = 0; vector < tile.vectors; vector++) {
            Expr words[9];
            for (int i = 0; i < 9; i++) {
                Dim index = packed_vector_index(taps, tile, vector, dim_madd(quad, dim(9), dim(i)));
                k_let(b, &words[i], "taps", kernel_read_words(k, taps->packed, index, tile.lanes));
            }
            for (int odd = 0; odd < 2; odd++)
                stage_integer_pairs(k, w, words, row, dim_madd(quad, dim(2), dim(odd)), vector,
                                    8 * odd);
        }
    }
}

Panel find_point_panel(Kernel *k, const Winograd *w, Dim panel_number, Dim point)
{
    Builder *b = k->b;
    Dim patch_size = dim(w->filter_size);
    if (!transforms_in_tasks(k))
        return transformed_panel(k, w, panel_number, point);
    Panel taps = raw_panel(w, panel_number);
    if (w->tile.form->is_integer) {
        for (int row = 0; row < w->filter_size; row++)
            K_IF(b, k_binary(b, K_EQUAL, k_dim(b, point), k_dim(b, dim_scale(patch_size, row))))
                stage_integer_filter(k, w, &taps, row);
    } else {
        K_IF(b, k_dim_less(b, dim_mod(point, patch_size), dim(1)))
            stage_filter(k, w, &taps, dim_div(point, patch_size));
    }
    return panel_after((Panel){.start = w->filter_scratch}, w->tile,
                       dim_mul(dim_mod(point, patch_size), w->steps));
}

Prefetch prefetch_filter(const Kernel *k, const Winograd *w, const Panel *panel, Dim panel_number,
                         Dim point, Dim tile)
{
    int64_t tiles = dim_typical(w->blocks.longest);
    if (shape_count(w->packed->shape).constant * type_bytes(w->packed->type) <=
        k->target->l2_bytes / 4)
        return (Prefetch){0};
    if (panel->packed) {
        Panel next = transformed_panel(k, w, panel_number, dim_offset(point, 1));
        return prefetch_share(&next, w->tile, w->steps, tile, tiles);
    }
    /* The prefetch of the next task's raw filter is spread over all of this task's K steps. */
    int64_t taps_per_step = (int64_t)w->taps * w->tile.columns * w->tile.form->kr;
    Dim stride = dim(ceil_div(taps_per_step, w->filter_points * tiles));
    Dim next = dim_scale(dim_offset(panel_number, 1), taps_per_step);
    return (Prefetch){w->packed,
                      dim_mul(dim_madd(dim_madd(point, dim(tiles), tile), stride, next), w->steps),
                      stride};
}
