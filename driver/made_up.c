#include "driver/made_up.h"

#include "support/integers.h"

int64_t made_up_size(const TensorInfo *input, int axis)
{
    Range range = input->axes[axis].range;
    if (axis_is_bounded(input->axes[axis]))
        return range.max;
    int64_t usual = axis ? 128 : 1;
    /* A library does not record the step of a range, but the range starts at a multiple of it. */
    int64_t multiple = range.min > 1 ? range.min : larger(input->steps[axis], 1);
    return round_up(usual, multiple);
}

void label_sizes_put(LabelSizes *sizes, const char *label, int64_t size)
{
    names_put(sizes, label, ARENA_COPY(sizes->arena, int64_t, &size, 1));
}

static Shape choose_shape(LabelSizes *sizes, const TensorInfo *input)
{
    Shape shape = {.rank = input->rank};
    for (int axis = 0; axis < input->rank; axis++) {
        const char *label = input->axes[axis].label;
        const int64_t *chosen = axis_is_fixed(input->axes[axis]) ? NULL : names_get(sizes, label);
        shape.dims[axis] = dim(chosen ? *chosen : made_up_size(input, axis));
        if (!axis_is_fixed(input->axes[axis]))
            label_sizes_put(sizes, label, shape.dims[axis].constant);
    }
    return shape;
}

void *make_room_for(Tensor *input, const char *name, Diagnostic *diagnostic)
{
    double count = 1;
    for (int axis = 0; axis < input->shape.rank; axis++)
        count *= (double)input->shape.dims[axis].constant;
    if (count > (double)DIM_LIMIT) {
        fail(diagnostic, STATUS_USAGE,
             "input '%s' would be %s, which is too large to make up; give sizes with --dim", name,
             shape_string(diagnostic->arena, input->shape));
        return NULL;
    }
    void *elements =
        arena_allocate(diagnostic->arena, (size_t)count, (size_t)type_bytes(input->type));
    input->elements = elements;
    return elements;
}

/* Floats are noise from 0 to 1. Integers stay 0, which any table has as an index. */
static bool fill(Tensor *tensor, const TensorInfo *input, Diagnostic *diagnostic)
{
    Type type = tensor->type = input->type;
    tensor->elements = input->form.default_elements;
    if (tensor->elements)
        return true;
    if (input->form.part == PART_ELEMENTS)
        return fail(diagnostic, STATUS_USAGE, "input '%s' is a sequence, which cannot be made up",
                    input->name);
    void *elements = make_room_for(tensor, input->name, diagnostic);
    int64_t count = elements && type_is_float(type) ? shape_count(tensor->shape).constant : 0;
    for (int64_t i = 0; i < count; i++) {
        double noise = (double)(hash_integer(0, (uint64_t)i) % 1024) / 1024;
        scalar_store(type, elements, i, scalar_of(type, noise));
    }
    return elements != NULL;
}

bool make_up_inputs(Tensor *tensors, TensorInfos inputs, LabelSizes *sizes, Diagnostic *diagnostic)
{
    for (int i = 0; i < inputs.count; i++)
        for (int axis = 0; axis < tensors[i].shape.rank && axis < inputs.items[i].rank; axis++)
            if (!axis_is_fixed(inputs.items[i].axes[axis]))
                label_sizes_put(sizes, inputs.items[i].axes[axis].label,
                                tensors[i].shape.dims[axis].constant);
    for (int i = 0; i < inputs.count; i++) {
        if (tensors[i].elements)
            continue;
        if (!tensors[i].shape.rank)
            tensors[i].shape = choose_shape(sizes, &inputs.items[i]);
        if (!fill(&tensors[i], &inputs.items[i], diagnostic))
            return false;
    }
    return true;
}
