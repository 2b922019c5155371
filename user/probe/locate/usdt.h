/* Finds USDT markers: each is a nop in the code, with a note that says where its arguments are. */
#pragma once

#include "probe/locate/point.h"
#include "probe/syntax/probe.h"

/* Appends the markers that the probe matches. It cannot fail, and returns NULL. */
MUST_CHECK struct error *usdt_find_points(struct binary *binary, const struct probe *probe,
                                          struct points *points);
/* Says that the binary has no such marker, and which it has. */
RETURNS_NONNULL struct error *usdt_explain_none(struct binary *binary, const struct probe *probe);
