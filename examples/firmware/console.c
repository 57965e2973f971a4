/* Output through semihosting. Real firmware would use a UART. */
#include "board.h"

enum { WRITE_STRING = 0x04, EXIT_WITH_STATUS = 0x20, APPLICATION_EXIT = 0x20026 };

void print(const char *text)
{
    semihost(WRITE_STRING, text);
}

void print_number(uint32_t number)
{
    char digits[11];
    char *first = digits + sizeof digits - 1;
    *first = '\0';
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    print(first);
}

void stop(int status)
{
    const uintptr_t reason[] = {APPLICATION_EXIT, (uintptr_t)status};
    semihost(EXIT_WITH_STATUS, reason);
}
