/* What a model says of itself. */
#include "frontend/ports/ports.h"

Metadata metadata_of(const ModelProto *model, Arena *arena)
{
    Metadata metadata = {
        .producer_name = arena_string(arena, model->producer_name),
        .producer_version = arena_string(arena, model->producer_version),
        .domain = arena_string(arena, model->domain),
        .description = arena_string(arena, model->doc_string),
        .graph_name = arena_string(arena, model->graph->name),
        .graph_description = arena_string(arena, model->graph->doc_string),
        .version = model->has_model_version ? model->model_version : NO_MODEL_VERSION,
    };
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        LIST_PUSH(arena, &metadata.keys, arena_string(arena, model->metadata_props[i]->key));
        LIST_PUSH(arena, &metadata.values, arena_string(arena, model->metadata_props[i]->value));
    }
    return metadata;
}
