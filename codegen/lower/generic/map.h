/* The loop nest of the schedules that compute each element of the result on its own. */
#pragma once

#include "codegen/lower/access/kernel.h"

/* How the loops go through the kernel's domain. */
typedef struct Walk {
    Shape shape; /* The domain, or a reshape of it */
    int split;   /* The axes from this one on are walked as one... */
    int width;   /* ...so many elements at a time. */
    /* The vectors of one trip. With three, each lane of RGB pixels always has the same colour. */
    int period;
} Walk;

/* The anchor's elements at a position. It may emit statements. */
typedef void (*Element)(Kernel *k, Shape position, Lanes lanes, Expr *elements);

/* The shape of the anchor, or of the root if there is none, or of the strip. */
Shape kernel_domain(const Kernel *k);
/* The last axis that is longer than 1, or the first. */
int inner_axis(Shape shape);

/* A walk over the domain itself. */
Walk walk_from(const Kernel *k, int split, int width);
/* The position in the domain, from one in the walk's shape. */
Shape walk_position(const Kernel *k, Walk walk, Shape position);
/* How many of the epilogue's accesses would go lane by lane. */
int walk_count_scattered(Kernel *k, Walk walk);
/* Collapses short inner axes into one loop, unless that makes its accesses dearer. */
Walk choose_walk(Kernel *k, Shape shape);

/* Writes every element. `cost` is the instructions of `element`, which is NULL with no anchor. */
void map_elements(Kernel *k, Walk walk, Dim cost, Element element);
void map_epilogue(Kernel *k, Walk walk);
