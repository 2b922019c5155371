#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/output_consumers.h"

/* A child that holds just these two descriptors, as its input and its output. */
static pid_t hold(int input, int output)
{
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t child = fork();
    if (!child) {
        dup2(input, 0);
        dup2(output, 1);
        for (int fd = 2; fd < 64; fd++)
            if (fd != ready[1])
                close(fd);
        close(ready[1]);
        alarm(60);
        pause();
        _exit(0);
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 0);
    close(ready[0]);
    return child;
}

/* The reader passes the output on through a pipe. A bystander writes to both and reads neither. */
static void check_channel(int reading_end, int writing_end)
{
    SCOPED(fd) int null = open("/dev/null", O_RDWR);
    int onward[2];
    assert_int_equal(pipe(onward), 0);
    pid_t children[] = {hold(reading_end, onward[1]), hold(onward[0], null),
                        hold(writing_end, onward[1])};
    SCOPED(vec) struct numbers pids = {0};
    SCOPED(fd) int out = dup(1);
    SCOPED(fd) int err = dup(2);
    dup2(writing_end, 1);
    dup2(null, 2);
    output_consumers(&pids);
    dup2(out, 1);
    dup2(err, 2);
    for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
        kill(children[i], SIGKILL);
        waitpid(children[i], NULL, 0);
    }
    close(onward[0]);
    close(onward[1]);
    close(reading_end);
    close(writing_end);
    assert_int_equal(pids.count, 2);
    assert_true(numbers_contain(&pids, (uint64_t)children[0]));
    assert_true(numbers_contain(&pids, (uint64_t)children[1]));
}

static void through_a_pipe(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    check_channel(ends[0], ends[1]);
}

static void through_a_socket_pair(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    check_channel(ends[0], ends[1]);
}

static void through_a_terminal(void **state)
{
    (void)state;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(master >= 0 && !unlockpt(master));
    check_channel(master, open(ptsname(master), O_RDWR | O_NOCTTY));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(through_a_pipe),
        cmocka_unit_test(through_a_socket_pair),
        cmocka_unit_test(through_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
