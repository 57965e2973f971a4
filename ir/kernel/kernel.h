/* Kernel IR: the common ground of LLVM, C, WebAssembly, GLSL and WGSL. Structured statements over
 * pure expressions, with no pointers. This folder takes the schedules' calls of the builders, and
 * gives finished Functions, which a Program collects for the printers. Read this header first, then
 * build.h for the builders, and program.h. */
#pragma once

#include "ir/type.h"
#include "support/text.h"

enum { MAX_LANES = 16 };
enum { FLAT_MEMORY_START = 1 << 16, FLAT_MEMORY_END = INT32_MAX - FLAT_MEMORY_START + 1 };

/*
 * What a variable or an expression holds: 1, 2, 4, 8 or 16 lanes of bool, i32, u32, i64, u64, f32
 * or f64. The 8-bit and 16-bit integers exist only in buffers.
 */
typedef struct KType {
    Type element;
    int lanes;
} KType;

/* Operands have the same type and lanes, except where noted. Integers wrap, and floats are IEEE
 * with rounding to nearest: a printer neither fuses nor reorders. "Needs" marks a precondition,
 * which whoever builds the expression must ensure. */
#define KERNEL_OPS(X)                                                                              \
    X(CONSTANT, "constant") /* `constant` in every lane */                                         \
    X(VARIABLE, "variable")                                                                        \
    X(LOAD, "load")   /* `access`; the operands are its index and, if partial, its active count */ \
    X(SPLAT, "splat") /* A scalar in every lane */                                                 \
    X(VECTOR, "vector")   /* One scalar operand for each lane */                                   \
    X(SHUFFLE, "shuffle") /* Lane i is lane picks[i] of the operands (one or two) laid end to end; \
                             the result may have another number of lanes, or be a scalar */        \
    X(PERMUTE, "permute") /* Lane i is lane b[i] % lanes of a. Only if the target has_permute, on  \
                             whole vectors of f32 and of i32 */                                    \
    X(CONVERT, "convert") /* Between numbers. Float to integer truncates, and needs to fit */      \
    X(BITCAST, "bitcast") /* Between numbers of one size */                                        \
    X(TO_HALF, "to_half") /* From f32 to the bits of an f16, as i32. These two only if the */      \
    X(FROM_HALF, "from_half") /* target has_f16_loads. A NaN stays one, with any payload */        \
    X(NEAREST, "nearest") /* From f32 to i32, with ties to even, if the target has_nearest. Past   \
                             2^22, to any number from there to its own */                          \
    X(NEG, "neg")                                                                                  \
    X(ABS, "abs")     /* Floats */                                                                 \
    X(SQRT, "sqrt")   /* Only on a target that has_sqrt */                                         \
    X(FLOOR, "floor") /* These three only on a target that has_rounding */                         \
    X(CEIL, "ceil")                                                                                \
    X(ROUND, "round")                                                                              \
    X(NOT, "not") /* These four on bools and integers */                                           \
    X(AND, "and")                                                                                  \
    X(OR, "or")                                                                                    \
    X(XOR, "xor")                                                                                  \
    X(ADD, "add")                                                                                  \
    X(SUB, "sub")                                                                                  \
    X(MUL, "mul")                                                                                  \
    X(DIV, "div") /* Integers truncate, and need a divisor that neither is 0 nor overflows */      \
    X(REM, "rem") /* Integers, with the same needs */                                              \
    X(FMA, "fma") /* a * b + c, only if the target has_fma; see may_split_fma */                   \
    X(MIN, "min") /* a < b ? a : b, so a NaN gives b */                                            \
    X(MAX, "max") /* a > b ? a : b */                                                              \
    X(SHIFT_LEFT, "shift_left")   /* Needs 0 <= b < bits */                                        \
    X(SHIFT_RIGHT, "shift_right") /* The same; arithmetic if signed */                             \
    X(RESCALE, "rescale")         /* OP_RESCALE, on i32; only on a target that favours_size */     \
    /* The rest of the arithmetic is on i32 that hold narrower integers, the first lowest, and is  \
       only for a target with such dot_types, in all its lanes. A dot is c + the sum of a[i] *     \
       b[i], in which a's parts have the type that it names and b's are signed. Nothing saturates  \
     */                                                                                            \
    X(DOT_I16, "dot_i16")                                                                          \
    X(DOT_I8, "dot_i8")                                                                            \
    X(DOT_U8, "dot_u8")                                                                            \
    /* Here a's bytes are unsigned, and c is two i16, each of which gains the two products in      \
       its half. Needs that neither overflows, as when a's bytes have 4 bits */                    \
    X(DOT_U4, "dot_u4")                                                                            \
    X(DOT_ACROSS, "dot_across") /* The scalar c, plus the products of all the signed bytes */      \
    X(EVEN_BYTES, "even_bytes") /* The signed bytes 0 and 2, as two i16; with DOT_I16 */           \
    X(ODD_BYTES, "odd_bytes")   /* The same of 1 and 3 */                                          \
    X(EQUAL, "equal")           /* These give bools; only NOT_EQUAL is true of a NaN */            \
    X(NOT_EQUAL, "not_equal")                                                                      \
    X(LESS, "less")                                                                                \
    X(LESS_EQUAL, "less_equal")                                                                    \
    X(SELECT, "select") /* a ? b : c, where a is bool with the same lanes. Both may be computed */

typedef enum KernelOp {
#define X(name, text) K_##name,
    KERNEL_OPS(X)
#undef X
} KernelOp;

const char *kernel_op_name(KernelOp op);
/* For those from K_NEG on that take one operand (pass it twice) or two, of this type. */
Scalar kernel_op_apply(KernelOp op, Type type, Scalar x, Scalar y);

typedef enum VariableKind {
    VARIABLE_PARAMETER,
    VARIABLE_COUNTER, /* Of a loop */
    VARIABLE_LET,     /* Set once, where it is declared */
    VARIABLE_MUTABLE,
} VariableKind;

typedef struct Variable {
    VariableKind kind;
    KType type;
    const char *hint; /* An identifier chosen by the compiler; not unique */
    int id;           /* Unique in its function, below its variable_count */
    int depth;        /* How many blocks enclose it; 0 for a parameter */
} Variable;

/* The buffers of one function never overlap, unless both are only read. */
typedef struct Buffer {
    Type element; /* Any integer type, f32 or f64; to read, also f16 if the target has_f16_loads */
    const char *hint;
    int id; /* Its place in its function's list */
    bool is_written;
    bool is_scratch;         /* This thread's scratch: at most one, which a launch does not bind */
    const Variable *address; /* With flat memory: a parameter that tells where it starts */

    /* On a GPU, scratch is shared by the workgroup, and a kernel may have several such buffers. */
    int shared_count; /* The length of such a buffer, in elements */
    /* On a GPU: all accesses are aligned vec4s (quads), except perhaps for loads of one element. So
     * it can be an array of vectors, and no two invocations write to one word. */
    bool has_quads;
} Buffer;

typedef struct ExprNode ExprNode;
typedef const ExprNode *Expr;

/*
 * Lane i is element index + offset + i. Narrow integers widen to i32 when loaded, and wrap when
 * stored. Memory is aligned only for its element. A partial access touches only the first `active`
 * lanes (any number up to all; none if it is 0 or less), and loads zeros into the rest.
 *
 * On a target that has_flat_memory, index + offset is instead the address of lane 0 in bytes, and
 * no access is partial. Buffers there lie from FLAT_MEMORY_START to FLAT_MEMORY_END.
 */
typedef struct Access {
    const Buffer *buffer;
    Expr index; /* A scalar of the target's index type. It is never negative if `offset` is not 0 */
    int64_t offset; /* Never negative */
    Expr active;    /* A scalar of the index type, or NULL for all lanes */
    bool is_words;  /* On a CPU: each lane is an i32 that packs 4 bytes of narrow integers */
    bool is_quad;   /* On a GPU: it has four lanes, and index + offset is a multiple of four */
} Access;

/* The type of what each lane takes up in memory. */
static inline Type access_element(Access access)
{
    return access.is_words ? TYPE_I32 : access.buffer->element;
}

/* Expressions are interned, and are evaluated at the statement that uses them. Builders share them
 * freely; k_finish leaves trees. */
struct ExprNode {
    KernelOp op;
    KType type;
    int operand_count;
    const Expr *operands;
    Scalar constant;
    const Variable *variable;
    Access access;
    uint8_t picks[MAX_LANES];

    int id;         /* Indexes side tables; it must not decide an order */
    int depth;      /* The greatest depth of its variables */
    bool is_stable; /* Reads no memory and no mutable variable, so it may be hoisted */
    bool is_size;   /* Index arithmetic that provably does not overflow */
};

/* The memory that a compiled model works on. */
typedef enum RegionKind {
    REGION_INPUT,
    REGION_OUTPUT,
    REGION_WEIGHTS,
    REGION_WORKSPACE,
    REGION_STREAM, /* See Program.draws */
} RegionKind;

typedef struct Binding {
    RegionKind region;
    int number;  /* Which input or output, or which of the program's weights, arenas or banks */
    Expr offset; /* In bytes, and a multiple of the element's size. In a GPU's launch it is 0 */
} Binding;

typedef struct Function Function;

/*
 * Runs tasks 0 .. tasks - 1 of a kernel, in any order, and returns the kernel's status if not 0.
 * On a GPU a task is a workgroup, and the status is known only once the segment has been submitted.
 */
typedef struct Launch {
    const Function *kernel;
    const Binding *bindings; /* One for each of the kernel's buffers; unused for scratch */
    const Expr *arguments;   /* One for each of its parameters */
    Expr tasks;              /* May be 0 or less. On a GPU, at most GPU_GROUPS */
    /* Rough cycles on one core, or NULL if never worth threading. On a GPU, GPU_WORK_UNITs. */
    Expr work;
    int number;         /* Its row in the program's table of launches */
    bool writes_states; /* So a run may not be cancelled before or during it */
} Launch;

typedef enum StatementKind {
    S_DECLARE,  /* variable = value; visible to the end of the block */
    S_ASSIGN,   /* variable = value */
    S_STORE,    /* access = value */
    S_PREFETCH, /* A hint that access will soon be read. It may lie outside its buffer */
    S_FOR,      /* for (variable = value; variable < limit; variable += step) body */
    S_IF,       /* if (value) body else otherwise */
    S_RETURN,   /* value is an i32 status. Reaching the end of a function returns 0 */
    S_BARRIER,  /* On a GPU: waits for the workgroup, and for its stores to the scratch */
    S_LAUNCH,   /* Only in a segment */
    S_FETCH,    /* Only in a segment: declares variable as the i64 that kernels left at `source` */
} StatementKind;

typedef struct Statement Statement;
typedef LIST(Statement) Block;

struct Statement {
    StatementKind kind;
    const Variable *variable;
    Expr value;
    Access access;
    Expr limit; /* Stable, so it may be computed once or on every trip */
    int64_t step;
    Block *body, *otherwise; /* `otherwise` may be NULL */
    const Launch *launch;
    Binding source;
};

/* A kernel is a function of buffers, dimensions and a range of tasks (points of its parallel grid):
 * begin <= task < end. With threads, a caller may pass ~begin to say that the scratch is as the
 * task before left it.
 *
 * On a GPU a kernel has no such range. It runs once for each `thread` of each `group`, and the
 * groups of a dispatch are numbered from its PARAMETER_FIRST_GROUP.
 *
 * A segment of the entry (program.h) has one buffer, the frame, and neither parameters nor
 * tasks. */
struct Function {
    const char *name; /* An identifier, unique in its program */
    LIST(Buffer *) buffers;
    LIST(const Variable *) parameters; /* Scalars of the index type, like begin and end */
    const Variable *begin, *end;
    const Variable *group, *thread; /* Instead of begin and end, on a GPU */
    int threads;                    /* Per workgroup */
    /* The GPU must round to nearest even, and keep signed zeros, infinities and NaN. */
    bool is_exact;
    Block body;
    int variable_count, expression_count;
};

static inline bool function_is_kernel(const Function *function)
{
    return function->begin || function->group;
}

/* With `anonymous`, leaves out its name, so that equal kernels give equal text. */
void function_print(Text *text, const Function *function, bool anonymous);
/* Aborts on a function that breaks this file's rules. */
void function_verify(const Function *function, Type index_type);
