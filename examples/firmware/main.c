/* Reads a handwritten digit on a microcontroller, with the C that onnxcc generated. */
#include "board.h"
#include "model.h"

/* As a camera would leave them. */
extern const uint8_t sample_pixels[MODEL_INPUT_IMAGE_ELEMENTS];

static MODEL_WORKSPACE(workspace);
static float image[MODEL_INPUT_IMAGE_ELEMENTS];

int main(void)
{
    if (model_selftest(workspace) != 0) {
        print("The self-test failed.\n");
        return 1;
    }

    float probabilities[MODEL_OUTPUT_PROBABILITIES_ELEMENTS];
    for (int i = 0; i < MODEL_INPUT_IMAGE_ELEMENTS; i++)
        image[i] = (float)sample_pixels[i] / 255;
    if (model_run(image, probabilities, workspace) != 0)
        return 1;

    uint32_t best = 0;
    for (uint32_t digit = 1; digit < MODEL_OUTPUT_PROBABILITIES_ELEMENTS; digit++)
        if (probabilities[digit] > probabilities[best])
            best = digit;
    print("This is a ");
    print_number(best);
    print(" (");
    print_number((uint32_t)(probabilities[best] * 1000));
    print(" in 1000).\n");
    return 0;
}
