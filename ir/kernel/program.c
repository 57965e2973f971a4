#include "ir/kernel/program.h"

int program_required_count(const Program *program)
{
    int count = program->inputs.count;
    while (count && program->inputs.items[count - 1].form.default_elements)
        count--;
    return count;
}

static bool has_strings(const ProgramTensor *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i].type == TYPE_STRING)
            return true;
    return false;
}

bool program_has_strings(const Program *program)
{
    return has_strings(program->inputs.items, program->inputs.count) ||
           has_strings(program->outputs.items, program->outputs.count);
}

bool looks_like_planar_picture(const ProgramTensor *tensor)
{
    enum { SMALLEST_SIDE = 8 };
    if (!type_is_float(tensor->type) || tensor->rank < 3 || tensor->rank > 4)
        return false;
    const ProgramAxis *axes = &tensor->axes[tensor->rank - 3];
    return axes[0].range.min == 3 && axes[0].range.max == 3 && axes[1].range.max >= SMALLEST_SIDE &&
           axes[2].range.max >= SMALLEST_SIDE;
}
