#include "frontend/importer.h"

#include <inttypes.h>
#include <string.h>

/* AttributeProto.AttributeType */
typedef enum AttributeType {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
} AttributeType;

static const char *const type_phrases[] = {
    [ATTRIBUTE_FLOAT] = "a float",           [ATTRIBUTE_INT] = "an integer",
    [ATTRIBUTE_STRING] = "a string",         [ATTRIBUTE_TENSOR] = "a tensor",
    [ATTRIBUTE_GRAPH] = "a graph",           [ATTRIBUTE_FLOATS] = "a list of floats",
    [ATTRIBUTE_INTS] = "a list of integers", [ATTRIBUTE_STRINGS] = "a list of strings",
};

static const AttributeProto *find_among(AttributeProto *const *list, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(list[i]->name, name) == 0)
            return list[i];
    return NULL;
}

/* Inside a function, an attribute may refer to one of the calling node's, or to its default. */
static const AttributeProto *find(const NodeSource *source, const char *name)
{
    const AttributeProto *own =
        find_among(source->proto->attribute, source->proto->n_attribute, name);
    for (size_t i = 0; i < source->proto->n_attribute; i++)
        source->is_asked[i] |= source->proto->attribute[i] == own;
    const Scope *scope = source->scope;
    if (!own || !*own->ref_attr_name || !scope->call)
        return own;
    const AttributeProto *passed = find(scope->call, own->ref_attr_name);
    if (passed)
        return passed;
    return find_among(scope->function->attribute_proto, scope->function->n_attribute_proto,
                      own->ref_attr_name);
}

static const AttributeProto *refuse_type(const OnnxNode *node, const char *name, AttributeType type)
{
    t_fail(node->g, "the attribute '%s' must be %s", name, type_phrases[type]);
    return NULL;
}

/* The oldest models leave out the type. */
static const AttributeProto *find_typed(const OnnxNode *node, const char *name, AttributeType type)
{
    const AttributeProto *attribute = find(node->source, name);
    if (attribute && attribute->type != 0 && attribute->type != (int32_t)type)
        return refuse_type(node, name, type);
    return attribute;
}

void onnx_ignore(const OnnxNode *node, const char *name)
{
    find(node->source, name);
}

void check_attributes_asked(const OnnxNode *node)
{
    const NodeProto *proto = node->source->proto;
    for (size_t i = 0; i < proto->n_attribute; i++)
        if (!node->source->is_asked[i] && onnx_has(node, proto->attribute[i]->name))
            t_fail(node->g, "the attribute '%s' is not supported; export the model without it",
                   proto->attribute[i]->name);
}

bool onnx_has(const OnnxNode *node, const char *name)
{
    return find(node->source, name) != NULL;
}

bool onnx_require(const OnnxNode *node, const char *name)
{
    if (onnx_has(node, name))
        return true;
    t_fail(node->g, "the attribute '%s' is missing", name);
    return false;
}

int64_t onnx_int(const OnnxNode *node, const char *name, int64_t fallback)
{
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_INT);
    return attribute ? attribute->i : fallback;
}

bool onnx_flag(const OnnxNode *node, const char *name, bool fallback)
{
    return onnx_int(node, name, fallback) != 0;
}

double onnx_float(const OnnxNode *node, const char *name, double fallback)
{
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->f : fallback;
}

/* Up to the first NUL. */
static const char *c_string(Arena *arena, ProtobufCBinaryData text)
{
    char *string = arena_allocate(arena, text.len + 1, 1);
    return text.len ? memcpy(string, text.data, text.len) : string;
}

const char *onnx_string(const OnnxNode *node, const char *name, const char *fallback)
{
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_STRING);
    return attribute ? c_string(node->g->arena, attribute->s) : fallback;
}

int onnx_choice(const OnnxNode *node, const char *name, const char *const *choices)
{
    const char *chosen = onnx_string(node, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], chosen) == 0)
            return i;
    Text list = {.arena = node->g->arena};
    for (int i = 0; choices[i]; i++)
        text_printf(&list, "%s'%s'", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    t_fail(node->g, "the attribute '%s' is '%s', but must be %s", name, chosen, text_string(&list));
    return 0;
}

Integers onnx_ints(const OnnxNode *node, const char *name)
{
    static const int64_t none[1];
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_INTS);
    if (!attribute)
        return (Integers){0};
    return (Integers){(int)attribute->n_ints, attribute->n_ints > 0 ? attribute->ints : none};
}

Reals onnx_floats(const OnnxNode *node, const char *name)
{
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_FLOATS);
    if (!attribute)
        return (Reals){0};
    double *items = ARENA_ARRAY(node->g->arena, double, attribute->n_floats + 1);
    for (size_t i = 0; i < attribute->n_floats; i++)
        items[i] = attribute->floats[i];
    return (Reals){(int)attribute->n_floats, items};
}

Texts onnx_strings(const OnnxNode *node, const char *name)
{
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_STRINGS);
    if (!attribute)
        return (Texts){0};
    const char **items = ARENA_ARRAY(node->g->arena, const char *, attribute->n_strings + 1);
    for (size_t i = 0; i < attribute->n_strings; i++)
        items[i] = c_string(node->g->arena, attribute->strings[i]);
    return (Texts){(int)attribute->n_strings, items};
}

static Value string_constant(const OnnxNode *node, const ProtobufCBinaryData *texts, Shape shape)
{
    TensorReader *reader = &node->source->scope->importer->tensors;
    return t_constant(node->g, TYPE_STRING, shape,
                      read_strings(reader, texts, (size_t)shape_count(shape).constant));
}

Value onnx_string_constant(const OnnxNode *node, const char *text)
{
    return string_constant(node, &(ProtobufCBinaryData){strlen(text), (uint8_t *)text},
                           SCALAR_SHAPE);
}

Value onnx_string_scalar(const OnnxNode *node, const char *name, const char *fallback)
{
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_STRING);
    return attribute ? string_constant(node, &attribute->s, SCALAR_SHAPE)
                     : onnx_string_constant(node, fallback);
}

Value onnx_string_vector(const OnnxNode *node, const char *name)
{
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_STRINGS);
    if (!attribute)
        return NULL;
    return string_constant(node, attribute->strings, SHAPE(dim((int64_t)attribute->n_strings)));
}

Value onnx_tensor(const OnnxNode *node, const char *name)
{
    const AttributeProto *attribute = find(node->source, name);
    if (!attribute)
        return NULL;
    if (!attribute->t && !attribute->sparse_tensor) {
        refuse_type(node, name, ATTRIBUTE_TENSOR);
        return NULL;
    }
    return import_constant(node->source->scope, attribute->t, attribute->sparse_tensor);
}

Type onnx_type(const OnnxNode *node, const char *name, Type fallback)
{
    Type type = fallback;
    const AttributeProto *attribute = find_typed(node, name, ATTRIBUTE_INT);
    if (attribute)
        type_from_onnx(attribute->i, &type, node->g->diagnostic);
    return held_type(type);
}

Value onnx_in_precision(const OnnxNode *node, const char *name, Value x)
{
    bool is_double = onnx_int(node, name, 0) && onnx_type(node, name, TYPE_F32) == TYPE_F64;
    return is_double ? t_cast(node->g, x, TYPE_F64) : x;
}

const GraphProto *graph_attribute(const OnnxNode *node, const char *name)
{
    const AttributeProto *attribute = find(node->source, name);
    if (attribute && attribute->g)
        return attribute->g;
    refuse_type(node, name, ATTRIBUTE_GRAPH);
    return NULL;
}

static const char *attribute_string(Arena *arena, const AttributeProto *attribute)
{
    enum { MOST_SHOWN = 16 };
    if (*attribute->ref_attr_name)
        return arena_format(arena, "@%s", attribute->ref_attr_name);
    if (attribute->has_i)
        return arena_format(arena, "%" PRId64, attribute->i);
    if (attribute->has_f)
        return arena_format(arena, "%g", attribute->f);
    if (attribute->has_s || attribute->type == ATTRIBUTE_STRING)
        return c_string(arena, attribute->s);
    if (attribute->g || attribute->t || attribute->sparse_tensor)
        return attribute->g ? "(a graph)" : "(a tensor)";
    Text text = {.arena = arena};
    size_t count = attribute->n_ints + attribute->n_floats + attribute->n_strings;
    for (size_t i = 0; i < count && i < MOST_SHOWN; i++) {
        text_put(&text, i ? "," : "");
        if (i < attribute->n_ints)
            text_printf(&text, "%" PRId64, attribute->ints[i]);
        else if (i < attribute->n_floats)
            text_printf(&text, "%g", attribute->floats[i]);
        else if (i < attribute->n_strings)
            text_put(&text, c_string(arena, attribute->strings[i]));
    }
    return arena_format(arena, "[%s%s]", text_string(&text), count > MOST_SHOWN ? ",..." : "");
}

AttributeTexts origin_attributes(const Origin *origin, Arena *arena)
{
    AttributeTexts texts = {0};
    for (size_t i = 0; origin->node && i < origin->node->proto->n_attribute; i++) {
        const AttributeProto *attribute = origin->node->proto->attribute[i];
        LIST_PUSH(arena, &texts,
                  (AttributeText){attribute->name, attribute_string(arena, attribute)});
    }
    return texts;
}
