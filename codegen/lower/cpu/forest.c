/*
 * A forest on a CPU. A task takes a block of rows through the trees of one group, a chunk of trees
 * at a time, so that each tree is fetched once for the block. For a chunk it scans the crowns
 * (forest_crown.h), walks on from their exits with several rows in lockstep, and adds the leaves to
 * the block's totals. With few rows a block is one row, and a chunk's trees walk in lockstep.
 */
#include "codegen/lower/access/forest.h"
#include "codegen/lower/access/scratch.h"
#include "codegen/lower/access/variants.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/cpu/forest_crown.h"
#include "support/integers.h"

enum {
    SCAN_VECTORS = 8,     /* With a split's fields, their masks fit 16 registers. */
    MOST_TILE = 64,       /* The rows of one scan */
    MOST_BLOCK = 256,     /* More rows would leave threads without tasks. */
    CHUNK = 8,            /* Trees */
    FEW_ROWS = 8,         /* Up to here, most of a tile would be wasted. */
    MOST_PREFETCHED = 64, /* Lines for a bundle, which itself reads about as many */
};

typedef struct Plan {
    int block, tile; /* In rows */
    int chunk;
    int prefetched_lines; /* By each bundle of walkers */
    Crowns crowns;        /* Only if a block has several rows */
    int lanes;            /* Of the totals */
    /* Offsets in the scratch. */
    Dim totals;    /* [block, width in whole vectors] */
    Dim found;     /* [chunk, block]: the exits that a scan found, and then the leaves' values */
    Dim by_row;    /* [block, columns]: the keys, for walking */
    Dim by_column; /* [tiles, columns, tile]: the keys, for scanning */
} Plan;

/* The rows and trees that a task is at. */
typedef struct Work {
    Dim group;
    Dim first_row, rows;
    Dim first_tree, trees;
} Work;

static Dim key_columns(const Kernel *k)
{
    return k->anchor->operands[FOREST_KEYS]->shape.dims[1];
}

static Dim group_trees(const Kernel *k)
{
    return k->anchor->operands[FOREST_TREES]->shape.dims[1];
}

static Dim found_at(const Plan *plan, Dim tree, Dim row)
{
    return dim_add(plan->found, dim_madd(tree, dim(plan->block), row));
}

/* The last row is repeated to fill a bundle of walkers or a tile. */
static Expr read_keys(Kernel *k, Work work, Dim row, Dim column, Lanes lanes)
{
    row = dim_add(work.first_row, dim_min(row, dim_offset(work.rows, -1)));
    Expr keys = kernel_read(k, k->anchor->operands[FOREST_KEYS], SHAPE(row, column), lanes);
    return k_splat(k->b, keys, lanes.count);
}

static void stage_by_row(Kernel *k, const Plan *plan, Work work)
{
    Builder *b = k->b;
    Dim columns = key_columns(k);
    K_FOR(b, row, dim_round_up(work.rows, WALKERS)) {
        K_FOR_LANES(b, lanes, columns, kernel_lanes_along(k, columns)) {
            Dim index = dim_add(plan->by_row, dim_madd(row, columns, lanes.index));
            lanes_store(b, k->scratch, index, lanes, read_keys(k, work, row, lanes.index, lanes));
        }
    }
}

static void stage_by_column(Kernel *k, const Plan *plan, Work work)
{
    Builder *b = k->b;
    Dim columns = key_columns(k), pitch = dim(plan->tile);
    K_FOR(b, tile, dim_ceil_div(work.rows, pitch)) {
        K_FOR_LANES(b, lanes, pitch, k->target->lanes) {
            K_FOR(b, column, columns) {
                Expr keys = read_keys(k, work, dim_madd(tile, pitch, lanes.index), column, lanes);
                Dim index = dim_madd(dim_madd(tile, columns, column), pitch, lanes.index);
                lanes_store(b, k->scratch, dim_add(plan->by_column, index), lanes,
                            k_binary(b, K_XOR, keys, k_like(b, keys, CROWN_FLIP)));
            }
        }
    }
}

/* The position of each lane's lowest clear bit, which is the exponent of that bit as a float. */
static Expr lowest_clear_bit(Builder *b, Expr x)
{
    enum { FRACTION_BITS = 23, EXPONENT_MASK = 255, EXPONENT_BIAS = 127 };
    Expr bit = k_binary(b, K_AND, k_unary(b, K_NOT, x), k_add(b, x, k_like(b, x, 1)));
    Expr bits = k_bitcast(b, k_convert(b, bit, TYPE_F32), TYPE_U32);
    Expr exponent = k_binary(b, K_SHIFT_RIGHT, bits, k_like(b, bits, FRACTION_BITS));
    exponent = k_binary(b, K_AND, exponent, k_like(b, bits, EXPONENT_MASK));
    return k_sub(b, exponent, k_like(b, bits, EXPONENT_BIAS));
}

/* Finds the exits by which the rows of a tile leave the crown of the chunk's tree `number`. */
static void scan_crown(Kernel *k, const Plan *plan, Work work, Dim number, Dim first_row)
{
    Builder *b = k->b;
    const Crowns *crowns = &plan->crowns;
    int lanes = k->target->lanes, vectors = plan->tile / lanes;
    Dim tree = dim_add(work.first_tree, number);
    Dim keys = dim_madd(first_row, key_columns(k), plan->by_column);
    Expr zero = k_splat(b, k_integer(b, TYPE_I32, 0), lanes);
    const Variable *ruled_out[SCAN_VECTORS];
    for (int i = 0; i < vectors; i++)
        k_declare(b, &ruled_out[i], "ruled_out", zero);
    Expr count =
        kernel_read(k, crowns->sizes, SHAPE(work.group, tree, dim(CROWN_SPLITS)), ONE_LANE);
    K_FOR(b, split, k_as_index(b, count, dim(crowns->most_splits + 1))) {
        Expr fields[SPLIT_FIELDS];
        for (int i = 0; i < SPLIT_FIELDS; i++)
            k_let(b, &fields[i], "split",
                  kernel_read(k, crowns->splits, SHAPE(work.group, tree, split, dim(i)), ONE_LANE));
        Dim column = k_as_index(b, fields[SPLIT_COLUMN], dim_scale(key_columns(k), plan->tile));
        for (int i = 0; i < vectors; i++) {
            Dim index = dim_offset(dim_add(keys, column), (int64_t)i * lanes);
            Expr key = k_bitcast(b, k_load(b, k->scratch, index, lanes), TYPE_I32);
            Expr is_high = k_binary(b, K_LESS, fields[SPLIT_THRESHOLD], key);
            Expr exits = k_select(b, is_high, fields[SPLIT_RULES_OUT], zero);
            k_set(b, ruled_out[i], k_binary(b, K_OR, k_get(b, ruled_out[i]), exits));
        }
    }
    for (int i = 0; i < vectors; i++)
        k_store(b, k->scratch, found_at(plan, number, dim_offset(first_row, (int64_t)i * lanes)),
                lowest_clear_bit(b, k_get(b, ruled_out[i])));
}

/* Walks a few rows from their exits of the crown of the chunk's tree `number` to its leaves. */
static void walk_rows(Kernel *k, const Plan *plan, Work work, Dim number, Dim first_row)
{
    Builder *b = k->b;
    const Crowns *crowns = &plan->crowns;
    Dim tree = dim_add(work.first_tree, number), found = found_at(plan, number, first_row);
    Walkers walkers = {WALKERS, .is_staged = true,
                       .staged = dim_madd(first_row, key_columns(k), plan->by_row)};
    walkers.depth =
        crowns->most_depth
            ? kernel_read(k, crowns->sizes, SHAPE(work.group, tree, dim(CROWN_DEPTH)), ONE_LANE)
            : k_integer(b, TYPE_I32, 0);
    for (int i = 0; i < WALKERS; i++) {
        Dim exit = k_as_index(b, k_load(b, k->scratch, dim_offset(found, i), 1),
                              dim(crowns->most_splits + 1));
        walkers.starts[i] = kernel_read(k, crowns->exits, SHAPE(work.group, tree, exit), ONE_LANE);
    }
    Expr values[WALKERS];
    walkers_run(k, &walkers, values);
    for (int i = 0; i < WALKERS; i++)
        k_store(b, k->scratch, dim_offset(found, i), values[i]);
}

/* Each bundle of walkers asks for its share of the next tree, whose nodes follow its root. */
static void prefetch_next_tree(Kernel *k, const Plan *plan, Work work, Dim number, Dim bundle)
{
    Value nodes = k->anchor->operands[FOREST_NODES];
    int64_t line = LINE_BYTES / type_bytes(nodes->type);
    Dim next =
        dim_min(dim_offset(dim_add(work.first_tree, number), 1), dim_offset(group_trees(k), -1));
    Expr root = kernel_read(k, k->anchor->operands[FOREST_TREES],
                            SHAPE(work.group, next, dim(TREE_ROOT)), ONE_LANE);
    k_let(k->b, &root, "root", root);
    Dim first = dim_scale(k_as_index(k->b, root, nodes->shape.dims[0]), NODE_FIELDS);
    first = dim_madd(bundle, dim(plan->prefetched_lines * line), first);
    for (int i = 0; i < plan->prefetched_lines; i++)
        kernel_prefetch(k, nodes, dim_offset(first, i * line));
}

static void find_leaves_of_block(Kernel *k, const Plan *plan, Work work)
{
    Builder *b = k->b;
    Dim tiles = dim_ceil_div(work.rows, dim(plan->tile));
    K_FOR(b, tile, plan->crowns.most_splits ? tiles : dim(0))
        K_FOR(b, tree, work.trees)
            scan_crown(k, plan, work, tree, dim_scale(tile, plan->tile));
    K_FOR(b, tree, work.trees) {
        K_FOR(b, bundle, dim_ceil_div(work.rows, dim(WALKERS))) {
            if (plan->prefetched_lines)
                prefetch_next_tree(k, plan, work, tree, bundle);
            walk_rows(k, plan, work, tree, dim_scale(bundle, WALKERS));
        }
    }
}

/* The last tree is repeated to fill the last chunk. */
static void find_leaves_of_row(Kernel *k, const Plan *plan, Work work)
{
    Walkers walkers = {.row = work.first_row};
    for (int i = 0; i < plan->chunk; i++)
        walkers_add_tree(k, &walkers, work.group,
                         dim_min(dim_offset(work.first_tree, i), dim_offset(group_trees(k), -1)));
    Expr values[WALKERS];
    walkers_run(k, &walkers, values);
    for (int i = 0; i < plan->chunk; i++)
        k_store(k->b, k->scratch, found_at(plan, dim(i), dim(0)), values[i]);
}

/* A vector of totals. It runs along the columns of the result or, if there is one, its rows. */
typedef struct Totals {
    const Plan *plan;
    Work work;
    Dim row, column; /* The row is counted within the block. */
    Lanes lanes;
    Dim index; /* In the scratch, where every vector is whole */
} Totals;

static Dim totals_pitch(const Kernel *k, const Plan *plan)
{
    return dim_round_up(k->anchor->shape.dims[2], forest_has_inline_leaves(k) ? 1 : plan->lanes);
}

static void visit_totals(Kernel *k, const Plan *plan, Work work, void (*visit)(Kernel *, Totals))
{
    bool is_column = forest_has_inline_leaves(k);
    K_FOR(k->b, row, is_column ? dim(1) : work.rows) {
        K_FOR_LANES(k->b, lanes, is_column ? work.rows : k->anchor->shape.dims[2], plan->lanes) {
            Dim index = dim_madd(row, totals_pitch(k, plan), lanes_first(lanes));
            visit(k,
                  (Totals){plan, work, is_column ? lanes.index : row,
                           is_column ? dim(0) : lanes.index, lanes, dim_add(plan->totals, index)});
        }
    }
}

static Expr load_totals(Kernel *k, Totals totals)
{
    Expr bits = k_load(k->b, k->scratch, totals.index, totals.lanes.count);
    return k_bitcast(k->b, bits, k->anchor->type);
}

static void store_totals(Kernel *k, Totals totals, Expr value)
{
    k_store(k->b, k->scratch, totals.index, k_bitcast(k->b, value, k->scratch->element));
}

static void clear_totals(Kernel *k, Totals totals)
{
    store_totals(k, totals, forest_identity(k, totals.lanes.count));
}

static void add_leaves(Kernel *k, Totals totals)
{
    Builder *b = k->b;
    int rows = lanes_vary(totals.lanes, totals.row) ? totals.lanes.count : 1;
    const Variable *total;
    k_declare(b, &total, "total", load_totals(k, totals));
    K_FOR(b, tree, totals.work.trees) {
        Dim found = found_at(totals.plan, tree, lanes_pick(totals.lanes, totals.row, 0));
        Expr values = k_load(b, k->scratch, found, rows);
        k_set(b, total, forest_add_leaf(k, k_get(b, total), values, totals.column, totals.lanes));
    }
    store_totals(k, totals, k_get(b, total));
}

static void write_totals(Kernel *k, Totals totals)
{
    Work work = totals.work;
    Shape position = SHAPE(work.group, dim_add(work.first_row, totals.row), totals.column);
    kernel_write(k, position, totals.lanes, load_totals(k, totals));
}

/* A block is as many tiles as fill half of the L1 cache with keys. Staging one that outgrows the L2
 * cache would cost more than it saves, so then a block is one row. */
static void choose_block(Kernel *k, Plan *plan)
{
    const Target *target = k->target;
    Dim rows = k->anchor->shape.dims[1];
    int64_t tile = smaller(MOST_TILE, (int64_t)SCAN_VECTORS * target->lanes);
    int64_t tile_bytes = tile * key_columns(k).constant * type_bytes(k->scratch->element);
    if (target->favours_size || tile_bytes > target->l2_bytes ||
        kernel_assumes_at_most(k, rows, FEW_ROWS)) {
        plan->block = 1;
        plan->chunk = (int)smaller(group_trees(k).constant,
                                   target->integer_registers ? WALKERS / 2 : WALKERS);
        return;
    }
    int64_t most = smaller(dim_range(rows).max, MOST_BLOCK);
    plan->tile = (int)tile;
    plan->block =
        (int)(tile * smaller(ceil_div(target->l1_bytes / 2, tile_bytes), ceil_div(most, tile)));
    plan->chunk = CHUNK;
    plan->crowns = choose_crowns(k, plan->tile);
}

/* Prefetching pays if the nodes outgrow the L2 cache, and a block reads most of each tree. */
static int count_prefetched_lines(const Kernel *k, const Plan *plan)
{
    Value nodes = k->anchor->operands[FOREST_NODES];
    int64_t bytes = constant_count(nodes->shape) * type_bytes(nodes->type);
    int64_t trees = constant_count(k->anchor->operands[FOREST_TREES]->shape) / TREE_FIELDS;
    int64_t lines = ceil_div(bytes / trees / LINE_BYTES * WALKERS, plan->block);
    bool is_far = plan->crowns.most_depth && bytes > k->target->l2_bytes;
    return is_far && lines <= MOST_PREFETCHED ? (int)lines : 0;
}

static Dim reserve(Kernel *k, Dim count)
{
    return scratch_reserve_elements(k, k->scratch->element, count);
}

static Plan plan_forest(Kernel *k)
{
    Plan plan = {0};
    scratch_open(k, k->anchor->operands[FOREST_KEYS]->type);
    choose_block(k, &plan);
    plan.prefetched_lines = count_prefetched_lines(k, &plan);
    Dim block = dim(plan.block), keys = dim_mul(block, key_columns(k));
    plan.lanes =
        lanes_for(forest_has_inline_leaves(k) ? block : k->anchor->shape.dims[2], kernel_lanes(k));
    plan.totals = reserve(k, dim_mul(block, totals_pitch(k, &plan)));
    plan.found = reserve(k, dim_scale(block, plan.chunk));
    plan.by_row = reserve(k, plan.crowns.most_depth ? keys : dim(0));
    plan.by_column = reserve(k, plan.crowns.most_splits ? keys : dim(0));
    return plan;
}

static Dim estimate_cycles(const Kernel *k, const Plan *plan)
{
    Shape shape = k->anchor->shape;
    if (plan->block > 1)
        return dim_scale(shape.dims[1], (int64_t)plan->crowns.cycles);
    Dim walks = dim_mul(dim_mul(shape.dims[0], shape.dims[1]), group_trees(k));
    return dim_scale(walks, STEP_CYCLES * (k->anchor->attributes.extent.constant + 1));
}

void schedule_forest(Kernel *k)
{
    Builder *b = k->b;
    Plan plan = plan_forest(k);
    Dim rows = k->anchor->shape.dims[1], block = dim(plan.block), chunk = dim(plan.chunk);
    k->description = arena_format(k_arena(b), "forest %dx%d", plan.block, plan.chunk);
    k->cycles = estimate_cycles(k, &plan);
    K_FOR_TASKS(k, task, SHAPE(dim_ceil_div(rows, block), k->anchor->shape.dims[0])) {
        Work work = {task.dims[1], dim_mul(task.dims[0], block), block};
        if (plan.block > 1) {
            k_let_dim(b, &work.rows, "rows", dim_min(dim_sub(rows, work.first_row), block));
            K_IF(b, scratch_is_stale(k, work.group)) {
                if (plan.crowns.most_depth)
                    stage_by_row(k, &plan, work);
                if (plan.crowns.most_splits)
                    stage_by_column(k, &plan, work);
            }
        }
        visit_totals(k, &plan, work, clear_totals);
        K_FOR(b, number, dim_ceil_div(group_trees(k), chunk)) {
            work.first_tree = dim_mul(number, chunk);
            k_let_dim(b, &work.trees, "trees",
                      dim_min(dim_sub(group_trees(k), work.first_tree), chunk));
            (plan.block > 1 ? find_leaves_of_block : find_leaves_of_row)(k, &plan, work);
            visit_totals(k, &plan, work, add_leaves);
        }
        visit_totals(k, &plan, work, write_totals);
    }
}
