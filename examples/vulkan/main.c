/* Reads a handwritten digit on the GPU, with the three files that onnxcc compiled. */
#include "engine.h"

#include <stdio.h>
#include <string.h>

enum { PIXELS = 28 * 28 };

int main(int argc, char **argv)
{
    static const char header[] = "P5\n28 28\n255\n";
    unsigned char picture[sizeof header - 1 + PIXELS];
    FILE *file = argc == 3 ? fopen(argv[2], "rb") : NULL;
    size_t bytes = file ? fread(picture, 1, sizeof picture, file) : 0;
    if (file)
        fclose(file);
    if (bytes != sizeof picture || memcmp(picture, header, sizeof header - 1) != 0) {
        fprintf(stderr, "usage: %s PLAN.json PICTURE, which is a binary 28x28 PGM\n", argv[0]);
        return 2;
    }

    Engine *engine = engine_open(argv[1]);
    float *image = engine_tensor(engine, "image", &bytes);
    for (size_t i = 0; i < PIXELS && i < bytes / sizeof *image; i++)
        image[i] = (float)picture[sizeof header - 1 + i] / 255;

    const char *error = engine_run(engine);
    if (error) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }

    const float *probabilities = engine_tensor(engine, "probabilities", &bytes);
    size_t best = 0;
    for (size_t digit = 1; digit < bytes / sizeof *probabilities; digit++)
        if (probabilities[digit] > probabilities[best])
            best = digit;
    printf("This is a %zu (probability %.3f).\n", best, probabilities[best]);
    engine_close(engine);
    return 0;
}
