#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/line_reader.h"
#include "base/mapped.h"

static void links_stay_inside_a_root(void **state)
{
    (void)state;
    char folder[] = "/tmp/stacktap-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    SCOPED(fd) int root = open(folder, O_PATH);
    SCOPED(fd) int file = openat(root, "file", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(file_write_all(file, "inside", 6), 0);
    SCOPED(heap) char *outside = xformat("%s/file", folder);
    assert_int_equal(symlinkat("/../file", root, "in") || symlinkat(outside, root, "out") ||
                         mkfifoat(root, "fifo", 0600),
                     0);

    SCOPED(text) struct text contents = {0};
    assert_true(file_read(root, "../in", 2, &contents));
    assert_string_equal(text_string(&contents), "in");
    assert_int_equal(file_open(root, "out"), -1);
    assert_int_equal(errno, ENOENT);
    assert_int_equal(file_open(root, "fifo"), -1);
    assert_int_equal(errno, EINVAL);

    SCOPED(strings) struct strings names = {0};
    assert_true(file_list(root, "/", &names));
    assert_int_equal(names.count, 4);
    assert_string_equal(names.items[0], "fifo");
    VEC_EACH(name, &names)
        unlinkat(root, *name, 0);
    assert_int_equal(rmdir(folder), 0);
}

static void paths_are_normalized(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"/a/./b//../c", "/a/c"},
                                           {"./a/../../b", "../b"},
                                           {"../../a/", "../../a"},
                                           {"/a/..", "/"},
                                           {"a/..b", "a/..b"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        SCOPED(heap) char *path = xstrdup(cases[i][0]);
        path_normalize(path);
        assert_string_equal(path, cases[i][1]);
    }
    assert_true(path_has_tail("/src/net/tcp.c", "net/tcp.c"));
    assert_false(path_has_tail("/src/mptcp.c", "tcp.c"));
    assert_false(path_has_tail("tcp.c", "net/tcp.c"));
}

/* Each line as NUMBER:TEXT, and then the error, if any. */
static void assert_lines(const char *bytes, size_t size, const char *expected)
{
    SCOPED(fd) int fd = file_from_memory(bytes, size);
    lseek(fd, 0, SEEK_SET);
    SCOPED(line_reader) struct line_reader reader = {.fd = fd};
    SCOPED(text) struct text seen = {0};
    SCOPED(error) struct error *error = NULL;
    for (char *line; !(error = line_reader_next(&reader, &line)) && line;)
        text_printf(&seen, "%u:%s ", reader.number, line);
    text_add(&seen, error ? error->message : "");
    assert_string_equal(text_string(&seen), expected);
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void lines_are_read_however_saved(void **state)
{
    (void)state;
    assert_lines(BYTES(""), "");
    assert_lines(BYTES(" x \n\ny"), "1:x 3:y ");
    assert_lines(BYTES("\xef\xbb\xbfx\r\n\r\ny\rz\r\n"), "1:x 3:y 4:z ");
    assert_lines(BYTES("\xff\xfex\0\r\0\n\0\xe9\0"), "1:x 2:é ");
    assert_lines(BYTES("\xfe\xff\0x\0\n\x20\xac"), "1:x 2:€ ");
    assert_lines(BYTES("\xff\xfe\x3d\xd8\x00\xde"), "1:😀 ");
    /* Halves of surrogate pairs, and an odd byte at the end. */
    assert_lines(BYTES("\xff\xfe\x3d\xd8x\0\0\xde\n\0\x3d\xd8y"), "1:\ufffdx\ufffd 2:\ufffd ");
    assert_lines(BYTES("\xff\xfex\0y"), "1:x ");
    SCOPED(text) struct text across_reads = {0};
    text_add(&across_reads, "\xff\xfe");
    while (across_reads.length < 65536 - 2)
        text_append(&across_reads, " ", 2);
    text_append(&across_reads, BYTES("\x3d\xd8\x00\xde"));
    assert_lines(across_reads.data, across_reads.length, "1:😀 ");
    assert_lines(BYTES("x\ny\0"), "1:x line 2 holds a zero byte; is this a text file?");
    SCOPED(text) struct text endless = {0};
    text_add_spaces(&endless, MAX_LINE_LENGTH + 1);
    assert_lines(endless.data, endless.length, "line 1 is longer than 1 MiB");
}

static void a_truncated_file_reads_as_zeros(void **state)
{
    (void)state;
    SCOPED(fd) int fd = file_from_memory("x", 1);
    volatile char *mapped = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    assert_int_equal(*mapped, 'x');
    survive_truncated_files();
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(*mapped, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(links_stay_inside_a_root),
        cmocka_unit_test(paths_are_normalized),
        cmocka_unit_test(lines_are_read_however_saved),
        cmocka_unit_test(a_truncated_file_reads_as_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
