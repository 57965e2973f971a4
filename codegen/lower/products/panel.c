#include "codegen/lower/products/panel.h"

#include "codegen/lower/access/transposed.h"
#include "codegen/lower/access/weights.h"
#include "codegen/math/float.h"
#include "ir/tensor/tensor.h"
#include "support/integers.h"

Value pack_column_vector(Graph *g, Value row, Tile tile)
{
    return pack_matrices(g, row, (Packing){tile.packing.width, tile.packing.multiple, 1, 1});
}

/* The elements of one step of a stored panel. */
static int64_t packed_row(Tile tile)
{
    return (int64_t)tile.packing.width * tile.form->kr;
}

/* How many stored panels a tile reads. */
static int spanned_panels(Tile tile)
{
    return (int)ceil_div(tile.columns, tile.packing.width);
}

/* From a stored panel's first word to that of a column, which may lie in a later panel. */
static Dim column_offset(Tile tile, Dim pitch, Dim column)
{
    Dim width = dim(tile.packing.width);
    int64_t per_word = (int64_t)tile.form->kr * tile.form->steps_per_word;
    return dim_madd(dim_div(column, width), pitch, dim_scale(dim_mod(column, width), per_word));
}

Panel packed_panel(Value packed, Tile tile, Dim steps, Dim column)
{
    Dim pitch = dim_scale(steps, packed_row(tile));
    return (Panel){packed, column_offset(tile, pitch, column), pitch};
}

Panel panel_after(Panel panel, Tile tile, Dim steps)
{
    panel.start = dim_madd(steps, dim(panel.packed ? packed_row(tile) : tile.columns), panel.start);
    panel.ahead.start = dim_madd(steps, panel.ahead.stride, panel.ahead.start);
    return panel;
}

Dim packed_vector_index(const Panel *panel, Tile tile, int vector, Dim word)
{
    Dim start = panel_after(*panel, tile, dim_scale(word, tile.form->steps_per_word)).start;
    return dim_add(start, column_offset(tile, panel->pitch, dim((int64_t)vector * tile.lanes)));
}

/* Turns words of the bytes k0, k1, k2, k3 into k0, k2, k1, k3, or back. LLVM makes it one shuffle.
 */
static Expr swap_middle_bytes(Builder *b, Expr words)
{
    Expr outer = with_integer(b, K_AND, words, (int32_t)0xff0000ff);
    Expr second = with_integer(b, K_AND, with_integer(b, K_SHIFT_RIGHT, words, 8), 0xff00);
    Expr third = with_integer(b, K_AND, with_integer(b, K_SHIFT_LEFT, words, 8), 0xff0000);
    return k_binary(b, K_OR, outer, k_binary(b, K_OR, second, third));
}

/* One vector of words, with their elements in the order of the tile's form. */
static Expr load_packed(Kernel *k, Value packed, Tile tile, Dim index)
{
    if (!gemm_uses_dot(tile.form)) {
        Lanes all = lanes_at(k->b, index, tile.lanes, dim(tile.lanes));
        return k_splat(k->b, kernel_read(k, packed, SHAPE(all.index), all), tile.lanes);
    }
    Expr words = kernel_read_words(k, packed, index, gemm_operand_lanes(tile.form, tile.lanes));
    return tile.packing.kr == tile.form->kr ? words : swap_middle_bytes(k->b, words);
}

Expr panel_vector(Kernel *k, const Panel *panel, Tile tile, int vector, Dim step)
{
    if (!panel->packed) {
        Dim first = dim_offset(panel_after(*panel, tile, step).start, (int64_t)vector * tile.lanes);
        return scratch_load_words(k, first, tile.lanes);
    }
    Dim steps = dim(tile.form->steps_per_word), within = dim_mod(step, steps);
    ASSERT(dim_is_constant(within));
    Dim index = packed_vector_index(panel, tile, vector, dim_div(step, steps));
    return tile.form->unpack(k->b, load_packed(k, panel->packed, tile, index), (int)within.constant,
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

Panel panel_beyond(Panel panel, Tile tile, Dim steps)
{
    return panel_after(panel, tile, dim_scale(steps, spanned_panels(tile)));
}

/* A block of one tile streams through the panels, and more than a cache line a step slows it. */
Prefetch prefetch_share(const Panel *next, Tile tile, Dim steps, Dim number, int64_t tiles)
{
    int64_t row = packed_row(tile) * spanned_panels(tile);
    Dim stride =
        dim(tiles > 1 ? ceil_div(row, tiles) : smaller(row, elements_per_cache_line(next->packed)));
    return (Prefetch){next->packed, dim_madd(steps, dim_mul(number, stride), next->start), stride};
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
        for (int i = 0; i < spanned_panels(tile); i++)
            prefetch_packed(k, panel->packed, dim_madd(dim(i), panel->pitch, start),
                            count * packed_row(tile));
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
                      Dim count, Lanes lanes)
{
    Expr elements[WORD_BYTES], zero = k_number(k->b, TYPE_I32, 0);
    int most = (int)smaller(dim_range(count).max, form->kr);
    for (int i = 0; i < most; i++) {
        Dim at = dim_add(first, i ? dim_min(dim(i), dim_offset(count, -1)) : dim(0));
        Expr element = kernel_read_centered(k, 1, source_position(source, at, lanes), lanes);
        elements[i] = i ? k_select(k->b, k_dim_less(k->b, dim(i), count), element, zero) : element;
    }
    return form->pack(k->b, elements, most);
}

/* The columns past the last keep what they held. Unlike subnormal floats, that costs no time. */
void pack_integer_panel_to_scratch(Kernel *k, const PanelSource *source, Tile tile, Dim depth_run,
                                   Dim start)
{
    Builder *b = k->b;
    const GemmForm *form = tile.form;
    /* The full steps of a run, and then one for the elements that may be left over. */
    Dim bounds[] = {dim(0), dim_div(depth_run, dim(form->kr)), gemm_steps(form, depth_run)};
    K_FOR_LANES(b, lanes, source->count, tile.lanes) {
        K_FOR(b, number, dim_div(shape_count(source->depth), depth_run)) {
            for (int is_left_over = 0; is_left_over < 2; is_left_over++) {
                K_FOR_RANGE(b, step, bounds[is_left_over], bounds[is_left_over + 1]) {
                    Dim first = dim_madd(number, depth_run, dim_scale(step, form->kr));
                    Dim row = dim_madd(number, gemm_padded_steps(form, depth_run), step);
                    Dim count = is_left_over ? dim_mod(depth_run, dim(form->kr)) : dim(form->kr);
                    Expr words = read_step(k, source, form, first, count, lanes);
                    scratch_store_words(
                        k, dim_madd(row, dim(tile.columns), dim_add(start, lanes_first(lanes))),
                        k_splat(b, words, lanes.count));
                }
            }
        }
    }
}
