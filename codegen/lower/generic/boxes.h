/* What the schedules of non-maximum suppression share. */
#pragma once

#include "codegen/lower/access/kernel.h"

typedef struct Box {
    Expr fields[BOX_FIELDS];
} Box;

/* From the anchor's second operand. */
void read_box(Kernel *k, Shape position, Box *box);
/* Whether `later` survives `earlier`: their intersection over union is not above the threshold. */
Expr is_spared(Builder *b, const Box *earlier, const Box *later, Expr threshold);
