/* A mangled name is a small program: a hundred bytes can expand to gigabytes, or keep libiberty
 * busy for hours with no output at all. Its callback interface keeps its state on the stack, so it
 * can be left by a jump when the output grows too long or a timer says that it has had enough CPU
 * time.
 */
#include "symbol/demangle.h"

/* Keeps out libiberty.h, whose allocators have the same names as ours. */
#define LIBIBERTY_H
#include <libiberty/ansidecl.h>
#include <stddef.h>

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define MAX_MANGLED (16 << 10) /* bounds the depth of libiberty's recursion */
#define MAX_DEMANGLED (64 << 10)
#define MAX_TIME (250 * MILLISECOND)
#define MAX_TIMEOUTS 4      /* after which no name that might take long is tried */
#define HARMLESS_LENGTH 100 /* a C++ name this short cannot nest deeply enough to take long */
#define TIMER_SIGNAL SIGVTALRM

struct attempt {
    sigjmp_buf escape;
    size_t length;
    char output[MAX_DEMANGLED];
};

static _Thread_local struct attempt *volatile running;
static atomic_uint timeouts;

static void collect(const char *bytes, size_t size, void *context)
{
    struct attempt *attempt = context;
    if (size > MAX_DEMANGLED - attempt->length)
        siglongjmp(attempt->escape, 1);
    if (size)
        memcpy(attempt->output + attempt->length, bytes, size);
    attempt->length += size;
}

static void on_timer(int number)
{
    (void)number;
    if (!running)
        return;
    timeouts++;
    siglongjmp(running->escape, 1);
}

static bool run(struct attempt *attempt, const char *name, int options)
{
    if (sigsetjmp(attempt->escape, 0)) {
        running = NULL;
        return false;
    }
    running = attempt;
    attempt->length = 0;
    /* Rust's older names are valid C++ names too, so it goes first. */
    bool done = rust_demangle_callback(name, options, collect, attempt);
    if (!done) {
        attempt->length = 0;
        done = cplus_demangle_v3_callback(name, options | DMGL_NO_RECURSE_LIMIT, collect, attempt);
    }
    running = NULL;
    return done && attempt->length;
}

static bool run_timed(struct attempt *attempt, const char *name, int options)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TIMER_SIGNAL};
    event._sigev_un._tid = gettid();
    timer_t timer;
    if (timeouts >= MAX_TIMEOUTS || timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer))
        return false;
    sigset_t wanted, before;
    sigemptyset(&wanted);
    sigaddset(&wanted, TIMER_SIGNAL);
    sigaction(TIMER_SIGNAL, &(struct sigaction){.sa_handler = on_timer}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &before);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = clock_timespec(MAX_TIME)}, NULL);
    bool done = run(attempt, name, options);
    timer_delete(timer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return done;
}

/* Where ".cold", ".llvm.123" or "@plt" starts. Rust's older names have dots of their own, before
 * the hash that ends them: "17h", 16 digits and "E". */
static size_t suffix_start(const char *symbol)
{
    const char *from = symbol;
    for (const char *hash = symbol; (hash = strstr(hash, "17h")); hash++)
        if (strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E')
            from = hash;
    return (size_t)(from - symbol) + strcspn(from, ".@");
}

/* Only the search for a parameter pack, and Rust's newer names, can take long without output. */
static bool may_take_long(const char *name)
{
    return name[1] == 'R' || (strlen(name) > HARMLESS_LENGTH &&
                              (strstr(name, "Dp") || strstr(name, "sp") || strstr(name, "sZ")));
}

char *demangle(const char *symbol, bool with_parameters)
{
    if ((!starts_with(symbol, "_Z") && !starts_with(symbol, "_R")) ||
        strnlen(symbol, MAX_MANGLED) == MAX_MANGLED)
        return NULL;
    size_t length = suffix_start(symbol);
    SCOPED(heap) char *name = xstrndup(symbol, length);
    struct attempt attempt;
    int options = with_parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_ANSI;
    if (!(may_take_long(name) ? run_timed : run)(&attempt, name, options))
        return NULL;
    return xformat("%.*s%s", (int)attempt.length, attempt.output, symbol + length);
}
