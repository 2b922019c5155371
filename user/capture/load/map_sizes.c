#include "capture/load/map_sizes.h"

#include <bpf/libbpf.h>
#include <sys/param.h>

#define MAX_PROCESSES 65536
#define MAX_TABLES 8192
#define MAX_BUSY_PROCESSES 1024

static void resize(struct bpf_object *object, const char *name, uint64_t entries)
{
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, name), (uint32_t)MAX(entries, 1));
}

void map_sizes_set(struct bpf_object *object, struct load_config *config)
{
    const struct settings *settings = &config->settings;
    resize(object, "scratches", settings->scratch_slots);
    resize(object, "sites", config->sites);
    resize(object, "ops", config->ops);
    resize(object, "counters", config->probes);
    resize(object, "grouped_sites", config->sites);
    resize(object, "calls", settings->saved_size ? MAX_PENDING_CALLS : 0);
    resize(object, "processes", settings->follow_forks ? MAX_PROCESSES : MAX_PROCESSES / 16);
    resize(object, "busy_processes",
           settings->timing ? MAX_BUSY_PROCESSES + 128 * settings->cpus : 0);
    resize(object, "objects", settings->walk_in_bpf ? MAX_TABLES : 0);
    resize(object, "pages", settings->walk_in_bpf ? TABLE_MEMORY_LIMIT / STACK_PAGE : 0);
    resize(object, "count_buffers", settings->counting ? 2 : 0);
    resize(object, "ring", settings->ring_size);
    bpf_map__set_value_size(bpf_object__find_map_by_name(object, "calls"),
                            sizeof(struct pending_call) + MAX(settings->saved_size, 8));
    if (settings->counting)
        bpf_map__set_value_size(bpf_object__find_map_by_name(object, "count_buffers"),
                                sizeof(struct count_buffer) + settings->count_buffer_size +
                                    COUNT_BUFFER_SLACK);
}
