#include "codegen/lower/access/transposed.h"

static bool is_scattered_along(Kernel *k, Value v, int axis)
{
    int before = k->scattered_count;
    Lanes lanes = lanes_at(k->b, dim(0), QUAD, dim(QUAD));
    kernel_read(k, v, shape_with(shape_filled(v->shape.rank, dim(0)), axis, lanes.index), lanes);
    return k->scattered_count > before;
}

bool suits_transposed_reads(Kernel *k, Value v, int width)
{
    int last = v->shape.rank - 1;
    return width >= QUAD && last > 0 && dim_range(v->shape.dims[last]).max >= QUAD &&
           dim_range(v->shape.dims[last - 1]).max >= QUAD && is_scattered_along(k, v, last) &&
           !is_scattered_along(k, v, last - 1);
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

void kernel_read_transposed(Kernel *k, Value v, Shape position, Lanes lanes, Expr vectors[QUAD])
{
    Builder *b = k->b;
    int last = position.rank - 1;
    Lanes along = lanes_at(b, position.dims[last - 1], QUAD, dim(QUAD));
    Expr quads[MAX_LANES] = {0}, rows[QUAD], pairs[QUAD];
    for (int i = 0; i < lanes.count; i++) {
        Shape own = shape_with(position, last, lanes_pick(lanes, position.dims[last], i));
        quads[i] =
            k_splat(b, kernel_read(k, v, shape_with(own, last - 1, along.index), along), QUAD);
    }
    for (int i = 0; i < QUAD; i++)
        k_let(b, &rows[i], "row", join(b, quads + i, lanes.count / QUAD));
    for (int i = 0; i < QUAD; i++)
        k_let(b, &pairs[i], "pairs", interleave(b, rows[i & 2], rows[(i & 2) + 1], 1, i % 2));
    for (int i = 0; i < QUAD; i++)
        vectors[i] = interleave(b, pairs[i / 2], pairs[i / 2 + 2], 2, i % 2);
}
