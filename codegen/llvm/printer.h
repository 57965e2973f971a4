/* What the files of the LLVM printer share. */
#pragma once

#include "codegen/llvm/machine.h"
#include "codegen/spirv/spirv.h"
#include "support/table.h"

#include <llvm-c/Core.h>

/* Each is a null pointer unless the model's hosts need it. */
typedef struct PrintedStrings {
    LLVMValueRef table, bytes, offsets; /* An onnxcc_string_table, and two of its arrays */
    int count;
} PrintedStrings;

/* What is printed for one Variant. Those of a library share the LLVM module. */
typedef struct Module {
    Arena *arena;
    const Program *program;
    const Machine *machine;
    const char *prefix;
    const char *scope; /* The same for local symbols, with the CPU if there are several */

    LLVMContextRef context;
    LLVMModuleRef llvm;
    LLVMBuilderRef builder;
    LLVMTypeRef pointer, i32, i64, index;

    const char *weights_file; /* See library_write_weights */
    LLVMValueRef weights;
    PrintedStrings strings;
    LLVMValueRef metadata; /* Only with sessions */
    Table kernels;         /* From a Function to its LLVM function */
    Table task_ranges;     /* From a Function to the wrapper through which the pool calls it */
    LLVMValueRef *segments;
    bool uses_threads;
    LLVMValueRef profile; /* The array of launch times, or NULL */
    SpirvModule *shaders; /* With a device: one for each kernel */
} Module;

/* The parameters of a segment, as runtime/plan.h has them. */
typedef enum SegmentParameter {
    SEGMENT_FRAME,
    SEGMENT_TENSORS,
    SEGMENT_WEIGHTS,
    SEGMENT_WORKSPACE,
    SEGMENT_SCRATCH,
    SEGMENT_POOL,
    SEGMENT_WATCH,
    SEGMENT_PARAMETER_COUNT
} SegmentParameter;

/* The function that is being printed. */
typedef struct Printer {
    Module *module;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LLVMValueRef *buffers;   /* By id */
    LLVMValueRef *variables; /* By id: the address of one that is_in_memory, or else its value */
    Expr *definitions;       /* By id: the value of one that is set once */
    LLVMValueRef closure;    /* In a segment: where a launch leaves its arguments for the runtime */
    bool is_segment;
} Printer;

/* A segment's variables stay in memory: as SSA values, its thousands of sizes would each cost LLVM
 * a walk over all its blocks. */
static inline bool is_in_memory(const Printer *printer, const Variable *variable)
{
    return variable->kind == VARIABLE_MUTABLE ||
           (printer->is_segment && variable->kind == VARIABLE_LET);
}

/* module.c: short wrappers of LLVM's C API. */

LLVMTypeRef element_type(const Module *module, Type type);
LLVMTypeRef value_type(const Module *module, KType type);
LLVMValueRef constant_i32(const Module *module, int64_t value);
LLVMValueRef constant_index(const Module *module, int64_t value);
/* Private read-only data. */
LLVMValueRef constant_global(const Module *module, LLVMValueRef value);
/* These two give pointers to such data; an empty array is NULL. */
LLVMValueRef constant_array(const Module *module, LLVMValueRef *items, int count);
LLVMValueRef constant_string(const Module *module, const char *string);
/* A constant of one of the runtime's structs. `size` is its sizeof, the same here as on the
 * target. */
LLVMValueRef constant_struct(const Module *module, size_t size, LLVMValueRef *fields, int count);
/* Declares a function that the runtime's assembly defines. */
LLVMValueRef runtime_function(const Module *module, const char *name, LLVMTypeRef type);

/* Asks for landing pads, and for the ELF note that tells linkers and loaders of them. */
void protect_module(const Module *module);
/* Makes an exported function for the baseline CPU, and moves the builder to its start. */
LLVMValueRef begin_exported(Module *module, const char *name, LLVMTypeRef type);
/* The same for one that stays inside the library, and uses all that the CPU has. */
LLVMValueRef begin_internal(Module *module, const char *name, LLVMTypeRef type);
void add_attribute(const Module *module, LLVMValueRef function, int index, const char *name);
LLVMBasicBlockRef add_block(const Module *module, const char *name);
/* Stack memory that lasts for the whole call of the current function. */
LLVMValueRef emit_local(const Module *module, LLVMTypeRef type, const char *name);
LLVMValueRef emit_element_address(const Module *module, LLVMTypeRef element, LLVMValueRef base,
                                  LLVMValueRef index);
LLVMValueRef emit_call(const Module *module, LLVMValueRef function, LLVMValueRef *arguments);
/* `overloads` are the types that tell the intrinsic's variants apart. */
LLVMValueRef emit_intrinsic(const Module *module, const char *name, LLVMTypeRef *overloads,
                            int overload_count, LLVMValueRef *arguments);
LLVMValueRef emit_splat(const Module *module, LLVMValueRef scalar, int lanes);
/* `second` may be NULL. */
LLVMValueRef emit_shuffle(const Module *module, LLVMValueRef first, LLVMValueRef second,
                          const uint8_t *picks, int lanes);
void emit_return_if(const Module *module, LLVMValueRef condition, LLVMValueRef result);

/* expression.c */
LLVMValueRef print_expression(Printer *printer, Expr expression);

/* dot.c */
LLVMValueRef emit_dot(const Module *module, Expr dot, LLVMValueRef *operands);
LLVMValueRef emit_spread_bytes(const Module *module, Expr spread, LLVMValueRef words);

/* access.c */
LLVMValueRef print_load(Printer *printer, Access access, KType type);
void print_store(Printer *printer, Access access, Expr value);
void print_prefetch(Printer *printer, Access access);

/* launch.c */
void print_launch(Printer *printer, const Launch *launch);
LLVMValueRef print_fetch(Printer *printer, Binding source);

/* gpu.c: the same with a device, and its GpuPlan. */
void print_gpu_launch(Printer *printer, const Launch *launch);
LLVMValueRef print_gpu_fetch(Printer *printer, Binding source);
LLVMValueRef print_gpu_plan(const Module *module);

/* function.c. A kernel takes its buffers, its parameters, and the range of tasks. */
int kernel_argument_count(const Function *kernel);
void print_kernel(Module *module, const Function *kernel);
LLVMValueRef print_segment(Module *module, const Function *segment);

/* boundary.c. The first two give null pointers for NULL and for no strings. */
LLVMValueRef constant_bytes(const Module *module, const void *bytes, int64_t count);
LLVMValueRef constant_strings(const Module *module, Strings strings);
PrintedStrings print_strings(const Module *module);
LLVMValueRef print_metadata(const Module *module);

/* entry.c: PREFIX_run, and the functions that go with it. */
void print_entry(Module *modules, int count);
/* Emits a test that the CPU can run the module's code. Returns the block for when it cannot. */
LLVMBasicBlockRef emit_cpu_check(const Module *module);
/* descriptor.c: PREFIX_describe, which a shared library also has under a name common to all. */
void print_descriptor(Module *modules, int count, bool is_shared);
