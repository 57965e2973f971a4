#include "codegen/c/dialect.h"

#include "support/integers.h"
#include "support/suggest.h"

#include <string.h>

/* Whether C for this CPU differs from C for any other. */
static bool has_own_dialect(const Cpu *cpu)
{
    return cpu_has_vectors(cpu) || cpu->float_registers;
}

const Cpu *dialect_choose_cpu(const char *name, Diagnostic *diagnostic)
{
    const Cpu *found = name ? cpu_named(name) : cpu_table;
    if (found && has_own_dialect(found))
        return found;
    Suggestion suggestion = {.arena = diagnostic->arena, .typed = name};
    suggestion_offer(&suggestion, "native");
    for (const Cpu *cpu = cpu_table; cpu->name; cpu++)
        if (has_own_dialect(cpu))
            suggestion_offer(&suggestion, cpu->name);
    fail(diagnostic, STATUS_USAGE, "unknown CPU '%s'%s", name, suggestion_hint(&suggestion));
    return NULL;
}

static Dialect scalar_dialect(const Cpu *cpu)
{
    Target target = {
        .index_type = TYPE_I32,
        .lanes = 1,
        .registers = cpu->float_registers,
        .dot_types = cpu->has_dsp ? 1U << TYPE_I16 : 0,
        .integer_registers = cpu->integer_registers,
        .lacks_fpu = cpu->lacks_fpu,
        .has_fma = cpu->has_fma,
        .has_nearest = cpu->has_fma,
        .lacks_f64_fma = true,
        .unroll = 1,
        .costs = typical_costs,
        .l1_bytes = 32 * KIB,
        .l2_bytes = 256 * KIB,
        .alignment = 8,
        .favours_size = true,
    };
    return (Dialect){cpu->name, FAMILY_PORTABLE, .target = target};
}

/* Its scalars are those of any Cortex-M with an FPU. */
static Dialect helium_dialect(const Cpu *cpu)
{
    Dialect dialect = scalar_dialect(cpu);
    Target *target = &dialect.target;
    dialect.family = FAMILY_HELIUM;
    target->lanes = 4;
    target->scalar_registers = target->registers;
    target->registers = 7; /* Of eight, with all of which gcc spills */
    target->vector_types =
        ((1U << TYPE_COUNT) - 1) & ~(1U << TYPE_I64 | 1U << TYPE_U64 | 1U << TYPE_F64);
    target->dot_types = DOTS_ACROSS;
    target->has_scalar_operands = target->flushes_vectors = true;
    target->unroll = 4;
    target->costs.madd_latency = 2;
    return dialect;
}

/* Only the listed features of the native target carry over; C has no f16 loads, for example. */
static Dialect vector_dialect(const Cpu *cpu)
{
    Target native = cpu_target(cpu);
    Target target = {
        .index_type = native.index_type,
        .lanes = native.lanes,
        .registers = native.registers,
        .vector_types = native.vector_types,
        /* C compilers disagree on how one function may ask for NEON's dot products. */
        .dot_types = native.dot_types & ~(1U << TYPE_I8),
        .splits_pairs = native.splits_pairs,
        .has_fma = native.has_fma,
        .has_sqrt = native.has_sqrt,
        .has_rounding = native.has_rounding,
        .has_prefetch = native.has_prefetch,
        .unroll = native.unroll,
        .costs = native.costs,
        .l1_bytes = native.l1_bytes,
        .l2_bytes = native.l2_bytes,
        .alignment = native.alignment,
    };
    target.costs.prefetch_steps = 0;
    return (Dialect){cpu->name, cpu->x86_level ? FAMILY_X86 : FAMILY_NEON, cpu->x86_level, target};
}

Dialect dialect_of(const Cpu *cpu)
{
    if (cpu_has_vectors(cpu))
        return vector_dialect(cpu);
    if (cpu->has_helium)
        return helium_dialect(cpu);
    return scalar_dialect(has_own_dialect(cpu) ? cpu : cpu_table);
}

const char *dialect_cpu_string(const Dialect *dialect)
{
    return strcmp(dialect->cpu, cpu_table->name) == 0 ? "any CPU" : dialect->cpu;
}
