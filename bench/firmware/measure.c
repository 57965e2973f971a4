/*
 * Runs a model once on an emulated Cortex-M, and prints SysTick's ticks, the stack and the output.
 */
#include "../../examples/firmware/board.h"
#include "model.h"

enum { MOST_TICKS = 0xffffff, COUNT_CPU_CLOCK = 5, HAS_WRAPPED = 1 << 16 };
enum { PAINTED_WORDS = 4096, PAINT = 0x5ca1ab1e };

typedef struct Timer {
    uint32_t control, reload, value;
} Timer;

/* The benchmark generates these. */
extern volatile Timer timer;
extern const uint32_t input[];
extern uint32_t output[];
extern const int output_words;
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
    timer.reload = MOST_TICKS;
    timer.control = COUNT_CPU_CLOCK;

    uint32_t start;
    do
        start = timer.value;
    while (!start);
    int status = model_run((const void *)input, (void *)output, workspace);
    uint32_t ticks = start - timer.value;
    if (timer.control & HAS_WRAPPED) {
        print("The run is too long to count.\n");
        return 1;
    }

    while (lowest < top && *lowest == PAINT)
        lowest++;
    print_line(ticks);
    print_line((uint32_t)(top - lowest) * sizeof *top);
    for (int i = 0; i < output_words; i++)
        print_line(output[i]);
    return status;
}
