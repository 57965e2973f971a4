#include "ir/target.h"

const Costs typical_costs = {
    .madd_latency = 8,
    .l2_bytes_per_cycle = 16,
    .memory_bytes_per_cycle = 3,
    .last_cache_in_l2s = 12,
    .min_parallel_cycles = 10000,
};

#define GPU                                                                               \
    .is_gpu = true, .index_type = TYPE_I32, .lanes = 4, .registers = 16, .has_fma = true, \
    .may_split_fma = true, .has_sqrt = true, .has_rounding = true, .unroll = 1,           \
    .alignment = GPU_OFFSET_ALIGNMENT,                                                    \
    .vector_types = ~(1U << TYPE_I64 | 1U << TYPE_U64 | 1U << TYPE_F64)

const Target vulkan_target = {GPU};
const Target webgpu_target = {GPU, .reorders_floats = true};

void target_make_exact(Target *target)
{
    target->is_exact = true;
    for (int type = 0; target->flushes_vectors && type < TYPE_COUNT; type++)
        if (type_is_float((Type)type))
            target->vector_types &= ~(1U << type);
}

int target_registers(const Target *target, int lanes)
{
    return lanes == 1 && target->scalar_registers ? target->scalar_registers : target->registers;
}
