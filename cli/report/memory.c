#include "cli/report/memory.h"

#include <inttypes.h>

static int64_t bytes_in_bank(const Artifact *artifact, int bank)
{
    return source_header(artifact->source, artifact->driver->arena).workspaces.items[bank].bytes;
}

void memory_print(Text *report, const Artifact *artifact)
{
    Banks banks = artifact->driver->options->banks;
    if (banks.count)
        text_put(report, "\nBanks\n");
    for (int i = 0; i < banks.count; i++)
        text_printf(report, "  %-10s %" PRId64 " of %" PRId64 " bytes\n", banks.items[i].name,
                    bytes_in_bank(artifact, i), banks.items[i].bytes);
    if (artifact->tradeoffs.count < 2)
        return;
    text_put(report,
             "\nWhat --max-ram can trade\n         RAM  Kernels in strips  Estimated time\n");
    for (int i = 0; i < artifact->tradeoffs.count; i++) {
        const Tradeoff *row = &artifact->tradeoffs.items[i];
        text_printf(report, "%12" PRId64 "  %17d  %+13.1f%%%s\n", row->ram_bytes,
                    row->trade.streamed_kernels, 100 * row->trade.slowdown,
                    row->is_chosen ? "  this plan" : "");
    }
}

void memory_put(json_t *root, const Artifact *artifact)
{
    enum { DIGITS = 3 };
    Banks banks = artifact->driver->options->banks;
    json_t *sizes = banks.count ? json_put(root, "bank_bytes", json_object()) : NULL;
    for (int i = 0; i < banks.count; i++)
        json_put(sizes, banks.items[i].name, json_integer(bytes_in_bank(artifact, i)));
    json_t *plans = artifact->tradeoffs.count ? json_put(root, "plans", json_array()) : NULL;
    for (int i = 0; i < artifact->tradeoffs.count; i++) {
        const Tradeoff *tradeoff = &artifact->tradeoffs.items[i];
        json_t *row = json_push(plans, json_object());
        json_put(row, "ram_bytes", json_integer(tradeoff->ram_bytes));
        json_put(row, "kernels_in_strips", json_integer(tradeoff->trade.streamed_kernels));
        json_put(row, "slowdown", json_rounded(tradeoff->trade.slowdown, DIGITS));
        json_put(row, "chosen", json_boolean(tradeoff->is_chosen));
    }
}
