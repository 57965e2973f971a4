/*
 * A driver may flush subnormals, and assume that no value is infinite or NaN, unless a shader asks
 * it not to. A shader may only ask for what its device offers, so that is added here.
 */
#include "runtime/vulkan/gpu.h"

/* An instruction's first word holds its length above its opcode. */
enum { HEADER_WORDS = 5, OP_EXTENSION = 10, OP_ENTRY_POINT = 15, OP_MODE = 16, OP_CAPABILITY = 17 };
/* The capability for each is five more. */
enum { DENORM_PRESERVE = 4459, SIGNED_ZERO_INF_NAN_PRESERVE = 4461, CAPABILITY_OFFSET = 5 };

static const char EXTENSION[24] = "SPV_KHR_float_controls";

typedef struct Modes {
    struct Mode {
        uint32_t number, bits;
    } items[4];
    int count;
} Modes;

static void add_mode(Modes *modes, bool is_wanted, uint32_t number, uint32_t bits)
{
    if (is_wanted)
        modes->items[modes->count++] = (struct Mode){number, bits};
}

static Modes modes_of(const Gpu *gpu)
{
    const VkPhysicalDeviceFloatControlsProperties *has = &gpu->float_controls;
    bool uses_f64 = gpu->plan->uses_f64, asks_itself = gpu->plan->uses_float_controls;
    Modes modes = {0};
    add_mode(&modes, has->shaderDenormPreserveFloat32, DENORM_PRESERVE, 32);
    add_mode(&modes, has->shaderDenormPreserveFloat64 && uses_f64, DENORM_PRESERVE, 64);
    add_mode(&modes, has->shaderSignedZeroInfNanPreserveFloat32 && !asks_itself,
             SIGNED_ZERO_INF_NAN_PRESERVE, 32);
    add_mode(&modes, has->shaderSignedZeroInfNanPreserveFloat64 && uses_f64,
             SIGNED_ZERO_INF_NAN_PRESERVE, 64);
    return modes;
}

static uint32_t *put(uint32_t *to, const void *words, size_t bytes)
{
    memcpy(to, words, bytes);
    return to + bytes / sizeof *to;
}

/* Extensions follow the capabilities, and each may be repeated. */
static uint32_t *put_declarations(uint32_t *to, const Modes *modes)
{
    for (int i = 0; i < modes->count; i++) {
        *to++ = 2 << 16 | OP_CAPABILITY;
        *to++ = modes->items[i].number + CAPABILITY_OFFSET;
    }
    *to++ = (1 + sizeof EXTENSION / sizeof *to) << 16 | OP_EXTENSION;
    return put(to, EXTENSION, sizeof EXTENSION);
}

static uint32_t *put_modes(uint32_t *to, const Modes *modes, uint32_t entry)
{
    for (int i = 0; i < modes->count; i++) {
        uint32_t words[] = {4 << 16 | OP_MODE, entry, modes->items[i].number, modes->items[i].bits};
        to = put(to, words, sizeof words);
    }
    return to;
}

size_t shader_with_float_modes(const Gpu *gpu, const Shader *shader, uint32_t *words)
{
    Modes modes = modes_of(gpu);
    bool has_declared = !modes.count;
    uint32_t *to = put(words, shader->words, HEADER_WORDS * sizeof *to);
    for (uint32_t i = HEADER_WORDS; i < shader->word_count; i += shader->words[i] >> 16) {
        const uint32_t *instruction = &shader->words[i];
        uint32_t opcode = *instruction & UINT16_MAX;
        if (opcode != OP_CAPABILITY && !has_declared) {
            to = put_declarations(to, &modes);
            has_declared = true;
        }
        to = put(to, instruction, (*instruction >> 16) * sizeof *to);
        if (opcode == OP_ENTRY_POINT)
            to = put_modes(to, &modes, instruction[2]);
    }
    return (size_t)(to - words);
}
