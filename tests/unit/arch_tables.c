#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "arch/arch.h"
#include "base/alloc.h"

#define CODE(literal)                                   \
    {                                                   \
        (const uint8_t *)(literal), sizeof(literal) - 1 \
    }
#define HERE 0x10000

static void instructions_give_length_and_flow(void **state)
{
    (void)state;
    static const struct {
        const struct arch *arch;
        const char *text;
        struct span code;
        enum control_flow flow;
        uint64_t target;
    } cases[] = {
#ifndef WITHOUT_ZYDIS
        {&arch_x86_64, "movabs $1, %rax", CODE("\x48\xb8\1\0\0\0\0\0\0\0"), FLOW_NEXT, 0},
        {&arch_x86_64, "call .-0x1000", CODE("\xe8\xfb\xef\xff\xff"), FLOW_CALL, HERE - 0x1000},
        {&arch_x86_64, "jne .+16", CODE("\x75\x0e"), FLOW_BRANCH, HERE + 16},
        {&arch_x86_64, "jmp *%rax", CODE("\xff\xe0"), FLOW_INDIRECT_JUMP, 0},
        {&arch_x86_64, "notrack jmp *%rax", CODE("\x3e\xff\xe0"), FLOW_TABLE_JUMP, 0},
        {&arch_x86_64, "ret", CODE("\xc3"), FLOW_RETURN, 0},
#endif
        {&arch_arm64, "bl .-8", CODE("\xfe\xff\xff\x97"), FLOW_CALL, HERE - 8},
        {&arch_arm64, "b .+16", CODE("\x04\x00\x00\x14"), FLOW_JUMP, HERE + 16},
        {&arch_arm64, "cbz x0, .+16", CODE("\x80\x00\x00\xb4"), FLOW_BRANCH, HERE + 16},
        {&arch_arm64, "tbnz w0, #31, .-8", CODE("\xc0\xff\xff\x37"), FLOW_BRANCH, HERE - 8},
        {&arch_arm64, "blr x1", CODE("\x20\x00\x3f\xd6"), FLOW_CALL, 0},
        {&arch_arm64, "br x17", CODE("\x20\x02\x1f\xd6"), FLOW_INDIRECT_JUMP, 0},
        {&arch_arm64, "retaa", CODE("\xff\x0b\x5f\xd6"), FLOW_RETURN, 0},
        {&arch_s390x, "brasl %r14, .-8", CODE("\xc0\xe5\xff\xff\xff\xfc"), FLOW_CALL, HERE - 8},
        {&arch_s390x, "j .+16", CODE("\xa7\xf4\x00\x08"), FLOW_JUMP, HERE + 16},
        {&arch_s390x, "cije %r2, 0, .+16", CODE("\xec\x28\x00\x08\x00\x7e"), FLOW_BRANCH,
         HERE + 16},
        {&arch_s390x, "lgr %r1, %r2", CODE("\xb9\x04\x00\x12"), FLOW_NEXT, 0},
        {&arch_s390x, "cibe %r2, 2, 0(%r14)", CODE("\xec\x28\xe0\0\x02\xfe"), FLOW_INDIRECT_JUMP,
         0},
        {&arch_s390x, "br %r14", CODE("\x07\xfe"), FLOW_RETURN, 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct span code = cases[i].code, cut = {code.data, code.size - 1};
        struct instruction seen;
        if (!cases[i].arch->decode(code, HERE, &seen) || seen.length != code.size ||
            seen.flow != cases[i].flow || seen.target != cases[i].target ||
            cases[i].arch->decode(cut, HERE, &seen))
            fail_msg("'%s' is decoded wrongly", cases[i].text);
    }
}

static void plt_stubs_give_their_slot(void **state)
{
    (void)state;
    static const struct {
        const struct arch *arch;
        const char *text;
        struct span code;
        uint64_t slot;
    } cases[] = {
        {&arch_x86_64, "jmp *-0x100(%rip)", CODE("\xff\x25\0\xff\xff\xff"), HERE + 6 - 0x100},
        {&arch_x86_64, "endbr64; bnd jmp *0x100(%rip)",
         CODE("\xf3\x0f\x1e\xfa\xf2\xff\x25\0\1\0\0"), HERE + 11 + 0x100},
        {&arch_x86_64, "mov $1, %r11d; jmp *0x100(%rip)", CODE("\x41\xbb\1\0\0\0\xff\x25\0\1\0\0"),
         HERE + 12 + 0x100},
        {&arch_arm64, "adrp x16, 0x1000; ldr x17, [x16, 8]",
         CODE("\x10\x00\x00\xb0\x11\x06\x40\xf9"), HERE + 0x1008},
        {&arch_s390x, "larl %r1, .+0x100", CODE("\xc0\x10\0\0\0\x80"), HERE + 0x100},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct span code = cases[i].code, cut = {code.data, code.size - 1};
        uint64_t slot;
        if (!cases[i].arch->plt_slot(code, HERE, &slot) || slot != cases[i].slot ||
            cases[i].arch->plt_slot(cut, HERE, &slot))
            fail_msg("'%s' is read wrongly", cases[i].text);
    }
}

static void return_addresses_follow_calls(void **state)
{
    (void)state;
    assert_true(arch_x86_64.follows_call((const uint8_t *)"\x90\x90\x90\xe8\1\2\3\4"));
    assert_true(arch_x86_64.follows_call((const uint8_t *)"\x90\x90\x90\x90\xff\x54\x24\x08"));
    assert_false(arch_x86_64.follows_call((const uint8_t *)"\x90\x90\x90\x90\x90\x90\xff\xe0"));
    assert_true(arch_arm64.follows_call((const uint8_t *)"\0\0\0\0\x20\x00\x3f\xd6"));
    assert_false(arch_arm64.follows_call((const uint8_t *)"\0\0\0\0\x20\x02\x1f\xd6"));
}

static void marker_operands_are_parsed(void **state)
{
    (void)state;
    static const struct {
        const struct arch *arch;
        const char *text;
        int64_t constant;
        bool memory;
        uint8_t base, index;
    } cases[] = {
        {&arch_x86_64, "$-5", -5, false, NO_REGISTER, NO_REGISTER},
        {&arch_x86_64, "%edi", 0, false, 5, NO_REGISTER},
        {&arch_x86_64, "-20(%rbp,%rdx,4)", -20, true, 6, 1},
        {&arch_arm64, "x3", 0, false, 3, NO_REGISTER},
        {&arch_arm64, "[sp, 28]", 28, true, 31, NO_REGISTER},
        {&arch_arm64, "[x0, x1]", 0, true, 0, 1},
        {&arch_s390x, "7", 7, false, NO_REGISTER, NO_REGISTER},
        {&arch_s390x, "160(%r15)", 160, true, 15, NO_REGISTER},
        {&arch_s390x, "8(%r1,%r2)", 8, true, 1, 2},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct arch *arch = cases[i].arch;
        struct operand seen = {.base = NO_REGISTER, .index = NO_REGISTER};
        if (!arch->parse_operand(arch, cases[i].text, &seen) || seen.memory != cases[i].memory ||
            seen.constant != cases[i].constant || seen.base != cases[i].base ||
            seen.index != cases[i].index)
            fail_msg("'%s' is parsed wrongly", cases[i].text);
        assert_false(arch->parse_operand(arch, "%xmm0", &seen));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_give_length_and_flow),
        cmocka_unit_test(plt_stubs_give_their_slot),
        cmocka_unit_test(return_addresses_follow_calls),
        cmocka_unit_test(marker_operands_are_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
