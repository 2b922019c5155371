/* The maps that hold unwind tables in the kernel. A table's pages are stored under its file's id,
 * and BPF uses them once the file's key leads to that id. Any thread may call these.
 */
#pragma once

#include "capture/load/programs.h"

/* Stores all the pages or, if the kernel has no room, none. */
bool table_maps_store(const struct programs *programs, uint32_t id, const struct table_page *pages,
                      uint32_t count);
void table_maps_remove(const struct programs *programs, uint32_t id, uint32_t count);

/* Lets BPF find a table. False if the map of files is full. */
bool table_maps_publish(const struct programs *programs, struct file_key key, uint32_t id);
/* Undoes that, unless the key leads to another id by now. Programs go on using the id until the
 * epoch ends. */
void table_maps_withdraw(const struct programs *programs, struct file_key key, uint32_t id);
/* The last epoch in which BPF used a file's table, or in which it was published; 0 if it is not. */
uint64_t table_maps_last_use(const struct programs *programs, struct file_key key);

/* Removes the cached rules of those ids, which must be sorted and out of use in BPF. */
void table_maps_purge_rules(const struct shared_memory *memory, const struct numbers *ids);

/* Has BPF note the size of a perf map at each hit of a process. `inode` is as in a file_key, and
 * the file must stay open until it is withdrawn. False if there is no room. */
bool table_maps_publish_perf_map(const struct programs *programs, uint32_t pid, uint64_t inode);
void table_maps_withdraw_perf_map(const struct programs *programs, uint32_t pid);
