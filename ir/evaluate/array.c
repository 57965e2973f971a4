#include "ir/evaluate/array.h"

#include <stdlib.h>

void *allocate_elements(int64_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        out_of_memory(SIZE_MAX);
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory)
        out_of_memory(bytes);
    return memory;
}

int64_t array_span(const Array *array, int begin, int end)
{
    /* Unsigned, because the other extents of an empty array may be huge. */
    uint64_t count = 1;
    for (int axis = begin; axis < end; axis++)
        count *= (uint64_t)array->extents[axis];
    return (int64_t)count;
}

int64_t array_count(const Array *array)
{
    return array_span(array, 0, array->rank);
}

size_t array_bytes(const Array *array)
{
    return (size_t)array_count(array) * (size_t)type_bytes(array->type);
}

Layout array_layout(const Array *array, int rank)
{
    Layout layout = {0};
    int64_t stride = array_count(array) != 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        if (array->extents[axis] != 1)
            layout.strides[axis + rank - array->rank] = stride;
        stride *= array->extents[axis];
    }
    return layout;
}

/* Whether, in every layout, `axis` is contiguous with the walk's last axis, so the two can
 * merge. */
static bool continues(const Walk *walk, const Layout *layouts, int axis, int64_t extent)
{
    for (int k = 0; k < walk->layout_count; k++)
        if (walk->steps[k] != layouts[k].strides[axis] * extent)
            return false;
    return true;
}

Walk walk_start(const Array *space, const Layout *layouts, int layout_count)
{
    Walk walk = {.more = array_count(space) > 0, .length = 1, .layout_count = layout_count};
    for (int k = 0; k < layout_count; k++)
        walk.offsets[k] = layouts[k].offset;
    for (int axis = 0; walk.more && axis < space->rank; axis++) {
        int64_t extent = space->extents[axis];
        if (extent == 1)
            continue;
        if (walk.length > 1 && !continues(&walk, layouts, axis, extent)) {
            for (int k = 0; k < layout_count; k++)
                walk.strides[walk.rank][k] = walk.steps[k];
            walk.extents[walk.rank++] = walk.length;
            walk.length = 1;
        }
        walk.length *= extent;
        for (int k = 0; k < layout_count; k++)
            walk.steps[k] = layouts[k].strides[axis];
    }
    return walk;
}

void walk_next(Walk *walk)
{
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        bool wraps = walk->position[axis] + 1 == walk->extents[axis];
        int64_t move = wraps ? -walk->position[axis] : 1;
        walk->position[axis] += move;
        for (int k = 0; k < walk->layout_count; k++)
            walk->offsets[k] += move * walk->strides[axis][k];
        if (!wraps)
            return;
    }
    walk->more = false;
}

void array_load(const Array *array, int64_t offset, int64_t step, int64_t count, Scalar *values)
{
    if (array->type == TYPE_F32) {
        const float *elements = array->elements;
        for (int64_t i = 0; i < count; i++)
            values[i].real = elements[offset + i * step];
        return;
    }
    if (array->type == TYPE_I8) {
        const uint8_t *bytes = array->elements;
        for (int64_t i = 0; i < count; i++)
            values[i].integer = (bytes[offset + i * step] ^ 0x80) - 0x80;
        return;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = scalar_load(array->type, array->elements, offset + i * step);
}

void array_store(Array *array, int64_t offset, int64_t count, const Scalar *values)
{
    if (array->type == TYPE_F32) {
        float *elements = array->elements;
        for (int64_t i = 0; i < count; i++)
            elements[offset + i] = (float)values[i].real;
        return;
    }
    for (int64_t i = 0; i < count; i++)
        scalar_store(array->type, array->elements, offset + i, values[i]);
}
