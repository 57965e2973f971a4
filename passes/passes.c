#include "passes/passes.h"

#include "passes/rewrite.h"

const Pass passes[] = {
    /* First, so that the others see halves as the f32 in which they are computed. */
    {"halves", widen_halves},

    /* While each division by a scale is still as the model has it. */
    {"integers", raise_integers},

    /* Then what shrinks the graph. A mask that proves to be all true leaves an addition of zero,
     * and the later patterns expect one spelling of squares, halves and negated conditions. */
    {"indices", resolve_indices},
    {"simplify", simplify},

    /* Raise while the graph is still as exporters write it, before scales and transposes move. */
    {"activations", raise_activations},
    {"normalize", raise_normalize},
    {"attention", raise_attention},

    /* Once the patterns are raised, since a slice in the middle of one would hide it. */
    {"slices", hoist_slices},

    /* Clear the views from between each anchor and its epilogue... */
    {"channels-last", sink_transposes},
    {"hoist", hoist_elementwise},
    /* ...so that constant arithmetic can go into the weights, and padding into the windows. */
    {"fold-scales", fold_scales},
    {"fold-pads", fold_pads},
    /* A convolution may be split only once it has its final weights. */
    {"shrink-convs", shrink_convs},
    {"windows", simplify_windows},
    /* Only now is it known which axis is last. */
    {"repeats", resolve_repeats},

    /* Last, as code generation has no pad. */
    {"expand-pads", expand_pads},
    {NULL, NULL},
};
