#include "runtime/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <stdatomic.h>

enum { OSXSAVE = 1 << 27, SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

/* Wide registers are usable only if the system saves them when it switches threads. */
static int level_of_system(uint32_t leaf_1_ecx)
{
    if (!(leaf_1_ecx & OSXSAVE))
        return 2;
    uint32_t saved, high;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    return (saved & SAVES_ZMM) == SAVES_ZMM ? 4 : (saved & SAVES_YMM) == SAVES_YMM ? 3 : 2;
}

static FeatureSet detect_features(void)
{
    uint32_t words[CPUID_WORD_COUNT] = {0}, unused;
    __get_cpuid(1, &unused, &unused, &words[LEAF_1_ECX], &unused);
    __get_cpuid_count(7, 0, &unused, &words[LEAF_7_EBX], &words[LEAF_7_ECX], &unused);
    __get_cpuid_count(7, 1, &words[LEAF_7_1_EAX], &unused, &unused, &unused);

    FeatureSet features = 0;
#define X(name, text, level, word, bit) features |= (words[word] >> (bit) & 1) << FEATURE_##name;
    X86_FEATURES(X)
#undef X
    /* The features of no level are needed only along with some that have one. */
    FeatureSet usable = cpu_features_of_level(level_of_system(words[LEAF_1_ECX]));
    return features & (usable | ~cpu_features_of_level(4));
}

FeatureSet cpu_missing_features(FeatureSet needed)
{
    /* Under a hypervisor CPUID can take longer than a small model, so it is asked only once. */
    static _Atomic FeatureSet known;
    FeatureSet present = atomic_load_explicit(&known, memory_order_relaxed);
    if (needed & ~present) {
        present = detect_features();
        atomic_store_explicit(&known, present, memory_order_relaxed);
    }
    return needed & ~present;
}
#else
#include "runtime/system/system.h"

FeatureSet cpu_missing_features(FeatureSet needed)
{
    FeatureSet present = system_has_dot_product() ? 1U << FEATURE_DOTPROD : 0;
    return needed & ~present;
}
#endif
