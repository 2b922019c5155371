/* Kernel stacks from what a walk of frame pointers gives, against a made-up kallsyms. In each case
 * the true stack is probed, caller, outer, entry_point. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/collect/kernel_stacks.h"

#define AT(offset) (UINT64_C(0xffffffff9a000000) + (offset))
#define PROBED AT(0x100)
#define CALLER AT(0x200)
#define OUTER AT(0x300)
#define OTHER AT(0x400)
#define THUNK AT(0x500)
#define HOOK AT(0x600)
#define COLD AT(0x700)
#define ENTRY AT(0x800)
#define IN(function) ((function) + 0x40)

#define WHOLE "probed caller outer entry_point (complete)"
#define CUT "probed (kernel-unwinder)"

static char folder[] = "/tmp/stacktap-stacks-XXXXXX";
static struct kernel *kernel;

static int make_kernel(void **state)
{
    (void)state;
    if (!mkdtemp(folder) || chdir(folder) || mkdir("proc", 0700))
        return -1;
    FILE *file = fopen("proc/kallsyms", "we");
    if (!file)
        return -1;
    const char *outermost = arch_host()->kernel_outermost;
    fprintf(file,
            "ffffffff9a000000 T _stext\nffffffff9a000100 T probed\nffffffff9a000200 T caller\n"
            "ffffffff9a000300 T outer\nffffffff9a000400 T other\n"
            "ffffffff9a000500 T __x86_indirect_thunk_rax\n"
            "ffffffff9a000600 T arch_rethook_trampoline\nffffffff9a000700 t probed.cold\n"
            "ffffffff9a000800 T %.*s\nffffffff9a000900 T _etext\nffffffff9a200000 B _end\n",
            (int)strcspn(outermost, " "), outermost);
    kernel = kernel_open_under(folder);
    return fclose(file);
}

static int remove_kernel(void **state)
{
    (void)state;
    kernel_close(kernel);
    return unlink("proc/kallsyms") || rmdir("proc") || rmdir(folder);
}

/* `walk` starts with where the CPU was, and ends with 0. */
static void assert_stack(enum site_kind kind, const uint64_t *walk, struct stack_top top,
                         const char *expected)
{
    struct site site = {.kind = kind};
    if (site_is_kprobe(&site)) {
        site.runtime_address = kind == SITE_KPROBE ? walk[0] : PROBED;
        site.offset = site.runtime_address - PROBED;
    }
    uint64_t words[16];
    size_t count = 0;
    for (; walk[count]; count++)
        words[count] = walk[count];
    memcpy(words + count, &top, sizeof(top));

    struct kernel_stacks *stacks = kernel_stacks_new(kernel, 64);
    struct stack *stack =
        kernel_stacks_get(stacks, &site, words, count + STACK_TOP_WORDS, LINK_IN_STACK_TOP);
    SCOPED(text) struct text actual = {0};
    for (size_t i = 0; i < stack->count; i++) {
        uint64_t address = stack->frames[i].runtime_address;
        struct kernel_location place = kernel_locate(kernel, address);
        object_release(place.object);
        text_printf(&actual, "%s ", address >= ENTRY ? "entry_point" : place.symbol);
    }
    text_printf(&actual, "(%s)", stack_end_name(stack->end));
    stack_release(stack);
    kernel_stacks_free(stacks);
    assert_string_equal(text_string(&actual), expected);
}

#define WALK(...) ((const uint64_t[]){__VA_ARGS__, IN(OUTER), IN(ENTRY), 0})
#define TOP(...) ((struct stack_top){__VA_ARGS__})

static void on_entry_the_caller_is_on_top(void **state)
{
    (void)state;
    assert_stack(SITE_KPROBE, WALK(PROBED), TOP(.return_address = IN(CALLER)), WHOLE);
    assert_stack(SITE_KPROBE, WALK(PROBED + 5), TOP(.return_address = IN(CALLER)), WHOLE);
    assert_stack(SITE_KPROBE, WALK(PROBED + 6), TOP(.state = FRAME_PUSHED, IN(CALLER)), WHOLE);
    assert_stack(SITE_KPROBE, WALK(PROBED + 9, IN(CALLER)), TOP(.state = FRAME_SET_UP), WHOLE);
    assert_stack(SITE_KPROBE, WALK(PROBED), TOP(.state = FRAME_UNSURE), CUT);
}

static void recursion_keeps_every_frame(void **state)
{
    (void)state;
    assert_stack(SITE_KPROBE, WALK(PROBED, IN(PROBED), IN(CALLER)),
                 TOP(.state = FRAME_UNSURE, IN(PROBED), PROBED, PROBED),
                 "probed probed probed caller outer entry_point (complete)");
}

static void elsewhere_the_targets_of_the_calls_decide(void **state)
{
    (void)state;
    const uint64_t *without = WALK(IN(PROBED)), *with = WALK(IN(PROBED), IN(CALLER));
    for (int i = 0; i < 2; i++) {
        enum site_kind kind = i ? SITE_PROFILE : SITE_KPROBE;
        assert_stack(kind, without, TOP(.state = FRAME_UNSURE, IN(CALLER), PROBED, 0), WHOLE);
        assert_stack(kind, without, TOP(.state = FRAME_UNSURE, IN(CALLER), THUNK, CALLER), WHOLE);
        assert_stack(kind, without, TOP(.state = FRAME_UNSURE, IN(CALLER), THUNK, THUNK), CUT);
        assert_stack(kind, without, TOP(.state = FRAME_UNSURE, 0, 0, CALLER), CUT);
        /* The return addresses on top are stale. */
        assert_stack(kind, with, TOP(.state = FRAME_UNSURE, IN(OTHER), 0, PROBED), WHOLE);
        assert_stack(kind, with, TOP(.state = FRAME_UNSURE, IN(OTHER), OUTER, 0), WHOLE);
        assert_stack(kind, with, TOP(.state = FRAME_UNSURE), WHOLE);
    }
    assert_stack(SITE_PROFILE, WALK(IN(COLD), IN(CALLER)), TOP(.frame_owner = PROBED),
                 "probed.cold caller outer entry_point (complete)");
}

static void a_return_has_its_caller_unless_the_hook_hides_it(void **state)
{
    (void)state;
    assert_stack(SITE_KRETPROBE, WALK(IN(CALLER)), TOP(.state = FRAME_PUSHED, IN(OTHER)), WHOLE);
    assert_stack(SITE_KRETPROBE, WALK(HOOK), TOP(.state = FRAME_UNSURE), CUT);
    assert_stack(SITE_KPROBE, WALK(IN(PROBED), HOOK), TOP(.state = FRAME_SET_UP), CUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_entry_the_caller_is_on_top),
        cmocka_unit_test(recursion_keeps_every_frame),
        cmocka_unit_test(elsewhere_the_targets_of_the_calls_decide),
        cmocka_unit_test(a_return_has_its_caller_unless_the_hook_hides_it),
    };
    return cmocka_run_group_tests(tests, make_kernel, remove_kernel);
}
