/* The picture's pixels, which follow a header of 13 bytes. */
    .section .rodata
    .global sample_pixels
sample_pixels:
    .incbin "../digits/sample.pgm", 13
