/* Runs a model once on QEMU's mps2-an386, and prints the instructions, the stack and the output. */
#include "../../examples/firmware/board.h"
#include "model.h"

#include <string.h>

enum { INSTRUCTIONS_A_TICK = 40, PAINTED_WORDS = 4096, PAINT = 0x5ca1ab1e };

typedef struct Timer {
    uint32_t control, value, reload;
} Timer;

/* The benchmark generates these. */
extern volatile Timer timer;
extern const float input[];
extern float output[];
extern const int output_count;
volatile uint32_t *stack_pointer(void);

static MODEL_WORKSPACE(workspace);

static void print_line(uint32_t number)
{
    print_number(number);
    print("\n");
}

int main(void)
{
    volatile uint32_t *top = stack_pointer(), *lowest = top - PAINTED_WORDS;
    for (volatile uint32_t *word = lowest; word < top; word++)
        *word = PAINT;
    timer.reload = timer.value = UINT32_MAX;
    timer.control = 1;

    uint32_t start = timer.value;
    int status = model_run(input, output, workspace);
    uint32_t ticks = start - timer.value;

    while (lowest < top && *lowest == PAINT)
        lowest++;
    print_line(ticks * INSTRUCTIONS_A_TICK);
    print_line((uint32_t)(top - lowest) * sizeof *top);
    for (int i = 0; i < output_count; i++) {
        uint32_t bits;
        memcpy(&bits, &output[i], sizeof bits);
        print_line(bits);
    }
    return status;
}
