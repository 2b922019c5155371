/* Probes in files that turn up during a run: a library that is loaded late, a new container's
 * image, a program that was deployed again. For the attach manager.
 *
 * A thread of its own finds a file's sites, since that can take a download. The sites stay attached
 * while no process maps the file, so that the next process is traced from its start. They go when
 * such a file has been deleted or rewritten, or when the site table gets crowded.
 */
#pragma once

#include "base/worker.h"
#include "capture/attach/attachments.h"

struct late_files;

struct late_files_setup {
    struct plan *plan;
    struct attachments *attachments;
    struct site_table *table;
    struct worker *manager;
    /* Arms the sites that were just added. Called on the manager's thread. */
    struct error *(*arm)(void *context);
    void *context;
};

/* The result is to be freed even after a failure. */
MUST_CHECK struct error *late_files_start(struct late_files_setup setup, struct late_files **files);
/* The manager's thread must have stopped. Cancels downloads, and waits for the file that is being
 * resolved. */
void late_files_free(struct late_files *files);

void late_files_note_mapped(struct late_files *files, struct object *object);
void late_files_note_unmapped(struct late_files *files, struct object *object);
/* Waits until the sites of the files noted so far have been submitted to the manager. For the main
 * thread. */
void late_files_wait(struct late_files *files);
