/* The choices of the GEMM schedule: its tile, its blocks, and how its weights are packed. */
#include "codegen/lower/access/ties.h"
#include "codegen/lower/access/weights.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/products/gemm.h"
#include "ir/tensor/tensor.h"
#include "support/integers.h"

static bool needs_staging(Value conv)
{
    const Window *window = conv->attributes.window;
    for (int i = 0; i < window->rank; i++)
        if (!reads_one_pixel(window, i, conv->operands[0]->shape.dims[i + 1]))
            return true;
    return false;
}

/* Whether the taps along the window's last axis read contiguous inputs. */
static bool has_joined_taps(const GemmPlan *p)
{
    return p->stages_image && p->m.window->dilation[p->m.window->rank - 1] == 1;
}

Shape run_taps(const GemmPlan *p)
{
    Shape taps = p->stages_image ? window_size(p->m.window) : SCALAR_SHAPE;
    return has_joined_taps(p) ? shape_with(taps, taps.rank - 1, dim(1)) : taps;
}

static GemmPlan describe(const Kernel *k)
{
    GemmPlan p = {gemm_shape_of(k->anchor), .abreast = 1};
    p.stages_image = p.m.window && needs_staging(k->anchor);
    if (p.stages_image) {
        p.m.outer = shape_part(p.m.rows, 0, 1);
        p.m.rows = shape_remove(p.m.rows, 0);
    }
    p.depth_run = has_joined_taps(&p)
                      ? dim_mul(p.m.channels, p.m.window->size[p.m.window->rank - 1])
                      : p.m.channels;
    p.form = choose_gemm_form(k);
    p.steps = dim_mul(shape_count(run_taps(&p)), gemm_padded_steps(p.form, p.depth_run));
    return p;
}

bool weights_fit_l2(const Kernel *k, const GemmPlan *p)
{
    return p->m.rhs->is_known &&
           p->m.depth.constant * p->m.columns.constant * type_bytes(p->m.rhs->type) <=
               k->target->l2_bytes / 4;
}

static void choose_panels(const Kernel *k, GemmPlan *p, Dim rows, int max_rows)
{
    p->tile = choose_tile(k, rows, p->m.depth, p->m.columns, max_rows);
    p->panels = dim_ceil_div(p->m.columns, dim(p->tile.columns));
}

static Dim tasks_per_block(const GemmPlan *p)
{
    return dim_mul(dim_mul(shape_count(p->m.outer), p->m.groups),
                   dim_ceil_div(p->panels, dim(p->abreast)));
}

/*
 * Where M is open, the tile is chosen for many rows, and a decoder's single one would leave most of
 * it idle. So there are variants for one row and for half a tile. They share the packed weights,
 * and with them NR, and take several panels at once to have accumulators enough. Returns M.
 */
static Dim lower_tile_for_few_rows(Kernel *k, GemmPlan *p)
{
    Dim rows = shape_count(p->m.rows);
    int limits[] = {1, p->tile.rows / 2};
    for (int i = 0; i < COUNT_OF(limits) && !dim_is_constant(rows); i++) {
        int limit = limits[i];
        if (limit <= i || limit >= p->tile.rows || !gemm_assumes_few_rows(k, &p->m, limit))
            continue;
        if (has_packable_weights(k->anchor)) {
            int64_t wanted =
                ceil_div(k->target->costs.madd_latency, (int64_t)limit * p->tile.vectors);
            int64_t fitting = smaller(p->tile.rows / limit, MAX_ABREAST);
            p->abreast = (int)smaller(smaller(wanted, fitting), p->panels.constant);
        }
        p->tile.rows = limit;
        return dim_min(rows, dim(limit));
    }
    return rows;
}

static void plan_row_blocks(Kernel *k, GemmPlan *p)
{
    const int64_t small_scratch_bytes = 1024;
    bool is_integer = p->form->is_integer;
    /* Decoding a panel takes about as long as half a tile. */
    int64_t min_tiles = panels_need_decoding(k, p->m.rhs, p->form) ? 24 : 4;
    choose_panels(k, p, shape_count(p->m.rows), MAX_INDIRECT_ROWS);
    Dim rows = lower_tile_for_few_rows(k, p);
    bool fits_l2 = weights_fit_l2(k, p);
    Dim row_bytes = dim_scale(p->m.depth, type_bytes(p->form->lhs));
    int64_t budget = fits_l2 ? k->target->l1_bytes : k->target->l2_bytes / 2;
    if (is_integer && k->target->favours_size) {
        budget = small_scratch_bytes;
        min_tiles = 1;
    } else if (fits_l2) {
        row_bytes = dim_madd(p->m.columns, dim(type_bytes(k->group->root->type)), row_bytes);
    }
    p->block_unit = dim(p->tile.rows);
    Dim tiles = dim_max(dim_div(dim(budget), dim_mul(row_bytes, p->block_unit)), dim(min_tiles));
    p->blocks =
        choose_blocks(k, dim_ceil_div(rows, p->block_unit), tiles, tasks_per_block(p), !fits_l2);
    if (!is_integer)
        return;
    p->pitches = SHAPE(dim_round_up(p->m.depth, p->form->kr));
    Dim staged = dim_mul(dim_mul(p->blocks.longest, p->block_unit), p->pitches.dims[0]);
    p->staged_lhs = scratch_reserve_elements(k, p->form->lhs, staged);
}

bool has_uniform_row_stride(const GemmPlan *p)
{
    int rank = p->m.window->rank;
    return p->form->is_integer && (rank == 1 || (rank == 2 && dim_is(p->blocks.longest, 1)));
}

static void plan_image_blocks(Kernel *k, GemmPlan *p)
{
    const int64_t outputs_1d = 12; /* In a block of a 1-D convolution, where size matters */
    const Window *window = p->m.window;
    int last = window->rank - 1;
    p->pitches = shape_filled(window->rank, p->m.channels);
    for (int i = last; i > 0; i--)
        p->pitches.dims[i - 1] =
            dim_mul(p->pitches.dims[i], window_input_extent(window, i, window->output[i]));
    bool fits_l2 = weights_fit_l2(k, p);
    int64_t budget = k->target->l2_bytes / (fits_l2 ? 16 : 2);
    Dim lines =
        dim_div(dim(budget / type_bytes(p->form->lhs) / window->stride[0]), p->pitches.dims[0]);
    /* Neighbouring blocks both stage the lines that they share. */
    lines = k->target->favours_size ? dim(last ? 1 : outputs_1d) : dim_max(lines, window->size[0]);
    p->block_unit = shape_count(shape_remove(p->m.rows, 0));
    choose_panels(k, p, shape_count(p->m.rows), MAX_INDIRECT_ROWS);
    p->blocks = choose_blocks(k, p->m.rows.dims[0], lines, tasks_per_block(p), !fits_l2);
    /* The best tile depends on M, which is now known to be that of a block. */
    choose_panels(k, p, dim_mul(p->blocks.longest, p->block_unit), MAX_INDIRECT_ROWS);

    /* The last step of a run, and the unused rows of a tile at the edge, may read past the end. */
    Dim staged = dim_mul(window_input_extent(window, 0, p->blocks.longest), p->pitches.dims[0]);
    if (has_uniform_row_stride(p))
        staged = dim_madd(dim((p->tile.rows - 1) * window->stride[last]), p->m.channels, staged);
    p->staged_lhs = scratch_reserve_elements(k, p->form->lhs, dim_offset(staged, p->form->kr - 1));
}

/* The rhs, or its zero point, as [matrices, depth, columns]. */
static Value as_matrices(Graph *g, const GemmPlan *p, Value v, Dim depth)
{
    if (p->m.window)
        return t_move_axis(g, t_reshape(g, v, SHAPE(depth, p->m.groups, p->m.columns)), 1, 0);
    Dim count = shape_count(shape_part(v->shape, 0, v->shape.rank - 2));
    return t_reshape(g, v, SHAPE(count, depth, p->m.columns));
}

/* Pads each depth_run with the zero point, and moves the weights into the range of an i8. */
static Value as_signed_bytes(Kernel *k, GemmPlan *p, Value matrices)
{
    Graph *g = k->group->graph;
    Shape row = p->m.rhs->shape;
    for (int axis = p->m.window ? 0 : row.rank - 2; axis < row.rank - 1; axis++)
        row.dims[axis] = dim(1);
    Value zeros = as_matrices(g, p, t_broadcast(g, k->anchor->operands[3], row), dim(1));
    Dim padded = dim_scale(gemm_padded_steps(p->form, p->depth_run), p->form->kr);
    Shape runs =
        SHAPE(matrices->shape.dims[0], shape_count(run_taps(p)), p->depth_run, p->m.columns);
    Value parts[] = {t_reshape(g, matrices, runs),
                     t_broadcast(g, t_insert_axis(g, zeros, 1),
                                 shape_with(runs, 2, dim_sub(padded, p->depth_run)))};
    matrices = t_reshape(g, t_concat(g, parts, COUNT_OF(parts), 2),
                         shape_with(matrices->shape, 1, dim_mul(runs.dims[1], padded)));

    int shift = weights_shift(k->anchor);
    matrices = t_binary(g, OP_XOR, matrices, t_number(g, matrices->type, shift));
    matrices = t_bitcast(g, matrices, TYPE_I8);
    if (!t_is_number(k->anchor->operands[3], shift))
        p->column_offsets = pack_column_vector(
            g, t_sub(g, t_number(g, TYPE_I32, shift), t_cast(g, zeros, TYPE_I32)), p->tile);
    if (p->form->keeps_zero_point) {
        Value zero = t_number(g, TYPE_I8, 0);
        Value ones =
            t_broadcast(g, t_number(g, TYPE_I8, 1), SHAPE(dim(1), matrices->shape.dims[1]));
        p->column_sums =
            pack_column_vector(g, t_integer_matmul(g, ones, matrices, zero, zero), p->tile);
    }
    return matrices;
}

static void plan_weights(Kernel *k, GemmPlan *p)
{
    Graph *g = k->group->graph;
    if (has_packable_weights(k->anchor)) {
        g->origin = p->m.rhs->origin;
        Value matrices = as_matrices(g, p, p->m.rhs, p->m.depth);
        if (p->form->is_integer)
            matrices = as_signed_bytes(k, p, matrices);
        p->packed = pack_matrices(g, matrices, p->tile.packing);
        packing_settle(k->lowering, g, p->m.rhs, p->tile.packing);
        if (!p->m.window)
            ties_follow(k->lowering, p->m.rhs, p->packed, p->tile.packing);
        weights_inherit(k->lowering, p->packed, p->m.rhs);
        Dim tiles = dim_ceil_div(dim_mul(p->blocks.longest, p->block_unit), dim(p->tile.rows));
        p->decodes_panel =
            p->abreast == 1 && pays_to_decode(k, p->packed, p->tile, p->steps, tiles);
    }
    if (!p->packed || p->decodes_panel)
        p->staged_panel = scratch_reserve_words(k, dim_scale(p->steps, p->tile.columns));
}

GemmPlan plan_gemm(Kernel *k)
{
    GemmPlan p = describe(k);
    gemm_open(k, p.form);
    (p.stages_image ? plan_image_blocks : plan_row_blocks)(k, &p);
    plan_weights(k, &p);
    return p;
}
