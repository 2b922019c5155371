#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/address_spaces.h"

/* No process has these numbers. */
#define PARENT 0x7ffffff0
#define CHILD 0x7ffffff1
#define PAGE UINT64_C(4096)
#define FILES 3

struct world {
    struct files *files;
    struct address_spaces *spaces;
    int fds[FILES]; /* copies of this program */
    char paths[FILES][32];
    int withdrawn, closed, unmapped;
};

static void identify(void *context, int fd, struct identity *identity)
{
    (void)context;
    uint64_t inode = file_identity_of(fd).inode;
    *identity = (struct identity){.key.inode = inode + VDSO_INODE, .inode_number = inode};
}

static void note_unmapped(void *context, const struct file *file)
{
    (void)file;
    ((struct world *)context)->unmapped++;
}

static void note_withdrawn(void *context, const struct file *file)
{
    (void)file;
    ((struct world *)context)->withdrawn++;
}

static void note_closed(void *context, const struct file *file)
{
    ((struct world *)context)->closed++;
    assert_int_equal(file->object->references, 1);
    object_release(file->object);
}

static void note_mapping(void *context, uint32_t pid, struct file *file)
{
    (void)context;
    (void)pid;
    file->probed = true;
}

static struct world *world_new(uint32_t ids)
{
    struct world *world = NEW(struct world);
    SCOPED(text) struct text program = {0};
    assert_true(file_read(OWN_ROOT, "/proc/self/exe", 1 << 16, &program));
    for (int i = 0; i < FILES; i++) {
        world->fds[i] = file_from_memory(program.data, program.length);
        snprintf(world->paths[i], sizeof(world->paths[i]), "/proc/self/fd/%d", world->fds[i]);
    }
    world->files = files_new(
        (struct files_hooks){identify, note_unmapped, note_withdrawn, note_closed, world}, ids);
    world->spaces = address_spaces_new(world->files, note_mapping, NULL);
    return world;
}

static void world_free(struct world *world)
{
    address_spaces_free(world->spaces);
    files_free(world->files);
    for (int i = 0; i < FILES; i++)
        close(world->fds[i]);
    free(world);
}

DEFINE_GUARD(world, struct world *, world_free)

/* Times are nanoseconds from now, since a file that changed after it was mapped is refused. */
static uint64_t at(uint64_t time)
{
    static uint64_t base;
    if (!base)
        base = clock_now() + 3600 * SECOND;
    return base + time;
}

static void map(struct world *world, uint32_t pid, int file, uint64_t page, uint64_t pages,
                uint64_t time)
{
    address_spaces_map(world->spaces,
                       &(struct mapped_file){pid, page * PAGE, (page + pages) * PAGE,
                                             .inode = file_identity_of(world->fds[file]).inode,
                                             .time = at(time), .path = world->paths[file]});
}

static struct file *file_at(struct world *world, uint32_t pid, uint64_t page, uint64_t time)
{
    SCOPED(snapshot)
    struct snapshot *snapshot = address_spaces_snapshot(world->spaces, pid, at(time));
    const struct mapping *mapping = snapshot_find(snapshot, page * PAGE);
    return mapping ? mapping->file : NULL;
}

/* The number of the file there, or -1. */
static int number_at(struct world *world, uint32_t pid, uint64_t page, uint64_t time)
{
    const struct file *file = file_at(world, pid, page, time);
    for (int i = 0; file && i < FILES; i++)
        if (!strcmp(file->object->path, world->paths[i]))
            return i;
    return -1;
}

static size_t sweep_spaces(struct world *world, uint64_t horizon)
{
    struct sweep_findings findings = {0};
    address_spaces_sweep(world->spaces, horizon, &findings);
    size_t due = findings.to_reconcile.count;
    VEC_FREE(&findings.escaped);
    VEC_FREE(&findings.to_reconcile);
    return due;
}

static size_t sweep_files(struct world *world, uint64_t seconds_from_now)
{
    SCOPED(vec) struct numbers freed = {0};
    files_sweep(world->files, clock_now() + seconds_from_now * SECOND, &freed);
    return freed.count;
}

/* The model keeps each process's pages for every moment. Old moments are asked about in any order,
 * between later events and sweeps. */
static void any_moment_agrees_with_a_model(void **state)
{
    (void)state;
    enum {
        MOMENTS = 400,
        PAGES = 12
    };
    SCOPED(world) struct world *world = world_new(FILES);
    static int8_t model[MOMENTS][2][PAGES];
    memset(model[0], -1, sizeof(model[0]));
    unsigned seed = 1, horizon = 0, found = 0;
    for (unsigned now = 1; now < MOMENTS; now++) {
        memcpy(model[now], model[now - 1], sizeof(model[now]));
        unsigned who = (unsigned)rand_r(&seed) % 2, kind = (unsigned)rand_r(&seed) % 12;
        if (kind == 0) {
            address_spaces_exec(world->spaces, PARENT + who, at(now));
            memset(model[now][who], -1, PAGES);
        } else if (kind == 1 && address_spaces_know(world->spaces, PARENT)) {
            address_spaces_fork(world->spaces, PARENT, CHILD, at(now));
            memcpy(model[now][1], model[now][0], PAGES);
        } else if (kind == 2) {
            horizon += (now - horizon) / 2;
            sweep_spaces(world, at(horizon));
        } else {
            unsigned page = 1 + (unsigned)rand_r(&seed) % 8,
                     pages = 1 + (unsigned)rand_r(&seed) % 4;
            int file = rand_r(&seed) % FILES;
            map(world, PARENT + who, file, page, pages, now);
            memset(&model[now][who][page], file, pages);
        }
        for (int question = 0; question < 30; question++) {
            unsigned time = horizon + (unsigned)rand_r(&seed) % (now - horizon + 1);
            unsigned page = (unsigned)rand_r(&seed) % PAGES;
            if (!address_spaces_know(world->spaces, PARENT + who))
                continue;
            assert_int_equal(number_at(world, PARENT + who, page, time), model[time][who][page]);
            found += model[time][who][page] >= 0;
        }
    }
    assert_true(found > 1000);
}

static void a_process_is_kept_for_the_hits_before_its_exit(void **state)
{
    (void)state;
    SCOPED(world) struct world *world = world_new(FILES);
    map(world, PARENT, 0, 1, 1, 10);
    address_spaces_exit(world->spaces, PARENT, at(20));
    sweep_spaces(world, at(15));
    assert_int_equal(number_at(world, PARENT, 1, 15), 0);
    sweep_spaces(world, at(30));
    assert_int_equal(address_spaces_count(world->spaces), 0);
}

static void a_listing_ends_only_the_mappings_that_it_could_have_shown(void **state)
{
    (void)state;
    SCOPED(world) struct world *world = world_new(FILES);
    map(world, PARENT, 0, 1, 4, 10);  /* its last page stays */
    map(world, PARENT, 1, 10, 1, 10); /* unmapped */
    map(world, PARENT, 1, 20, 4, 10); /* unmapped, and another mapping lies within its range */
    map(world, PARENT, 2, 21, 1, 20);
    map(world, PARENT, 2, 30, 1, 10); /* not executable for a moment, as the listing was read */
    map(world, PARENT, 2, 30, 1, 35);
    map(world, PARENT, 2, 40, 1, 35); /* too new */
    struct mapped_range ranges[] = {{4 * PAGE, 5 * PAGE, 3 * PAGE, false},
                                    {21 * PAGE, 22 * PAGE, 0, false}};
    address_spaces_reconcile(world->spaces,
                             &(struct maps_listing){PARENT, at(30), at(40), {ranges, 2, 2}});
    const int pages[] = {4, 10, 20, 21, 30, 40}, before[] = {0, 1, 1, 2, 2, 2},
              after[] = {0, -1, -1, 2, 2, 2};
    for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
        assert_int_equal(number_at(world, PARENT, (uint64_t)pages[i], 39), before[i]);
        assert_int_equal(number_at(world, PARENT, (uint64_t)pages[i], 41), after[i]);
    }
}

static void a_quiet_process_is_listed_ever_less_often(void **state)
{
    (void)state;
    SCOPED(world) struct world *world = world_new(FILES);
    map(world, PARENT, 0, 1, 1, 0);
    size_t early = 0, late = 0;
    for (uint64_t second = 1; second <= 3600; second++)
        *(second <= 10 ? &early : &late) += sweep_spaces(world, at(second * SECOND));
    assert_in_range(early, 2, 4);
    assert_in_range(late, 6, 15);
}

static void this_process_is_read_from_proc_when_first_asked_about(void **state)
{
    (void)state;
    SCOPED(world) struct world *world = world_new(100);
    uint64_t code = (uintptr_t)world_new;
    SCOPED(snapshot)
    struct snapshot *snapshot = address_spaces_snapshot(world->spaces, (uint32_t)getpid(), 1);
    const struct mapping *mapping = snapshot_find(snapshot, code);
    assert_non_null(mapping);
    assert_true(
        file_is_same(file_identity_of(mapping->object->fd), file_identity_at("/proc/self/exe")));
    assert_null(snapshot_find(snapshot, (uintptr_t)&code));
}

static void a_file_goes_in_two_steps_and_its_id_is_used_again(void **state)
{
    (void)state;
    SCOPED(world) struct world *world = world_new(1);
    map(world, PARENT, 0, 1, 1, 10);
    struct file *first = file_at(world, PARENT, 1, 10);
    map(world, PARENT, 1, 1, 1, 20);
    const struct file *second = file_at(world, PARENT, 1, 20);
    assert_int_equal(first->id, 1);
    assert_int_equal(second->id, 0);

    assert_int_equal(sweep_files(world, 100), 0);
    sweep_spaces(world, at(30));
    sweep_files(world, 105);
    assert_int_equal(world->withdrawn, 0);
    assert_int_equal(sweep_files(world, 111), 0);
    assert_int_equal(world->withdrawn, 1);

    /* A last hit names it, and its stack is kept for a while. */
    assert_ptr_equal(files_by_id(world->files, 1), first);
    struct object *held = object_hold(first->object);
    assert_int_equal(sweep_files(world, 112), 0);
    object_release(held);
    assert_int_equal(sweep_files(world, 113), 1);
    assert_int_equal(world->closed, 1);
    assert_null(files_by_id(world->files, 1));

    sweep_files(world, 114);
    assert_ptr_equal(files_by_id(world->files, 1), second);
}

static void a_probed_file_is_reported_while_no_process_maps_it(void **state)
{
    (void)state;
    SCOPED(world) struct world *world = world_new(FILES);
    map(world, PARENT, 0, 1, 1, 10);
    SCOPED(object)
    struct object *held_by_a_site = object_hold(file_at(world, PARENT, 1, 10)->object);
    address_spaces_fork(world->spaces, PARENT, CHILD, at(20));
    address_spaces_exec(world->spaces, PARENT, at(30));
    sweep_spaces(world, at(40));
    sweep_files(world, 1);
    assert_int_equal(world->unmapped, 0);

    address_spaces_exec(world->spaces, CHILD, at(50));
    sweep_spaces(world, at(60));
    sweep_files(world, 2);
    assert_int_equal(world->unmapped, 1);
    for (uint64_t second = 3; second < 600; second++)
        sweep_files(world, second);
    assert_in_range(world->unmapped, 10, 20);
    assert_int_equal(world->withdrawn, 0);
}

/* Gives every file one inode number, as snapshots of btrfs do. */
static void identify_as_twin(void *context, int fd, struct identity *identity)
{
    identify(context, fd, identity);
    identity->inode_number = 257;
}

static void files_with_one_path_and_inode_number_are_told_apart(void **state)
{
    (void)state;
    SCOPED(world) struct world *world = world_new(FILES);
    struct files *files = files_new((struct files_hooks){.identify = identify_as_twin}, FILES);
    SCOPED(fd) int fd = dup(world->fds[0]);
    SCOPED(heap) char *path = xformat("/proc/self/fd/%d", fd);
    const struct mapped_file mapped = {PARENT, PAGE, 2 * PAGE, .inode = 257, .path = path};
    bool presumed;
    for (int i = 0; i < 4; i++) {
        dup2(world->fds[i % 2], fd);
        const struct file *file =
            files_open_mapped(files, &mapped, (struct process_root){OWN_ROOT, true}, &presumed);
        assert_non_null(file);
        assert_int_equal(file->when_opened.inode, file_identity_of(fd).inode);
        assert_true(presumed);
    }
    /* Where the process's root is not known, its path may lead to the other one. */
    assert_null(
        files_open_mapped(files, &mapped, (struct process_root){OWN_ROOT, false}, &presumed));
    files_free(files);
}

/* This process stands for the one that has the number now. */
static void a_process_that_runs_after_its_exit_is_told_from_a_new_one(void **state)
{
    (void)state;
    uint32_t pid = (uint32_t)getpid();
    for (size_t same = 0; same < 2; same++) {
        SCOPED(world) struct world *world = world_new(1);
        uint64_t exit_time = same ? clock_now() : proc_start_time(pid) - SECOND;
        address_spaces_exec(world->spaces, pid, exit_time - 1);
        address_spaces_exit(world->spaces, pid, exit_time);
        struct sweep_findings findings = {0};
        address_spaces_sweep(world->spaces, exit_time + 1, &findings);
        assert_int_equal(findings.escaped.count, same);
        VEC_FREE(&findings.escaped);
        VEC_FREE(&findings.to_reconcile);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_with_one_path_and_inode_number_are_told_apart),
        cmocka_unit_test(any_moment_agrees_with_a_model),
        cmocka_unit_test(a_process_is_kept_for_the_hits_before_its_exit),
        cmocka_unit_test(a_process_that_runs_after_its_exit_is_told_from_a_new_one),
        cmocka_unit_test(a_listing_ends_only_the_mappings_that_it_could_have_shown),
        cmocka_unit_test(a_quiet_process_is_listed_ever_less_often),
        cmocka_unit_test(this_process_is_read_from_proc_when_first_asked_about),
        cmocka_unit_test(a_file_goes_in_two_steps_and_its_id_is_used_again),
        cmocka_unit_test(a_probed_file_is_reported_while_no_process_maps_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
