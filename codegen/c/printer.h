/* What the files of the C printer share. */
#pragma once

#include "codegen/c/source.h"
#include "support/table.h"

typedef struct KernelUse {
    const LaunchRecord *first;
    int calls;
    const char *name; /* In C */
} KernelUse;

/* One file of C. */
typedef struct Unit {
    Arena *arena;
    const Source *source;
    const Program *program;
    Header header;
    Table kernels; /* Function -> KernelUse */
    const char **weight_names;

    /* What the code has used so far, and so must come before it. */
    unsigned vector_types[TYPE_COUNT]; /* The distinct lane counts, as a bit set */
    bool uses_floats, uses_doubles, uses_intrinsics;
    Table arguments; /* The names of the arguments that PREFIX_run has used */
    Table helper_names;
    Text helpers;
} Unit;

/* One function of C. */
typedef struct Printer {
    Unit *unit;
    Text *text;
    int indent;
    const Function *function;
    const char **buffer_names, **variable_names; /* By id */
    bool *is_read;                               /* By variable id */
    bool yields;                                 /* A kernel lets the caller cancel each task */
    bool rounds_products;                        /* What has been printed uses ONNXCC_ROUNDED */
} Printer;

/* helpers.c: types and small functions, which are defined when first used. */

/* Of a value, or of the elements of a buffer. */
const char *c_type(Unit *unit, KType type);
const char *c_scalar_type(Unit *unit, Type type);
/* The name of the function or macro that does `operation` on `type`: "min_f32x8". */
const char *c_helper(Unit *unit, const char *operation, KType type);
/* Whether the type is a vector that one register of the target holds, with 128 bits or more. */
bool c_fills_a_register(const Unit *unit, KType type);
void c_print_vector_types(Text *text, const Unit *unit);

/* helium.c: the vectors of FAMILY_HELIUM. */

/* Whether x takes or gives such a vector. */
bool helium_prints(const Unit *unit, Expr x);
const char *helium_type(Unit *unit, Type element);
const char *helium_expression_string(Printer *printer, Expr x);
const char *helium_store_string(Printer *printer, Access access, Expr value);
void helium_print_types(Text *text, const Unit *unit);

/* arithmetic.c: what goes before and after the code, once that has been printed. */

void c_begin_arithmetic(Text *text, const Unit *unit);
void c_end_arithmetic(Text *text, const Unit *unit);

/* names.c */

void c_choose_names(Printer *printer);
const char *c_variable_name(const Printer *printer, const Variable *variable);
const char *c_buffer_name(const Printer *printer, const Buffer *buffer);

/* expression.c */

/* The shortest text that reads back as this finite value. */
const char *c_float_literal(Arena *arena, Type type, double value);
const char *c_integer_literal(Arena *arena, Type type, int64_t value);
const char *c_expression_string(Printer *printer, Expr x);
/* The same, in parentheses unless it binds as tightly as a product. */
const char *c_term_string(Printer *printer, Expr x);
/* x's own operation, on these operands in place of its own. */
const char *c_operation_string(Printer *printer, Expr x, const char *const *operands);
const char *c_address_string(Printer *printer, Access access);
const char *c_store_string(Printer *printer, Access access, Expr value);
const char *c_prefetch_string(Printer *printer, Access access);

/* function.c */

/* Indents a line, and breaks it at spaces if it is long. */
void c_print_line(Printer *printer, const char *format, ...) PRINTF_LIKE(2, 3);
void c_print_kernels(Unit *unit, Text *text);
/* Prints a segment's statements inside PREFIX_run. */
void c_print_segment(Printer *printer, const Function *segment);
/* "a, b, c" */
const char *c_join(Arena *arena, Strings strings);

/* run.c */

/* A pointer to `element` for where a binding lies. */
const char *c_binding_string(Printer *printer, Binding binding, Type element);
const char *c_scratch_string(Unit *unit, Type element);
/* A pointer to `element`, which is a type of C. */
const char *c_in_workspace(Unit *unit, int64_t offset, const char *element);
/* A loop over `i` that sets each element of a member of `state`. */
void c_print_state_fill(Printer *printer, State state, const char *element);
void c_print_run(Unit *unit, Text *text);

/* data.c */

/* Defines a constant array, and returns the expression for its elements. */
const char *c_print_array(Unit *unit, Text *text, const char *name, Type type, const void *elements,
                          int64_t byte_count);
void c_print_weights(Unit *unit, Text *text);

/* ports.c */

/* Defines the array of an input's default, and returns the expression for its elements. */
const char *c_print_default(Unit *unit, Text *text, const Parameter *input);
/* Defines PREFIX_strings. */
void c_print_strings(Unit *unit, Text *text);

/* selftest.c */

/* The self-test keeps the outputs and the states in the workspace, after what a run needs. */
int64_t c_selftest_workspace_bytes(const Header *header);
const char *c_selftest_parameters(const Header *header, Arena *arena);
void c_print_selftest(Unit *unit, Text *text);
