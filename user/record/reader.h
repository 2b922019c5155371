/* Reads recordings, merged in order of time. Damage is skipped, counted and told as a notice. */
#pragma once

#include "event/event.h"

struct reader;

/* Stacks are cut after `max_stack` frames, unless that is 0. */
RETURNS_NONNULL struct reader *reader_new(size_t max_stack);
void reader_free(struct reader *reader);
DEFINE_GUARD(reader, struct reader *, reader_free)

/* Takes the descriptor, and checks the file's header. Not after the first reader_next. */
MUST_CHECK struct error *reader_add(struct reader *reader, int fd, const char *name);
/* Gives NULL at the end. The event is valid until the next call. */
MUST_CHECK struct error *reader_next(struct reader *reader, const struct event **event);
/* Whether the next call may have to wait for input. */
bool reader_is_drained(const struct reader *reader);

/* The sum over the chunks that were read, given how many hits the caller passed on. Hits in damaged
 * chunks are lost ones. Valid until the reader is freed. */
struct summary reader_summary(struct reader *reader, uint64_t delivered);
/* Appends the kernels that frames referred to, each held. */
void reader_kernels(const struct reader *reader, struct objects *kernels);
