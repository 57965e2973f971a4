/* The primitives that move elements without looking at them. */
#include "ir/evaluate/array.h"
#include "support/integers.h"

#include <string.h>

/* Inlined with a constant size, this moves an element in one instruction. */
static inline void copy_strided(char *to, const char *from, const Walk *run, int64_t size)
{
    int64_t length = run->length, to_step = run->steps[0], from_step = run->steps[1];
    for (int64_t i = 0; i < length; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

/* Copies each position of `space` from where it lies in x to where it lies in the result. */
static void copy(Array *result, Layout to, const Array *x, Layout from, const Array *space)
{
    int64_t size = type_bytes(x->type);
    for (Walk run = walk_start(space, (Layout[]){to, from}, 2); run.more; walk_next(&run)) {
        char *destination = (char *)result->elements + run.offsets[0] * size;
        const char *source = (const char *)x->elements + run.offsets[1] * size;
        if (run.steps[0] == 1 && run.steps[1] == 1)
            memcpy(destination, source, (size_t)(run.length * size));
        else if (size == sizeof(float))
            copy_strided(destination, source, &run, sizeof(float));
        else if (size == 1)
            copy_strided(destination, source, &run, 1);
        else
            copy_strided(destination, source, &run, size);
    }
}

static void copy_all(Array *result, const Array *x, Layout from)
{
    copy(result, array_layout(result, result->rank), x, from, result);
}

/* How many rows of its operand a transpose reads at a time, so that they stay in the cache. */
enum { STRIP = 32 };

void array_transpose(Array *result, const Array *x, Permutation permutation)
{
    Layout source = array_layout(x, x->rank), from = {0};
    for (int axis = 0; axis < x->rank; axis++)
        from.strides[axis] = source.strides[permutation.axes[axis]];
    int last = x->rank - 1;
    if (last < 1 || from.strides[last] <= 1) {
        copy_all(result, x, from);
        return;
    }

    Layout to = array_layout(result, result->rank);
    Array strip = *result;
    for (; to.offset < result->extents[last]; to.offset += STRIP) {
        strip.extents[last] = smaller(STRIP, result->extents[last] - to.offset);
        from.offset = to.offset * from.strides[last];
        copy(result, to, x, from, &strip);
    }
}

void array_broadcast(Array *result, const Array *x)
{
    copy_all(result, x, array_layout(x, result->rank));
}

void array_slice(Array *result, const Array *x, const int64_t *starts, const int64_t *steps)
{
    Layout from = array_layout(x, x->rank);
    for (int axis = 0; axis < x->rank; axis++) {
        from.offset += starts[axis] * from.strides[axis];
        /* A step that is never taken may be huge. */
        from.strides[axis] *= result->extents[axis] > 1 ? steps[axis] : 0;
    }
    copy_all(result, x, from);
}

void array_place(Array *result, const Array *x, const int64_t *corner)
{
    Layout to = array_layout(result, result->rank);
    for (int axis = 0; axis < x->rank; axis++)
        to.offset += corner[axis] * to.strides[axis];
    copy(result, to, x, array_layout(x, x->rank), x);
}

bool array_gather(Array *result, const Array *x, const Array *indices, int axis)
{
    int64_t outer = array_span(x, 0, axis), extent = x->extents[axis];
    int64_t count = array_count(indices);
    int64_t block = array_span(x, axis + 1, x->rank) * type_bytes(x->type);
    char *to = result->elements;
    for (int64_t i = 0; i < outer; i++) {
        for (int64_t j = 0; j < count; j++, to += block) {
            int64_t index = scalar_load(indices->type, indices->elements, j).integer;
            if (index < 0 || index >= extent)
                return false;
            memcpy(to, (const char *)x->elements + (i * extent + index) * block, (size_t)block);
        }
    }
    return true;
}
