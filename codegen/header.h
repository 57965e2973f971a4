/* The C header that comes with a compiled model, and the facts on which its code must agree. */
#pragma once

#include "ir/kernel/program.h"
#include "runtime/onnxcc.h"

/* header_facts.c */

bool header_is_bounded(Range range);
/* Whether PREFIX_run exists: the model is for a CPU, needs no session for its states, and every
 * size has a bound. */
bool header_has_run(const Program *program);
/* If PREFIX_run does not exist: the reason and the way out, as the end of a sentence. */
const char *header_missing_bound(Arena *arena, const Program *program);
/* Whether some input has a default, so that there is a PREFIX_run_with too. */
bool header_has_overrides(const Program *program);
/* The function that is compiled: PREFIX_run, then _indexed if it has strings, and then _with. */
const char *header_run_name(const Program *program, const char *prefix, bool takes_overrides,
                            Arena *arena);
/* What PREFIX_run needs for the workspace, the scratch and its strings; -1 if there is no bound. */
int64_t header_workspace_bytes(const Program *program);

enum onnxcc_status header_error_code(ErrorKind kind);
enum onnxcc_type header_type_code(Type type);
/* The C type of a tensor's elements. */
const char *header_c_type(Type type);
const char *header_type_name(Type type); /* "float32", as in every language's interface */

/* header.c */

/* An input or an output. */
typedef struct Parameter {
    const ProgramTensor *tensor;
    bool is_input;
    const char *identifier;      /* "input_image" */
    bool is_state;               /* PREFIX_state stands for it */
    bool has_default;            /* PREFIX_overrides does */
    const char *rank_identifier; /* "output_scores_rank"; NULL unless the rank depends on the run */
} Parameter;

/* The model's workspace, or its part in one bank. */
typedef struct Workspace {
    const char *identifier; /* "workspace", or "workspace_dtcm" */
    const char *macro;      /* "MODEL_WORKSPACE_DTCM", with which the names of its macros begin */
    int64_t bytes;
} Workspace;

/* What a header says. Generated C amends it, and must agree with it. */
typedef struct Header {
    Text *text; /* Only while it is printed */
    const Program *program;
    const char *prefix, *macro_prefix;
    LIST(Parameter) parameters; /* The inputs, then the outputs */
    /* The first also has the scratch, and all else that is no tensor. */
    LIST(Workspace) workspaces;
    bool is_source; /* It belongs to generated C, not to a library */
    bool is_for_dll;
    bool takes_weights;        /* PREFIX_run has them as a parameter */
    const char *appendix;      /* Further declarations */
    Strings further_functions; /* The prototypes of all but PREFIX_run */
} Header;

/* `prefix` is a C identifier. */
Header header_describe(const Program *program, const char *prefix, Arena *arena);
/* With `has_sessions`, the header holds all of runtime/onnxcc.h too. */
void header_print(Text *text, Header header, bool has_sessions);

typedef struct RunArgument {
    const char *type, *name;    /* "const float *", "input_image" */
    const Parameter *parameter; /* NULL unless it is a tensor */
} RunArgument;

typedef LIST(RunArgument) RunArguments;

/* Those of the function that header_run_name names. */
RunArguments header_run_arguments(const Header *header, bool takes_overrides, Arena *arena);
/* Prints that function's prototype, up to its closing parenthesis. */
void header_print_prototype(Text *text, const Header *header, bool takes_overrides);
/* From the start of a line. The parts follow `start` with spaces between them, or below it. */
void header_print_wrapped(Text *text, const char *start, Strings parts);

/* The words of a name in lower case, each after an underscore. */
const char *header_words(Arena *arena, const char *name);
/* Nothing in the result can end a comment, open one, join two lines or form a trigraph. */
const char *header_escape_comment(Arena *arena, const char *string);

/* header_strings.c */

/* The arrays of an onnxcc_string_table (runtime/lookup.h). */
typedef struct PackedStrings {
    const char *bytes;
    const int32_t *offsets, *slots;
    int count, slot_count;
} PackedStrings;

PackedStrings header_pack_strings(const StringTable *table, Arena *arena);
/* The most strings that the inputs hold in all; -1 if there is no bound that a lookup can meet. */
int64_t header_input_strings(const Program *program);
/* The end of the workspace, in which PREFIX_run looks up the strings of its inputs. */
int64_t header_lookup_bytes(const Program *program);
/* As the initializer of an array, for a macro. */
void header_print_labels(Text *text, const Header *header, const Labels *labels);
/* PREFIX_strings, and the functions that take strings in place of their indices. */
void header_print_strings(Text *text, const Header *header);

/* header_check.c */

/* The name of the byte that a library defines to say that this header fits it. */
const char *header_symbol(const Header *header, Arena *arena);
/* The part of the header that makes each call need that byte. */
void header_print_check(Text *text, const Header *header);
/* What generated C has after it includes the header: the byte, and the plain names back. */
void header_print_source_check(Text *text, const Header *header);
