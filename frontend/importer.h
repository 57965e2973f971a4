/* What the parts of the importer share. Lowerings see only frontend/node.h. */
#pragma once

#include "frontend/item.h"
#include "frontend/node.h"
#include "frontend/tensors.h"

enum { NEWEST_OPSET = 29 };
/* Before it, each initializer had to be an input as well, and was a constant all the same. */
enum { IR_VERSION_WITH_DEFAULTS = 4 };

typedef LIST(const NodeProto *) Nodes;
typedef struct Nest Nest;
typedef struct ModelPorts ModelPorts;
typedef struct Fact Fact;

typedef struct OriginNode {
    const NodeProto *proto;
    const NodeProto *outermost; /* The top-level node that it is, or lies inside */
} OriginNode;

typedef struct Items {
    Item *items;
    int count;
} Items;

typedef struct Importer {
    Arena *arena;
    Diagnostic *diagnostic;
    Graph *g;
    const ImportOptions *options;
    const ModelPorts *ports;
    TensorReader tensors;
    Table functions;   /* From a function_key to its FunctionProto */
    Table specialized; /* From a value to its folded form on the sample inputs */
    int64_t nodes_lowered, node_budget;
    int64_t forked_nodes_left; /* Of the budget for lowering nodes once for each rank */
    bool is_past_a_limit;      /* The failure is the whole model's, and no one branch's */
    bool has_open_ranks;
    LIST(const Forms *) pinned; /* The conditions that pin_rank has had to assume */
    const NodeProto *outermost; /* The top-level node that is being lowered */
} Importer;

/* The number of a loop's current trip, and those of the loops around it. */
typedef struct TripNumbers {
    Dim number;
    const struct TripNumbers *outer;
} TripNumbers;

/* The names that the nodes of one graph, or of one call of a function, can read. */
typedef struct Scope Scope;
struct Scope {
    Importer *importer;
    Graph *g;                      /* The importer's, or the body of a loop */
    Nest *nest;                    /* Set if `g` is not the outer scope's graph; see nest.h */
    const Scope *outer;            /* The graph around a subgraph */
    const FunctionProto *function; /* The function that these nodes are part of, */
    const NodeSource *call;        /* and the node that called it */
    int opset;                     /* Of the standard domain; 0 if none is imported */
    int depth;
    uint64_t owner;           /* The node_identity of the node whose subgraph or function this is */
    const TripNumbers *trips; /* NULL outside all loops, unrolled or not */
    const Fact *facts;        /* The conditions of the branches that these nodes are in */
    int fork_depth;
    Table bindings;
};

struct NodeSource {
    Scope *scope;
    const NodeProto *proto;
    Item *in, *out; /* As the node's, for a lowering that takes sequences or optionals too */
    bool *is_asked; /* For each of the node's attributes: whether the lowering has asked for it */
};

/* The nodes of a graph or a function, and the names of the outputs that are wanted. */
typedef struct Body {
    NodeProto *const *nodes;
    size_t node_count;
    Strings outputs;
} Body;

/* scope.c */

Body graph_body(Arena *arena, const GraphProto *graph);
Body function_body(Arena *arena, const FunctionProto *function);
/* A scope without bindings of its own, for the same graph. */
Scope scope_inside(const Scope *outer);
void scope_bind(Scope *scope, const char *name, Item item);
void scope_bind_initializers(Scope *scope, const GraphProto *graph);
/* Whether this scope itself binds the name. */
bool scope_binds(const Scope *scope, const char *name);
/* Poison if the name is unknown, or its initializer is bad. */
Item scope_lookup(const Scope *scope, const char *name);
/* What this scope itself has bound or read so far; otherwise no item. */
Item scope_peek(const Scope *scope, const char *name);
/* Exactly one of the two is given. */
Value import_constant(const Scope *scope, const TensorProto *dense,
                      const SparseTensorProto *sparse);

/* nest.c. Bring a value of an enclosing graph into the scope's own graph. */

Value scope_capture(const Scope *scope, Value v);
Item scope_capture_item(const Scope *scope, Item item);

/* node.c */

/* The value with sample inputs in place of the graph's. */
Value specialize(const Scope *scope, Value v);

/* order.c */

/* The nodes that the body's outputs need, each after those whose results it reads. */
bool order_nodes(const Scope *scope, Body body, Nodes *order);
/* Appends the names of its inputs, and those that its subgraphs take from around it. */
void add_reads(Arena *arena, Strings *reads, const NodeProto *node);
/* "Conv 'layer1/conv'" */
const char *node_string(Arena *arena, const NodeProto *node);
Origin node_origin(const NodeProto *node);

/* operators.c */

typedef struct Operator {
    const char *name;
    int since, least_inputs, most_inputs;
    void (*lower)(Graph *g, OnnxNode *node);
    ScalarOp op;
    bool takes_items;
} Operator;

/* The version of the standard domain among these imports, or `fallback`. */
int standard_opset(Importer *importer, OpsetProto *const *imports, size_t count, int fallback);
void declare_functions(Importer *importer, const ModelProto *model);
const FunctionProto *find_function(const Importer *importer, const NodeProto *node);
const Operator *find_operator(const NodeProto *node, int opset);
bool is_standard_domain(const char *domain);
/* The operator's name, after its domain unless that is the standard one. */
const char *qualified_name(Arena *arena, const NodeProto *node);
/* Refuses, in one message, every unsupported operator here or in the functions that are called. */
bool check_operators(const Scope *scope, Nodes nodes);

/* expansion.c */

/* Refuses a model that expands to over MAX_NODES, and decides how many lowerings it may take. */
bool set_node_budget(Importer *importer, Nodes nodes);
/* Counts one lowering, and fails if that is past the budget. */
void spend_node(const Scope *scope);
/* Whether `count` more lowerings would leave plenty of the budget for the rest of the model. */
bool can_spare_nodes(const Importer *importer, int64_t count);
/* For lowerings that cannot be avoided: raises the budget, unless they would pass MAX_NODES. */
bool grant_nodes(Importer *importer, int64_t count);
/* Refuses one more fork, if the model is past the limits on them. */
bool check_fork_limits(const Scope *scope);

/* forks.c */

/* Lowers nodes that are in order, for these outputs. */
bool lower_nodes(Scope *scope, Nodes nodes, Strings outputs);

/* lower.c */

const Origin *origin_in(const Scope *scope, const NodeProto *proto);
bool lower_node(Scope *scope, const NodeProto *proto);
/*
 * A hash that differs for each node, and for each call of a function that holds it. It follows from
 * the names of outputs alone, so options and the order of lowering do not change it.
 */
uint64_t node_identity(const OnnxNode *node);
/* `results` receives an item for each of the body's outputs. */
bool lower_body(Scope *scope, Body body, Item *results);
/* Lowers the subgraph attribute `name` into the graph of `around`, for its first outputs only. */
void lower_subgraph(const OnnxNode *node, const char *name, const Scope *around, Items inputs,
                    Items results);
/* The same for a subgraph without inputs, whose results may have open ranks. */
void lower_branch(const OnnxNode *node, const char *name, const Scope *around, Items results);
/* Refuses a subgraph that could not be lowered whatever its inputs. */
bool check_subgraph(const OnnxNode *node, const char *name);
/* Refuses a sequence or an optional, which `node->in` would show as an absent input. */
bool check_tensor_input(const OnnxNode *node, int input);

/* attributes.c */

const GraphProto *graph_attribute(const OnnxNode *node, const char *name);
/* Refuses the attributes for which the lowering has not asked. */
void check_attributes_asked(const OnnxNode *node);

/* excerpt.c */

/* Call this once the model's top-level nodes have been lowered in this scope. */
const Listing *list_nodes(const Scope *scope, const ModelProto *model, Nodes nodes,
                          Strings outputs);

/* inputs.c */

/* Adds the graph's inputs as the options shape them, and binds their names. */
bool import_inputs(Scope *scope, const GraphProto *graph, Strings outputs);

/* labels.c */

/* Whether the checks of `doubting` make equal all the axes that share a symbol in `trusting`. If
 * so, the inputs of `trusting` learn their objectors. */
bool confirm_labels(Graph *trusting, const Graph *doubting);

/* outputs.c */

/* TENSOR:AXIS, by which --dim names one axis of an input or an output. */
const char *axis_name(Arena *arena, const char *tensor, int axis);
/* Whether `name` is that of some axis of this tensor, and of which. */
bool names_axis_of(Arena *arena, const char *name, const char *tensor, int *axis);
/* The graph's body, with the outputs that the options ask for. */
bool select_outputs(const Scope *scope, const GraphProto *graph, Body *body);
/* The item must be a tensor. */
void import_output(Scope *scope, const char *name, Item item);

/* ports/inputs.c and ports/outputs.c */

/* The model with only tensors for inputs. Also adapts the importer's options to those. */
const ModelProto *flatten_ports(Importer *importer, const ModelProto *model);
/* After import_inputs: binds the sequences, maps and optionals that the plain inputs make. */
bool assemble_inputs(Scope *scope);
/* Whether --bind gives this input a value. */
bool is_bound(const ImportOptions *options, const char *name);
/* ports/steps.c: what the nodes beside a port of integers say that those stand for, if anything. */
Quantization input_steps(const Scope *scope, const char *name, Type type);
Quantization output_steps(const Scope *scope, const char *name, Type type);
/* Adds one or a few outputs. */
void import_result(Scope *scope, const char *name, Item item);
