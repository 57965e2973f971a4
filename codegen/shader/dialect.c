/* How GLSL and WGSL differ. */
#include "codegen/shader/printer.h"

#include "support/diagnostic.h"

#include <string.h>

static const ShaderDialect GLSL = {
    .language = SHADER_GLSL,
    /* For 450, glslang would take 80 ms longer to declare built-ins that no kernel uses. */
    .preamble = "#version 440\n#extension GL_EXT_shader_integer_mix : require\n",
    .float_controls = "#extension GL_EXT_spirv_intrinsics : require\n"
                      "spirv_execution_mode(extensions = [\"SPV_KHR_float_controls\"],\n"
                      "    capabilities = [4466], 4461, $1); // SignedZeroInfNanPreserve\n"
                      "spirv_execution_mode(capabilities = [4467], 4462, $1); // RoundingModeRTE\n",
    .read_buffer = "layout(binding = $1) restrict readonly buffer Binding$1 { $3 $2[]; };\n",
    .written_buffer = "layout(binding = $1) restrict buffer Binding$1 { $3 $2[]; };\n",
    .atomic_buffer = "layout(binding = $1) restrict coherent buffer Binding$1 { $3 $2[]; };\n",
    .shared_buffer = "shared $3 $2[$1];\n",
    .atomic_shared_buffer = "shared $3 $2[$1];\n",
    .parameter_block = "layout(push_constant) uniform Parameters {\n$1} parameters;\n",
    .member = "    $1 $2;\n",
    .entry = "layout(local_size_x = $1) in;\n"
             "void main() {\n"
             "    int group = parameters.$2 + int(gl_WorkGroupID.x);\n"
             "    int thread = int(gl_LocalInvocationIndex);\n",
    .function = "$1 $2($3)",
    .parameter = "$1 $2",
    .let = "$1 $2",
    .var = "$1 $2",
    .atomic_update = "$1($2, $3)",
    .atomic_load = "$1",
    .atomic_store = "$1 = $2",
    .has_precise = true,
};

static const ShaderDialect WGSL = {
    .language = SHADER_WGSL,
    .preamble = "",
    .float_controls = "",
    .read_buffer = "@group(0) @binding($1) var<storage, read> $2: array<$3>;\n",
    .written_buffer = "@group(0) @binding($1) var<storage, read_write> $2: array<$3>;\n",
    .atomic_buffer = "@group(0) @binding($1) var<storage, read_write> $2: array<atomic<$3>>;\n",
    .shared_buffer = "var<workgroup> $2: array<$3, $1>;\n",
    .atomic_shared_buffer = "var<workgroup> $2: array<atomic<$3>, $1>;\n",
    .parameter_block = "struct Parameters {\n$1}\n"
                       "@group(1) @binding(0) var<uniform> parameters: Parameters;\n",
    .member = "    $2: $1,\n",
    .entry = "@compute @workgroup_size($1)\n"
             "fn main(@builtin(workgroup_id) id: vec3u,\n"
             "        @builtin(local_invocation_index) invocation: u32) {\n"
             "    let group = parameters.$2 + i32(id.x);\n"
             "    let thread = i32(invocation);\n",
    .function = "fn $2($3) -> $1",
    .parameter = "$2: $1",
    .let = "let $2",
    .var = "var $2",
    .atomic_update = "$1(&$2, $3)",
    .atomic_load = "atomicLoad(&$1)",
    .atomic_store = "atomicStore(&$1, $2)",
    .bitcast = "bitcast<$1>($2)",
    .has_vector_logic = true,
    .has_signed_remainder = true,
};

/* By ShaderLanguage. Any other word is the same in both. */
static const char *const WORDS[][2] = {
    {"int", "i32"},
    {"ivec2", "vec2i"},
    {"ivec4", "vec4i"},
    {"uint", "u32"},
    {"uvec2", "vec2u"},
    {"uvec4", "vec4u"},
    {"float", "f32"},
    {"vec2", "vec2f"},
    {"vec4", "vec4f"},
    {"bvec2", "vec2<bool>"},
    {"bvec4", "vec4<bool>"},
    {"mix", "select"},
    {"roundEven", "round"},
    {"findMSB", "firstLeadingBit"},
    {"floatBitsToUint", "bitcast<u32>"},
    {"uintBitsToFloat", "bitcast<f32>"},
    {"barrier", "workgroupBarrier"},
};

const ShaderDialect *shader_dialect(ShaderLanguage language)
{
    return language == SHADER_GLSL ? &GLSL : &WGSL;
}

const char *shader_word(const Shader *shader, const char *glsl)
{
    for (int i = 0; i < COUNT_OF(WORDS); i++)
        if (strcmp(WORDS[i][SHADER_GLSL], glsl) == 0)
            return WORDS[i][shader->dialect->language];
    return glsl;
}

const char *shader_type(const Shader *shader, KType type)
{
    static const char *const names[TYPE_COUNT][3] = {
        [TYPE_BOOL] = {"bool", "bvec2", "bvec4"},
        [TYPE_I32] = {"int", "ivec2", "ivec4"},
        [TYPE_U32] = {"uint", "uvec2", "uvec4"},
        [TYPE_F32] = {"float", "vec2", "vec4"},
        [TYPE_I64] = {"uvec2"},
        [TYPE_U64] = {"uvec2"},
        [TYPE_F64] = {"double"},
    };
    ASSERT(type.lanes <= 4 && names[type.element][type.lanes / 2]);
    return shader_word(shader, names[type.element][type.lanes / 2]);
}

const char *shader_fill(const Shader *shader, const char *pattern, const char *const *arguments)
{
    Text text = {.arena = shader->arena};
    for (const char *hole; (hole = strchr(pattern, '$')); pattern = hole + 2) {
        text_append(&text, pattern, (size_t)(hole - pattern));
        text_put(&text, arguments[hole[1] - '1']);
    }
    text_put(&text, pattern);
    return text_string(&text);
}
