/* Recognises a file that has no build-id, as Go's often lack one, by its contents. */
#pragma once

#include <stdint.h>

/* All zeros if the file cannot be read or is too large. */
struct digest {
    uint64_t size, hash;
};

struct digest digest_of(int fd);
/* A descriptor of the file at `path` if it has that digest, or else -1. */
int digest_open(const char *path, struct digest wanted);
