/* How a machine describes itself to the schedules and to the builders of kernel IR. */
#pragma once

#include "ir/type.h"
#include "runtime/abi.h"
#include "support/arena.h"

/* The constants of the cost models for a class of cores. A "cycle" is the issue time of one vector
 * multiply-add, which on most cores is half a clock cycle. */
typedef struct Costs {
    int madd_latency;           /* In cycles; that many accumulators keep the core busy. */
    int l2_bytes_per_cycle;     /* Streaming bandwidth from the L2 cache */
    int memory_bytes_per_cycle; /* Streaming bandwidth from beyond the L2 cache */
    int last_cache_in_l2s;      /* A core's share of the last cache, as a multiple of l2_bytes */
    int min_parallel_cycles;    /* A shorter launch is over before a second thread could join. */
    /* How many steps ahead a GEMM prefetches its own panel; 0 if the hardware does well enough. */
    int prefetch_steps;
} Costs;

/* For a core of which nothing more is known. */
extern const Costs typical_costs;

/* A part of a microcontroller's RAM, as --ram names it. */
typedef struct Bank {
    const char *name;
    int64_t bytes;
} Bank;
typedef LIST(Bank) Banks;

/* What the memory plan is to aim for. With all zeros it takes the fastest way. */
typedef struct MemoryGoal {
    /* The most that the tensors should take at once. If that cannot be had, the least that can. */
    int64_t tensor_bytes;
    Banks banks;            /* Fastest first. The last takes what fits in no other. */
    int64_t reserved_bytes; /* Of the first bank, for what is no tensor */
    bool reuses_inputs;     /* --reuse-input */
    bool is_draft;          /* Only the sizes are wanted, so no weights are computed. */
} MemoryGoal;

/* In Target.dot_types: it has K_DOT_ACROSS. */
enum { DOTS_ACROSS = 1 << TYPE_COUNT };

typedef struct Target {
    Type index_type; /* i64 or i32 */

    int lanes;             /* The f32 lanes of a vector register; 1 without vectors */
    int registers;         /* The number of such registers */
    unsigned vector_types; /* Bit 1 << type: tensors of that type may be handled in vectors */
    unsigned dot_types;    /* Bit 1 << type: it has the K_DOT of that type */
    bool splits_pairs;     /* K_DOT_I16 needs two registers per operand, one for each half */
    int integer_registers; /* Without vectors: an inner loop's integer registers, if fewer */
    int scalar_registers;  /* If not 0: for floats that are in no vector, in place of `registers` */
    bool has_scalar_operands; /* A vector instruction takes a scalar as it is, with no splat */
    bool flushes_vectors;     /* Vectors add, multiply and compare subnormals as zeros */
    bool lacks_fpu;           /* Each operation on floats is a call */
    bool has_fma;             /* Of f32 and f64 */
    bool lacks_f64_fma;       /* With has_fma: only f32 has it */
    bool may_split_fma;       /* With has_fma: K_FMA may still round twice */
    bool has_sqrt;
    bool has_nearest;
    bool has_rounding;
    bool has_prefetch;
    bool has_permute;
    bool has_f16_loads; /* A buffer may hold f16, which a load widens to f32 */
    int unroll;         /* The unroll factor of a GEMM's loop over K */

    Costs costs;
    int64_t l1_bytes, l2_bytes; /* Of one core's data caches */
    int alignment;              /* Of weights, and of tensors and scratch in the workspace */
    bool has_threads;
    bool has_flat_memory; /* Accesses take byte addresses and are never partial; see Access */
    bool favours_size;    /* Weights and workspace stay small, at a cost in speed */
    MemoryGoal memory;
    bool derives_at_load; /* Program.setup computes the weights that would outgrow the model's */
    bool halves_weights;  /* --weights f16 */
    bool skips_winograd;  /* --no-winograd */
    bool is_exact; /* No choice may change a rounding: no FMA, and Winograd only in integers */

    /*
     * A GPU runs a kernel as workgroups, binds each buffer whole, and has no partial accesses. Its
     * K_DIV and K_SQRT of floats are a few ULP off.
     */
    bool is_gpu;
    bool reorders_floats;        /* Its compiler always reassociates */
    const struct Target *device; /* The GPU that runs this machine's kernels, or NULL */
} Target;

/* The GPU behind Vulkan, and the one behind WebGPU. */
extern const Target vulkan_target, webgpu_target;

/* Sets is_exact, and gives up what cannot keep the bits. */
void target_make_exact(Target *target);

/* How many registers hold values of so many lanes. */
int target_registers(const Target *target, int lanes);
