/* Tensor IR: a typed graph of pure values. Nodes are immutable and interned, so equal values are
 * the same pointer. This folder has the data structure: it takes nodes from the builders, and gives
 * them back in topological order or as text. Read this header first, then ir/tensor/tensor.h, which
 * has the builders and says what each primitive computes. */
#pragma once

#include "ir/boundary.h"
#include "ir/dim/shape.h"
#include "ir/pixels.h"
#include "ir/quantization.h"
#include "ir/scalar.h"
#include "support/diagnostic.h"
#include "support/table.h"

typedef enum PrimitiveClass {
    LEAF,      /* Has no operands. */
    VIEW,      /* Each element is an element of the operand. */
    POINTWISE, /* Each element follows from one element of each operand. */
    ANCHOR,    /* Needs a loop nest of its own, into which pointwise operators may be fused. */
} PrimitiveClass;

#define PRIMITIVES(X)                        \
    X(POISON, "poison", LEAF)                \
    X(INPUT, "input", LEAF)                  \
    X(CONSTANT, "constant", LEAF)            \
    X(DIMS, "dims", LEAF)                    \
    X(IOTA, "iota", LEAF)                    \
    X(STREAM, "stream", LEAF)                \
    X(RESHAPE, "reshape", VIEW)              \
    X(TRANSPOSE, "transpose", VIEW)          \
    X(BROADCAST, "broadcast", VIEW)          \
    X(SLICE, "slice", VIEW)                  \
    X(ELEMENTWISE, "elementwise", POINTWISE) \
    X(GATHER, "gather", POINTWISE)           \
    X(PAD, "pad", ANCHOR)                    \
    X(CONCAT, "concat", ANCHOR)              \
    X(CHECK_INDEX, "check_index", ANCHOR)    \
    X(REDUCE, "reduce", ANCHOR)              \
    X(ARG_REDUCE, "arg_reduce", ANCHOR)      \
    X(CUMULATE, "cumulate", ANCHOR)          \
    X(SCATTER, "scatter", ANCHOR)            \
    X(SORT, "sort", ANCHOR)                  \
    X(SURVIVORS, "survivors", ANCHOR)        \
    X(MERGE, "merge", ANCHOR)                \
    X(COMPACT, "compact", ANCHOR)            \
    X(SUPPRESS, "suppress", ANCHOR)          \
    X(FOREST, "forest", ANCHOR)              \
    X(MATMUL, "matmul", ANCHOR)              \
    X(CONV, "conv", ANCHOR)                  \
    X(POOL, "pool", ANCHOR)                  \
    X(SOFTMAX, "softmax", ANCHOR)            \
    X(NORMALIZE, "normalize", ANCHOR)        \
    X(ATTENTION, "attention", ANCHOR)        \
    X(LOOP, "loop", ANCHOR)                  \
    X(RESULT, "result", ANCHOR)

typedef enum Primitive {
#define X(name, text, class) T_##name,
    PRIMITIVES(X)
#undef X
} Primitive;

const char *primitive_name(Primitive primitive);
PrimitiveClass primitive_class(Primitive primitive);

enum {
    MAX_DIMS_ELEMENTS = 64,       /* Tensors up to this size fold as Dims. */
    MAX_SMALL_ELEMENTS = 1024,    /* Up to this size they are evaluated, and interned by content. */
    MAX_FREE_ELEMENTS = 64 * 1024 /* Up to this size, even a fill of one scalar is known. */
};

typedef struct Graph Graph;
typedef struct States States;
typedef struct Node Node;
typedef const Node *Value;
typedef LIST(Value) Values;

/* The model's node that a value came from. The names are text from the model, and never NULL. */
typedef struct Origin {
    const char *operator_name;
    const char *node_name;
    const char *tensor_name;       /* The node's first output. */
    const struct OriginNode *node; /* For the frontend; NULL if no ONNX node made it. */
} Origin;

/* "Conv 'layer1/conv'", for messages. */
const char *origin_string(Arena *arena, const Origin *origin);

/*
 * Element i of an axis is element starts[axis] + i * steps[axis] of the operand. A step may be 0.
 * One that is no constant is 0 in the runs where an open extent of 1 stretches.
 */
typedef struct Slice {
    Dim starts[MAX_RANK];
    Dim steps[MAX_RANK];
} Slice;

/* From 0 in steps of 1, along each axis. */
Slice slice_of_all(void);

typedef struct Padding {
    Dim before[MAX_RANK];
} Padding;

enum { MAX_SPATIAL_RANK = 4 };

/*
 * Along each spatial axis, tap t of output o reads input o * stride + t * dilation - before.
 * Whatever falls outside the input is padding, on either side.
 */
typedef struct Window {
    int rank;
    Dim size[MAX_SPATIAL_RANK];
    int64_t stride[MAX_SPATIAL_RANK];
    int64_t dilation[MAX_SPATIAL_RANK];
    Dim before[MAX_SPATIAL_RANK];
    Dim output[MAX_SPATIAL_RANK];
} Window;

/* The elements per task of a compact, and the boxes per step of a suppress. */
enum { COMPACT_BLOCK = 256, SUPPRESS_BLOCK = 64 };
/* A box has two low and two high coordinates, and its area. */
enum { BOX_LOW = 0, BOX_HIGH = 2, BOX_AREA = 4, BOX_FIELDS };

/* The operands of a forest, and the columns of two of its tables; see ir/tensor/forest.h. */
enum { FOREST_KEYS, FOREST_NODES, FOREST_TREES, FOREST_LEAVES };
enum { NODE_VALUE, NODE_LINK, NODE_FIELDS };
enum { TREE_ROOT, TREE_DEPTH, TREE_FIELDS };

/* A symbol that is `first` before a loop, becomes `next` after each trip, and outlives the loop. */
typedef struct LoopSize {
    const Atom *symbol;
    Dim first, next; /* `next` is a Dim of the body. */
} LoopSize;

/*
 * Runs `body` for iteration = 0, 1, ... while iteration < trips. The loop's operands are the body's
 * inputs. The first `carried_count` of them are initial values, which the body's first outputs
 * replace after each trip. The body's other outputs are stacked along a new first axis, and neither
 * their shapes nor, if there are any, the trips may change from one trip to the next.
 *
 * An extent of a carried value may be one of the `sizes`, so that it can change. The trips may
 * mention one, which makes a while loop. An if is a loop of 0 or 1 trips for each branch.
 */
typedef struct Loop {
    Graph *body;
    Dim trips;
    const Atom *iteration; /* A symbol that the body may use in its Dims. */
    int carried_count;
    LIST(LoopSize) sizes;
    /* Whether the loop is an effect of its graph, because sizes must be computed or checked on each
     * trip. Only then may its body have effects. t_loop decides. */
    bool is_effect;
} Loop;

/* Whether `a` has the same value before the loop, on each trip, and after it. */
bool loop_keeps(const Loop *loop, Dim a);
/* A carried value's shape as the loop begins or, with `is_next`, as a trip ends. */
Shape loop_resize(const Loop *loop, Shape carried, bool is_next);

/* Each primitive uses the fields named beside them; the others stay zero. */
typedef struct Attributes {
    ScalarOp op;             /* elementwise, reduce, arg_reduce, cumulate, scatter, forest, pool */
    int axis;                /* gather, concat, arg_reduce, cumulate */
    int number;              /* input, result: which one; conv: the groups; forest: column bits */
    AxisSet axes;            /* reduce */
    bool last_wins;          /* arg_reduce */
    bool centered;           /* normalize */
    bool zero_nan;           /* attention */
    double epsilon;          /* normalize */
    Dim extent;              /* check_index; merge: the limit; suppress: the block; forest: depth */
    Permutation permutation; /* transpose */
    const Slice *slice;      /* slice */
    const Padding *padding;  /* pad */
    const Window *window;    /* conv, pool */
    const Loop *loop;        /* loop */
    const void *elements;    /* constant: row-major, and aligned for the type */
    const Dim *dims;         /* dims: row-major */
} Attributes;

struct Node {
    Primitive primitive;
    Type type;
    Shape shape;
    int operand_count;
    const Value *operands;
    Attributes attributes;

    int id; /* Indexes side tables. It must not decide an order: use graph_order. */
    /* A compile-time constant, though perhaps not yet folded: it has a constant shape and follows
     * from constants alone. Small ones are folded at once; the others when a kernel needs them. */
    bool is_known;
    const Origin *origin; /* NULL for a value that no node made. */
};

/* The shape of an output whose rank depends on the run. */
typedef struct OpenRank {
    Dim rank;
    int least;
    Shape shape;            /* Of the greatest rank. The extents past `rank` are 1 */
    Shape usual;            /* One of the shapes that have that rank, for labels */
    Range ranges[MAX_RANK]; /* As extent_range gives them */
} OpenRank;

typedef struct Port {
    const char *name;
    Value value;
    PixelFormat image;
    Quantization quantization;
    PortForm form;
    const OpenRank *open_rank; /* If set, the value has the output's elements, but not its shape */
    /* For each axis of an input that must equal an earlier one, a node that needs that; or NULL. */
    const Origin *const *objectors;
} Port;

/* The type that the caller sees, which the passes do not change. */
Type port_type(const Port *port);
Shape port_shape(const Port *port);
Dim port_rank(const Port *port);

typedef enum EffectKind {
    EFFECT_EQUAL,     /* left == right, or the run fails */
    EFFECT_AT_MOST,   /* left <= right, or the run fails */
    EFFECT_BROADCAST, /* left == right or one of them is 1, or the run fails */
    EFFECT_DEFINE, /* The symbol `left` takes the i64 scalar `value`, which must be in its range. */
    EFFECT_LOOP,   /* The loop `value` runs. */
} EffectKind;

/* A shape check or a size's definition. Effects run in order, before the values that rely on
 * them. */
typedef struct Effect {
    EffectKind kind;
    Dim left, right;
    Value value;      /* NULL in a check. */
    const char *what; /* The subject of the message: "the channels of the input and the filter". */
    const Origin *origin;
    bool is_explained; /* `what` is a whole clause, which says all that there is to say. */
} Effect;

/* Whether a check passes, given the values of its sides. */
bool check_holds(const Effect *check, int64_t left, int64_t right);

/* What holds in nearly all runs, and makes for faster code. They are given up in this order. */
typedef enum Assumption {
    EQUAL_EXTENTS = 1, /* Axes with one label are equal, and no open extent stretches from 1. */
    AMPLE_EXTENTS = 2, /* No extent is so small that an operator treats it in a way of its own. */
} Assumption;

/* Sets of Assumptions, which a graph shares with the bodies of its loops. */
typedef struct Assumptions {
    unsigned dropped, made;
    bool has_stretched; /* Whether dropping EQUAL_EXTENTS has made any broadcast more general */
} Assumptions;

/* The range that --dim gives to a size that is defined at run time. */
typedef struct SizeBound {
    Range range;
    bool is_used;
} SizeBound;

struct Graph {
    Arena *arena;
    Symbols *symbols;
    Diagnostic *diagnostic;
    const Origin *origin;     /* Given to new nodes and effects. */
    const Table *bounds;      /* From such a size's name to its SizeBound; may be NULL. */
    Assumptions *assumptions; /* NULL once the graph is imported, when it assumes them all */
    /* The same model with fewer assumptions, or NULL. A run that fails any check of this graph
     * starts over there. The two have the same arena, symbols and ports, but for the ports' shapes.
     */
    Graph *fallback;
    LIST(Port) inputs, outputs;
    const Boundary *boundary; /* From the importer */
    const States *states;     /* May be NULL; see ir/tensor/states.h. */
    LIST(Effect) effects;
    Table effect_places; /* For the builders: each effect's index in that list. */
    int node_count;
    Table interned;

    /* If a rewrite made this graph: its source, and by id what each live value of that became. */
    const Graph *source;
    const Value *rewritten;
    int rewritten_count;
};

Graph *graph_create(Arena *arena, Symbols *symbols, Diagnostic *diagnostic);
/* An empty graph with the same arena, symbols and diagnostic: a loop's body, or a pass's result. */
Graph *graph_create_like(const Graph *g);
void graph_add_output(Graph *g, const char *name, Value value);
void graph_add_effect(Graph *g, Effect effect);

/* What stands in g for a value of `earlier`, of which g is a rewrite; NULL if nothing does. */
Value graph_follow(const Graph *g, const Graph *earlier, Value v);

/* For the builders: the node equal to `node`, whose pointers need not outlive the call. */
Value graph_intern(Graph *g, const Node *node);

/*
 * The live values, operands first: those of each effect in turn, then those of the outputs.
 * So a symbol's definition precedes every value that mentions it.
 */
Values graph_order(const Graph *g, Arena *arena);
/* The values that `roots` depend on, and the roots themselves, operands first. */
Values graph_order_from(const Graph *g, const Value *roots, int root_count, Arena *arena);
