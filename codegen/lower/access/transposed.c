#include "codegen/lower/access/transposed.h"

Shape patch_row(Patch patch, Shape position, int row)
{
    return position_at_lane(position, patch.rows, row);
}

bool lies_transposed(Kernel *k, Value v, Shape position, Patch patch)
{
    return kernel_reads_scattered(k, v, patch_row(patch, position, 0), patch.columns) &&
           position_varies(position, patch.rows) &&
           !kernel_reads_scattered(k, v, position_at_lane(position, patch.columns, 0), patch.rows);
}

bool suits_transposed_reads(Kernel *k, Value v, int width)
{
    int last = v->shape.rank - 1;
    if (width < QUAD || last < 1 || dim_range(v->shape.dims[last]).max < QUAD ||
        dim_range(v->shape.dims[last - 1]).max < QUAD)
        return false;
    Patch patch = {.rows = lanes_at(k->b, dim(0), QUAD, dim(QUAD))};
    patch.columns = lanes_at(k->b, dim(0), QUAD, dim(QUAD));
    Shape position =
        shape_join(shape_filled(last - 1, dim(0)), SHAPE(patch.rows.index, patch.columns.index));
    return lies_transposed(k, v, position, patch);
}

/* One vector from `count` of them, which lie QUAD apart in the array. */
static Expr join(Builder *b, const Expr *quads, int count)
{
    if (count == 1)
        return quads[0];
    uint8_t picks[MAX_LANES];
    for (int i = 0; i < count * QUAD; i++)
        picks[i] = (uint8_t)i;
    Expr low = join(b, quads, count / 2);
    return k_shuffle(b, low, join(b, quads + (ptrdiff_t)count / 2 * QUAD, count / 2), picks,
                     count * QUAD);
}

/* Within each quad, alternates runs of x and of y, from the lower or the upper half of both. */
static Expr interleave(Builder *b, Expr x, Expr y, int run, int half)
{
    uint8_t picks[MAX_LANES];
    int lanes = x->type.lanes;
    for (int i = 0; i < lanes; i++) {
        int within = i % QUAD, source = within / run % 2;
        picks[i] = (uint8_t)(source * lanes + i - within + half * 2 + within / (2 * run) + i % run);
    }
    return k_shuffle(b, x, y, picks, lanes);
}

void kernel_read_patch(Kernel *k, Value v, Shape position, Patch patch, Expr rows[QUAD])
{
    Builder *b = k->b;
    Expr quads[MAX_LANES] = {0}, joined[QUAD], pairs[QUAD];
    for (int i = 0; i < patch.columns.count; i++) {
        Shape column = position_at_lane(position, patch.columns, i);
        quads[i] = k_splat(b, kernel_read(k, v, column, patch.rows), QUAD);
    }
    for (int i = 0; i < QUAD; i++)
        k_let(b, &joined[i], "row", join(b, quads + i, patch.columns.count / QUAD));
    for (int i = 0; i < QUAD; i++)
        k_let(b, &pairs[i], "pairs", interleave(b, joined[i & 2], joined[(i & 2) + 1], 1, i % 2));
    for (int i = 0; i < QUAD; i++)
        rows[i] = interleave(b, pairs[i / 2], pairs[i / 2 + 2], 2, i % 2);
}

void kernel_read_transposed(Kernel *k, Value v, Shape position, Lanes lanes, Expr rows[QUAD])
{
    int axis = position.rank - 2;
    Patch patch = {lanes_at(k->b, position.dims[axis], QUAD, dim(QUAD)), lanes};
    kernel_read_patch(k, v, shape_with(position, axis, patch.rows.index), patch, rows);
}
