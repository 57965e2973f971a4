/* Reads and writes the declarations of a graph's inputs and outputs. */
#include "frontend/ports/ports.h"

Declared declared_of(const TypeProto *type)
{
    Declared declared = {ITEM_TENSOR};
    if (type && type->optional_type) {
        declared.is_optional = true;
        type = type->optional_type->elem_type;
    }
    if (type && type->sequence_type) {
        declared.kind = ITEM_PACKED;
        type = type->sequence_type->elem_type;
    } else if (type && type->map_type) {
        declared.kind = ITEM_MAP;
        declared.key = type->map_type->key_type;
        type = type->map_type->value_type;
    }
    if (!type || !type->tensor_type)
        return (Declared){ITEM_NONE, declared.is_optional};
    declared.element = type->tensor_type->elem_type;
    declared.shape = type->tensor_type->shape;
    return declared;
}

static ShapeProto *declare_shape(Arena *arena, Shape shape, const char *label)
{
    ShapeProto proto = ONNX__TENSOR_SHAPE_PROTO__INIT;
    proto.dim = ARENA_ARRAY(arena, DimensionProto *, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        DimensionProto extent = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
        extent.dim_value = shape.dims[axis].constant;
        extent.has_dim_value = extent.dim_value != NO_AXIS;
        extent.dim_param = (char *)label;
        proto.dim[proto.n_dim++] = ARENA_COPY(arena, DimensionProto, &extent, 1);
    }
    return ARENA_COPY(arena, ShapeProto, &proto, 1);
}

ValueInfoProto *declare_tensor(Arena *arena, const char *name, int32_t element, Shape shape,
                               const char *label)
{
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.elem_type = element;
    tensor.shape = declare_shape(arena, shape, label);
    TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.tensor_type = ARENA_COPY(arena, Onnx__TypeProto__Tensor, &tensor, 1);
    ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
    info.name = (char *)name;
    info.type = ARENA_COPY(arena, TypeProto, &type, 1);
    return ARENA_COPY(arena, ValueInfoProto, &info, 1);
}

const char *part_port_name(Arena *arena, const char *value, Part part)
{
    return part_starts_value(part) ? value : arena_format(arena, "%s.%s", value, part_name(part));
}
