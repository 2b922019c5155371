#include "base/parse.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

static bool has_hex_prefix(const char *string)
{
    return string[0] == '0' && (string[1] == 'x' || string[1] == 'X');
}

static bool parse_digits(const char *string, int base, uint64_t *number)
{
    const char *digits = base == 16 ? "0123456789abcdefABCDEF" : "0123456789";
    if (!*string || string[strspn(string, digits)])
        return false;
    errno = 0;
    *number = strtoull(string, NULL, base);
    return !errno;
}

bool parse_number(const char *string, uint64_t *number)
{
    return has_hex_prefix(string) ? parse_digits(string + 2, 16, number)
                                  : parse_digits(string, 10, number);
}

bool parse_hex(const char *string, uint64_t *number)
{
    return parse_digits(has_hex_prefix(string) ? string + 2 : string, 16, number);
}

struct unit {
    const char *name;
    double scale;
};

static bool parse_scaled(const char *string, const struct unit *units, uint64_t *result)
{
    size_t digits = strspn(string, "0123456789.");
    SCOPED(heap) char *number = xstrndup(string, digits);
    char *end;
    double value = strtod(number, &end);
    if (end == number || *end)
        return false;
    for (; units->name; units++) {
        if (!strcasecmp(string + digits, units->name) && value * units->scale < 9e18) {
            *result = (uint64_t)(value * units->scale + 0.5);
            return true;
        }
    }
    return false;
}

bool parse_duration(const char *string, uint64_t *nanoseconds)
{
    static const struct unit units[] = {{"ns", 1},     {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6},
                                        {"s", 1e9},    {"", 1e9},   {"m", 60e9}, {"min", 60e9},
                                        {"h", 3600e9}, {NULL, 0}};
    return parse_scaled(string, units, nanoseconds);
}

bool parse_size(const char *string, uint64_t *bytes)
{
    static const struct unit units[] = {{"", 1},         {"b", 1},         {"k", 1 << 10},
                                        {"kb", 1 << 10}, {"kib", 1 << 10}, {"m", 1 << 20},
                                        {"mb", 1 << 20}, {"mib", 1 << 20}, {"g", 1 << 30},
                                        {"gb", 1 << 30}, {"gib", 1 << 30}, {NULL, 0}};
    return parse_scaled(string, units, bytes);
}
