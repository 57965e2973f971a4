/* Copies a block of a GEMM's lhs to the scratch, as the form of the GEMM holds it. */
#include "codegen/lower/access/window.h"
#include "codegen/lower/products/gemm.h"

static Expr read_words(Kernel *k, const GemmPlan *p, Shape source, Dim first, int count)
{
    Lanes bytes = lanes_at(k->b, first, count, dim(count));
    return read_words_to_stage(k, p->form, shape_insert(source, source.rank, bytes.index), bytes);
}

/* Copies whole words of bytes, in the widest vectors that fit. Returns how many channels it took.
 */
static int64_t stage_words(Kernel *k, const GemmPlan *p, Shape source, Dim first, Dim to)
{
    int64_t done = 0;
    int64_t words = dim_is_constant(p->m.channels) ? p->m.channels.constant / WORD_BYTES : 0;
    Dim probe = dim_index(k_symbols(k->b), "probe", dim(words * WORD_BYTES - WORD_BYTES + 1));
    if (!words || !read_words(k, p, source, dim_add(first, probe), WORD_BYTES))
        return 0;
    for (int width = k->target->lanes; width; words %= width, width /= 2) {
        K_FOR(k->b, vector, dim(words / width)) {
            Dim channel = dim_offset(dim_scale(vector, (int64_t)width * WORD_BYTES), done);
            k_store_words(k->b, k->scratch, dim_add(to, channel),
                          read_words(k, p, source, dim_add(first, channel), width * WORD_BYTES));
        }
        done += words / width * width * WORD_BYTES;
    }
    return done;
}

/* Copies the channels from `first` on, of the pixel or the row at `source`. */
static void stage_channels(Kernel *k, const GemmPlan *p, Shape source, Dim first, Dim to)
{
    int64_t done = stage_words(k, p, source, first, to);
    Dim count = dim_offset(p->m.channels, -done);
    int width = lanes_for(count, kernel_lanes(k));
    /* Without vectors, the loop would be half of the work. */
    int unroll = width == 1 && dim_is(dim_mod(count, dim(4)), 0) ? 4 : 1;
    if (k->target->favours_size && dim_is(count, 3)) {
        width = 1;
        unroll = 3;
    }
    K_FOR_LANES(k->b, lanes, dim_div(count, dim(unroll)), width) {
        for (int i = 0; i < unroll; i++) {
            Dim channel = dim_madd(lanes.index, dim(unroll), dim(done + i));
            Shape position = shape_insert(source, source.rank, dim_add(first, channel));
            lanes_store(k->b, k->scratch, dim_add(to, channel), lanes,
                        read_to_stage(k, p->form, position, lanes));
        }
    }
}

/* Copies the input from `origin` on, along the axes after those that `source` already has. */
static void stage_image(Kernel *k, const GemmPlan *p, Shape origin, Shape spans, Shape source,
                        Dim to)
{
    Builder *b = k->b;
    int axis = source.rank - 1;
    if (axis == p->m.window->rank) {
        stage_channels(k, p, source, origin.dims[axis], to);
        return;
    }
    Dim pitch = p->pitches.dims[axis], span = spans.dims[axis], start = origin.dims[axis], begin,
        end;
    k_let_dim(b, &begin, "begin", dim_clamp(dim_scale(start, -1), dim(0), span));
    k_let_dim(b, &end, "end",
              dim_clamp(dim_sub(p->m.lhs->shape.dims[axis + 1], start), begin, span));
    scratch_fill(k, to, dim_mul(begin, pitch), staged_zero_point(k, p->form));
    K_FOR_RANGE(b, i, begin, end)
        stage_image(k, p, origin, spans, shape_insert(source, source.rank, dim_add(start, i)),
                    dim_madd(i, pitch, to));
    scratch_fill(k, dim_madd(end, pitch, to), dim_mul(dim_max(dim_sub(span, end), dim(0)), pitch),
                 staged_zero_point(k, p->form));
}

void stage_lines(Kernel *k, const GemmPlan *p, const GemmTask *work, Dim first, Dim lines)
{
    Shape origin = {0}, spans = {0};
    for (int i = 0; i < p->m.window->rank; i++) {
        shape_push(&origin, window_source(p->m.window, i, i ? dim(0) : first, dim(0)));
        shape_push(&spans, window_input_extent(p->m.window, i, i ? p->m.window->output[i] : lines));
    }
    shape_push(&origin, dim_mul(work->group, p->m.channels));
    stage_image(k, p, origin, spans, work->outer, p->staged_lhs);
}

Shape row_position(const GemmPlan *p, const GemmTask *work, Dim row)
{
    Shape position = shape_join(work->outer, shape_delinearize(p->m.rows, row));
    for (int axis = 0; p->m.window && axis < p->m.window->rank; axis++)
        position.dims[axis + 1] = window_source(p->m.window, axis, position.dims[axis + 1], dim(0));
    return position;
}

/* The block's last tile may reach past the last row. */
void stage_rows(Kernel *k, const GemmPlan *p, const GemmTask *work)
{
    Dim count = dim_min(work->row_count, dim_sub(shape_count(p->m.rows), work->first_row));
    K_FOR(k->b, row, count)
        stage_channels(k, p, row_position(p, work, dim_add(work->first_row, row)),
                       dim_mul(work->group, p->m.channels),
                       dim_madd(row, p->pitches.dims[0], p->staged_lhs));
}
