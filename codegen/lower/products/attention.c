/*
 * Attention: softmax(Q K + bias) V, with Q [queries, d], K already transposed to [d, keys], and V
 * [keys, e]. A task takes a block of queries of one head through both GEMMs, and keeps their whole
 * rows of scores in the scratch. Unlike FlashAttention, it has no blocking over keys and no online
 * softmax. A thread packs K and V once per head, and a task skips the keys that its mask hides.
 *
 * A decoder's step has so few queries that reading the cache is all its work. Its variant packs one
 * panel of K at a time, just before the one use of it, and reads V in place. The sums are the same.
 *
 * The division by each row's sum comes after the second GEMM. An exact target divides before it, to
 * round as a GPU's separate softmax does.
 */
#include "codegen/lower/access/variants.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/generic/rows.h"
#include "codegen/lower/generic/visible.h"
#include "codegen/lower/products/gemm.h"
#include "codegen/lower/products/products.h"

/* A multiple of most tile heights (MR), so that a block has no edge tile. */
enum { BLOCK_QUERIES = 24 };
/* One for each query head that shares a key head, in a step. */
enum { FEW_QUERIES = 8 };
enum { PREFETCHED_KEYS = 16 };

/* The plan of one of the two GEMMs. */
typedef struct AttentionGemm {
    Value rhs;
    Dim depth, columns; /* K and N. */
    Tile tile;
    Dim panel_count, panels; /* `panels` is the scratch offset of the packed `rhs`. */
} AttentionGemm;

typedef struct Attention {
    AttentionGemm keys, values;
    bool streams; /* It is the variant for few queries, which has `band` in place of `values`. */
    Band band;
    /* Scratch offsets of the scores and of each row's 1 / sum, and the row stride of the scores. */
    Dim scores, pitch, scales;
    Shape batch;      /* The task's batch and head. */
    Dim first, count; /* The task's queries. */
    KeyRange visible; /* Its keys, from the start of a panel on. */
} Attention;

static AttentionGemm plan_rhs(Kernel *k, Value rhs, int64_t rows, bool streams)
{
    AttentionGemm gemm = {rhs, rhs->shape.dims[rhs->shape.rank - 2], shape_last(rhs->shape)};
    gemm.tile = choose_tile(k, dim(rows), gemm.depth, gemm.columns, MAX_INDIRECT_ROWS);
    gemm.panel_count = dim_ceil_div(gemm.columns, dim(gemm.tile.columns));
    Dim kept = streams ? dim(1) : gemm.panel_count;
    gemm.panels = scratch_reserve_words(k, dim_mul(kept, dim_scale(gemm.depth, gemm.tile.columns)));
    return gemm;
}

static Panel panel_of(const AttentionGemm *gemm, Dim number)
{
    return (Panel){.start =
                       dim_madd(number, dim_scale(gemm->depth, gemm->tile.columns), gemm->panels)};
}

static Dim columns_in_panel(const AttentionGemm *gemm, Dim number)
{
    Dim width = dim(gemm->tile.columns);
    return dim_min(dim_sub(gemm->columns, dim_mul(number, width)), width);
}

static void pack_panel(Kernel *k, const AttentionGemm *gemm, Shape batch, Dim number, Panel to)
{
    PanelSource columns = {gemm->rhs,
                           batch,
                           SHAPE(gemm->depth),
                           dim_scale(number, gemm->tile.columns),
                           columns_in_panel(gemm, number),
                           PREFETCHED_KEYS};
    pack_panel_to_scratch(k, &columns, gemm->tile, to.start);
}

static void pack_rhs(Kernel *k, const AttentionGemm *gemm, Shape batch)
{
    K_FOR(k->b, panel, gemm->panel_count)
        pack_panel(k, gemm, batch, panel, panel_of(gemm, panel));
}

static Dim visible_count(const Attention *a)
{
    return dim_max(dim_sub(a->visible.end, a->visible.begin), dim(0));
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
    Dim width = dim(tile.columns);
    Dim end = dim_min(dim_ceil_div(a->visible.end, width), a->keys.panel_count);
    K_FOR_RANGE(k->b, panel, dim_div(a->visible.begin, width), end) {
        Panel keys = panel_of(&a->keys, a->streams ? dim(0) : panel);
        if (a->streams)
            pack_panel(k, &a->keys, a->batch, panel, keys);
        K_FOR(k->b, number, dim_ceil_div(a->count, dim(tile.rows))) {
            TilePlace place;
            place_tile(k, a, tile, number, &place);
            LhsRows queries = {.value = k->anchor->operands[0]};
            for (int i = 0; i < tile.rows; i++)
                queries.position[i] = shape_join(a->batch, SHAPE(tile_row(&place, i)));
            Accumulators acc;
            acc_init(k->b, &acc, tile, NULL);
            acc_multiply(k, &acc, &queries, &keys, a->keys.depth);
            Dim row = dim_madd(dim_scale(number, tile.rows), a->pitch, a->scores);
            acc_to_scratch(k, &acc, dim_madd(panel, dim(tile.columns), row), a->pitch);
        }
    }
}

static Expr biased_score(Kernel *k, const SoftmaxRow *row, Lanes lanes)
{
    Value bias = k->anchor->operands[3];
    Dim key = dim_add(shape_last(row->position), lanes.index);
    Shape position = shape_with(row->position, row->position.rank - 1, key);
    Expr score = lanes_load(k->b, k->scratch, dim_add(row->kept, lanes.index), lanes);
    return k_add(k->b, score, kernel_read(k, bias, broadcast_position(bias, position), lanes));
}

/* x * scale. With `zero_nan`, a row whose scale is NaN becomes zeros. */
static Expr scale_by(Kernel *k, Expr x, Expr scale)
{
    Expr scaled = k_mul(k->b, x, scale), is_number = k_binary(k->b, K_EQUAL, scale, scale);
    return k->anchor->attributes.zero_nan ? k_select(k->b, is_number, scaled, k_like(k->b, x, 0))
                                          : scaled;
}

static void normalize_scores(Kernel *k, const SoftmaxRow *row, Expr scale)
{
    k_let(k->b, &scale, "scale", scale);
    K_FOR_LANES(k->b, lanes, row->length, kernel_lanes(k)) {
        Dim index = dim_add(row->kept, lanes.index);
        lanes_store(k->b, k->scratch, index, lanes,
                    scale_by(k, lanes_load(k->b, k->scratch, index, lanes), scale));
    }
}

/* Replaces each score by exp(score - row maximum), and finds the row's 1 / sum. */
static void compute_softmax(Kernel *k, const Attention *a)
{
    Builder *b = k->b;
    K_FOR(b, query, a->count) {
        Shape first = SHAPE(dim_add(a->first, query), a->visible.begin);
        SoftmaxRow row = {.position = shape_join(a->batch, first),
                          .length = visible_count(a),
                          .score = k->anchor->operand_count > 3 ? biased_score : NULL,
                          .is_kept = true,
                          .kept = dim_madd(query, a->pitch, dim_add(a->scores, a->visible.begin))};
        Expr sum;
        softmax_sum(k, &row, &sum);
        /* The sum is at least 1 unless there are no keys, when the result is 0. */
        Expr one = k_like(b, sum, 1), scale = k_div(b, one, k_binary(b, K_MAX, one, sum));
        if (k->target->is_exact)
            normalize_scores(k, &row, scale);
        else
            k_store(b, k->scratch, dim_add(a->scales, query), scale);
    }
}

static void scale_row(Kernel *k, const Accumulators *acc, int row, Dim index)
{
    Builder *b = k->b;
    Expr scale;
    k_let(b, &scale, "scale", k_splat(b, k_load(b, k->scratch, index, 1), acc->tile.lanes));
    for (int j = 0; j < acc->tile.vectors; j++)
        k_set(b, acc->at[row][j], scale_by(k, k_get(b, acc->at[row][j]), scale));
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
            LhsRows numerators = {0};
            for (int i = 0; i < tile.rows; i++)
                numerators.start[i] = dim_madd(dim_sub(tile_row(&place, i), a->first), a->pitch,
                                               dim_add(a->scores, a->visible.begin));
            Panel values = panel_after(panel_of(&a->values, panel), tile, a->visible.begin);
            Accumulators acc;
            acc_init(k->b, &acc, tile, NULL);
            acc_multiply(k, &acc, &numerators, &values, visible_count(a));
            for (int i = 0; i < tile.rows && !k->target->is_exact; i++)
                scale_row(k, &acc, i, dim_add(a->scales, dim_sub(tile_row(&place, i), a->first)));
            acc_write(k, &acc, &place);
        }
    }
}

static void stream_results(Kernel *k, const Attention *a)
{
    Builder *b = k->b;
    Band band = a->band;
    band.outer = a->batch;
    band.rows = a->count;
    multiply_band(k, &band, a->visible.begin, a->visible.end);
    K_FOR(b, row, a->count) {
        K_FOR_LANES(b, lanes, band.columns, kernel_lanes(k)) {
            Expr sums = band_sums(k, &band, row, lanes);
            if (!k->target->is_exact)
                sums = scale_by(k, sums, k_load(b, k->scratch, dim_add(a->scales, row), 1));
            kernel_write(k, shape_join(a->batch, SHAPE(row, lanes.index)), lanes, sums);
        }
    }
}

/* The queries of a step that adds one token: the greatest number that must divide them. */
static int64_t queries_of_one_token(Dim queries)
{
    int64_t count = FEW_QUERIES;
    while (!dim_is(dim_mod(queries, dim(count)), 0))
        count--;
    return count;
}

/* Packing costs little beside a product that has just made the keys. */
static bool may_be_cached(Value keys)
{
    while (keys->primitive == T_ELEMENTWISE || primitive_class(keys->primitive) == VIEW)
        keys = keys->operands[0];
    return keys->primitive != T_MATMUL && keys->primitive != T_CONV;
}

static Attention plan_attention(Kernel *k, Dim queries)
{
    Value keys = k->anchor->operands[1], values = k->anchor->operands[2];
    Attention a = {0};
    /* Self-attention with no cache has few keys whenever it has few queries. */
    a.streams = kernel_lanes(k) > 1 && may_be_cached(keys) &&
                !dim_equal(queries, shape_last(keys->shape)) &&
                kernel_assumes_at_most(k, queries, FEW_QUERIES);
    Dim block = dim_min(queries, dim(a.streams ? FEW_QUERIES : BLOCK_QUERIES));
    int64_t rows = a.streams ? queries_of_one_token(queries) : dim_range(block).max;
    a.keys = plan_rhs(k, keys, rows, a.streams);
    if (!a.streams)
        a.values = plan_rhs(k, values, rows, false);
    /* One vector of padding keeps the rows from mapping to the same cache sets. */
    a.pitch = dim_offset(dim_scale(a.keys.panel_count, a.keys.tile.columns), k->target->lanes);
    a.scores = scratch_reserve_words(k, dim_mul(dim_round_up(block, a.keys.tile.rows), a.pitch));
    a.scales = scratch_reserve_words(k, block);
    if (!a.streams)
        return a;
    a.band = (Band){{.rhs = values, .rows = SHAPE(queries)}, .lhs = a.scores, .lhs_pitch = a.pitch};
    a.band.lead = PREFETCHED_KEYS;
    a.band.columns = shape_last(values->shape);
    a.band.pitch = dim_round_up(a.band.columns, kernel_lanes(k));
    a.band.acc = scratch_reserve_words(k, dim_mul(block, a.band.pitch));
    return a;
}

void schedule_attention(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = k->anchor->shape, batch = shape_part(shape, 0, shape.rank - 2);
    Dim queries = shape.dims[batch.rank];
    Attention a = plan_attention(k, queries);
    const char *second =
        a.streams ? "in place"
                  : arena_format(k_arena(b), "%dx%d", a.values.tile.rows, a.values.tile.columns);
    k->description = arena_format(k_arena(b), "attention %dx%d, %s", a.keys.tile.rows,
                                  a.keys.tile.columns, second);
    Dim scores = dim_mul(dim_mul(shape_count(batch), queries), a.keys.columns);
    k->multiply_adds = dim_mul(scores, dim_add(a.keys.depth, shape_last(shape)));
    /* The softmax of one score costs about as much as 24 multiply-adds. */
    k->cycles = dim_div(dim_madd(scores, dim(24), k->multiply_adds), dim(kernel_lanes(k)));
    /* Memory is a few times slower than the arithmetic of a step. */
    k->cycles = dim_scale(k->cycles, a.streams ? 4 : 1);

    Dim block = dim(a.streams ? FEW_QUERIES : BLOCK_QUERIES);
    K_FOR_TASKS(k, task, SHAPE(shape_count(batch), dim_ceil_div(queries, block))) {
        a.batch = shape_delinearize(batch, task.dims[0]);
        a.first = a.streams ? dim(0) : dim_mul(task.dims[1], block);
        k_let_dim(b, &a.count, "queries", dim_clamp(dim_sub(queries, a.first), dim(1), block));
        a.visible = find_visible_keys(k, a.batch, a.first, a.count);
        Dim width = dim(a.keys.tile.columns);
        a.visible.begin = dim_mul(dim_div(a.visible.begin, width), width);
        if (!a.streams) {
            K_IF(b, scratch_is_stale(k, task.dims[1])) {
                pack_rhs(k, &a.keys, a.batch);
                pack_rhs(k, &a.values, a.batch);
            }
        }
        compute_scores(k, &a);
        compute_softmax(k, &a);
        (a.streams ? stream_results : compute_results)(k, &a);
    }
}
