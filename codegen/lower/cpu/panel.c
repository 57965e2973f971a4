#include "codegen/lower/cpu/panel.h"

#include "codegen/lower/access/transposed.h"
#include "codegen/lower/access/weights.h"
#include "ir/tensor/tensor.h"
#include "support/integers.h"

/* To [matrix][panel][word along K][column][kr][steps_per_word]. */
static Value pack(Graph *g, Value matrices, Tile tile, int kr, int steps_per_word)
{
    const Dim *dims = matrices->shape.dims;
    Dim panels = dim_ceil_div(dims[2], dim(tile.columns));
    Dim padding = dim_sub(dim_scale(panels, tile.columns), dims[2]);
    Dim words = dim_div(dims[1], dim((int64_t)kr * steps_per_word));
    g->origin = matrices->origin;
    Value packed = t_pad(g, matrices, shape_filled(3, dim(0)), SHAPE(dim(0), dim(0), padding),
                         t_number(g, matrices->type, 0));
    packed = t_reshape(
        g, packed, SHAPE(dims[0], words, dim(steps_per_word), dim(kr), panels, dim(tile.columns)));
    packed = t_transpose(g, packed, PERMUTATION(0, 4, 1, 5, 3, 2));
    return t_reshape(g, packed, SHAPE(shape_count(packed->shape)));
}

Value pack_panels(Graph *g, Value matrices, Tile tile)
{
    return pack(g, matrices, tile, tile.form->kr, tile.form->steps_per_word);
}

Value pack_column_vector(Graph *g, Value row, Tile tile)
{
    return pack(g, row, tile, 1, 1);
}

/* The packed elements of one step. */
static int64_t packed_row(Tile tile)
{
    return (int64_t)tile.columns * tile.form->kr;
}

Panel panel_after(Panel panel, Tile tile, Dim steps)
{
    panel.start = dim_madd(steps, dim(panel.packed ? packed_row(tile) : tile.columns), panel.start);
    panel.ahead.start = dim_madd(steps, panel.ahead.stride, panel.ahead.start);
    return panel;
}

Expr panel_vector(Kernel *k, const Panel *panel, Tile tile, int vector, Dim step)
{
    const GemmForm *form = tile.form;
    Dim steps = dim(panel->packed ? form->steps_per_word : 1), within = dim_mod(step, steps);
    Dim word = dim_madd(dim_div(step, steps), dim(tile.columns), dim((int64_t)vector * tile.lanes));
    if (!panel->packed)
        return scratch_load_words(k, dim_add(panel->start, word), tile.lanes);
    ASSERT(dim_is_constant(within));
    Dim index = dim_madd(word, dim_scale(steps, form->kr), panel->start);
    return form->unpack(k, panel->packed, index, tile.lanes, (int)within.constant,
                        panel->offsets[vector]);
}

bool panels_need_decoding(const Kernel *k, Value weights, const GemmForm *form)
{
    return form->needs_decoding || weights_need_decoding(k, weights);
}

bool pays_to_decode(const Kernel *k, Value packed, Tile tile, Dim steps, Dim tiles)
{
    const int64_t min_tiles = 3;
    return !k->target->favours_size && dim_typical(tiles) >= min_tiles &&
           steps.constant * tile.columns * WORD_BYTES <= k->target->l2_bytes / 2 &&
           panels_need_decoding(k, packed, tile.form);
}

Panel decode_panel(Kernel *k, const Panel *panel, Tile tile, Dim steps, Dim start)
{
    int together = tile.form->steps_per_word;
    K_FOR(k->b, trip, dim_div(steps, dim(together))) {
        for (int i = 0; i < together; i++) {
            Dim step = dim_madd(trip, dim(together), dim(i));
            Dim row = dim_madd(step, dim(tile.columns), start);
            for (int j = 0; j < tile.vectors; j++)
                scratch_store_words(k, dim_offset(row, (int64_t)j * tile.lanes),
                                    panel_vector(k, panel, tile, j, step));
        }
    }
    return (Panel){.start = start};
}

static int64_t elements_per_cache_line(Value packed)
{
    return LINE_BYTES / type_bytes(packed->type);
}

/* A block of one tile streams through the panels, and more than a cache line a step slows it. */
Prefetch prefetch_next(const Panel *panel, Tile tile, Dim steps, Dim number, int64_t tiles)
{
    int64_t row = packed_row(tile);
    Dim stride = dim(tiles > 1 ? ceil_div(row, tiles)
                               : smaller(row, elements_per_cache_line(panel->packed)));
    Dim start = dim_madd(steps, dim_madd(number, stride, dim(packed_row(tile))), panel->start);
    return (Prefetch){panel->packed, start, stride};
}

static void prefetch_packed(Kernel *k, Value packed, Dim start, int64_t count)
{
    for (int64_t at = 0; at < count; at += elements_per_cache_line(packed))
        kernel_prefetch(k, packed, dim_offset(start, at));
}

void prefetch_steps(Kernel *k, const Panel *panel, Tile tile, Dim first, int count)
{
    const Prefetch *ahead = &panel->ahead;
    if (ahead->packed)
        prefetch_packed(k, ahead->packed, dim_madd(first, ahead->stride, ahead->start),
                        count * ahead->stride.constant);

    /* A tile of fewer rows has no loads to spare. */
    const int min_rows = 4, lead = k->target->costs.prefetch_steps;
    if (!lead || tile.rows < min_rows)
        return;
    Dim start = panel_after(*panel, tile, dim_offset(first, lead)).start;
    if (panel->packed)
        prefetch_packed(k, panel->packed, start, count * packed_row(tile));
    else
        for (int word = 0; word < count * tile.columns; word += LINE_BYTES / WORD_BYTES)
            scratch_prefetch(k, dim_offset(start, word));
}

static Shape source_position(const PanelSource *source, Dim depth, Lanes lanes)
{
    Shape position = shape_join(source->outer, shape_delinearize(source->depth, depth));
    shape_push(&position, dim_add(source->first, lanes.index));
    return position;
}

/* As many cache lines as one transposed read takes, in the order in which they lie. */
static void prefetch_columns(Kernel *k, const PanelSource *source, Lanes lanes, Dim row)
{
    Dim depth = dim_max(source->depth.dims[0], dim(1));
    for (int i = 0; source->lead && i < lanes.count * QUAD; i += LINE_BYTES / WORD_BYTES) {
        Dim element = dim_madd(row, dim(lanes.count), dim(i));
        Dim column = dim_add(dim_offset(lanes_first(lanes), source->lead), dim_div(element, depth));
        Shape position = source_position(source, dim_mod(element, depth), (Lanes){.index = column});
        kernel_prefetch_at(k, source->value, broadcast_position(source->value, position));
    }
}

void pack_panel_to_scratch(Kernel *k, const PanelSource *source, Tile tile, Dim start)
{
    Builder *b = k->b;
    Dim depth = shape_count(source->depth);
    K_IF(b, k_dim_less(b, source->count, dim(tile.columns)))
        scratch_fill(k, start, dim_scale(depth, tile.columns), k_number(b, TYPE_F32, 0));
    Value v = source->value;
    bool transposes = source->depth.rank == 1 && suits_transposed_reads(k, v, tile.lanes);
    K_FOR_LANES(b, lanes, source->count, tile.lanes) {
        Dim first = dim_add(start, lanes.index), width = dim(tile.columns);
        Dim quads = transposes && lanes.count > 1 ? dim_div(depth, dim(QUAD)) : dim(0);
        K_FOR(b, quad, quads) {
            Dim row = dim_scale(quad, QUAD);
            Expr vectors[QUAD];
            prefetch_columns(k, source, lanes, row);
            kernel_read_transposed(k, v, broadcast_position(v, source_position(source, row, lanes)),
                                   lanes, vectors);
            for (int i = 0; i < QUAD; i++)
                lanes_store(b, k->scratch, dim_madd(dim_offset(row, i), width, first), lanes,
                            vectors[i]);
        }
        K_FOR_RANGE(b, i, dim_scale(quads, QUAD), depth) {
            Shape position = broadcast_position(v, source_position(source, i, lanes));
            lanes_store(b, k->scratch, dim_madd(i, width, first), lanes,
                        kernel_read(k, v, position, lanes));
        }
    }
}

/* The word of one step: `count` elements of K from `first` on, and zeros in place of the others. */
static Expr read_step(Kernel *k, const PanelSource *source, const GemmForm *form, Dim first,
                      int count, Lanes lanes)
{
    Expr elements[WORD_BYTES];
    for (int i = 0; i < count; i++)
        elements[i] =
            kernel_read_centered(k, 1, source_position(source, dim_offset(first, i), lanes), lanes);
    return form->pack(k->b, elements, count);
}

/* The columns past the last keep what they held. Unlike subnormal floats, that costs no time. */
void pack_integer_panel_to_scratch(Kernel *k, const PanelSource *source, Tile tile, Dim depth_run,
                                   Dim start)
{
    Builder *b = k->b;
    const GemmForm *form = tile.form;
    ASSERT(form->kr <= 2);
    /* The full steps of a run, and then one for the element that may be left over. */
    Dim bounds[] = {dim(0), dim_div(depth_run, dim(form->kr)), gemm_steps(form, depth_run)};
    K_FOR_LANES(b, lanes, source->count, tile.lanes) {
        K_FOR(b, number, dim_div(shape_count(source->depth), depth_run)) {
            for (int is_left_over = 0; is_left_over < 2; is_left_over++) {
                K_FOR_RANGE(b, step, bounds[is_left_over], bounds[is_left_over + 1]) {
                    Dim first = dim_madd(number, depth_run, dim_scale(step, form->kr));
                    Dim row = dim_madd(number, gemm_padded_steps(form, depth_run), step);
                    Expr words =
                        read_step(k, source, form, first, is_left_over ? 1 : form->kr, lanes);
                    scratch_store_words(
                        k, dim_madd(row, dim(tile.columns), dim_add(start, lanes_first(lanes))),
                        k_splat(b, words, lanes.count));
                }
            }
        }
    }
}
