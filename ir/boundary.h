/*
 * What crosses a model's boundary. A compiled program takes and gives only plain tensors of
 * numbers, its *ports*. Each port has a PortForm, which tells the hosts how a user's value is made
 * of them.
 */
#pragma once

#include "ir/type.h"
#include "support/string_table.h"

/*
 * A value is one port of the first three kinds, which has the value's name, and then those of the
 * other kinds that follow it. The numbers are those of enum onnxcc_part.
 */
typedef enum Part {
    PART_TENSOR,
    PART_ELEMENTS, /* Of a sequence's tensors, end to end. PART_SHAPES follows */
    PART_VALUES,   /* Of a map, as a vector. PART_KEYS follows */
    PART_SHAPES,   /* i64 [length, rank]. A tensor of a lower rank has NO_AXIS after its extents */
    PART_KEYS,
    PART_PRESENCE, /* A bool scalar, which makes the value an optional */
} Part;

enum { NO_AXIS = -1 };

/* As JSON spells it: "elements". */
const char *part_name(Part part);
bool part_starts_value(Part part);

/* The keys that a ZipMap gives to the columns of a matrix. */
typedef struct Labels {
    Type type; /* i64 or string */
    int count;
    const int64_t *items;
} Labels;

/* A zeroed form is that of an ordinary tensor. */
typedef struct PortForm {
    Part part;
    bool holds_strings;   /* The passes make them i32, so the port's value does not tell */
    const Labels *labels; /* NULL unless it is the output of a ZipMap */
    /* The elements that an input has unless the caller overrides them; otherwise NULL. Such inputs
     * have fixed shapes, and follow the others. */
    const void *default_elements;
} PortForm;

/* A model that states no version has this one, as in ONNX Runtime. */
#define NO_MODEL_VERSION INT64_MAX

/* All of it is text from the model, and never NULL. */
typedef struct Metadata {
    const char *producer_name, *producer_version, *domain, *description;
    const char *graph_name, *graph_description;
    int64_t version;
    Strings keys, values;
} Metadata;

/* What the hosts need besides the ports. It outlasts the graph, as do the pointers of each
 * PortForm. */
typedef struct Boundary {
    /* Every string of the model. A host gives any other string of a run an index past these. */
    const StringTable *strings;
    Strings folded_inputs; /* Those that have an initializer, and cannot be overridden */
    Metadata metadata;
} Boundary;

/* That of a graph that comes from no model. */
extern const Boundary EMPTY_BOUNDARY;
