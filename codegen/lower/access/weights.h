/* Turns known values into the program's weights. f32 weights may be stored as halves (halves.c). */
#pragma once

#include "codegen/lower/access/kernel.h"
#include "ir/narrow_float.h"

/* A gather's table with shorter rows is not taken for embeddings. */
enum { LEAST_ROW = 16 };

typedef struct StoredWeights {
    Weights weights;
    Type type; /* The value's own, or the half in which it is stored */
} StoredWeights;

/* Whether a kernel of this program has read the known value v. */
bool weights_are_stored(Lowering *lowering, Value v);

/* Finds the values that may be stored as halves: GEMM operands and embedding tables. */
void weights_choose(Lowering *lowering, const Graph *g);
/* `packed` holds the elements of `source` in another order, so it may be halved if that may. */
void weights_inherit(Lowering *lowering, Value packed, Value source);
/* Returns the type in which to store v, and gives the element of the buffers that will hold it. */
Type weights_stored_type(Lowering *lowering, const Graph *g, Value v, Type *element);
/* As evaluate_in_pieces, for the bytes of a v that is stored as halves. */
void weights_produce_halves(const Graph *g, Value v, const StoredWeights *stored, int64_t begin,
                            int64_t end, TakeBytes take, void *context);

/* Defers a matmul of constants to load time, and returns its result as a flat tensor. */
Value weights_derive(Lowering *lowering, Graph *g, Value product);
/* Once all weights exist, gives the derived ones their offsets. */
void weights_place_derived(Program *program);

/* Whether v is a large constant of 4 or 2 bits, and so is packed several elements per byte. */
bool weights_share_bytes(Value v);
/* The packed bytes, with the first element in the low bits, and the axis that they pack. */
Value weights_as_shared_bytes(Graph *g, Value v, int *axis);

/* The element type of the buffers that are bound to a storage, whether or not it holds weights. */
Type weights_element(const Lowering *lowering, const Storage *storage);
/* Converts what was loaded from such a buffer to the register type. */
Expr weights_widen(Builder *b, const Buffer *buffer, Type type, Expr loaded);
/* Whether each read of v is likely to need decoding, so that a copy in f32 may be faster. */
bool weights_need_decoding(const Kernel *k, Value v);
