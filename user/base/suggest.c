#include "base/suggest.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"

#define LONGEST 100
#define FAR 1000U

/* Edits from one string to the other, a swap of neighbours being one, whatever the case. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned rows[3][LONGEST + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = (unsigned)j;
    for (size_t i = 1; i <= a_length; i++) {
        unsigned *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = (unsigned)i;
        for (size_t j = 1; j <= b_length; j++) {
            unsigned differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

static unsigned distance(const char *wanted, const char *name)
{
    size_t wanted_length = strlen(wanted), length = strlen(name);
    if (wanted_length > LONGEST || length > LONGEST)
        return FAR;
    unsigned allowed = MIN(1 + (unsigned)wanted_length / 4, 3);
    unsigned gap = (unsigned)(MAX(length, wanted_length) - MIN(length, wanted_length));
    if (gap <= allowed) {
        unsigned edits = edit_distance(wanted, wanted_length, name, length);
        if (edits <= allowed)
            return edits;
    }
    return wanted_length >= 3 && strcasestr(name, wanted) ? allowed + gap : FAR;
}

void suggestions_offer(struct suggestions *suggestions, const char *name)
{
    unsigned away = distance(suggestions->wanted, name);
    if (away >= FAR)
        return;
    size_t at = 0;
    for (; at < suggestions->count && suggestions->best[at].distance <= away; at++)
        if (!strcmp(suggestions->best[at].name, name))
            return;
    if (at == MAX_SUGGESTIONS)
        return;
    if (suggestions->count == MAX_SUGGESTIONS)
        free(suggestions->best[--suggestions->count].name);
    for (size_t i = suggestions->count++; i > at; i--)
        suggestions->best[i] = suggestions->best[i - 1];
    suggestions->best[at].name = xstrdup(name);
    suggestions->best[at].distance = away;
}

struct error *suggestions_hint(const struct suggestions *suggestions, struct error *error)
{
    SCOPED(text) struct text list = {0};
    for (size_t i = 0; i < suggestions->count; i++)
        text_add_listed(&list, ", ", suggestions->best[i].name);
    return list.length ? error_hint(error, "did you mean: %s", text_string(&list)) : error;
}

void suggestions_guard(struct suggestions *suggestions)
{
    while (suggestions->count)
        free(suggestions->best[--suggestions->count].name);
}
