/*
 * Matmul and direct convolution. A task multiplies a block of rows, which stays in the cache, by
 * one panel. The rows of a convolution are its output pixels. Unless its filter is a single tap, a
 * padded copy of their input is staged first, in which each line of the filter is one run.
 */
#include "codegen/schedule/schedule.h"
#include "codegen/schedule/tile.h"
#include "codegen/schedule/weights.h"
#include "codegen/schedule/window.h"
#include "ir/tensor.h"

typedef struct Product {
    Value left, right;
    const Window *window; /* NULL for a matmul. */
    bool is_staged;
    Shape outer; /* The anchor's leading axes that select a matrix, or an image to stage. */
    Shape rows;  /* Its other axes, but for the last. */
    Dim groups, columns, channels, depth; /* The last three are of one group. */

    Tile tile;
    Dim panels;
    Blocks blocks;   /* Of lines, if staged; otherwise of tiles. */
    Dim block_unit;  /* The rows in one of those. */
    Value packed;    /* NULL if the panels are staged too. */
    bool is_widened; /* Each task stages its packed panel in f32. */
    Dim staged_panel, staged_image;
    Shape pitches; /* Of the staged image. */
} Product;

/* One task's part. */
typedef struct Work {
    Shape outer;
    Dim group, panel, first_row, row_count;
} Work;

static bool needs_staging(Value conv)
{
    const Window *window = conv->attributes.window;
    for (int i = 0; i < window->rank; i++)
        if (!dim_is(window->size[i], 1) || !dim_is(window->before[i], 0) ||
            !dim_proves_less(dim_scale(dim_offset(window->output[i], -1), window->stride[i]),
                             conv->operands[0]->shape.dims[i + 1]))
            return true;
    return false;
}

static Product describe(Value anchor)
{
    Product p = {.left = anchor->operands[0], .right = anchor->operands[1], .groups = dim(1)};
    int rank = anchor->shape.rank, outer = 0;
    p.channels = p.depth = p.right->shape.dims[rank - 2];
    if (anchor->primitive == T_CONV) {
        p.window = anchor->attributes.window;
        p.groups = dim(anchor->attributes.number);
        p.depth = dim_mul(p.channels, shape_count(window_size(p.window)));
        p.is_staged = needs_staging(anchor);
        outer = p.is_staged;
    } else {
        for (int i = 0; i < rank - 2; i++)
            outer = dim_is(p.right->shape.dims[i], 1) ? outer : i + 1;
    }
    p.outer = shape_part(anchor->shape, 0, outer);
    p.rows = shape_part(anchor->shape, outer, rank - 1);
    p.columns = dim_div(shape_last(anchor->shape), p.groups);
    return p;
}

/* Weights that stay in the L2 cache cost nothing to read again for each block. */
static bool has_light_weights(const Kernel *k, const Product *p)
{
    return p->right->is_known &&
           p->depth.constant * p->columns.constant * 4 <= k->target->l2_bytes / 4;
}

static void choose_panels(const Kernel *k, Product *p, Dim rows, int most_rows)
{
    p->tile = choose_tile(k, rows, p->depth, p->columns, most_rows);
    p->panels = dim_ceil_div(p->columns, dim(p->tile.columns));
}

static Dim tasks_a_block(const Product *p)
{
    return dim_mul(dim_mul(shape_count(p->outer), p->groups), p->panels);
}

static void plan_rows(const Kernel *k, Product *p)
{
    /* Widening a panel takes about as long as half a tile. */
    const int64_t least_tiles = weights_are_dear(k, p->right) ? 24 : 4;
    Dim rows = shape_count(p->rows);
    choose_panels(k, p, rows, MAX_LOOSE_ROWS);
    bool is_light = has_light_weights(k, p);
    Dim row_bytes = dim_scale(is_light ? dim_add(p->depth, p->columns) : p->depth, 4);
    int64_t budget = is_light ? k->target->l1_bytes : k->target->l2_bytes / 2;
    p->block_unit = dim(p->tile.rows);
    Dim tiles = dim_max(dim_div(dim(budget), dim_mul(row_bytes, p->block_unit)), dim(least_tiles));
    p->blocks = choose_blocks(dim_ceil_div(rows, p->block_unit), tiles, tasks_a_block(p));
}

static void plan_lines(Kernel *k, Product *p)
{
    const Window *window = p->window;
    p->pitches = shape_filled(window->rank, p->channels);
    for (int i = window->rank - 1; i > 0; i--)
        p->pitches.dims[i - 1] =
            dim_mul(p->pitches.dims[i], window_reach(window, i, window->output[i]));
    int64_t budget = k->target->l2_bytes / (has_light_weights(k, p) ? 16 : 2);
    Dim lines = dim_div(dim(budget / 4 / window->stride[0]), p->pitches.dims[0]);
    /* Neighbouring blocks both stage the lines that they share. */
    lines = k->target->favours_size ? dim(1) : dim_max(lines, window->size[0]);
    p->block_unit = shape_count(shape_remove(p->rows, 0));
    choose_panels(k, p, shape_count(p->rows), MAX_LOOSE_ROWS);
    p->blocks = choose_blocks(p->rows.dims[0], lines, tasks_a_block(p));
    choose_panels(k, p, dim_mul(p->blocks.longest, p->block_unit), MAX_LOOSE_ROWS);
    p->staged_image =
        kernel_reserve(k, dim_mul(window_reach(window, 0, p->blocks.longest), p->pitches.dims[0]));
}

static void plan_weights(Kernel *k, Product *p)
{
    Graph *g = k->group->graph;
    if (!p->right->is_known) {
        p->staged_panel = kernel_reserve(k, dim_scale(p->depth, p->tile.columns));
        return;
    }
    Dim count = shape_count(shape_part(p->right->shape, 0, p->right->shape.rank - 2));
    g->origin = p->right->origin;
    Value matrices =
        p->window
            ? t_move_axis(g, t_reshape(g, p->right, SHAPE(p->depth, p->groups, p->columns)), 1, 0)
            : t_reshape(g, p->right, SHAPE(count, p->depth, p->columns));
    p->packed = pack_panels(g, matrices, p->tile);
    weights_inherit(k->lowering, p->packed, p->right);
    Dim tiles = dim_ceil_div(dim_mul(p->blocks.longest, p->block_unit), dim(p->tile.rows));
    p->is_widened = pays_to_widen(k, p->packed, p->tile, p->depth, tiles);
    if (p->is_widened)
        p->staged_panel = kernel_reserve(k, dim_scale(p->depth, p->tile.columns));
}

/* Copies the input from `origin` on, along the axes after those that `source` already has. */
static void stage_image(Kernel *k, const Product *p, Shape origin, Shape spans, Shape source,
                        Dim to)
{
    Builder *b = k->b;
    int axis = source.rank - 1;
    if (axis == p->window->rank) {
        int width = lanes_for(p->channels, kernel_lanes(k));
        K_FOR_LANES(b, lanes, p->channels, width) {
            Shape position =
                shape_insert(source, source.rank, dim_add(origin.dims[axis], lanes.index));
            lanes_store(b, k->scratch, dim_add(to, lanes.index), lanes,
                        kernel_read(k, p->left, position, lanes));
        }
        return;
    }
    Dim pitch = p->pitches.dims[axis], span = spans.dims[axis], start = origin.dims[axis], begin,
        end;
    k_let_dim(b, &begin, "begin", dim_clamp(dim_scale(start, -1), dim(0), span));
    k_let_dim(b, &end, "end",
              dim_clamp(dim_sub(p->left->shape.dims[axis + 1], start), begin, span));
    zero_scratch(k, to, dim_mul(begin, pitch));
    K_FOR_RANGE(b, i, begin, end)
        stage_image(k, p, origin, spans, shape_insert(source, source.rank, dim_add(start, i)),
                    dim_madd(i, pitch, to));
    zero_scratch(k, dim_madd(end, pitch, to), dim_mul(dim_max(dim_sub(span, end), dim(0)), pitch));
}

static void stage_lines(Kernel *k, const Product *p, const Work *work, Dim first, Dim lines)
{
    Shape origin = {0}, spans = {0};
    for (int i = 0; i < p->window->rank; i++) {
        shape_push(&origin, window_source(p->window, i, i ? dim(0) : first, dim(0)));
        shape_push(&spans, window_reach(p->window, i, i ? p->window->output[i] : lines));
    }
    shape_push(&origin, dim_mul(work->group, p->channels));
    stage_image(k, p, origin, spans, work->outer, p->staged_image);
}

static Panel find_panel(Kernel *k, const Product *p, const Work *work, const TilePlace *place)
{
    Shape right = p->right->shape;
    Shape batch =
        p->window ? SCALAR_SHAPE : shape_join(work->outer, shape_filled(p->rows.rank - 1, dim(0)));
    if (!p->packed) {
        Columns columns = {p->right, batch, shape_part(right, batch.rank, right.rank - 1),
                           place->first_column, place->column_count};
        stage_panel(k, &columns, p->tile, p->staged_panel);
        return (Panel){.start = p->staged_panel};
    }
    Dim matrix = work->group;
    for (int i = 0; i < batch.rank; i++)
        matrix = dim_is(right.dims[i], 1) ? matrix : dim_madd(matrix, right.dims[i], batch.dims[i]);
    Dim number = dim_madd(matrix, p->panels, work->panel);
    Panel panel = {p->packed, dim_mul(number, dim_scale(p->depth, p->tile.columns))};
    return p->is_widened ? widen_panel(k, &panel, p->tile, p->depth, p->staged_panel) : panel;
}

static void multiply_in_place(Kernel *k, const Product *p, const Work *work, const TilePlace *place,
                              const Sums *sums, const Panel *panel)
{
    LeftRows left = {.value = p->left};
    for (int i = 0; i < p->tile.rows; i++) {
        Shape position = shape_join(work->outer, shape_delinearize(p->rows, tile_row(place, i)));
        for (int axis = 0; p->window && axis < p->window->rank; axis++)
            position.dims[axis + 1] =
                window_source(p->window, axis, position.dims[axis + 1], dim(0));
        left.position[i] = position;
        left.start[i] = dim_mul(work->group, p->channels);
    }
    sums_multiply(k, sums, &left, panel, p->depth);
}

static Dim staged_offset(const Product *p, Shape position, const int64_t *steps)
{
    Dim offset = dim(0);
    for (int i = 0; i < position.rank; i++)
        offset = dim_madd(dim_scale(position.dims[i], steps[i]), p->pitches.dims[i], offset);
    return offset;
}

static void multiply_staged(Kernel *k, const Product *p, const Work *work, const TilePlace *place,
                            const Sums *sums, Panel panel)
{
    const Window *window = p->window;
    int last = window->rank - 1;
    Shape taps = window_size(window);
    Dim run = p->channels, starts[MAX_TILE_ROWS];
    if (window->dilation[last] == 1) {
        run = dim_mul(run, taps.dims[last]);
        taps.dims[last] = dim(1);
    }
    for (int i = 0; i < p->tile.rows; i++) {
        Shape pixel = shape_delinearize(p->rows, dim_sub(tile_row(place, i), work->first_row));
        starts[i] = dim_add(p->staged_image, staged_offset(p, pixel, window->stride));
    }
    K_FOR(k->b, tap, shape_count(taps)) {
        LeftRows left = {0};
        for (int i = 0; i < p->tile.rows; i++)
            left.start[i] = dim_add(
                starts[i], staged_offset(p, shape_delinearize(taps, tap), window->dilation));
        Panel part = panel;
        part.start = dim_madd(dim_mul(tap, run), dim(p->tile.columns), panel.start);
        part.ahead = dim_madd(dim_mul(tap, run), panel.ahead_step, panel.ahead);
        sums_multiply(k, sums, &left, &part, run);
    }
}

static void multiply_block(Kernel *k, const Product *p, const Work *work)
{
    Builder *b = k->b;
    Tile tile = p->tile;
    Dim column = dim_scale(work->panel, tile.columns), height = dim(tile.rows);
    TilePlace place = {.outer = work->outer,
                       .rows = p->rows,
                       .first_column = dim_madd(work->group, p->columns, column),
                       .column_count = dim_min(dim_sub(p->columns, column), dim(tile.columns))};
    Panel panel = find_panel(k, p, work, &place);
    bool is_whole =
        dim_is(dim_mod(p->is_staged ? work->row_count : shape_count(p->rows), height), 0);
    Dim most_tiles = dim_ceil_div(dim_mul(p->blocks.longest, p->block_unit), height);

    K_FOR(b, number, dim_ceil_div(work->row_count, height)) {
        place.first_row = dim_madd(number, height, work->first_row);
        Dim end = p->is_staged ? dim_add(work->first_row, work->row_count) : shape_count(p->rows);
        k_let_dim(b, &place.row_count, "rows",
                  is_whole ? height : dim_clamp(dim_sub(end, place.first_row), dim(1), height));
        if (panel.packed && !has_light_weights(k, p))
            prefetch_next(&panel, tile, p->depth, number, dim_typical(most_tiles));
        Sums sums;
        sums_begin(b, &sums, tile);
        if (p->is_staged)
            multiply_staged(k, p, work, &place, &sums, panel);
        else
            multiply_in_place(k, p, work, &place, &sums, &panel);
        sums_write(k, &sums, &place);
    }
}

void schedule_product(Kernel *k)
{
    Builder *b = k->b;
    Product p = describe(k->anchor);
    if (p.is_staged)
        plan_lines(k, &p);
    else
        plan_rows(k, &p);
    plan_weights(k, &p);
    k->description = arena_format(k_arena(b), "%s %dx%d", primitive_name(k->anchor->primitive),
                                  p.tile.rows, p.tile.columns);
    k->multiply_adds = dim_mul(shape_count(k->anchor->shape), p.depth);
    /* Reading a weight takes as long as using it a few times. */
    k->cycles =
        dim_div(dim_madd(shape_count(p.right->shape), dim(4), k->multiply_adds), dim(p.tile.lanes));

    K_FOR_TASKS(k, task, SHAPE(shape_count(p.outer), p.groups, p.blocks.count, p.panels)) {
        Dim first, count;
        block_bounds(b, &p.blocks, task.dims[2], &first, &count);
        Work work = {shape_delinearize(p.outer, task.dims[0]), task.dims[1], task.dims[3],
                     dim_mul(first, p.block_unit), dim_mul(count, p.block_unit)};
        if (p.is_staged)
            K_IF(b, begins_block(b, work.panel))
                stage_lines(k, &p, &work, first, count);
        multiply_block(k, &p, &work);
    }
}
