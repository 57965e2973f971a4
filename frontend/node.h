/*
 * One ONNX node, as its lowering sees it.
 *
 * A lowering reads `in` and the attributes, and sets `out`. Like a builder, a getter that fails
 * records the cause and returns something harmless, and the importer looks once, afterwards. So a
 * lowering checks only what would make it read out of bounds, divide by zero or answer wrongly,
 * and reports that with t_fail. The importer adds the node's name to the message.
 */
#pragma once

#include "frontend/formulas.h"

/* `items` is NULL if the attribute or input is absent, and never for an empty list. */
typedef struct Integers {
    int count;
    const int64_t *items;
} Integers;

typedef struct Reals {
    int count;
    const double *items;
} Reals;

typedef struct Texts {
    int count;
    const char *const *items;
} Texts;

typedef struct Dims {
    int count;
    const Dim *items;
} Dims;

/* For sizes that the model computes as it runs. */
#define ANY_EXTENT ((Range){0, DIM_LIMIT})
#define ANY_OFFSET ((Range){-DIM_LIMIT, DIM_LIMIT})

/* Distinct axes, counted from the front, in the order given. */
typedef struct Axes {
    bool is_given;
    int count;
    int items[MAX_RANK];
    AxisSet set;
} Axes;

/* `in` and `out` have room for at least this many, however few the node has. */
enum { NODE_SLOTS = 20 };

typedef struct NodeSource NodeSource;

typedef struct OnnxNode {
    Graph *g;
    int opset;
    ScalarOp op; /* From the operator's row, where one lowering serves several. */
    int input_count, output_count;
    Value *in;  /* NULL for an absent input, which is never one that the row requires. */
    Value *out; /* Setting one that the model does not use is harmless. */
    const NodeSource *source;
} OnnxNode;

#define ONNX_OP(name, since, least, most, lowering) void lowering(Graph *g, OnnxNode *node);
#include "frontend/operators.def"

bool onnx_failed(const OnnxNode *node);
/* Whether the model gives this output a name. */
bool onnx_wants(const OnnxNode *node, int output);

/* Attributes. Outside the standard domain, one that the lowering never asks for is refused. */

/* Accepts an attribute that cannot change the results. */
void onnx_ignore(const OnnxNode *node, const char *name);
bool onnx_has(const OnnxNode *node, const char *name);
/* Fails, and returns false, if the attribute is absent. */
bool onnx_require(const OnnxNode *node, const char *name);
int64_t onnx_int(const OnnxNode *node, const char *name, int64_t fallback);
bool onnx_flag(const OnnxNode *node, const char *name, bool fallback);
double onnx_float(const OnnxNode *node, const char *name, double fallback);
const char *onnx_string(const OnnxNode *node, const char *name, const char *fallback);
/* The position of a string attribute among `choices`, which end with NULL. The default is 0. */
int onnx_choice(const OnnxNode *node, const char *name, const char *const *choices);
Integers onnx_ints(const OnnxNode *node, const char *name);
Reals onnx_floats(const OnnxNode *node, const char *name);
Texts onnx_strings(const OnnxNode *node, const char *name);
/* Constants of TYPE_STRING, such as a classifier's labels. The vector is NULL if absent. */
Value onnx_string_constant(const OnnxNode *node, const char *text);
Value onnx_string_scalar(const OnnxNode *node, const char *name, const char *fallback);
Value onnx_string_vector(const OnnxNode *node, const char *name);
/* A list of extents, which is required. */
Shape onnx_shape(const OnnxNode *node, const char *name);
/* A tensor, dense or sparse; NULL if absent. */
Value onnx_tensor(const OnnxNode *node, const char *name);
/* An attribute that holds a TensorProto.DataType. For a half, it gives the held type. */
Type onnx_type(const OnnxNode *node, const char *name, Type fallback);
/* x as f64, if the attribute names that type. A narrower one would only lose digits. */
Value onnx_in_precision(const OnnxNode *node, const char *name, Value x);
/* Lowers a subgraph of one input and one output in place, and returns that output. */
Value onnx_apply_graph(const OnnxNode *node, const char *name, Value input);

/* Inputs that act as sizes or as attributes. `what` is the input's name in the standard. */

/* The input, folded if it follows from small sample inputs (see ImportOptions); NULL if absent. */
Value onnx_input_specialized(const OnnxNode *node, int input);
/*
 * An integer tensor's elements. One known only at run time is a new symbol, within `range`. The
 * others, constants and formulas of other sizes, may lie outside it.
 */
Dims onnx_input_dims(const OnnxNode *node, int input, Range range, const char *what);
/* The same, for a list with an entry for each axis of some tensor. */
Shape onnx_input_shape(const OnnxNode *node, int input, Range range, const char *what);
/* The same, for the shape of a result: no entry may be negative. */
Shape onnx_input_extents(const OnnxNode *node, int input, const char *what);
/* A single size, or the fallback if the input is absent. Either is checked against the range. */
Dim onnx_input_dim(const OnnxNode *node, int input, Dim fallback, Range range, const char *what);
/* Whether the input is present and the next two functions can give its elements. */
bool onnx_input_is_known(const OnnxNode *node, int input);
Integers onnx_input_ints(const OnnxNode *node, int input, const char *what);
/* The only element of an input. */
double onnx_input_real(const OnnxNode *node, int input, double fallback, const char *what);
/* A one-element input as a scalar, known or not; NULL if absent. */
Value onnx_input_scalar(const OnnxNode *node, int input, const char *what);
/* The input if present, and otherwise the attribute that it replaced in some opset. */
Integers onnx_input_or_ints(const OnnxNode *node, int input, const char *name);
Dims dims_of_integers(Graph *g, Integers list);

/* Axes. Negative ones count from the back. After a failure, an axis is 0 and a list is empty. */

int onnx_axis(const OnnxNode *node, const char *name, int64_t fallback, int rank);
int onnx_resolve_axis(const OnnxNode *node, int64_t axis, int rank);
Axes onnx_resolve_axes(const OnnxNode *node, Integers list, int rank);
/* The same, but 0 .. rank - 1 if the list is absent. */
Axes onnx_axes_or_all(const OnnxNode *node, Integers list, int rank);

/* Checks. Each returns false if it fails or if anything failed before. */

/* `what` is a subject, such as "the input". */
bool onnx_check_rank(const OnnxNode *node, Value v, int least, int most, const char *what);
bool onnx_check_float(const OnnxNode *node, Value v, const char *what);
bool onnx_check_shape(const OnnxNode *node, Value v, Shape expected, const char *what);
bool onnx_check_length(const OnnxNode *node, int length, int expected, const char *what);

/* Requires parts of these sizes to fill an axis. */
void require_partition(Graph *g, Dim extent, Dims sizes);

/* The positions that GatherElements and ScatterElements visit (ops/tensor/index.c). */
bool read_element_positions(const OnnxNode *node, Value *positions);
