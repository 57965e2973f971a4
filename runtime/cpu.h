/* The optional CPU features that compiled code may use. The compiler and the runtime share this. */
#pragma once

#include <stdint.h>

/* The registers in which x86's CPUID reports them. */
typedef enum CpuidWord {
    LEAF_1_ECX,
    LEAF_7_EBX,
    LEAF_7_ECX,
    LEAF_7_1_EAX,
    CPUID_WORD_COUNT
} CpuidWord;

enum { NO_LEVEL = 99 };

/* The text is LLVM's name. The level is the first of x86-64-v1 to v4 that has the feature. */
#define X86_FEATURES(X)                                   \
    X(SSE3, "sse3", 2, LEAF_1_ECX, 0)                     \
    X(SSSE3, "ssse3", 2, LEAF_1_ECX, 9)                   \
    X(SSE4_1, "sse4.1", 2, LEAF_1_ECX, 19)                \
    X(SSE4_2, "sse4.2", 2, LEAF_1_ECX, 20)                \
    X(AVX, "avx", 3, LEAF_1_ECX, 28)                      \
    X(AVX2, "avx2", 3, LEAF_7_EBX, 5)                     \
    X(FMA, "fma", 3, LEAF_1_ECX, 12)                      \
    X(F16C, "f16c", 3, LEAF_1_ECX, 29)                    \
    X(BMI2, "bmi2", 3, LEAF_7_EBX, 8)                     \
    X(AVX512F, "avx512f", 4, LEAF_7_EBX, 16)              \
    X(AVX512DQ, "avx512dq", 4, LEAF_7_EBX, 17)            \
    X(AVX512BW, "avx512bw", 4, LEAF_7_EBX, 30)            \
    X(AVX512VL, "avx512vl", 4, LEAF_7_EBX, 31)            \
    X(AVX512VNNI, "avx512vnni", NO_LEVEL, LEAF_7_ECX, 11) \
    X(AVXVNNI, "avxvnni", NO_LEVEL, LEAF_7_1_EAX, 4)

typedef enum CpuFeature {
#define X(name, text, level, word, bit) FEATURE_##name,
    X86_FEATURES(X)
#undef X
        FEATURE_DOTPROD, /* Of AArch64 */
    FEATURE_COUNT
} CpuFeature;

/* Bit 1 << feature for each. */
typedef uint32_t FeatureSet;

static inline const char *cpu_feature_name(CpuFeature feature)
{
#define X(name, text, level, word, bit) text,
    static const char *const names[] = {X86_FEATURES(X) "dotprod"};
#undef X
    return names[feature];
}

static inline FeatureSet cpu_features_of_level(int x86_level)
{
    FeatureSet features = 0;
#define X(name, text, level, word, bit) \
    features |= (FeatureSet)((level) <= x86_level) << FEATURE_##name;
    X86_FEATURES(X)
#undef X
    return features;
}

/* Those of `needed` that this CPU lacks, or that its system has not enabled. */
FeatureSet cpu_missing_features(FeatureSet needed);
