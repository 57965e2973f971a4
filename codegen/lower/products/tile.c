#include "codegen/lower/products/tile.h"

#include "support/integers.h"

static int64_t typical_extent(Dim extent)
{
    const int64_t most = 1 << 16;
    int64_t typical = dim_typical(extent);
    return typical < 1 ? 1 : typical > most ? most : typical;
}

/*
 * One tile's time, in quarters of that of a vector multiply-add. A step takes as long as the
 * slowest of its multiply-adds, its loads, the latency of one accumulator, and the loading of its
 * panel from the L2 cache. The small terms are fitted to measurements.
 */
static int64_t tile_cost(const Target *target, Tile tile, int64_t depth, bool is_ragged)
{
    int64_t acc = (int64_t)tile.rows * tile.vectors, loads = tile.rows + tile.vectors;
    int64_t row_bytes = (int64_t)tile.columns * 4, panel_bytes = depth * row_bytes;
    int64_t step = larger(larger(acc, loads), target->costs.madd_latency);
    if (panel_bytes > target->l1_bytes)
        step = larger(step, row_bytes / target->costs.l2_bytes_per_cycle);
    step = 4 * step + loads + 2 + (2 * panel_bytes > target->l1_bytes ? tile.vectors : 0);
    if (panel_bytes > target->l2_bytes / 2)
        step += step / 8;
    int64_t setup = 20 + 4 * (int64_t)tile.rows, stores = (is_ragged ? 5 : 3) * acc;
    return depth * step + 4 * (setup + stores);
}

/* The same in instructions, where each of a small CPU's takes as long as any other. */
static int64_t scalar_integer_cost(Tile tile, int64_t depth)
{
    const int64_t loop = 2, per_tile = 16, per_row = 4;
    int64_t acc = (int64_t)tile.rows * tile.vectors;
    int64_t two_steps =
        2 * (acc + tile.rows) + (2 + tile.form->needs_decoding) * tile.vectors + loop;
    return 4 * (depth * two_steps / 2 + per_tile + per_row * tile.rows + acc);
}

static bool is_scalar_integer(Tile tile)
{
    return tile.lanes == 1 && tile.form->is_integer;
}

/* Padding along N enlarges a web bundle, and with one row NR hardly changes the speed. */
static int64_t padding_cost(int64_t columns, int64_t depth)
{
    const int64_t cycles_per_element = 8;
    return columns * depth * cycles_per_element;
}

/*
 * One operand stays in registers, while the other is loaded just before its use. That is the rhs
 * for a C compiler, which keeps the order, if the lhs is one row or needs no vector registers.
 */
static bool streams_rhs(const Target *target, Tile tile)
{
    return target->favours_size &&
           (tile.rows == 1 || (target->has_scalar_operands && tile.lanes > 1));
}

static bool fits_registers(const Target *target, Tile tile)
{
    /* With one row, each vector of the rhs is used as soon as it is loaded. */
    int rhs_vectors = tile.rows == 1 || streams_rhs(target, tile) ? 1 : tile.vectors;
    int acc = tile.rows * tile.vectors;
    /* With so few registers, offsets are short too, and each row would take one for its address. */
    const int few = 8;
    if (is_scalar_integer(tile) && target->integer_registers < few && target->integer_registers &&
        tile.rows > 1)
        return false;
    if (is_scalar_integer(tile) && target->integer_registers)
        return acc + tile.form->steps_per_word * rhs_vectors + (tile.rows == 1 ? 2 : 1) <=
               target->integer_registers;
    return acc + tile.form->operand_registers(target, rhs_vectors) <=
           target_registers(target, tile.lanes);
}

/*
 * Panels of this width suit nearly any tile, and a step of one is a cache line. So a tile that
 * spans several fetches just what it would from one of its own width.
 */
enum { COMMON_WIDTH = LINE_BYTES / WORD_BYTES };

static bool are_commensurate(int a, int b)
{
    return a % b == 0 || b % a == 0;
}

/* What a tile must respect, since other kernels read its weights too. */
typedef struct Sharing {
    const Packing *packing; /* If they are packed already */
    bool is_contested;      /* Another product reads them with another number of rows. */
} Sharing;

/* Sets the packing of the tile's weights, of `n` columns. False if it cannot share them. */
static bool fit_packing(const Kernel *k, Tile *tile, Dim n, Sharing sharing)
{
    const GemmForm *form = tile->form;
    const Packing *given = sharing.packing;
    Packing *own = &tile->packing;
    *own = (Packing){tile->columns, tile->columns, form->kr, form->steps_per_word};
    if (given && given->kr * given->steps_per_word == form->kr * form->steps_per_word) {
        *own = *given;
        return own->width % tile->lanes == 0 && are_commensurate(tile->columns, own->width) &&
               round_up(n.constant, tile->columns) <= packed_columns(*own, n).constant;
    }
    /* Vectors of a whole line can leave narrow panels to the other CPUs, whatever their tile. */
    bool leaves_narrow =
        tile->lanes == COMMON_WIDTH && k->lowering->store->fewest_lanes < COMMON_WIDTH;
    if (sharing.is_contested || leaves_narrow)
        own->width = (int)smaller(tile->columns, COMMON_WIDTH);
    return !sharing.is_contested || are_commensurate(tile->columns, COMMON_WIDTH);
}

static Tile fastest_tile(const Kernel *k, Dim rows, Dim depth, Dim columns, int max_rows,
                         Sharing sharing)
{
    int64_t m = typical_extent(rows), n = typical_extent(columns);
    Tile best = {.cycles = INT64_MAX}, tile = {.form = choose_gemm_form(k)};
    tile.lanes = gemm_uses_dot(tile.form) ? kernel_lanes(k) : lanes_for(columns, kernel_lanes(k));
    int64_t steps = typical_extent(gemm_steps(tile.form, depth));
    /* A dynamic M is scaled up, so that the tiles at its edge do not sway the choice. */
    const int64_t dynamic_scale = 1680;
    m = dim_is_constant(rows) ? m : m * dynamic_scale;
    for (tile.vectors = 1; tile.vectors <= MAX_TILE_VECTORS; tile.vectors++) {
        tile.columns = tile.vectors * tile.lanes;
        if (!fit_packing(k, &tile, columns, sharing))
            continue;
        int64_t panels = ceil_div(n, tile.columns);
        for (tile.rows = 1; tile.rows <= max_rows && fits_registers(k->target, tile); tile.rows++) {
            bool is_ragged = panels > 1 && n % tile.columns;
            /* Its accumulators would go through the scratch, which is scarce. */
            if (is_ragged && is_scalar_integer(tile))
                break;
            int64_t cost = is_scalar_integer(tile) ? scalar_integer_cost(tile, steps)
                                                   : tile_cost(k->target, tile, steps, is_ragged);
            tile.cycles = ceil_div(m, tile.rows) * panels * cost / 4;
            if (k->target->derives_at_load && m == 1)
                tile.cycles += padding_cost(panels * tile.columns - n, typical_extent(depth));
            if (tile.cycles < best.cycles)
                best = tile;
        }
    }
    best.cycles /= dim_is_constant(rows) ? 1 : dynamic_scale;
    return best;
}

/*
 * The accumulators are scalars, and only the six or so even registers can be one. A row of them
 * makes one vector for the epilogue.
 */
static Tile tile_across(const Kernel *k, const GemmForm *form, Dim columns)
{
    int width = lanes_for(columns, k->target->lanes);
    return (Tile){1, width, 1, width, .form = form, .packing = {width, width, form->kr, 1}};
}

Tile choose_tile(const Kernel *k, Dim rows, Dim depth, Dim columns, int max_rows)
{
    const GemmForm *form = choose_gemm_form(k);
    if (form->sums_across)
        return tile_across(k, form, columns);
    Sharing sharing = {0};
    if (k->anchor->primitive != T_ATTENTION && has_packable_weights(k->anchor)) {
        Value weights = k->anchor->operands[1];
        sharing = (Sharing){packing_find(k->lowering, k->group->graph, weights),
                            packing_is_contested(k->lowering, k->group->graph, weights)};
    }
    Tile tile = fastest_tile(k, rows, depth, columns, max_rows, sharing);
    return tile.rows ? tile : fastest_tile(k, rows, depth, columns, max_rows, (Sharing){0});
}

Blocks choose_blocks(const Kernel *k, Dim extent, Dim max_size, Dim tasks, bool is_heavy)
{
    /*
     * Threads take equal numbers of tasks, which an odd handful would make unfair. One more block
     * evens them out, but fetches heavy weights once more.
     */
    const int64_t handful = is_heavy ? 6 : 12;
    max_size = dim_max(max_size, dim(1));
    Dim count = dim_ceil_div(extent, max_size), all = dim_mul(count, tasks);
    if (!k->strip && dim_is_constant(all) && all.constant < handful && all.constant % 2)
        count = dim_min(dim_offset(count, 1), extent);
    return (Blocks){extent, count,
                    dim_is_constant(count) ? dim_ceil_div(extent, count)
                                           : dim_min(max_size, extent)};
}

void block_bounds(Builder *b, const Blocks *blocks, Dim block, Dim *first, Dim *count)
{
    Dim end = dim_div(dim_mul(dim_offset(block, 1), blocks->extent), blocks->count);
    *first = dim_div(dim_mul(block, blocks->extent), blocks->count);
    k_let_dim(b, count, "count", dim_max(dim_min(dim_sub(end, *first), blocks->longest), dim(0)));
    k_let_dim(b, first, "first", *first);
}

void acc_init(Builder *b, Accumulators *acc, Tile tile, const Expr *initial)
{
    Expr zero = k_number(b, register_type(tile.form->lhs), 0);
    acc->tile = tile;
    for (int i = 0; i < tile.rows; i++)
        for (int j = 0; j < tile.vectors; j++)
            k_declare(b, &acc->at[i][j], "sum",
                      k_splat(b, initial ? initial[j] : zero, tile.lanes));
}

static Expr lhs_word(Kernel *k, const LhsRows *lhs, const GemmForm *form, int row, Dim step)
{
    Dim index = dim_madd(step, dim(form->kr), lhs->start[row]);
    if (!lhs->value)
        return (gemm_uses_dot(form) ? k_load_words : k_load)(k->b, k->scratch, index,
                                                             gemm_operand_lanes(form, 1));
    Shape position = shape_insert(lhs->position[row], lhs->position[row].rank, index);
    return kernel_read(k, lhs->value, broadcast_position(lhs->value, position), ONE_LANE);
}

static void accumulate(Builder *b, const Accumulators *acc, int i, int j, Expr x, Expr w)
{
    k_set(b, acc->at[i][j], acc->tile.form->step(b, x, w, k_get(b, acc->at[i][j])));
}

static void multiply_step(Kernel *k, const Accumulators *acc, const LhsRows *lhs,
                          const Panel *panel, Dim step)
{
    Builder *b = k->b;
    Tile tile = acc->tile;
    Expr x[MAX_TILE_ROWS], w[MAX_TILE_VECTORS];
    bool streams = streams_rhs(k->target, tile);
    for (int i = 0; streams && i < tile.rows; i++)
        k_let(b, &x[i], "x", lhs_word(k, lhs, tile.form, i, step));
    for (int j = 0; j < tile.vectors; j++) {
        k_let(b, &w[j], "w", panel_vector(k, panel, tile, j, step));
        for (int i = 0; streams && i < tile.rows; i++)
            accumulate(b, acc, i, j, x[i], w[j]);
    }
    for (int i = 0; !streams && i < tile.rows; i++) {
        k_let(b, &x[i], "x", k_splat(b, lhs_word(k, lhs, tile.form, i, step), tile.lanes));
        for (int j = 0; j < tile.vectors; j++)
            accumulate(b, acc, i, j, x[i], w[j]);
    }
}

/* The unrolling of the K loop. One row of scalars is so little work that the loop around it would
 * be a good part. */
static int steps_per_trip(const Target *target, Tile tile, const Panel *panel)
{
    if (target->favours_size && (tile.rows == 1 || (is_scalar_integer(tile) && tile.form->kr == 1)))
        return 4;
    if (tile.form->steps_per_word == 1)
        return target->unroll;
    /* A trip takes one packed word. Given more steps, LLVM would interleave them, and spill. */
    return panel->packed ? tile.form->steps_per_word : 1;
}

void acc_multiply_abreast(Kernel *k, const Accumulators *accs, const LhsRows *lhs,
                          const Panel *panels, int count, Dim steps)
{
    int unroll = steps_per_trip(k->target, accs->tile, panels);
    Dim trips = dim_div(steps, dim(unroll)), rest = dim_mod(steps, dim(unroll));
    K_FOR(k->b, trip, trips) {
        Dim first = dim_scale(trip, unroll);
        for (int j = 0; j < count; j++) {
            prefetch_steps(k, &panels[j], accs->tile, first, unroll);
            for (int i = 0; i < unroll; i++)
                multiply_step(k, &accs[j], lhs, &panels[j], dim_offset(first, i));
        }
    }
    for (int i = 0; i < unroll - 1; i++)
        K_IF(k->b, k_dim_less(k->b, dim(i), rest))
            for (int j = 0; j < count; j++)
                multiply_step(k, &accs[j], lhs, &panels[j], dim_madd(trips, dim(unroll), dim(i)));
}

void acc_multiply(Kernel *k, const Accumulators *acc, const LhsRows *lhs, const Panel *panel,
                  Dim steps)
{
    acc_multiply_abreast(k, acc, lhs, panel, 1, steps);
}

void acc_to_scratch(Kernel *k, const Accumulators *acc, Dim start, Dim pitch)
{
    for (int i = 0; i < acc->tile.rows; i++)
        for (int j = 0; j < acc->tile.vectors; j++)
            scratch_store_words(
                k, dim_madd(dim(i), pitch, dim_offset(start, (int64_t)j * acc->tile.lanes)),
                k_get(k->b, acc->at[i][j]));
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

static Lanes vector_lanes(Builder *b, Tile tile, const TilePlace *place, int vector)
{
    Dim first = dim((int64_t)vector * tile.lanes);
    return lanes_at(b, first, tile.lanes,
                    dim_min(dim_sub(place->column_count, first), dim(tile.lanes)));
}

static Expr acc_vector(Builder *b, const Accumulators *acc, int row, int vector, Lanes lanes)
{
    Expr sum = k_get(b, acc->at[row][vector]);
    return lanes.count > 1 ? sum : k_lane(b, sum, 0);
}

/* Rows may repeat, and the root may overwrite the epilogue's input, so all epilogues precede all
 * stores. */
static void write_from_registers(Kernel *k, const Accumulators *acc, const TilePlace *place)
{
    Builder *b = k->b;
    Tile tile = acc->tile;
    Expr results[MAX_TILE_ROWS][MAX_TILE_VECTORS] = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < tile.rows; i++) {
            for (int j = 0; j < ceil_div(place->column_count.constant, tile.lanes); j++) {
                Lanes lanes = vector_lanes(b, tile, place, j);
                Shape position = tile_position(place, tile_row(place, i), lanes.index);
                if (pass)
                    kernel_store(k, position, lanes, results[i][j]);
                else
                    k_let(b, &results[i][j], "result",
                          kernel_epilogue(k, position, lanes, acc_vector(b, acc, i, j, lanes)));
            }
        }
    }
}

/* In a tile of integers at the edge, the rows past the last hold anything, and are skipped. */
static void write_by_row(Kernel *k, const Accumulators *acc, const TilePlace *place)
{
    Builder *b = k->b;
    Tile tile = acc->tile;
    for (int i = 0; i < tile.rows; i++) {
        K_IF(b, k_dim_less(b, dim(i), place->row_count)) {
            for (int j = 0; j < ceil_div(place->column_count.constant, tile.lanes); j++) {
                Lanes lanes = vector_lanes(b, tile, place, j);
                kernel_write(k, tile_position(place, dim_offset(place->first_row, i), lanes.index),
                             lanes, acc_vector(b, acc, i, j, lanes));
            }
        }
    }
}

static void write_through_scratch(Kernel *k, const Accumulators *acc, const TilePlace *place)
{
    Builder *b = k->b;
    Tile tile = acc->tile;
    Dim spill = scratch_reserve_words(k, dim((int64_t)tile.rows * tile.columns));
    acc_to_scratch(k, acc, spill, dim(tile.columns));
    K_FOR(b, row, dim_min(place->row_count, dim(tile.rows))) {
        K_FOR_LANES(b, lanes, place->column_count, tile.lanes) {
            Dim index = dim_madd(row, dim(tile.columns), dim_add(spill, lanes_first(lanes)));
            Expr sums = scratch_load_words(k, index, lanes.count);
            kernel_write(k, tile_position(place, dim_add(place->first_row, row), lanes.index),
                         lanes, k_bitcast(b, sums, register_type(tile.form->lhs)));
        }
    }
}

/* A row of scalar sums, as one vector. */
static Accumulators joined(Builder *b, const Accumulators *acc)
{
    Accumulators row = {acc->tile};
    Expr sums[MAX_TILE_VECTORS];
    for (int j = 0; j < acc->tile.vectors; j++)
        sums[j] = k_get(b, acc->at[0][j]);
    row.tile.lanes = row.tile.columns;
    row.tile.vectors = 1;
    k_declare(b, &row.at[0][0], "sums", k_vector(b, sums, row.tile.lanes));
    return row;
}

/* A long epilogue, or one that goes lane by lane, is a loop rather than a copy for each
 * accumulator. */
void acc_write(Kernel *k, const Accumulators *acc, const TilePlace *place)
{
    const int max_instructions = 256;
    Accumulators row;
    if (acc->tile.form->sums_across && kernel_lanes(k) > 1) {
        row = joined(k->b, acc);
        acc = &row;
    }
    Tile tile = acc->tile;
    Lanes lanes = lanes_at(k->b, dim(0), tile.lanes, dim_min(place->column_count, dim(tile.lanes)));
    if (dim_is_constant(place->column_count) &&
        k->group->epilogue_cost * tile.rows * tile.vectors <= max_instructions &&
        !kernel_count_scattered(k, tile_position(place, place->first_row, lanes.index), lanes))
        (tile.form->is_integer ? write_by_row : write_from_registers)(k, acc, place);
    else
        write_through_scratch(k, acc, place);
}
