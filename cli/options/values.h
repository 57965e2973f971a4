/* Parsers for the values of options. Each reads one value into the field named beside it. */
#pragma once

#include "support/diagnostic.h"

bool parse_count(void *count, const char *value, Diagnostic *diagnostic);     /* int */
bool parse_seed(void *seed, const char *value, Diagnostic *diagnostic);       /* int */
bool parse_tolerance(void *share, const char *value, Diagnostic *diagnostic); /* double */
bool parse_format(void *format, const char *value, Diagnostic *diagnostic);   /* const char * */
bool parse_io(void *is_quantized, const char *value, Diagnostic *diagnostic); /* bool */
bool parse_weights(void *halves, const char *value, Diagnostic *diagnostic);  /* bool */
bool parse_prefix(void *prefix, const char *value, Diagnostic *diagnostic);   /* const char * */
bool parse_bytes(void *bytes, const char *value, Diagnostic *diagnostic);     /* int64_t */
bool parse_bank(void *banks, const char *value, Diagnostic *diagnostic);
bool parse_device(void *device, const char *value, Diagnostic *diagnostic);   /* const char * */
bool parse_state(void *states, const char *value, Diagnostic *diagnostic);    /* Strings */
bool parse_input(void *options, const char *value, Diagnostic *diagnostic);   /* Options */
bool parse_binding(void *options, const char *value, Diagnostic *diagnostic); /* Options */

/* These add to an ImportOptions. */
bool parse_dim(void *import, const char *value, Diagnostic *diagnostic);
bool parse_shape(void *import, const char *value, Diagnostic *diagnostic);
bool parse_outputs(void *import, const char *value, Diagnostic *diagnostic);
bool parse_slice(void *import, const char *value, Diagnostic *diagnostic);
