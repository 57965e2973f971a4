#include "ir/boundary_json.h"

#include "support/escape.h"

#include <string.h>

/* As json_text, but a NUL is a character like any other. */
static json_t *string_json(Arena *arena, Bytes string)
{
    Text valid = {.arena = arena};
    for (size_t start = 0; start <= string.size;) {
        const char *piece = (const char *)string.data + start;
        const char *escaped = escape_broken_utf8(arena, piece);
        text_append(&valid, escaped, strlen(escaped) + 1);
        start += strlen(piece) + 1;
    }
    return json_stringn(valid.bytes, valid.length - 1);
}

void put_port_form(json_t *port, Arena *arena, PortForm form, const Boundary *boundary)
{
    if (form.part != PART_TENSOR)
        json_put(port, "part", json_string(part_name(form.part)));
    if (!form.labels)
        return;
    json_t *labels = json_put(port, "labels", json_array());
    for (int i = 0; i < form.labels->count; i++) {
        int64_t label = form.labels->items[i];
        json_push(labels, form.labels->type == TYPE_STRING
                              ? string_json(arena, boundary->strings->texts.items[label])
                              : json_integer(label));
    }
}

json_t *string_table_json(Arena *arena, const StringTable *table)
{
    json_t *strings = json_array();
    for (int i = 0; i < table->texts.count; i++)
        json_push(strings, string_json(arena, table->texts.items[i]));
    return strings;
}

json_t *metadata_json(Arena *arena, const Metadata *metadata)
{
    json_t *root = json_object();
    json_put(root, "producer_name", json_text(arena, metadata->producer_name));
    json_put(root, "producer_version", json_text(arena, metadata->producer_version));
    json_put(root, "domain", json_text(arena, metadata->domain));
    json_put(root, "version",
             metadata->version == NO_MODEL_VERSION ? json_null() : json_integer(metadata->version));
    json_put(root, "description", json_text(arena, metadata->description));
    json_put(root, "graph_name", json_text(arena, metadata->graph_name));
    json_put(root, "graph_description", json_text(arena, metadata->graph_description));
    json_t *properties = json_put(root, "properties", json_object());
    for (int i = 0; i < metadata->keys.count; i++)
        json_put(properties, escape_broken_utf8(arena, metadata->keys.items[i]),
                 json_text(arena, metadata->values.items[i]));
    return root;
}
