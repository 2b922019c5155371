/* Finds the return instructions that end a call of a user function, through its tail calls too. */
#pragma once

#include "probe/locate/point.h"

struct exits {
    struct binary *binary;
    struct numbers visited;           /* the starts of the functions that were searched */
    struct numbers returns;           /* addresses, sorted */
    bool shared;                      /* some belong to a function that others call too */
    char *obstacle;                   /* why there may be more returns, or NULL if all were found */
    const char *reads_return_address; /* a function on the way that does, or NULL */
};

/* `point` is the function's entry. */
void exits_find(struct exits *exits, const struct point *point);
void exits_guard(struct exits *exits);
