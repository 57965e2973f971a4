/* The constants of a model's boundary: its strings, its metadata, and the defaults of inputs. */
#include "codegen/header.h"
#include "codegen/llvm/printer.h"

LLVMValueRef constant_bytes(const Module *module, const void *bytes, int64_t count)
{
    if (!bytes)
        return LLVMConstNull(module->pointer);
    LLVMValueRef global = constant_global(
        module, LLVMConstStringInContext2(module->context, bytes, (size_t)count, true));
    LLVMSetAlignment(global, sizeof(int64_t));
    return global;
}

LLVMValueRef constant_strings(const Module *module, Strings strings)
{
    LLVMValueRef *items = ARENA_ARRAY(module->arena, LLVMValueRef, strings.count);
    for (int i = 0; i < strings.count; i++)
        items[i] = constant_string(module, strings.items[i]);
    return constant_array(module, items, strings.count);
}

static bool has_string_labels(const Program *program)
{
    for (int i = 0; i < program->outputs.count; i++) {
        const Labels *labels = program->outputs.items[i].form.labels;
        if (labels && labels->type == TYPE_STRING)
            return true;
    }
    return false;
}

PrintedStrings print_strings(const Module *module)
{
    const Program *program = module->program;
    LLVMValueRef none = LLVMConstNull(module->pointer);
    PrintedStrings printed = {none, none, none};
    if (!program_has_strings(program) && !has_string_labels(program))
        return printed;
    PackedStrings packed = header_pack_strings(program->boundary->strings, module->arena);
    int64_t word = sizeof(int32_t);
    printed.count = packed.count;
    printed.bytes = constant_bytes(module, packed.bytes, packed.offsets[packed.count]);
    printed.offsets = constant_bytes(module, packed.offsets, (packed.count + 1) * word);
    if (!program_has_strings(program))
        return printed;
    LLVMValueRef fields[] = {
        printed.bytes,
        printed.offsets,
        constant_bytes(module, packed.slots, packed.slot_count * word),
        constant_i32(module, packed.count),
        constant_i32(module, packed.slot_count),
    };
    printed.table = constant_global(
        module, LLVMConstStructInContext(module->context, fields, COUNT_OF(fields), false));
    return printed;
}

LLVMValueRef print_metadata(const Module *module)
{
    const Metadata *metadata = &module->program->boundary->metadata;
    /* One statement for each global, since the order in which they are made reaches the output. */
    LLVMValueRef fields[11];
    fields[0] = constant_index(module, sizeof(onnxcc_metadata));
    fields[1] = constant_string(module, metadata->producer_name);
    fields[2] = constant_string(module, metadata->producer_version);
    fields[3] = constant_string(module, metadata->domain);
    fields[4] = constant_string(module, metadata->description);
    fields[5] = constant_string(module, metadata->graph_name);
    fields[6] = constant_string(module, metadata->graph_description);
    fields[7] = constant_index(module, metadata->version);
    fields[8] = constant_strings(module, metadata->keys);
    fields[9] = constant_strings(module, metadata->values);
    fields[10] = constant_i32(module, metadata->keys.count);
    return constant_global(
        module, constant_struct(module, sizeof(onnxcc_metadata), fields, COUNT_OF(fields)));
}
