/*
 * Attention, a block of queries at a time, so that the scores never leave the cache. A thread packs
 * the keys and values once for each head. The division by each row's sum waits until the end,
 * unless the target is exact, and so must round as a GPU's separate softmax does.
 */
#include "codegen/schedule/rows.h"
#include "codegen/schedule/schedule.h"
#include "codegen/schedule/tile.h"
#include "codegen/schedule/window.h"

/* Most heights of a tile divide it. */
enum { BLOCK_QUERIES = 24 };

/* One of the two products. Its right side is packed in the scratch, from `panels` on. */
typedef struct Factor {
    Value right;
    Dim depth, columns;
    Tile tile;
    Dim panel_count, panels;
} Factor;

typedef struct Attention {
    Factor keys, values;
    Dim scores, pitch, scales; /* In the scratch. */
    Shape batch;               /* The task's position. */
    Dim first, count;          /* Its queries. */
} Attention;

static Factor plan_factor(Kernel *k, Value right, Dim block)
{
    Factor factor = {right, right->shape.dims[right->shape.rank - 2], shape_last(right->shape)};
    factor.tile =
        choose_tile(k, dim(dim_range(block).max), factor.depth, factor.columns, MAX_LOOSE_ROWS);
    factor.panel_count = dim_ceil_div(factor.columns, dim(factor.tile.columns));
    factor.panels = kernel_reserve(
        k, dim_mul(factor.panel_count, dim_scale(factor.depth, factor.tile.columns)));
    return factor;
}

static Panel panel_of(const Factor *factor, Dim number)
{
    return (Panel){
        .start = dim_madd(number, dim_scale(factor->depth, factor->tile.columns), factor->panels)};
}

static Dim columns_in_panel(const Factor *factor, Dim number)
{
    Dim width = dim(factor->tile.columns);
    return dim_min(dim_sub(factor->columns, dim_mul(number, width)), width);
}

static void stage_factor(Kernel *k, const Factor *factor, Shape batch)
{
    K_FOR(k->b, panel, factor->panel_count) {
        Columns columns = {factor->right, batch, SHAPE(factor->depth),
                           dim_scale(panel, factor->tile.columns), columns_in_panel(factor, panel)};
        stage_panel(k, &columns, factor->tile, panel_of(factor, panel).start);
    }
}

static void place_tile(Kernel *k, const Attention *a, Tile tile, Dim number, TilePlace *place)
{
    Dim row = dim_scale(number, tile.rows);
    *place =
        (TilePlace){a->batch, SHAPE(k->anchor->shape.dims[a->batch.rank]), dim_add(a->first, row)};
    k_let_dim(k->b, &place->row_count, "rows",
              dim_clamp(dim_sub(a->count, row), dim(1), dim(tile.rows)));
}

static void compute_scores(Kernel *k, const Attention *a)
{
    Tile tile = a->keys.tile;
    K_FOR(k->b, panel, a->keys.panel_count) {
        K_FOR(k->b, number, dim_ceil_div(a->count, dim(tile.rows))) {
            TilePlace place;
            place_tile(k, a, tile, number, &place);
            LeftRows queries = {.value = k->anchor->operands[0]};
            for (int i = 0; i < tile.rows; i++)
                queries.position[i] = shape_join(a->batch, SHAPE(tile_row(&place, i)));
            Panel keys = panel_of(&a->keys, panel);
            Sums sums;
            sums_begin(k->b, &sums, tile, NULL);
            sums_multiply(k, &sums, &queries, &keys, a->keys.depth);
            Dim row = dim_madd(dim_scale(number, tile.rows), a->pitch, a->scores);
            sums_spill(k, &sums, dim_madd(panel, dim(tile.columns), row), a->pitch);
        }
    }
}

static Expr biased_score(Kernel *k, const SoftmaxRow *row, Lanes lanes)
{
    Value bias = k->anchor->operands[3];
    Shape position = shape_with(row->position, row->position.rank - 1, lanes.index);
    Expr score = lanes_load(k->b, k->scratch, dim_add(row->kept, lanes.index), lanes);
    return k_add(k->b, score, kernel_read(k, bias, broadcast_position(bias, position), lanes));
}

static Expr scale_by(Kernel *k, Expr x, Expr scale)
{
    Expr scaled = k_mul(k->b, x, scale), is_number = k_binary(k->b, K_EQUAL, scale, scale);
    return k->anchor->attributes.zero_nan ? k_select(k->b, is_number, scaled, k_like(k->b, x, 0))
                                          : scaled;
}

static void scale_weights(Kernel *k, const SoftmaxRow *row, Expr scale)
{
    k_let(k->b, &scale, "scale", scale);
    K_FOR_LANES(k->b, lanes, row->length, kernel_lanes(k)) {
        Dim index = dim_add(row->kept, lanes.index);
        lanes_store(k->b, k->scratch, index, lanes,
                    scale_by(k, lanes_load(k->b, k->scratch, index, lanes), scale));
    }
}

static void compute_weights(Kernel *k, const Attention *a)
{
    Builder *b = k->b;
    K_FOR(b, query, a->count) {
        SoftmaxRow row = {.position = shape_join(a->batch, SHAPE(dim_add(a->first, query), dim(0))),
                          .length = a->keys.columns,
                          .score = k->anchor->operand_count > 3 ? biased_score : NULL,
                          .is_kept = true,
                          .kept = dim_madd(query, a->pitch, a->scores)};
        Expr sum;
        softmax_sum(k, &row, &sum);
        /* The sum is at least 1 unless there are no keys, when the result is 0. */
        Expr one = k_like(b, sum, 1), scale = k_div(b, one, k_binary(b, K_MAX, one, sum));
        if (k->target->is_exact)
            scale_weights(k, &row, scale);
        else
            k_store(b, k->scratch, dim_add(a->scales, query), scale);
    }
}

static void scale_row(Kernel *k, const Sums *sums, int row, Dim index)
{
    Builder *b = k->b;
    Expr scale;
    k_let(b, &scale, "scale", k_splat(b, k_load(b, k->scratch, index, 1), sums->tile.lanes));
    for (int j = 0; j < sums->tile.vectors; j++)
        k_set(b, sums->at[row][j], scale_by(k, k_get(b, sums->at[row][j]), scale));
}

static void compute_results(Kernel *k, const Attention *a)
{
    Tile tile = a->values.tile;
    K_FOR(k->b, panel, a->values.panel_count) {
        K_FOR(k->b, number, dim_ceil_div(a->count, dim(tile.rows))) {
            TilePlace place;
            place_tile(k, a, tile, number, &place);
            place.first_column = dim_scale(panel, tile.columns);
            place.column_count = columns_in_panel(&a->values, panel);
            LeftRows weights = {0};
            for (int i = 0; i < tile.rows; i++)
                weights.start[i] =
                    dim_madd(dim_sub(tile_row(&place, i), a->first), a->pitch, a->scores);
            Panel values = panel_of(&a->values, panel);
            Sums sums;
            sums_begin(k->b, &sums, tile, NULL);
            sums_multiply(k, &sums, &weights, &values, a->values.depth);
            for (int i = 0; i < tile.rows && !k->target->is_exact; i++)
                scale_row(k, &sums, i, dim_add(a->scales, dim_sub(tile_row(&place, i), a->first)));
            sums_write(k, &sums, &place);
        }
    }
}

void schedule_attention(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = k->anchor->shape, batch = shape_part(shape, 0, shape.rank - 2);
    Dim queries = shape.dims[batch.rank], block = dim_min(queries, dim(BLOCK_QUERIES));
    Attention a = {.keys = plan_factor(k, k->anchor->operands[1], block)};
    a.values = plan_factor(k, k->anchor->operands[2], block);
    /* The spare vector keeps the rows out of each other's cache sets. */
    a.pitch = dim_offset(dim_scale(a.keys.panel_count, a.keys.tile.columns), k->target->lanes);
    a.scores = kernel_reserve(k, dim_mul(dim_round_up(block, a.keys.tile.rows), a.pitch));
    a.scales = kernel_reserve(k, block);

    k->description = arena_format(k_arena(b), "attention %dx%d, %dx%d", a.keys.tile.rows,
                                  a.keys.tile.columns, a.values.tile.rows, a.values.tile.columns);
    Dim scores = dim_mul(dim_mul(shape_count(batch), queries), a.keys.columns);
    k->multiply_adds = dim_mul(scores, dim_add(a.keys.depth, a.values.columns));
    k->cycles = dim_div(dim_madd(scores, dim(24), k->multiply_adds), dim(kernel_lanes(k)));

    K_FOR_TASKS(k, task, SHAPE(shape_count(batch), dim_ceil_div(queries, dim(BLOCK_QUERIES)))) {
        a.batch = shape_delinearize(batch, task.dims[0]);
        a.first = dim_scale(task.dims[1], BLOCK_QUERIES);
        k_let_dim(b, &a.count, "queries",
                  dim_clamp(dim_sub(queries, a.first), dim(1), dim(BLOCK_QUERIES)));
        K_IF(b, begins_block(k, task.dims[1])) {
            stage_factor(k, &a.keys, a.batch);
            stage_factor(k, &a.values, a.batch);
        }
        compute_scores(k, &a);
        compute_weights(k, &a);
        compute_results(k, &a);
    }
}
