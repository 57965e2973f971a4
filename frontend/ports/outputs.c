/* Takes each of the model's results apart into plain outputs. */
#include "frontend/ports/ports.h"

static void add_part(Scope *scope, const char *name, PortForm form, Value value, const Forms *forms)
{
    Graph *g = scope->g;
    if (failed(g->diagnostic))
        return;
    Item tensor = item_of_tensor(g, value);
    tensor.forms = forms;
    import_output(scope, part_port_name(g->arena, name, form.part), tensor);
    form.holds_strings = value->type == TYPE_STRING;
    if (!failed(g->diagnostic))
        g->outputs.items[g->outputs.count - 1].form = form;
}

/* An empty sequence or optional has no type of its own. */
static Type declared_or_f32(int32_t code, Diagnostic *diagnostic)
{
    Type type = TYPE_F32;
    if (code)
        type_from_onnx(code, &type, diagnostic);
    return type;
}

/* An optional that is known to be empty, with a placeholder for what it would hold. */
static Item empty_optional(Graph *g, Declared declared)
{
    Item item = {ITEM_LIST};
    if (declared.kind != ITEM_PACKED)
        item = item_of_tensor(
            g, zeros_of(g, declared_or_f32(declared.element, g->diagnostic), SHAPE(dim(0))));
    item.is_present = t_number(g, TYPE_BOOL, false);
    return item;
}

void import_result(Scope *scope, const char *name, Item item)
{
    Graph *g = scope->g;
    Declared declared = declared_of(names_get(&scope->importer->ports->output_types, name));
    if (item.kind == ITEM_NONE)
        item = empty_optional(g, declared);
    if (declared.is_optional && !item.is_present)
        item.is_present = t_number(g, TYPE_BOOL, true);
    if (item.kind == ITEM_LIST && item.parts.count)
        item = sequence_pack(g, item, item.parts.items[0]->type, 0);
    else if (item.kind == ITEM_LIST)
        item = sequence_pack(g, item, declared_or_f32(declared.element, g->diagnostic), 0);

    Part first = item.kind == ITEM_PACKED ? PART_ELEMENTS
                 : item.kind == ITEM_MAP  ? PART_VALUES
                                          : PART_TENSOR;
    add_part(scope, name, (PortForm){first, .labels = item.labels}, item.parts.items[0],
             item.forms);
    if (first != PART_TENSOR)
        add_part(scope, name, (PortForm){first == PART_ELEMENTS ? PART_SHAPES : PART_KEYS},
                 item.parts.items[1], NULL);
    if (item.is_present)
        add_part(scope, name, (PortForm){PART_PRESENCE}, item.is_present, NULL);
}
