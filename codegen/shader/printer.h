/* What the files of the shader printer share. */
#pragma once

#include "codegen/shader/shader.h"
#include "support/table.h"

/* All that differs between the languages. In a pattern, $1, $2 and $3 stand for its arguments. */
typedef struct ShaderDialect {
    ShaderLanguage language;

    const char *preamble;
    const char *float_controls; /* For an exact kernel: $1 is the bits of a float */
    /* Arguments: binding, name, type of an item */
    const char *read_buffer, *written_buffer, *atomic_buffer;
    /* Count, name, type of an item */
    const char *shared_buffer, *atomic_shared_buffer;
    const char *parameter_block; /* Members */
    const char *member;          /* Type, name */
    const char *entry;           /* Threads, the parameter for the first group */

    const char *function;              /* Type of the result, name, parameters */
    const char *parameter, *let, *var; /* Type, name */
    const char *atomic_update;         /* Function, word, operand */
    const char *atomic_load;           /* Word */
    const char *atomic_store;          /* Word, value */
    const char *bitcast;               /* Type, operand; NULL if each pair of types has a name */

    bool has_precise;
    bool has_vector_logic; /* Its operators compare vectors by lane, and combine vectors of bools */
    bool has_signed_remainder;
} ShaderDialect;

typedef struct Shader {
    Arena *arena;
    const ShaderDialect *dialect;
    const Function *kernel;
    Text helpers, body;
    Table helper_names;
    int indent;
    int temporaries;
} Shader;

/* How tightly a phrase binds. WGSL does not rank the LOOSE operators, so those never mix. */
typedef enum Precedence { LOOSE, SUM, PRODUCT, PREFIX, PRIMARY } Precedence;

typedef struct Phrase {
    const char *text;
    Precedence precedence;
} Phrase;

/* dialect.c */

const ShaderDialect *shader_dialect(ShaderLanguage language);
/* The printer's vocabulary is GLSL's. This gives the dialect's word for one of them. */
const char *shader_word(const Shader *shader, const char *glsl);
/* A 64-bit integer is a vector of two u32, the low half first. */
const char *shader_type(const Shader *shader, KType type);
const char *shader_fill(const Shader *shader, const char *pattern, const char *const *arguments);
#define SHADER_FILL(shader, pattern, ...) \
    shader_fill(shader, (shader)->dialect->pattern, (const char *[]){__VA_ARGS__})

/* helpers.c */

/* The function that does `operation` on `type`, such as "min_f32x4", defined when first used. */
const char *shader_helper(Shader *shader, const char *operation, KType type);

/* phrase.c */

Phrase phrase_format(const Shader *shader, const char *format, ...) PRINTF_LIKE(2, 3);
const char *phrase_bound(const Shader *shader, Phrase phrase, Precedence least);
Phrase phrase_prefix(const Shader *shader, const char *symbol, Phrase operand);
Phrase phrase_infix(const Shader *shader, Phrase left, const char *symbol, Phrase right,
                    Precedence precedence);
Phrase phrase_call(const Shader *shader, const char *function, const Phrase *arguments, int count);
Phrase phrase_helper(Shader *shader, const char *operation, KType type, const Phrase *arguments,
                     int count);
/* A vector from its lanes, or a scalar from itself. */
Phrase phrase_vector(const Shader *shader, KType type, const Phrase *lanes);
Phrase phrase_lane(const Shader *shader, Phrase value, int lanes, int lane);
/* The sign bit of the workgroup's index, which no compiler can fold. */
Phrase phrase_hidden_zero(const Shader *shader, KType type);
Phrase phrase_constant(Shader *shader, KType type, Scalar value);

/* expression.c. These may first print declarations that the phrase needs. */

Phrase shader_variable(const Shader *shader, const Variable *variable);
/* For an x that is assigned to no variable: if it must be `precise`, this declares one. */
Phrase shader_precise_expression(Shader *shader, Expr x);
/* A variable or a constant that holds x, and so may be repeated. */
Phrase shader_named(Shader *shader, Expr x);
void shader_declare(Shader *shader, const Variable *variable, Expr value);

/* access.c */

void shader_print_buffers(const Shader *shader, Text *text);
Phrase shader_load(Shader *shader, Expr load);
void shader_print_store(Shader *shader, Access access, Expr value);
void shader_print_failure(Shader *shader, int64_t status);

/* kernel.c */

void shader_line(Shader *shader, const char *format, ...) PRINTF_LIKE(2, 3);
