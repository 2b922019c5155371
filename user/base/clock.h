/* Times, in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline uint64_t clock_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return clock_nanoseconds(now);
}

/* The clock of BPF and of the kernel's process events: CLOCK_MONOTONIC without the offset of any
 * time namespace. */
uint64_t clock_now(void);
/* A time of that clock, for a call that waits until an absolute time of CLOCK_MONOTONIC. */
struct timespec clock_deadline(uint64_t time);

/* What to add to clock_now() to get Unix time. */
static inline uint64_t clock_unix_offset(void)
{
    return clock_read(CLOCK_REALTIME) - clock_now();
}

/* For a duration. A time of clock_now() needs clock_deadline. */
static inline struct timespec clock_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
}
