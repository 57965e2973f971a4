/* What every interface of a model says alike: its types, its error codes and its bounds. */
#include "codegen/header.h"
#include "support/table.h"

typedef struct CType {
    enum onnxcc_type code;
    const char *name;        /* As the session API has it */
    const char *declaration; /* Types that C lacks are passed as their bits */
} CType;

static const CType C_TYPES[TYPE_COUNT] = {
    [TYPE_BOOL] = {ONNXCC_BOOL, "bool", "uint8_t"},
    [TYPE_I8] = {ONNXCC_INT8, "int8", "int8_t"},
    [TYPE_U8] = {ONNXCC_UINT8, "uint8", "uint8_t"},
    [TYPE_I16] = {ONNXCC_INT16, "int16", "int16_t"},
    [TYPE_U16] = {ONNXCC_UINT16, "uint16", "uint16_t"},
    [TYPE_I32] = {ONNXCC_INT32, "int32", "int32_t"},
    [TYPE_U32] = {ONNXCC_UINT32, "uint32", "uint32_t"},
    [TYPE_I64] = {ONNXCC_INT64, "int64", "int64_t"},
    [TYPE_U64] = {ONNXCC_UINT64, "uint64", "uint64_t"},
    [TYPE_F16] = {ONNXCC_FLOAT16, "float16", "uint16_t"},
    [TYPE_BF16] = {ONNXCC_BFLOAT16, "bfloat16", "uint16_t"},
    [TYPE_F32] = {ONNXCC_FLOAT32, "float32", "float"},
    [TYPE_F64] = {ONNXCC_FLOAT64, "float64", "double"},
    [TYPE_STRING] = {ONNXCC_STRING, "string", "int32_t"},
    [TYPE_I2] = {ONNXCC_INT2, "int2", "uint8_t"},
    [TYPE_U2] = {ONNXCC_UINT2, "uint2", "uint8_t"},
    [TYPE_I4] = {ONNXCC_INT4, "int4", "uint8_t"},
    [TYPE_U4] = {ONNXCC_UINT4, "uint4", "uint8_t"},
    [TYPE_F4E2M1] = {ONNXCC_FLOAT4E2M1, "float4e2m1", "uint8_t"},
    [TYPE_F6E2M3] = {ONNXCC_FLOAT6E2M3, "float6e2m3", "uint8_t"},
    [TYPE_F6E3M2] = {ONNXCC_FLOAT6E3M2, "float6e3m2", "uint8_t"},
    [TYPE_F8E4M3FN] = {ONNXCC_FLOAT8E4M3FN, "float8e4m3fn", "uint8_t"},
    [TYPE_F8E4M3FNUZ] = {ONNXCC_FLOAT8E4M3FNUZ, "float8e4m3fnuz", "uint8_t"},
    [TYPE_F8E5M2] = {ONNXCC_FLOAT8E5M2, "float8e5m2", "uint8_t"},
    [TYPE_F8E5M2FNUZ] = {ONNXCC_FLOAT8E5M2FNUZ, "float8e5m2fnuz", "uint8_t"},
    [TYPE_F8E8M0] = {ONNXCC_FLOAT8E8M0, "float8e8m0", "uint8_t"},
};

const char *header_c_type(Type type)
{
    return C_TYPES[type].declaration;
}

const char *header_type_name(Type type)
{
    return C_TYPES[type].name;
}

enum onnxcc_type header_type_code(Type type)
{
    return C_TYPES[type].code;
}

enum onnxcc_status header_error_code(ErrorKind kind)
{
    switch (kind) {
    case ERROR_SHAPE:
        return ONNXCC_ERROR_SHAPE;
    case ERROR_DEVICE:
        return ONNXCC_ERROR_DEVICE;
    case ERROR_INDEX:
        break;
    }
    return ONNXCC_ERROR_INDEX;
}

bool header_has_overrides(const Program *program)
{
    return program_required_count(program) < program->inputs.count;
}

const char *header_run_name(const Program *program, const char *prefix, bool takes_overrides,
                            Arena *arena)
{
    return arena_format(arena, "%s_run%s%s", prefix, program_has_strings(program) ? "_indexed" : "",
                        takes_overrides ? "_with" : "");
}

int64_t header_workspace_bytes(const Program *program)
{
    int64_t bytes;
    if (program->max_workspace_bytes < 0 || program->max_scratch_bytes < 0 ||
        __builtin_add_overflow(program->max_workspace_bytes, program->max_scratch_bytes, &bytes) ||
        __builtin_add_overflow(bytes, header_lookup_bytes(program), &bytes))
        return -1;
    return bytes;
}

bool header_is_bounded(Range range)
{
    return range.max < DIM_LIMIT || range.min == range.max;
}

/* The first tensor with an axis that has no bound, or NULL. */
static const ProgramTensor *find_unbounded(const ProgramTensor *tensors, int count, int *axis)
{
    for (int i = 0; i < count; i++)
        for (*axis = 0; *axis < tensors[i].rank; ++*axis)
            if (!header_is_bounded(tensors[i].axes[*axis].range))
                return &tensors[i];
    return NULL;
}

bool header_has_run(const Program *program)
{
    int axis;
    for (int i = 0; i < program->outputs.count; i++)
        if (program->outputs.items[i].max_bytes < 0)
            return false;
    return !program->target.device && !program->kept_slots &&
           header_workspace_bytes(program) >= 0 && header_input_strings(program) >= 0 &&
           !find_unbounded(program->inputs.items, program->inputs.count, &axis);
}

/* The flags for the inputs' other unbounded axes, one for each label. */
static const char *further_bounds(Arena *arena, const Program *program, const char *label)
{
    Text text = {.arena = arena};
    Table seen = {.arena = arena};
    names_put(&seen, label, label);
    for (int i = 0; i < program->inputs.count; i++) {
        const ProgramTensor *input = &program->inputs.items[i];
        for (int axis = 0; axis < input->rank; axis++) {
            label = input->axes[axis].label;
            if (header_is_bounded(input->axes[axis].range) || names_get(&seen, label))
                continue;
            names_put(&seen, label, label);
            text_printf(&text, ", and %s with --dim %s:%d=MIN..MAX", label, input->name, axis);
        }
    }
    return text_string(&text);
}

const char *header_missing_bound(Arena *arena, const Program *program)
{
    if (program->kept_slots)
        return "the model has states, which a session keeps";
    int axis;
    const ProgramTensor *tensor =
        find_unbounded(program->inputs.items, program->inputs.count, &axis);
    if (!tensor && header_input_strings(program) < 0)
        return "the inputs may hold over 2^28 strings; lower their bounds with --dim";
    if (!tensor && program->unbounded)
        return arena_format(arena,
                            "the size '%s', which the model works out as it runs, has no bound; "
                            "give it one with --dim '%s=0..MAX'",
                            program->unbounded, program->unbounded);
    if (!tensor)
        tensor = find_unbounded(program->outputs.items, program->outputs.count, &axis);
    if (!tensor)
        return "a size inside the model has no bound; give the inputs that decide it with --bind";
    return arena_format(
        arena, "axis %d (%s) of \"%s\" has no bound; give it one with --dim %s:%d=MIN..MAX%s", axis,
        tensor->axes[axis].label, tensor->name, tensor->name, axis,
        further_bounds(arena, program, tensor->axes[axis].label));
}
