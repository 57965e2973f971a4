/* What a node's operator is: a row of the table, a function of the model, or unsupported. */
#include "frontend/importer.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum { MANY = INT_MAX };

static const Operator operators[] = {
#define ONNX_OP(name, since, least, most, lowering) {name, since, least, most, lowering, OP_CAST},
#define ONNX_OP_WITH(name, since, least, most, lowering, op) \
    {name, since, least, most, lowering, op},
#define ONNX_OP_ITEMS(name, since, least, most, lowering) \
    {name, since, least, most, lowering, OP_CAST, true},
#include "frontend/operators.def"
};

bool is_standard_domain(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

int standard_opset(Importer *importer, OpsetProto *const *imports, size_t count, int fallback)
{
    /* ONNX binds a node to the highest version, if a domain is imported more than once. */
    const OpsetProto *highest = NULL;
    for (size_t i = 0; i < count; i++)
        if (is_standard_domain(imports[i]->domain) &&
            (!highest || imports[i]->version > highest->version))
            highest = imports[i];
    if (!highest)
        return fallback;
    if (highest->version >= 1 && highest->version <= NEWEST_OPSET)
        return (int)highest->version;
    fail(importer->diagnostic, STATUS_REFUSED,
         "the model uses opset %" PRId64 ", and onnxcc knows opsets 1 to %d; export it for one of "
         "those, or update onnxcc",
         highest->version, NEWEST_OPSET);
    return fallback;
}

static const char *function_key(Arena *arena, const char *domain, const char *name,
                                const char *overload)
{
    return arena_format(arena, "%s\n%s\n%s", is_standard_domain(domain) ? "" : domain, name,
                        overload);
}

void declare_functions(Importer *importer, const ModelProto *model)
{
    for (size_t i = 0; i < model->n_functions; i++) {
        const FunctionProto *function = model->functions[i];
        const char *key =
            function_key(importer->arena, function->domain, function->name, function->overload);
        names_put(&importer->functions, key, function);
    }
}

const FunctionProto *find_function(const Importer *importer, const NodeProto *node)
{
    if (importer->functions.count == 0)
        return NULL;
    return names_get(&importer->functions,
                     function_key(importer->arena, node->domain, node->op_type, node->overload));
}

static bool has_name(const NodeProto *node, const char *name)
{
    if (is_standard_domain(node->domain))
        return strcmp(name, node->op_type) == 0;
    size_t length = strlen(node->domain);
    return strncmp(name, node->domain, length) == 0 && name[length] == '.' &&
           strcmp(name + length + 1, node->op_type) == 0;
}

const Operator *find_operator(const NodeProto *node, int opset)
{
    const Operator *best = NULL;
    for (const Operator *row = operators; row < operators + COUNT_OF(operators); row++)
        if (row->since <= opset && has_name(node, row->name) && (!best || row->since > best->since))
            best = row;
    return best;
}

const char *qualified_name(Arena *arena, const NodeProto *node)
{
    if (is_standard_domain(node->domain))
        return node->op_type;
    return arena_format(arena, "%s.%s", node->domain, node->op_type);
}

/* The nodes of one unsupported operator. */
typedef struct Gap {
    const NodeProto *first;
    int opset, count;
} Gap;

typedef struct Survey {
    Importer *importer;
    LIST(Gap *) gaps;
    Table gaps_by_name;
    LIST(const FunctionProto *) called;
    Table is_called;
} Survey;

static void survey_node(Survey *survey, const NodeProto *node, int opset)
{
    Arena *arena = survey->importer->arena;
    const FunctionProto *function = find_function(survey->importer, node);
    if (function && !map_get(&survey->is_called, function)) {
        map_put(&survey->is_called, function, function);
        LIST_PUSH(arena, &survey->called, function);
    }
    if (function || find_operator(node, opset))
        return;
    if (strcmp(node->domain, "com.microsoft.nchwc") == 0)
        fail(survey->importer->diagnostic, STATUS_REFUSED,
             "ONNX Runtime saved this model at the level ORT_ENABLE_ALL, with its weights in "
             "blocks for one CPU (com.microsoft.nchwc), and the file does not say how large those "
             "are; compile the original model, or save it at ORT_ENABLE_EXTENDED");
    const char *name = qualified_name(arena, node);
    Gap *gap = names_get(&survey->gaps_by_name, name);
    if (!gap) {
        gap = ARENA_NEW(arena, Gap);
        *gap = (Gap){.first = node, .opset = opset};
        names_put(&survey->gaps_by_name, name, gap);
        LIST_PUSH(arena, &survey->gaps, gap);
    }
    gap->count++;
}

/* Whether the node generates text, by running a decoder that it holds as a subgraph. */
static bool is_search(const NodeProto *node)
{
    static const char *const searches[] = {"com.microsoft.BeamSearch", "com.microsoft.GreedySearch",
                                           "com.microsoft.Sampling",
                                           "com.microsoft.WhisperBeamSearch"};
    for (int i = 0; i < COUNT_OF(searches); i++)
        if (has_name(node, searches[i]))
            return true;
    return false;
}

static void print_gap(Text *text, const Gap *gap)
{
    Origin origin = node_origin(gap->first);
    origin.operator_name = qualified_name(text->arena, gap->first);
    text_printf(text, "\n  %s", origin_string(text->arena, &origin));
    if (gap->count > 1)
        text_printf(text, " and %d more like it", gap->count - 1);
    if (is_search(gap->first))
        text_put(text, " (compile the decoder on its own, and run the search in your program)");
    if (!find_operator(gap->first, NEWEST_OPSET))
        return;
    if (gap->opset == 0)
        text_put(text, " (the model imports no standard opset)");
    else
        text_printf(text, " (it needs a later opset than the model's %d)", gap->opset);
}

bool check_operators(const Scope *scope, Nodes nodes)
{
    Importer *importer = scope->importer;
    Arena *arena = importer->arena;
    Survey survey = {importer, .gaps_by_name = {.arena = arena}, .is_called = {.arena = arena}};
    for (int i = 0; i < nodes.count; i++)
        survey_node(&survey, nodes.items[i], scope->opset);
    /* A function's own calls were surveyed along with its first caller. */
    for (int i = 0; i < survey.called.count && !scope->call; i++) {
        const FunctionProto *function = survey.called.items[i];
        int opset = standard_opset(importer, function->opset_import, function->n_opset_import,
                                   scope->opset);
        for (size_t j = 0; j < function->n_node; j++)
            survey_node(&survey, function->node[j], opset);
    }
    if (survey.gaps.count == 0)
        return !failed(importer->diagnostic);

    Text list = {.arena = arena};
    for (int i = 0; i < survey.gaps.count; i++)
        print_gap(&list, survey.gaps.items[i]);
    bool is_one = survey.gaps.count == 1;
    return fail(importer->diagnostic, STATUS_REFUSED,
                "%s not supported:%s\nExport the model without %s, or compile the part before %s "
                "with --outputs.",
                is_one ? "this operator is" : "these operators are", text_string(&list),
                is_one ? "it" : "them", is_one ? "it" : "them");
}
