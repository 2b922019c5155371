/* Recognizes strings: C's, C++'s, Rust's and Go's. */
#pragma once

#include "event/layout.h"
#include "probe/compile/typed_location.h"
#include "probe/syntax/probe.h"

struct string_source {
    struct fragment address, length;
    enum field_format format;
    uint32_t room; /* with the terminator */
    bool user;
};

/* False if the location is no string, and the cast cannot make it one. */
bool string_source_of(const struct typed_location *location, enum cast_kind cast,
                      struct string_source *source);
