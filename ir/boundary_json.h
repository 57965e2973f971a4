/* A model's boundary as JSON, alike in `inspect`, a web bundle and a SPIR-V plan. */
#pragma once

#include "ir/boundary.h"
#include "support/json.h"

/* Adds "part" and "labels" to the description of a port, where it has them. */
void put_port_form(json_t *port, Arena *arena, PortForm form, const Boundary *boundary);
json_t *string_table_json(Arena *arena, const StringTable *table);
json_t *metadata_json(Arena *arena, const Metadata *metadata);
