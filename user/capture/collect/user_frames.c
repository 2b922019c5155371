#include "capture/collect/user_frames.h"

/* A uretprobe fires in the caller. Like every other probe's, its stack starts with the function. */
static void put_function_first(struct frames *frames, const struct site *site)
{
    VEC_RESERVE(frames, frames->count + 1);
    memmove(frames->items + 1, frames->items, frames->count++ * sizeof(struct frame));
    frames->items[0] = (struct frame){site->object, site->address, .exact = true};
    if (frames->count > 1)
        frames->items[1].exact = false;
}

enum stack_end user_frames_finish(struct frames *frames, enum stack_end end,
                                  const struct site *site, const struct request *request)
{
    if (site->kind == SITE_URETPROBE) {
        put_function_first(frames, site);
        if (frames->count > request->max_stack) {
            frames->count--;
            end = END_MAX_STACK;
        }
    }
    if (request->counting)
        VEC_EACH(frame, frames)
            frame->runtime_address = 0;
    return end;
}
