/* The program's inputs and outputs, and the slots of the frame that hold their shapes. */
#include "codegen/lower/entry/frame.h"

#include "ir/graph/outline.h"
#include "ir/tensor/states.h"

static ProgramTensor describe_port(Entry *entry, const Port *port, Outline outline)
{
    Arena *arena = entry->lowering->arena;
    Shape shape = outline.shape;
    ProgramTensor tensor = {.name = arena_string(arena, port->name),
                            .type = port_type(port),
                            .rank = shape.rank,
                            .image = port->image,
                            .quantization = port->quantization,
                            .form = port->form,
                            .max_bytes = outline.max_bytes};
    tensor.dims_slot = frame_take_slots(entry, shape.rank);
    tensor.bytes_slot = frame_take_slots(entry, 1);
    if (outline.least_rank < shape.rank)
        tensor.rank_slot = frame_take_slots(entry, 1);
    for (int i = 0; i < shape.rank; i++)
        tensor.axes[i] = (ProgramAxis){dim_string(arena, shape.dims[i]), outline.ranges[i]};
    return tensor;
}

void describe_ports(Entry *entry, Routines routines)
{
    const Graph *g = routines.items[0].graph;
    Program *program = entry->program;
    for (int i = 0; i < graph_given_count(g); i++) {
        const Port *port = &g->inputs.items[i];
        ProgramTensor input = describe_port(entry, port, outline_of_port(port));
        const Place *place = grouping_place(&routines.items[0].grouping, port->value);
        if (place && place->storage->region == REGION_WORKSPACE) {
            ASSERT(dim_is_constant(place->storage->offset));
            input.lies_in_workspace = true;
            input.bank = place->storage->number;
            input.offset = place->storage->offset.constant;
        }
        LIST_PUSH(entry->lowering->arena, &program->inputs, input);
    }
    for (int i = 0; i < graph_returned_count(g); i++)
        LIST_PUSH(entry->lowering->arena, &program->outputs,
                  describe_port(entry, &g->outputs.items[i], outline_of_output(g, i)));
}

static void report_shape(Entry *entry, const ProgramTensor *tensor, Shape shape, Dim rank)
{
    for (int axis = 0; axis < tensor->rank; axis++)
        frame_set(entry, tensor->dims_slot + axis, axis < shape.rank ? shape.dims[axis] : dim(1));
    if (tensor->rank_slot)
        frame_set(entry, tensor->rank_slot, rank);
}

void report_outputs(Entry *entry)
{
    const Storages *outputs = &entry->lowering->grouping.outputs;
    bool is_last = entry->phase == entry->memory->workspace_bytes.count - 1;
    for (int i = 0; i < outputs->count; i++) {
        const Storage *storage = outputs->items[i];
        const ProgramTensor *tensor = &entry->program->outputs.items[storage->number];
        const OpenRank *open = entry->graph->outputs.items[storage->number].open_rank;
        if (storage->phase == entry->phase)
            frame_set(entry, tensor->bytes_slot, storage_bytes(storage));
        /* What decides an open rank may be known only after the elements are. */
        if (open && is_last)
            report_shape(entry, tensor, open->shape, open->rank);
        else if (!open && storage->phase == entry->phase)
            report_shape(entry, tensor, storage->shape, dim(storage->shape.rank));
    }
}
