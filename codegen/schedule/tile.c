#include "codegen/schedule/tile.h"

#include "codegen/schedule/weights.h"
#include "ir/tensor.h"

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t parts(int64_t extent, int64_t size)
{
    return (extent + size - 1) / size;
}

static int64_t typical_extent(Dim extent)
{
    const int64_t most = 1 << 16;
    int64_t typical = dim_typical(extent);
    return typical < 1 ? 1 : typical > most ? most : typical;
}

/*
 * In quarters of the time of one vector multiply-add. A step takes as long as the slowest of its
 * multiply-adds, its loads, the latency of one sum, and its panel's trip from the L2 cache.
 */
static int64_t tile_cost(const Target *target, Tile tile, int64_t depth, bool is_ragged)
{
    const int64_t latency = 8, l2_bytes_a_step = 16;
    int64_t sums = (int64_t)tile.rows * tile.vectors, loads = tile.rows + tile.vectors;
    int64_t row_bytes = (int64_t)tile.columns * 4, panel_bytes = depth * row_bytes;
    int64_t step = larger(larger(sums, loads), latency);
    if (panel_bytes > target->l1_bytes)
        step = larger(step, row_bytes / l2_bytes_a_step);
    step = 4 * step + loads + 2 + (2 * panel_bytes > target->l1_bytes ? tile.vectors : 0);
    if (panel_bytes > target->l2_bytes / 2)
        step += step / 8;
    return depth * step + 4 * (20 + 4 * (int64_t)tile.rows + (is_ragged ? 5 : 3) * sums);
}

static bool fits_registers(const Target *target, Tile tile)
{
    int panel_row = tile.rows == 1 ? 1 : tile.vectors;
    int product = !target->has_fma || target->is_exact;
    return tile.rows * tile.vectors + panel_row + 1 + product <= target->registers;
}

Tile choose_tile(const Kernel *k, Dim rows, Dim depth, Dim columns, int most_rows)
{
    int64_t m = typical_extent(rows), n = typical_extent(columns);
    Tile best = {.cycles = INT64_MAX}, tile = {.lanes = lanes_for(columns, kernel_lanes(k))};
    /* Sizes known only at run time fit no tile better than another. */
    const int64_t any_tile_divides = 1680;
    m = dim_is_constant(rows) ? m : m * any_tile_divides;
    for (tile.vectors = 1; tile.vectors <= MAX_TILE_VECTORS; tile.vectors++) {
        tile.columns = tile.vectors * tile.lanes;
        int64_t panels = parts(n, tile.columns);
        for (tile.rows = 1; tile.rows <= most_rows && fits_registers(k->target, tile);
             tile.rows++) {
            bool is_ragged = panels > 1 && n % tile.columns;
            tile.cycles = parts(m, tile.rows) * panels *
                          tile_cost(k->target, tile, typical_extent(depth), is_ragged) / 4;
            if (tile.cycles < best.cycles)
                best = tile;
        }
    }
    best.cycles /= dim_is_constant(rows) ? 1 : any_tile_divides;
    return best;
}

Blocks choose_blocks(Dim extent, Dim most, Dim tasks)
{
    /* Threads take equal numbers of tasks, which an odd handful would make unfair. */
    const int64_t handful = 12;
    most = dim_max(most, dim(1));
    Dim count = dim_ceil_div(extent, most), all = dim_mul(count, tasks);
    if (dim_is_constant(all) && all.constant < handful && all.constant % 2)
        count = dim_min(dim_offset(count, 1), extent);
    return (Blocks){extent, count,
                    dim_is_constant(count) ? dim_ceil_div(extent, count) : dim_min(most, extent)};
}

void block_bounds(Builder *b, const Blocks *blocks, Dim block, Dim *first, Dim *count)
{
    Dim end = dim_div(dim_mul(dim_offset(block, 1), blocks->extent), blocks->count);
    *first = dim_div(dim_mul(block, blocks->extent), blocks->count);
    k_let_dim(b, count, "count", dim_max(dim_min(dim_sub(end, *first), blocks->longest), dim(0)));
    k_let_dim(b, first, "first", *first);
}

Expr begins_block(Builder *b, Dim part)
{
    Expr is_first_part = k_dim_less(b, part, dim(1));
    return k_binary(b, K_OR, is_first_part, k_is_first_task(b));
}

Value pack_panels(Graph *g, Value matrices, Tile tile)
{
    const Dim *dims = matrices->shape.dims;
    Dim panels = dim_ceil_div(dims[2], dim(tile.columns));
    Dim spare = dim_sub(dim_scale(panels, tile.columns), dims[2]);
    g->origin = matrices->origin;
    Value packed = t_pad(g, matrices, shape_filled(3, dim(0)), SHAPE(dim(0), dim(0), spare),
                         t_number(g, TYPE_F32, 0));
    packed = t_reshape(g, packed, SHAPE(dims[0], dims[1], panels, dim(tile.columns)));
    packed = t_transpose(g, packed, PERMUTATION(0, 2, 1, 3));
    return t_reshape(g, packed, SHAPE(shape_count(packed->shape)));
}

void prefetch_next(Panel *panel, Tile tile, Dim depth, Dim number, int64_t tiles)
{
    const int64_t line = 16;
    int64_t step = parts(tile.columns, larger(tiles, 1));
    panel->ahead_step = dim(step < line ? step : line);
    panel->ahead =
        dim_madd(depth, dim_madd(number, panel->ahead_step, dim(tile.columns)), panel->start);
}

void zero_scratch(Kernel *k, Dim start, Dim count)
{
    int width = lanes_for(count, k->target->lanes);
    K_FOR_LANES(k->b, lanes, count, width)
        lanes_store(k->b, k->scratch, dim_add(start, lanes.index), lanes,
                    k_number(k->b, TYPE_F32, 0));
}

void stage_panel(Kernel *k, const Columns *source, Tile tile, Dim start)
{
    Builder *b = k->b;
    Dim depth = shape_count(source->depth);
    K_IF(b, k_dim_less(b, source->count, dim(tile.columns)))
        zero_scratch(k, start, dim_scale(depth, tile.columns));
    K_FOR_LANES(b, lanes, source->count, tile.lanes) {
        K_FOR(b, i, depth) {
            Shape position = shape_join(source->outer, shape_delinearize(source->depth, i));
            shape_push(&position, dim_add(source->first, lanes.index));
            Expr elements =
                kernel_read(k, source->value, broadcast_position(source->value, position), lanes);
            lanes_store(b, k->scratch, dim_madd(i, dim(tile.columns), dim_add(start, lanes.index)),
                        lanes, elements);
        }
    }
}

void sums_begin(Builder *b, Sums *sums, Tile tile)
{
    sums->tile = tile;
    for (int i = 0; i < tile.rows; i++)
        for (int j = 0; j < tile.vectors; j++)
            k_declare(b, &sums->at[i][j], "sum", k_splat(b, k_number(b, TYPE_F32, 0), tile.lanes));
}

static Expr left_element(Kernel *k, const LeftRows *left, int row, Dim step)
{
    Dim index = dim_add(left->start[row], step);
    if (!left->value)
        return k_load(k->b, k->scratch, index, 1);
    Shape position = shape_insert(left->position[row], left->position[row].rank, index);
    return kernel_read(k, left->value, broadcast_position(left->value, position), ONE_LANE);
}

Expr panel_vector(Kernel *k, const Panel *panel, Tile tile, int vector, Dim step)
{
    Dim index =
        dim_madd(step, dim(tile.columns), dim_offset(panel->start, (int64_t)vector * tile.lanes));
    if (!panel->packed)
        return k_load(k->b, k->scratch, index, tile.lanes);
    Lanes lanes = lanes_at(k->b, index, tile.lanes, dim(tile.lanes));
    return k_splat(k->b, kernel_read(k, panel->packed, SHAPE(lanes.index), lanes), tile.lanes);
}

bool pays_to_widen(const Kernel *k, Value packed, Tile tile, Dim depth, Dim tiles)
{
    const int64_t least_tiles = 3;
    return !k->target->favours_size && dim_typical(tiles) >= least_tiles &&
           depth.constant * tile.columns * 4 <= k->target->l2_bytes / 2 &&
           weights_are_dear(k, packed);
}

Panel widen_panel(Kernel *k, const Panel *panel, Tile tile, Dim depth, Dim start)
{
    K_FOR(k->b, step, depth) {
        Dim row = dim_madd(step, dim(tile.columns), start);
        for (int j = 0; j < tile.vectors; j++)
            k_store(k->b, k->scratch, dim_offset(row, (int64_t)j * tile.lanes),
                    panel_vector(k, panel, tile, j, step));
    }
    return (Panel){.start = start};
}

static void multiply_step(Kernel *k, const Sums *sums, const LeftRows *left, const Panel *panel,
                          Dim step)
{
    Builder *b = k->b;
    Tile tile = sums->tile;
    Expr x, w[MAX_TILE_VECTORS];
    for (int j = 0; j < tile.vectors; j++)
        k_let(b, &w[j], "w", panel_vector(k, panel, tile, j, step));
    for (int i = 0; i < tile.rows; i++) {
        k_let(b, &x, "x", k_splat(b, left_element(k, left, i, step), tile.lanes));
        for (int j = 0; j < tile.vectors; j++)
            k_set(b, sums->at[i][j], k_madd(b, x, w[j], k_get(b, sums->at[i][j])));
    }
}

/* One row of scalar sums is so little work that the loop around it would be a good part. */
static int steps_a_trip(const Target *target, Tile tile)
{
    return target->lanes == 1 && tile.rows == 1 ? 4 : target->unroll;
}

void sums_multiply(Kernel *k, const Sums *sums, const LeftRows *left, const Panel *panel, Dim depth)
{
    int unroll = steps_a_trip(k->target, sums->tile);
    Dim trips = dim_div(depth, dim(unroll));
    K_FOR(k->b, trip, trips) {
        Dim first = dim_scale(trip, unroll);
        if (!dim_is(panel->ahead_step, 0))
            kernel_prefetch(k, panel->packed, dim_madd(first, panel->ahead_step, panel->ahead));
        for (int i = 0; i < unroll; i++)
            multiply_step(k, sums, left, panel, dim_offset(first, i));
    }
    K_FOR(k->b, rest, dim_mod(depth, dim(unroll)))
        multiply_step(k, sums, left, panel, dim_madd(trips, dim(unroll), rest));
}

void sums_spill(Kernel *k, const Sums *sums, Dim start, Dim pitch)
{
    for (int i = 0; i < sums->tile.rows; i++)
        for (int j = 0; j < sums->tile.vectors; j++)
            k_store(k->b, k->scratch,
                    dim_madd(dim(i), pitch, dim_offset(start, (int64_t)j * sums->tile.lanes)),
                    k_get(k->b, sums->at[i][j]));
}

Dim tile_row(const TilePlace *place, int i)
{
    return dim_add(place->first_row,
                   i ? dim_min(dim(i), dim_offset(place->row_count, -1)) : dim(0));
}

static Shape tile_position(const TilePlace *place, Dim row, Dim column)
{
    Shape position = shape_join(place->outer, shape_delinearize(place->rows, row));
    shape_push(&position, dim_add(place->first_column, column));
    return position;
}

/* Rows may repeat, and the root may overwrite the tail's input, so all tails precede all stores. */
static void write_from_registers(Kernel *k, const Sums *sums, const TilePlace *place)
{
    Builder *b = k->b;
    Tile tile = sums->tile;
    int64_t columns = place->column_count.constant;
    Expr results[MAX_TILE_ROWS][MAX_TILE_VECTORS] = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < tile.rows; i++) {
            for (int j = 0, first = 0; first < columns; j++, first += tile.lanes) {
                Lanes lanes = lanes_at(b, dim(first), tile.lanes,
                                       dim_min(dim(columns - first), dim(tile.lanes)));
                Shape position = tile_position(place, tile_row(place, i), lanes.index);
                Expr sum = k_get(b, sums->at[i][j]);
                if (pass)
                    kernel_store(k, position, lanes, results[i][j]);
                else
                    k_let(
                        b, &results[i][j], "result",
                        kernel_tail(k, position, lanes, lanes.count > 1 ? sum : k_lane(b, sum, 0)));
            }
        }
    }
}

static void write_through_scratch(Kernel *k, const Sums *sums, const TilePlace *place)
{
    Builder *b = k->b;
    Tile tile = sums->tile;
    Dim spill = kernel_reserve(k, dim((int64_t)tile.rows * tile.columns));
    sums_spill(k, sums, spill, dim(tile.columns));
    K_FOR(b, row, dim_min(place->row_count, dim(tile.rows))) {
        K_FOR_LANES(b, lanes, place->column_count, tile.lanes) {
            Dim index = dim_madd(row, dim(tile.columns), dim_add(spill, lanes.index));
            kernel_write(k, tile_position(place, dim_add(place->first_row, row), lanes.index),
                         lanes, lanes_load(b, k->scratch, index, lanes));
        }
    }
}

/* A long tail, or one that goes lane by lane, is a loop rather than a copy for every sum. */
void sums_write(Kernel *k, const Sums *sums, const TilePlace *place)
{
    const int most_instructions = 256;
    Tile tile = sums->tile;
    Lanes lanes = lanes_at(k->b, dim(0), tile.lanes, dim_min(place->column_count, dim(tile.lanes)));
    if (dim_is_constant(place->column_count) &&
        k->group->tail_cost * tile.rows * tile.vectors <= most_instructions &&
        !kernel_count_scattered(k, tile_position(place, place->first_row, lanes.index), lanes))
        write_from_registers(k, sums, place);
    else
        write_through_scratch(k, sums, place);
}
