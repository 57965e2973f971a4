/*
 * Pieces of what the commands print. This folder takes signatures, programs and timings, and gives
 * text for people or JSON. Read report.c first; kept.c and profile.c print one section each.
 */
#pragma once

#include "driver/artifact.h"
#include "support/json.h"

/* The significant digits of a rate or an error in JSON. */
enum { FIGURE_DIGITS = 6 };

/* "512 B", "1.2 MB" */
const char *quantity_string(Arena *arena, double quantity, const char *unit);
/* "12.5 us", "3.10 ms" */
const char *duration_string(Arena *arena, int64_t nanoseconds);
/* -1 if sizes vary, since the program then counts its work at sizes that mean nothing to a user. */
int64_t known_work(Signature signature, int64_t multiply_adds);
/* null if it is negative, for not known. */
json_t *cost_json(int64_t cost);
json_t *milliseconds_json(int64_t nanoseconds);

/* A line for each tensor, with the names lined up. */
void tensor_infos_print(Text *text, TensorInfos infos, const Boundary *boundary);
json_t *tensor_infos_json(Arena *arena, TensorInfos infos, const Boundary *boundary);
/* A string in quotes, safe on a terminal. */
const char *quoted_string(Arena *arena, const StringTable *strings, int64_t index);
/* A section, unless there is nothing to say. */
void metadata_print(Text *report, const Metadata *metadata);

/* Adds the members that describe a launch. */
void put_launch(json_t *object, Arena *arena, Signature signature, const LaunchRecord *launch);
