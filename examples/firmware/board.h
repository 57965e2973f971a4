/* All that the firmware needs from a board. */
#pragma once

#include <stdint.h>

/* From the start-up code: asks the debugger, which here is QEMU, to do something. */
void semihost(uintptr_t operation, const void *argument);

void print(const char *text);
void print_number(uint32_t number);
/* The start-up code calls this with main's result, or with 70 after a fault. */
void stop(int status);
