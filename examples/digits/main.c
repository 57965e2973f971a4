/* Reads a handwritten digit with the library that onnxcc compiled from model.onnx. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "digits.h"

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10 };

/* Loads a binary 28x28 PGM picture as values from 0 to 1. */
static bool read_picture(const char *path, float image[PIXELS])
{
    static const char header[] = "P5\n28 28\n255\n";
    const size_t header_size = sizeof header - 1;
    unsigned char bytes[sizeof header - 1 + PIXELS];

    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        return false;
    }
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    if (size != sizeof bytes || memcmp(bytes, header, header_size) != 0) {
        fprintf(stderr, "%s: not a binary 28x28 PGM picture without comments\n", path);
        return false;
    }
    for (int i = 0; i < PIXELS; i++)
        image[i] = (float)bytes[header_size + i] / 255;
    return true;
}

static void draw(const float image[PIXELS])
{
    for (int row = 0; row < SIDE; row += 2) {
        for (int column = 0; column < SIDE; column++)
            putchar(" .+#"[(int)(image[row * SIDE + column] * 3.5F)]);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    static _Alignas(DIGITS_ALIGNMENT) unsigned char workspace[DIGITS_WORKSPACE_BYTES];
    float image[PIXELS], probabilities[CLASSES];

    if (argc != 2) {
        fprintf(stderr, "usage: %s PICTURE.pgm\n", argv[0]);
        return 2;
    }
    if (!read_picture(argv[1], image))
        return 1;

    int status = digits_run(image, probabilities, workspace);
    if (status != 0) {
        fprintf(stderr, "digits_run failed with code %d\n", status);
        return 1;
    }

    int best = 0;
    for (int digit = 1; digit < CLASSES; digit++)
        if (probabilities[digit] > probabilities[best])
            best = digit;
    draw(image);
    printf("This is a %d (probability %.3f).\n", best, probabilities[best]);
    return 0;
}
