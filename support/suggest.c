#include "support/suggest.h"

#include "support/integers.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* Names from a model may be of any length, and the distance is quadratic. */
enum { MAX_COMPARED = 128, MAX_LISTED = 8 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many insertions, deletions, replacements and swaps of neighbours turn a into b. */
static int edit_distance(const char *a, const char *b)
{
    int a_length = (int)strnlen(a, MAX_COMPARED), b_length = (int)strnlen(b, MAX_COMPARED);
    int rows[3][MAX_COMPARED + 1] = {{0}};
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            row[j] = (int)smaller(smaller(above[j], row[j - 1]) + 1,
                                  above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = (int)smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(Suggestion *suggestion, const char *name)
{
    int distance = edit_distance(suggestion->typed, name);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
    for (int i = 0; i < suggestion->offered.count; i++)
        if (strcmp(suggestion->offered.items[i], name) == 0)
            return;
    if (suggestion->offered.count <= MAX_LISTED)
        LIST_PUSH(suggestion->arena, &suggestion->offered, name);
}

const char *suggestion_hint(const Suggestion *suggestion)
{
    int count = suggestion->offered.count;
    if (!count)
        return "";
    if (count == 1 || 3 * (size_t)suggestion->distance <= strlen(suggestion->typed))
        return arena_format(suggestion->arena, "; did you mean '%s'?", suggestion->nearest);
    if (count > MAX_LISTED)
        return arena_format(suggestion->arena, "; the nearest is '%s'", suggestion->nearest);

    Text text = {.arena = suggestion->arena};
    for (int i = 0; i < count; i++) {
        const char *separator = i == 0 ? "; the choices are " : i < count - 1 ? ", " : " and ";
        text_printf(&text, "%s'%s'", separator, suggestion->offered.items[i]);
    }
    return text_string(&text);
}
