/*
 * Matrix products and windows. Each output has one wide accumulator, and sums in ascending order.
 */
#include "ir/evaluate/array.h"
#include "support/integers.h"

#include <stdlib.h>
#include <string.h>

/*
 * A product widens BLOCK rows of its left operand, then PANEL columns of its right one, at a time.
 */
enum { BLOCK = 64, PANEL = 16 };

/* The right operand and the result are matrices inside arrays, whose rows lie `stride` apart. */
typedef struct Product {
    Array *result;
    const Array *right;
    int64_t depth, columns, stride;
    Scalar *block; /* [BLOCK, depth] */
    Scalar *panel; /* [depth, PANEL] */
} Product;

static Product product_create(Array *result, const Array *right, int64_t depth, int64_t columns)
{
    Product product = {result, right, depth, columns, result->extents[result->rank - 1],
                       NULL,   NULL};
    product.block = allocate_elements(depth, (BLOCK + PANEL) * sizeof(Scalar));
    product.panel = product.block + BLOCK * depth;
    memset(product.panel, 0, (size_t)depth * PANEL * sizeof(Scalar));
    return product;
}

/* Explicit vectors: left to itself, gcc vectorizes along K, which is three times slower. */
typedef double Pair __attribute__((vector_size(2 * sizeof(double))));

static void sum_reals(Scalar *sums, const Scalar *row, const Scalar *panel, int64_t depth)
{
    Pair totals[PANEL / 2] = {0};
    for (int64_t k = 0; k < depth; k++, panel += PANEL) {
#pragma GCC unroll 8
        for (int j = 0; j < PANEL / 2; j++)
            totals[j] += row[k].real * (Pair){panel[2 * j].real, panel[2 * j + 1].real};
    }
    memcpy(sums, totals, sizeof totals);
}

static void sum_integers(Scalar *sums, const Scalar *row, const Scalar *panel, int64_t depth)
{
    for (int j = 0; j < PANEL; j++) {
        uint64_t total = 0;
        for (int64_t k = 0; k < depth; k++)
            total += (uint64_t)row[k].integer * (uint64_t)panel[k * PANEL + j].integer;
        sums[j].integer = (int64_t)total;
    }
}

/* Multiplies the first rows of the block by the matrix at `from`, into the matrix at `to`. */
static void multiply_block(const Product *p, int64_t rows, int64_t from, int64_t to)
{
    bool is_float = type_is_float(p->result->type);
    for (int64_t column = 0; column < p->columns; column += PANEL) {
        int64_t width = smaller(PANEL, p->columns - column);
        for (int64_t k = 0; k < p->depth; k++)
            array_load(p->right, from + k * p->stride + column, 1, width, p->panel + k * PANEL);
        for (int64_t i = 0; i < rows; i++) {
            Scalar sums[PANEL];
            (is_float ? sum_reals : sum_integers)(sums, p->block + i * p->depth, p->panel,
                                                  p->depth);
            array_store(p->result, to + i * p->stride + column, width, sums);
        }
    }
}

static void array_matmul(Array *result, const Array *x, const Array *y)
{
    int rank = result->rank;
    int64_t rows = result->extents[rank - 2], depth = x->extents[x->rank - 1];
    Product p = product_create(result, y, depth, result->extents[rank - 1]);
    Array batch = *result;
    batch.rank -= 2;
    Layout layouts[] = {array_layout(result, rank), array_layout(x, rank), array_layout(y, rank)};
    for (Walk run = walk_start(&batch, layouts, 3); run.more; walk_next(&run)) {
        for (int64_t i = 0; i < run.length; i++) {
            for (int64_t row = 0; row < rows; row += BLOCK) {
                int64_t count = smaller(BLOCK, rows - row);
                array_load(x, run.offsets[1] + i * run.steps[1] + row * depth, 1, count * depth,
                           p.block);
                multiply_block(&p, count, run.offsets[2] + i * run.steps[2],
                               run.offsets[0] + i * run.steps[0] + row * p.columns);
            }
        }
    }
    free(p.block);
}

static int64_t tap_count(const Taps *taps)
{
    int64_t count = 1;
    for (int axis = 0; axis < taps->rank; axis++)
        count *= taps->size[axis];
    return count;
}

enum { IN_PADDING = -1 };

/* The offset in x of the pixel that one tap of one output pixel reads. */
static int64_t tap_offset(const Array *result, const Array *x, const Taps *taps, int64_t pixel,
                          int64_t tap)
{
    int64_t offset = 0, stride = x->extents[x->rank - 1];
    for (int axis = taps->rank - 1; axis >= 0; axis--) {
        int64_t outputs = result->extents[axis + 1], inputs = x->extents[axis + 1];
        int64_t position = pixel % outputs * taps->stride[axis] +
                           tap % taps->size[axis] * taps->dilation[axis] - taps->before[axis];
        if (position < 0 || position >= inputs)
            return IN_PADDING;
        offset += position * stride;
        stride *= inputs;
        pixel /= outputs;
        tap /= taps->size[axis];
    }
    return offset + pixel * stride;
}

/* Each group is a GEMM by im2col: a row of its left operand holds one window's elements. */
static void array_conv(Array *result, const Array *x, const Array *filter, const Taps *taps,
                       int groups)
{
    int last = result->rank - 1;
    int64_t pixels = array_span(result, 0, last), per_pixel = tap_count(taps);
    int64_t channels = x->extents[last] / groups;
    Product p =
        product_create(result, filter, per_pixel * channels, result->extents[last] / groups);
    int64_t *offsets = allocate_elements(per_pixel, BLOCK * sizeof *offsets);
    for (int64_t pixel = 0; pixel < pixels; pixel += BLOCK) {
        int64_t rows = smaller(BLOCK, pixels - pixel), count = rows * per_pixel;
        for (int64_t i = 0; i < count; i++)
            offsets[i] = tap_offset(result, x, taps, pixel + i / per_pixel, i % per_pixel);
        memset(p.block, 0, (size_t)(count * channels) * sizeof(Scalar));
        for (int group = 0; group < groups; group++) {
            for (int64_t i = 0; i < count; i++)
                if (offsets[i] != IN_PADDING)
                    array_load(x, offsets[i] + group * channels, 1, channels,
                               p.block + i * channels);
            multiply_block(&p, rows, group * p.columns, pixel * p.stride + group * p.columns);
        }
    }
    free(offsets);
    free(p.block);
}

/* x - zero: in new memory, unless that is x itself. `zero` may be NULL. */
static Array centered(const Array *x, const Array *zero)
{
    if (!zero || (array_count(zero) == 1 && !scalar_load(zero->type, zero->elements, 0).integer))
        return *x;
    Array result = *x;
    result.type = TYPE_I16;
    result.elements = allocate_elements(array_count(x), sizeof(int16_t));
    if (array_count(x) > 0)
        array_elementwise(&result, OP_SUB, (const Array *[]){x, zero});
    return result;
}

void array_product(Array *result, const Array *const *operands, const Taps *taps, int groups)
{
    Array x = centered(operands[0], operands[2]), y = centered(operands[1], operands[3]);
    if (taps)
        array_conv(result, &x, &y, taps, groups);
    else
        array_matmul(result, &x, &y);
    if (x.elements != operands[0]->elements)
        free(x.elements);
    if (y.elements != operands[1]->elements)
        free(y.elements);
}

void array_pool(Array *result, ScalarOp op, const Array *x, const Taps *taps)
{
    int last = result->rank - 1;
    int64_t pixels = array_span(result, 0, last), per_pixel = tap_count(taps);
    int64_t channels = result->extents[last];
    Scalar identity = scalar_identity(op, x->type);
    Scalar *totals = allocate_elements(channels, 2 * sizeof *totals), *values = totals + channels;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        for (int64_t channel = 0; channel < channels; channel++)
            totals[channel] = identity;
        for (int64_t tap = 0; tap < per_pixel; tap++) {
            int64_t offset = tap_offset(result, x, taps, pixel, tap);
            if (offset == IN_PADDING)
                continue;
            array_load(x, offset, 1, channels, values);
            scalars_combine(op, x->type, totals, values, channels);
        }
        array_store(result, pixel * channels, channels, totals);
    }
    free(totals);
}

void array_attention(Array *result, const Array *query, const Array *key, const Array *value,
                     const Array *bias, bool zero_nan)
{
    /* The scores are rounded to the operands' type, so a large mask absorbs them as on a target. */
    Array scores = *result;
    scores.extents[scores.rank - 1] = key->extents[key->rank - 1];
    scores.elements = allocate_elements(array_count(&scores), (size_t)type_bytes(scores.type));
    array_matmul(&scores, query, key);
    if (bias)
        array_elementwise(&scores, OP_ADD, (const Array *[]){&scores, bias});
    array_softmax(&scores, &scores, zero_nan);
    array_matmul(result, &scores, value);
    free(scores.elements);
}
