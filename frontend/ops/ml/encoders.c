/* The operators that map categories, be they strings or numbers, through a table. */
#include "frontend/ops/ml/lookup.h"
#include "frontend/ops/ml/scores.h"

static Value integer_vector(const OnnxNode *node, const char *name)
{
    Integers list = onnx_ints(node, name);
    return list.items ? vector_of_integers(node->g, list) : NULL;
}

static Value float_vector(const OnnxNode *node, const char *name)
{
    Reals list = onnx_floats(node, name);
    return list.items ? vector_of_reals(node->g, TYPE_F32, list) : NULL;
}

/* The vector in one of PREFIX_strings, PREFIX_int64s, PREFIX_floats and PREFIX_tensor. */
static Value vector_attribute(const OnnxNode *node, const char *prefix)
{
    Graph *g = node->g;
    Value forms[4], given = NULL;
    forms[0] = onnx_string_vector(node, arena_format(g->arena, "%s_strings", prefix));
    forms[1] = integer_vector(node, arena_format(g->arena, "%s_int64s", prefix));
    forms[2] = float_vector(node, arena_format(g->arena, "%s_floats", prefix));
    forms[3] = onnx_tensor(node, arena_format(g->arena, "%s_tensor", prefix));
    for (int i = 0; i < COUNT_OF(forms); i++) {
        bool is_filled = forms[i] && !dim_is(shape_count(forms[i]->shape), 0);
        if (is_filled && given && !dim_is(shape_count(given->shape), 0))
            return t_fail(g, "only one attribute may give its '%s'", prefix);
        given = is_filled || !given ? forms[i] : given;
    }
    return given ? flattened(g, given) : t_fail(g, "no attribute gives its '%s'", prefix);
}

/* What an element that is no key becomes. Exporters also write the defaults of the other types. */
static Value default_of(const OnnxNode *node, Type type)
{
    Graph *g = node->g;
    Value tensor = onnx_tensor(node, "default_tensor");
    int64_t integer = onnx_int(node, "default_int64", -1);
    double real = onnx_float(node, "default_float", -0.0);
    onnx_ignore(node, "default_string");
    if (tensor)
        return t_reshape(g, tensor, SCALAR_SHAPE);
    if (type == TYPE_STRING)
        return onnx_string_scalar(node, "default_string", "_Unused");
    return type_is_float(type) ? t_number(g, type, real)
                               : t_scalar(g, type, (Scalar){.integer = integer});
}

static void map_elements(Graph *g, OnnxNode *node, Value keys, Value values)
{
    if (onnx_failed(node) || !onnx_check_shape(node, values, keys->shape, "the values"))
        return;
    Value choices[] = {values, t_insert_axis(g, default_of(node, values->type), 0)};
    Value table = t_concat(g, choices, 2, 0);
    node->out[0] = t_gather(g, table, key_positions(g, keys, node->in[0]), 0);
}

/* Maps the strings to the integers or the reverse, whichever the input is. */
static void map_either_way(Graph *g, OnnxNode *node, Value strings, Value integers)
{
    bool is_text = node->in[0]->type == TYPE_STRING;
    map_elements(g, node, is_text ? strings : integers, is_text ? integers : strings);
}

/* In version 1, a string's integer is its position among the classes. */
void lower_label_encoder(Graph *g, OnnxNode *node)
{
    Value classes = onnx_string_vector(node, "classes_strings");
    if (onnx_failed(node))
        return;
    if (classes) {
        map_either_way(g, node, classes, t_iota(g, classes->shape.dims[0]));
        return;
    }
    Value keys = vector_attribute(node, "keys");
    map_elements(g, node, keys, vector_attribute(node, "values"));
}

void lower_category_mapper(Graph *g, OnnxNode *node)
{
    if (!onnx_require(node, "cats_strings") || !onnx_require(node, "cats_int64s"))
        return;
    Value strings = onnx_string_vector(node, "cats_strings");
    map_either_way(g, node, strings, integer_vector(node, "cats_int64s"));
}

void lower_one_hot_encoder(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], categories = vector_attribute(node, "cats");
    Value positions =
        key_positions(g, categories, x->type == TYPE_STRING ? x : t_cast(g, x, TYPE_I64));
    if (onnx_failed(node))
        return;
    Dim count = categories->shape.dims[0];
    if (!onnx_flag(node, "zeros", true))
        positions = t_check_index(g, positions, count);
    Value columns = t_cast(g, t_iota(g, count), TYPE_I32);
    Value is_hot = t_binary(g, OP_EQUAL, t_insert_axis(g, positions, x->shape.rank), columns);
    node->out[0] = t_cast(g, is_hot, TYPE_F32);
}
