/*
 * Decides which inputs with an initializer stay inputs. Many exporters list every weight that way,
 * and a weight must be a constant to be packed, as must whatever decides a shape. So only a small
 * value stays, and only if it meets the model's data before any operator wants a constant of it.
 */
#include "frontend/ports/ports.h"

#include <string.h>

enum { MAX_DEFAULT_ELEMENTS = 64 };

/* The inputs that operators take as well from data as from constants: the first and the last. */
static const struct {
    size_t first, last;
    const char *operators;
} DATA_INPUTS[] = {
    {0, SIZE_MAX,
     " Abs Add And Cast CastLike Ceil Clip Concat Cos Div Equal Erf Exp Floor Gather Greater "
     "GreaterOrEqual Identity Less LessOrEqual Log Max Mean Min Mod Mul Neg Not Or Pow Reciprocal "
     "Relu Round Sigmoid Sign Sin Softmax Sqrt Sub Sum Tanh Where Xor "},
    {0, 0,
     " Expand Flatten Pad ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Reshape Slice Split "
     "Squeeze Tile Transpose Unsqueeze "},
    {2, 2, " Pad "},
    {3, 4, " NonMaxSuppression "},
};

typedef struct Survey {
    Arena *arena;
    Table data;      /* The tensors that depend on the elements of an input without a default */
    Table producers; /* From any other tensor to its node */
    Strings wanted;  /* The tensors that some node wants as constants, if they can be */
} Survey;

static bool is_among(Arena *arena, const NodeProto *node, const char *operators)
{
    return is_standard_domain(node->domain) &&
           strstr(operators, arena_format(arena, " %s ", node->op_type));
}

static bool takes_data(Arena *arena, const NodeProto *node, size_t input)
{
    for (int i = 0; i < COUNT_OF(DATA_INPUTS); i++)
        if (DATA_INPUTS[i].first <= input && input <= DATA_INPUTS[i].last &&
            is_among(arena, node, DATA_INPUTS[i].operators))
            return true;
    return false;
}

static void survey_graph(Survey *survey, const GraphProto *graph);

/* What a subgraph gives is not followed further, so it counts as wanted. */
static void survey_subgraph(Survey *survey, const GraphProto *graph)
{
    survey_graph(survey, graph);
    for (size_t i = 0; i < graph->n_output; i++)
        LIST_PUSH(survey->arena, &survey->wanted, graph->output[i]->name);
}

static void survey_node(Survey *survey, const NodeProto *node)
{
    Arena *arena = survey->arena;
    for (size_t i = 0; i < node->n_input; i++)
        if (!takes_data(arena, node, i))
            LIST_PUSH(arena, &survey->wanted, node->input[i]);
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g)
            survey_subgraph(survey, node->attribute[i]->g);
    Strings reads = {0};
    add_reads(arena, &reads, node);
    bool is_data = false;
    for (int i = 0; i < reads.count; i++)
        is_data |= names_get(&survey->data, reads.items[i]) != NULL;
    for (size_t i = 0; i < node->n_output; i++)
        if (*node->output[i])
            names_put(is_data ? &survey->data : &survey->producers, node->output[i], node);
}

static void survey_graph(Survey *survey, const GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_node; i++)
        if (!is_among(survey->arena, graph->node[i], " Shape Size "))
            survey_node(survey, graph->node[i]);
}

/* The tensors that are wanted as constants, and all that those are computed from. */
static Table must_fold(const Importer *importer, const GraphProto *graph, const Table *initializers)
{
    Arena *arena = importer->arena;
    Survey survey = {arena, {.arena = arena}, {.arena = arena}};
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        if (!names_get(initializers, name) && !is_bound(importer->options, name))
            names_put(&survey.data, name, name);
    }
    survey_graph(&survey, graph);
    Table folded = {.arena = arena};
    while (survey.wanted.count) {
        const char *name = survey.wanted.items[--survey.wanted.count];
        const NodeProto *producer = names_get(&survey.producers, name);
        if (producer && !names_get(&folded, name))
            add_reads(arena, &survey.wanted, producer);
        names_put(&folded, name, name);
    }
    return folded;
}

/* NULL unless it is a few numbers. One that cannot be read is refused later, if a node needs it. */
static const Tensor *read_small(const TensorProto *proto, Arena *arena, Arena *lasting)
{
    double count = 1;
    for (size_t axis = 0; axis < proto->n_dims; axis++)
        count *= (double)proto->dims[axis];
    if (count > MAX_DEFAULT_ELEMENTS || proto->n_external_data ||
        proto->data_type == type_to_onnx(TYPE_STRING))
        return NULL;
    Diagnostic ignored = {.arena = arena};
    TensorReader reader = tensor_reader("", arena, &ignored);
    Tensor tensor;
    if (!read_tensor(&reader, proto, &tensor) || !tensor_bytes(&tensor))
        return NULL;
    tensor = tensor_copy(&tensor, lasting);
    return ARENA_COPY(arena, Tensor, &tensor, 1);
}

Table find_defaults(const Importer *importer, const GraphProto *graph, const Table *initializers)
{
    Arena *arena = importer->arena;
    Table defaults = {.arena = arena}, folded = {0};
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        const TensorProto *proto = names_get(initializers, name);
        if (!proto || is_bound(importer->options, name) ||
            image_option_for(importer->options->images, name))
            continue;
        if (!folded.arena)
            folded = must_fold(importer, graph, initializers);
        if (!names_get(&folded, name))
            names_put(&defaults, name, read_small(proto, arena, importer->diagnostic->arena));
    }
    return defaults;
}
