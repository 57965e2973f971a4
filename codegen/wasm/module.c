/* A whole module: its functions, memory and constants, optimized by binaryen. */
#include "codegen/wasm/printer.h"
#include "support/integers.h"

#include <stdlib.h>

enum { PAGE_BYTES = 64 * KIB };

Target wasm_target(void)
{
    Target target = {
        .index_type = TYPE_I32,
        .lanes = VECTOR_BYTES / LANE_BYTES,
        /* V8 on x86 spills with any tile beyond 3 rows by 3 vectors, and unrolls by itself. */
        .registers = 14,
        .unroll = 1,
        .dot_types = 1U << TYPE_I16,
        .has_fma = true,
        .lacks_f64_fma = true,
        .may_split_fma = true,
        .has_sqrt = true,
        .has_rounding = true,
        .costs = typical_costs,
        .l1_bytes = 32 * KIB,
        .l2_bytes = 512 * KIB,
        .alignment = MEMORY_ALIGNMENT,
        .has_threads = true,
        .has_flat_memory = true,
        .derives_at_load = true,
    };
    for (int type = 0; type < TYPE_COUNT; type++)
        if (type_bytes((Type)type) <= LANE_BYTES)
            target.vector_types |= 1U << type;
    return target;
}

typedef struct Constant {
    uint32_t bits;
    int address;
} Constant;

static bool same_constant(const void *item, const void *other)
{
    return ((const Constant *)item)->bits == ((const Constant *)other)->bits;
}

int wasm_constant_address(WasmModule *module, uint32_t bits)
{
    Constant constant = {bits, module->constants_address + (int)module->constants.length};
    uint64_t hash = hash_integer(0, bits);
    const Constant *known = set_find(&module->constant_addresses, hash, &constant, same_constant);
    if (known)
        return known->address;
    set_add(&module->constant_addresses, hash, ARENA_COPY(module->arena, Constant, &constant, 1));
    text_append(&module->constants, (const char *)&bits, sizeof bits);
    return constant.address;
}

static int argument_bytes(const Program *program)
{
    int64_t most = 0;
    for (int i = 0; i < program->kernels.count; i++) {
        const Function *kernel = program->kernels.items[i];
        most = larger(most, kernel->buffers.count + kernel->parameters.count);
    }
    /* The constants stay off the cache lines that each launch writes. */
    const int line = 128;
    return (int)round_up(most * (int64_t)sizeof(int32_t) + 1, line);
}

static int reserved_pages(const WasmModule *module)
{
    int bytes = module->constants_address + (int)module->constants.length;
    return (int)ceil_div(larger(bytes, FLAT_MEMORY_START), PAGE_BYTES);
}

static void export_function(const WasmModule *module, const Function *function, const char *kind,
                            int number)
{
    BinaryenAddFunctionExport(module->binaryen, function->name,
                              arena_format(module->arena, "%s%d", kind, number));
}

static void import_function(const WasmModule *module, const char *name, int parameter_count,
                            BinaryenType result)
{
    BinaryenType parameters[] = {BinaryenTypeInt32(), BinaryenTypeInt32(), BinaryenTypeInt32()};
    BinaryenAddFunctionImport(module->binaryen, name, "env", name,
                              BinaryenTypeCreate(parameters, parameter_count), result);
}

static void print_functions(WasmModule *module)
{
    const Program *program = module->program;
    if (program->target.device) {
        import_function(module, "dispatch", 3, BinaryenTypeNone());
        import_function(module, "fetch", 3, BinaryenTypeInt64());
    } else {
        import_function(module, "launch", 3, BinaryenTypeInt32());
    }
    for (int i = 0; i < program->kernels.count && !program->target.device; i++) {
        const Function *kernel = program->kernels.items[i];
        wasm_print_kernel(module, kernel);
        export_function(module, kernel, "kernel", i);
    }
    for (int i = 0; i < program->segments.count; i++) {
        wasm_print_segment(module, program->segments.items[i]);
        export_function(module, program->segments.items[i], "segment", i);
    }
    if (program->setup) {
        wasm_print_segment(module, program->setup);
        export_function(module, program->setup, "setup", 0);
    }
}

/* Kernel IR arrives with hoisting and CSE done, so what is left is to make it small. Nothing is
 * inlined: a browser swaps in optimized code only between calls, so each call must stay short. */
static void optimize(BinaryenModuleRef binaryen)
{
    const char *passes[] = {
        "dce",
        "simplify-locals-nostructure",
        "optimize-instructions",
        "precompute",
        "vacuum",
        "reorder-locals",
        "coalesce-locals",
        "reorder-locals",
        "merge-blocks",
        "vacuum",
    };
    /* These passes are quadratic in the locals, of which a segment can have thousands. Such a
     * function is left as it is, unless it has more locals than engines allow. */
    enum { FEW_LOCALS = 1000, MOST_LOCALS = 50000 };
    for (BinaryenIndex i = 0; i < BinaryenGetNumFunctions(binaryen); i++) {
        BinaryenFunctionRef function = BinaryenGetFunctionByIndex(binaryen, i);
        BinaryenIndex locals = BinaryenFunctionGetNumLocals(function);
        if (BinaryenFunctionGetBody(function) && (locals <= FEW_LOCALS || locals > MOST_LOCALS))
            BinaryenFunctionRunPasses(function, binaryen, passes, COUNT_OF(passes));
    }
}

static WasmModule build_module(const Program *program, Arena *arena)
{
    WasmModule module = {arena,
                         program,
                         BinaryenModuleCreate(),
                         .constants_address = argument_bytes(program),
                         .constants = {arena},
                         .constant_addresses = {arena}};
    BinaryenModuleSetFeatures(module.binaryen, BinaryenFeatureSIMD128() | BinaryenFeatureAtomics() |
                                                   BinaryenFeatureNontrappingFPToInt() |
                                                   BinaryenFeatureSignExt());
    print_functions(&module);
    wasm_import_memory(module.binaryen, reserved_pages(&module), FLAT_MEMORY_END / PAGE_BYTES,
                       module.constants_address, &module.constants);
    if (!BinaryenModuleValidate(module.binaryen))
        BUG("binaryen rejects the module");
    optimize(module.binaryen);
    return module;
}

Text wasm_write(const WasmModule *module)
{
    Text binary = {module->arena};
    BinaryenModuleAllocateAndWriteResult written =
        BinaryenModuleAllocateAndWrite(module->binaryen, NULL);
    text_append(&binary, written.binary, written.binaryBytes);
    free(written.binary);
    return binary;
}

WasmCode wasm_compile(const Program *program, Arena *arena)
{
    WasmModule module = build_module(program, arena);
    WasmCode code = {wasm_write(&module), (int64_t)reserved_pages(&module) * PAGE_BYTES,
                     module.uses_threads};
    code.multiply_adds = wasm_find_multiply_adds(&module, &code.binary);
    BinaryenModuleDispose(module.binaryen);
    return code;
}

void wasm_dump(Text *text, const Program *program, Arena *arena)
{
    WasmModule module = build_module(program, arena);
    BinaryenSetColorsEnabled(false);
    char *written = BinaryenModuleAllocateAndWriteText(module.binaryen);
    text_put(text, written);
    free(written);
    BinaryenModuleDispose(module.binaryen);
}
