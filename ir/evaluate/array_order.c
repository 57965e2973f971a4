/* The primitives whose data decide where elements go. */
#include "ir/evaluate/array.h"
#include "support/integers.h"

#include <stdlib.h>
#include <string.h>

bool array_scatter(Array *result, ScalarOp op, const Array *x, const Array *indices,
                   const Array *updates)
{
    int64_t width = x->extents[1];
    memcpy(result->elements, x->elements, array_bytes(x));
    for (int64_t i = 0; i < indices->extents[0]; i++) {
        int64_t row = scalar_load(indices->type, indices->elements, i).integer;
        if (row < 0 || row >= x->extents[0])
            return false;
        for (int64_t j = 0; j < width; j++) {
            Scalar pair[] = {scalar_load(x->type, result->elements, row * width + j),
                             scalar_load(x->type, updates->elements, i * width + j)};
            Scalar next = op == OP_SELECT ? pair[1] : scalar_apply(op, x->type, x->type, pair);
            scalar_store(x->type, result->elements, row * width + j, next);
        }
    }
    return true;
}

typedef struct Entry {
    int64_t key, position;
} Entry;

static int compare_entries(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->position > b->position) - (a->position < b->position);
}

void array_sort(Array *result, const Array *keys)
{
    int64_t length = keys->extents[1], count = result->extents[1];
    Entry *entries = allocate_elements(length, sizeof *entries);
    for (int64_t row = 0; row < result->extents[0]; row++) {
        for (int64_t i = 0; i < length; i++)
            entries[i] =
                (Entry){scalar_load(keys->type, keys->elements, row * length + i).integer, i};
        qsort(entries, (size_t)length, sizeof *entries, compare_entries);
        for (int64_t i = 0; i < smaller(count, length); i++)
            ((int32_t *)result->elements)[row * count + i] = (int32_t)entries[i].position;
    }
    free(entries);
}

static void merge_pair(int64_t *to, const int64_t *from, int64_t length, int64_t run, int64_t limit)
{
    int64_t i = 0, i_end = smaller(length, smaller(run, limit));
    int64_t j = run, j_end = smaller(length, run + smaller(run, limit));
    for (int64_t out = 0; out < smaller(length, limit); out++)
        to[out] = j >= j_end || (i < i_end && from[i] <= from[j]) ? from[i++] : from[j++];
}

void array_merge(Array *result, const Array *x, const Array *level, int64_t limit)
{
    int64_t run = (int64_t)1 << scalar_load(level->type, level->elements, 0).integer;
    int64_t length = x->extents[1];
    memcpy(result->elements, x->elements, array_bytes(x));
    for (int64_t row = 0; row < x->extents[0]; row++)
        for (int64_t first = 0; first < length; first += 2 * run)
            merge_pair((int64_t *)result->elements + row * length + first,
                       (const int64_t *)x->elements + row * length + first,
                       smaller(length - first, 2 * run), run, limit);
}

bool array_compact(Array *result, const Array *mask)
{
    int64_t *positions = result->elements, count = 0;
    for (int64_t i = 0; i < mask->extents[0]; i++)
        if (scalar_load(TYPE_BOOL, mask->elements, i).integer && count++ < result->extents[0])
            positions[count - 1] = i;
    return count == result->extents[0];
}

/* `stride` separates the fields of a box. */
static bool overlaps(const float *a, const float *b, int64_t stride, float threshold)
{
    float sides[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t low = (BOX_LOW + axis) * stride, high = (BOX_HIGH + axis) * stride;
        sides[axis] = (a[high] < b[high] ? a[high] : b[high]) - (a[low] > b[low] ? a[low] : b[low]);
    }
    float shared = sides[0] * sides[1], total = a[BOX_AREA * stride] + b[BOX_AREA * stride];
    return sides[0] > 0 && sides[1] > 0 && shared / (total - shared) > threshold;
}

void array_survivors(Array *result, const Array *const *operands)
{
    int64_t length = result->extents[1], stride = array_count(result);
    float threshold = *(const float *)operands[2]->elements;
    memcpy(result->elements, operands[0]->elements, array_bytes(result));
    for (int64_t row = 0; row < result->extents[0]; row++) {
        uint8_t *alive = (uint8_t *)result->elements + row * length;
        const float *boxes = (const float *)operands[1]->elements + row * length;
        int32_t room = *(const int32_t *)operands[3]->elements;
        for (int64_t i = 0; i < length; i++) {
            alive[i] = alive[i] && room > 0;
            room -= alive[i];
            for (int64_t j = i + 1; alive[i] && j < length; j++)
                alive[j] = alive[j] && !overlaps(boxes + i, boxes + j, stride, threshold);
        }
    }
}

void array_suppress(Array *result, const Array *const *operands, int64_t block)
{
    int64_t length = result->extents[1], stride = array_count(result);
    int64_t first = block * SUPPRESS_BLOCK, end = smaller(first + SUPPRESS_BLOCK, length);
    float threshold = *(const float *)operands[2]->elements;
    memcpy(result->elements, operands[0]->elements, array_bytes(result));
    for (int64_t row = 0; row < result->extents[0]; row++) {
        uint8_t *alive = (uint8_t *)result->elements + row * length;
        const float *boxes = (const float *)operands[1]->elements + row * length;
        for (int64_t i = block ? first - SUPPRESS_BLOCK : 0; i < end; i++) {
            /* A box of the previous block suppresses in all later blocks; one of this block, in it
             * alone. */
            int64_t reach = i < first ? length : end;
            for (int64_t j = larger(first, i + 1); alive[i] && j < reach; j++)
                alive[j] = alive[j] && !overlaps(boxes + i, boxes + j, stride, threshold);
        }
    }
}
