/*
 * GEMM: matmul, and convolution as an implicit GEMM whose M is the output's pixels, N its channels
 * and K the taps times the input's channels.
 *
 *     for each block of rows, which stays in the cache     \ a task
 *         for each panel of the rhs                        /
 *             for each tile of the block
 *                 the K loop, then the epilogue
 *
 * There is no im2col. Unless the filter is a single tap, a block first copies its part of the image
 * to the scratch, padded. The inputs under one row of the filter are contiguous there, and the K
 * loop takes one such run after another. An lhs of integers is always copied, to convert it.
 */
#include "codegen/lower/products/gemm.h"

#include "codegen/lower/access/window.h"
#include "codegen/lower/products/products.h"

static Shape batch_of(const GemmPlan *p, const GemmTask *work)
{
    return p->m.window ? SCALAR_SHAPE
                       : shape_join(work->outer, shape_filled(p->m.rows.rank - 1, dim(0)));
}

/* The task's first column, counting through the padded ones of all groups and matrices. */
static Dim packed_column(const GemmPlan *p, const GemmTask *work)
{
    Shape rhs = p->m.rhs->shape, batch = batch_of(p, work);
    Dim matrix = work->group;
    for (int i = 0; i < batch.rank; i++)
        matrix = dim_is(rhs.dims[i], 1) ? matrix : dim_madd(matrix, rhs.dims[i], batch.dims[i]);
    return dim_madd(matrix, packed_columns(p->tile.packing, p->m.columns),
                    dim_scale(work->panel, p->tile.columns));
}

/* One vector of what pack_column_vector gave. */
static Expr read_column_vector(Kernel *k, const GemmPlan *p, const GemmTask *work, Value packed,
                               int vector)
{
    Tile tile = p->tile;
    Dim first = dim_offset(packed_column(p, work), (int64_t)vector * tile.lanes);
    Lanes lanes = lanes_at(k->b, first, tile.lanes, dim(tile.lanes));
    return kernel_read(k, packed, SHAPE(lanes.index), lanes);
}

static void find_packed_panel(Kernel *k, const GemmPlan *p, const GemmTask *work, Panel *panel)
{
    *panel = packed_panel(p->packed, p->tile, p->steps, packed_column(p, work));
    for (int j = 0; p->column_offsets && j < p->tile.vectors; j++)
        k_let(k->b, &panel->offsets[j], "offset",
              read_column_vector(k, p, work, p->column_offsets, j));
}

static void pack_rhs(Kernel *k, const GemmPlan *p, const GemmTask *work, const TilePlace *place)
{
    Shape rhs = p->m.rhs->shape, batch = batch_of(p, work);
    PanelSource columns = {p->m.rhs, batch, shape_part(rhs, batch.rank, rhs.rank - 1),
                           place->first_column, place->column_count};
    if (p->form->is_integer)
        pack_integer_panel_to_scratch(k, &columns, p->tile, p->depth_run, p->staged_panel);
    else
        pack_panel_to_scratch(k, &columns, p->tile, p->staged_panel);
}

static void multiply_rows(Kernel *k, const GemmPlan *p, const GemmTask *work,
                          const TilePlace *place, const Accumulators *accs, const Panel *panels)
{
    LhsRows lhs = {.value = p->form->is_integer ? NULL : p->m.lhs};
    for (int i = 0; i < p->tile.rows; i++) {
        if (lhs.value) {
            lhs.position[i] = row_position(p, work, tile_row(place, i));
            lhs.start[i] = dim_mul(work->group, p->m.channels);
        } else {
            Dim row = dim_offset(dim_sub(place->first_row, work->first_row), i);
            lhs.start[i] = dim_madd(row, p->pitches.dims[0], p->staged_lhs);
        }
    }
    acc_multiply_abreast(k, accs, &lhs, panels, p->abreast, gemm_steps(p->form, p->depth_run));
}

static Dim staged_offset(const GemmPlan *p, Shape position, const int64_t *scales)
{
    Dim offset = dim(0);
    for (int i = 0; i < position.rank; i++)
        offset = dim_madd(dim_scale(position.dims[i], scales[i]), p->pitches.dims[i], offset);
    return offset;
}

/* The output pixel of the tile's row i, counted from the start of the block. */
static Shape staged_pixel(const GemmPlan *p, const GemmTask *work, const TilePlace *place, int i)
{
    if (!has_uniform_row_stride(p))
        return shape_delinearize(p->m.rows, dim_sub(tile_row(place, i), work->first_row));
    Dim along = dim_offset(dim_sub(place->first_row, work->first_row), i);
    return shape_with(shape_filled(p->m.rows.rank, dim(0)), p->m.rows.rank - 1, along);
}

static void multiply_image(Kernel *k, const GemmPlan *p, const GemmTask *work,
                           const TilePlace *place, const Accumulators *acc, const Panel *panel)
{
    const Window *window = p->m.window;
    Shape taps = run_taps(p);
    K_FOR(k->b, tap, shape_count(taps)) {
        Dim start = dim_add(p->staged_lhs,
                            staged_offset(p, shape_delinearize(taps, tap), window->dilation));
        LhsRows lhs = {0};
        for (int i = 0; i < p->tile.rows; i++)
            lhs.start[i] =
                dim_add(start, staged_offset(p, staged_pixel(p, work, place, i), window->stride));
        Panel part =
            panel_after(*panel, p->tile, dim_mul(tap, gemm_padded_steps(p->form, p->depth_run)));
        acc_multiply(k, acc, &lhs, &part, gemm_steps(p->form, p->depth_run));
    }
}

/* One of the panels that a task takes. */
typedef struct TaskPanel {
    Panel packed, ready;            /* As it is stored, and as the tiles read it */
    TilePlace place;                /* Its columns */
    Expr initial[MAX_TILE_VECTORS]; /* -zero_point * sum(weights), of the lhs as staged */
} TaskPanel;

/* The sums of one vector of columns, in a panel of bytes that the task has packed. */
static void sum_columns(Kernel *k, const GemmPlan *p, const Panel *panel, int vector, Expr *sums)
{
    Builder *b = k->b;
    const Variable *total;
    k_declare(b, &total, "total", k_splat(b, k_number(b, TYPE_I32, 0), p->tile.lanes));
    K_FOR(b, step, p->steps)
        k_set(b, total,
              p->form->step(b, k_integer(b, TYPE_I32, 0x01010101),
                            panel_vector(k, panel, p->tile, vector, step), k_get(b, total)));
    *sums = k_get(b, total);
}

static void prepare_panel(Kernel *k, const GemmPlan *p, const GemmTask *work, TaskPanel *panel)
{
    Builder *b = k->b;
    Tile tile = p->tile;
    Dim column = dim_scale(work->panel, tile.columns);
    *panel = (TaskPanel){.ready.start = p->staged_panel};
    panel->place =
        (TilePlace){.outer = work->outer,
                    .rows = p->m.rows,
                    .first_column = dim_madd(work->group, p->m.columns, column),
                    .column_count = dim_min(dim_sub(p->m.columns, column), dim(tile.columns))};
    if (p->packed) {
        find_packed_panel(k, p, work, &panel->packed);
        panel->ready = p->decodes_panel
                           ? decode_panel(k, &panel->packed, tile, p->steps, p->staged_panel)
                           : panel->packed;
    } else {
        pack_rhs(k, p, work, &panel->place);
    }
    Expr zero = staged_zero_point(k, p->form);
    bool is_centered = zero->op == K_CONSTANT && !zero->constant.integer;
    for (int j = 0; j < tile.vectors; j++) {
        Expr sums = zero;
        if (p->column_sums)
            sums = read_column_vector(k, p, work, p->column_sums, j);
        else if (!is_centered)
            sum_columns(k, p, &panel->ready, j, &sums);
        k_let(b, &panel->initial[j], "start",
              is_centered ? zero : k_mul(b, sums, k_unary(b, K_NEG, zero)));
    }
}

/* The block's tile with this number, by each of the task's panels. */
static void multiply_tile(Kernel *k, const GemmPlan *p, const GemmTask *work, TaskPanel *panels,
                          Dim number)
{
    Builder *b = k->b;
    Dim height = dim(p->tile.rows), first_row = dim_madd(number, height, work->first_row), rows;
    Dim end = p->stages_image ? dim_add(work->first_row, work->row_count) : shape_count(p->m.rows);
    bool has_full_tiles = dim_is(dim_mod(p->stages_image ? work->row_count : end, height), 0);
    k_let_dim(b, &rows, "rows",
              has_full_tiles ? height : dim_clamp(dim_sub(end, first_row), dim(1), height));

    Accumulators accs[MAX_ABREAST];
    Panel ready[MAX_ABREAST];
    for (int i = 0; i < p->abreast; i++) {
        panels[i].place.first_row = first_row;
        panels[i].place.row_count = rows;
        ready[i] = panels[i].ready;
        acc_init(b, &accs[i], p->tile, panels[i].initial);
    }
    if (p->packed && p->abreast == 1 && !weights_fit_l2(k, p)) {
        Dim tiles = dim_ceil_div(dim_mul(p->blocks.longest, p->block_unit), height);
        Panel next = panel_beyond(panels->packed, p->tile, p->steps);
        ready->ahead = prefetch_share(&next, p->tile, p->steps, number, dim_typical(tiles));
    }
    (p->stages_image ? multiply_image : multiply_rows)(k, p, work, &panels->place, accs, ready);
    acc_write(k, accs, &panels->place);
    for (int i = 1; i < p->abreast; i++)
        K_IF(b, k_dim_less(b, dim_offset(work->panel, i), p->panels))
            acc_write(k, &accs[i], &panels[i].place);
}

static void multiply_block(Kernel *k, const GemmPlan *p, const GemmTask *work)
{
    TaskPanel panels[MAX_ABREAST];
    prepare_panel(k, p, work, panels);
    for (int i = 1; i < p->abreast; i++) {
        /* Past the last panel, that one is multiplied again, and its results are dropped. */
        GemmTask other = *work;
        Dim number = dim_min(dim_offset(work->panel, i), dim_offset(p->panels, -1));
        other.panel = k_as_index(k->b, k_dim(k->b, number), p->panels);
        prepare_panel(k, p, &other, &panels[i]);
    }
    K_FOR(k->b, number, dim_ceil_div(work->row_count, dim(p->tile.rows)))
        multiply_tile(k, p, work, panels, number);
}

void schedule_gemm(Kernel *k)
{
    Builder *b = k->b;
    GemmPlan p = plan_gemm(k);
    k->description =
        arena_format(k_arena(b), "%s%s %dx%d", p.form->is_integer ? "integer " : "",
                     primitive_name(k->anchor->primitive), p.tile.rows, p.tile.columns * p.abreast);
    k->multiply_adds = dim_mul(shape_count(k->anchor->shape), p.m.depth);
    /* Reading a weight takes as long as using it a few times. */
    k->cycles = dim_div(dim_madd(shape_count(p.m.rhs->shape), dim(4), k->multiply_adds),
                        dim((int64_t)p.tile.lanes * p.form->kr));

    /* Without threads there is no need for small tasks, and each costs divisions. */
    bool splits_panels = k->target->has_threads && !k->strip;
    Dim panel_runs = dim_ceil_div(p.panels, dim(p.abreast));
    Dim panel_tasks = splits_panels ? panel_runs : dim(1);
    K_FOR_TASKS(k, task, SHAPE(shape_count(p.m.outer), p.m.groups, p.blocks.count, panel_tasks)) {
        Dim first, count;
        block_bounds(b, &p.blocks, task.dims[2], &first, &count);
        GemmTask work = {shape_delinearize(p.m.outer, task.dims[0]), task.dims[1],
                         .first_row = dim_mul(first, p.block_unit),
                         .row_count = dim_mul(count, p.block_unit)};
        K_IF(b, scratch_is_stale(k, task.dims[3])) {
            if (p.stages_image)
                stage_lines(k, &p, &work, first, count);
            else if (p.form->is_integer)
                stage_rows(k, &p, &work);
        }
        K_FOR(b, panel, splits_panels ? dim(1) : panel_runs) {
            work.panel = dim_scale(dim_add(task.dims[3], panel), p.abreast);
            multiply_block(k, &p, &work);
        }
    }
}
