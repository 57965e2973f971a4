#include "ir/boundary.h"

const Boundary EMPTY_BOUNDARY = {
    .strings = &(const StringTable){.texts = {0}},
    .metadata = {"", "", "", "", "", "", NO_MODEL_VERSION},
};

const char *part_name(Part part)
{
    static const char *const names[] = {
        [PART_TENSOR] = "tensor", [PART_ELEMENTS] = "elements", [PART_VALUES] = "values",
        [PART_SHAPES] = "shapes", [PART_KEYS] = "keys",         [PART_PRESENCE] = "presence",
    };
    return names[part];
}

bool part_starts_value(Part part)
{
    return part < PART_SHAPES;
}
