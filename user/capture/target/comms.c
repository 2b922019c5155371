#include "capture/target/comms.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/file.h"
#include "process/proc.h"

#define COMM_LENGTH 15

struct error *comms_add(struct strings *comms, const char *list)
{
    SCOPED(heap) char *copy = xstrdup(list);
    if (!*list)
        return error_usage("is empty");
    VEC_PUSH(comms, xstrdup(list));
    for (char *rest = copy, *name; strchr(list, ',') && (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        for (size_t length = strlen(name); length && name[length - 1] == ' ';)
            name[--length] = '\0';
        if (*name)
            VEC_PUSH(comms, xstrdup(name));
    }
    if (comms->count > MAX_COMMS)
        return error_usage("has too many names; end one with * to match all that start alike");
    return NULL;
}

struct comm_pattern comms_pattern(const char *name)
{
    struct comm_pattern pattern = {0};
    bool prefix = ends_with(name, "*");
    size_t length = MIN(strlen(name) - prefix, COMM_LENGTH);
    memcpy(pattern.words, name, length);
    memset(pattern.mask, 0xff, prefix ? length : sizeof(pattern.mask));
    return pattern;
}

bool comms_match(const struct strings *comms, const char *comm)
{
    __u64 words[2] = {0};
    memcpy(words, comm, strnlen(comm, COMM_LENGTH));
    VEC_EACH(name, comms) {
        struct comm_pattern pattern = comms_pattern(*name);
        if (COMM_MATCHES(&pattern, words))
            return true;
    }
    return false;
}

bool comms_match_process(const struct strings *comms, uint64_t pid, struct suggestions *near)
{
    SCOPED(vec) struct numbers tids = {0};
    proc_threads(pid, &tids);
    VEC_EACH(tid, &tids) {
        SCOPED(heap)
        char *comm = file_contents("/proc/%" PRIu64 "/task/%" PRIu64 "/comm", pid, *tid);
        if (comm && comms_match(comms, comm))
            return true;
        if (comm && near)
            suggestions_offer(near, comm);
    }
    return false;
}
