#include <Zydis/Zydis.h>
#include <ctype.h>
#include <elf.h>
#include <stdlib.h>

#include "arch/arch.h"
#include "base/alloc.h"
#include "x86_64/calls.h"

enum {
    AX,
    DX,
    CX,
    BX,
    SI,
    DI,
    BP,
    SP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    IP
};

static const struct arch_register registers[] = {
    {"ax rax eax al", 10},
    {"dx rdx edx dl", 12},
    {"cx rcx ecx cl", 11},
    {"bx rbx ebx bl", 5},
    {"si rsi esi sil", 13},
    {"di rdi edi dil", 14},
    {"bp rbp ebp bpl", 4},
    {"sp rsp esp spl", 19},
    {"r8 r8d r8w r8b", 9},
    {"r9 r9d r9w r9b", 8},
    {"r10 r10d r10w r10b", 7},
    {"r11 r11d r11w r11b", 6},
    {"r12 r12d r12w r12b", 3},
    {"r13 r13d r13w r13b", 2},
    {"r14 r14d r14w r14b", 1},
    {"r15 r15d r15w r15b", 0},
    {"ip rip", 16},
};

/* mov $SYS_rt_sigreturn, %rax; syscall */
static const uint8_t sigreturn_code[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
static const int16_t sigreturn_offsets[] = {144, 136, 152, 128, 112, 104, 120, 160, 40,
                                            48,  56,  64,  72,  80,  88,  96,  168};

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool run_decoder(struct span code, struct decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    memset(decoded->operands, 0, 2 * sizeof(decoded->operands[0]));
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size,
                                               &decoded->instruction, decoded->operands));
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister which)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == which;
}

/* Whether the source operand of a mov or a lea is `base` plus a constant. */
static bool copies_from(const struct decoded *decoded, ZydisRegister base, int64_t *amount)
{
    const ZydisDecodedOperand *source = &decoded->operands[1];
    if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_MOV)
        return is_register(source, base);
    if (decoded->instruction.mnemonic != ZYDIS_MNEMONIC_LEA || source->mem.base != base ||
        source->mem.index != ZYDIS_REGISTER_NONE)
        return false;
    *amount = source->mem.disp.value;
    return true;
}

static bool writes(const struct decoded *decoded, ZydisRegister which)
{
    for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
                which)
            return true;
    }
    return false;
}

static enum stack_effect stack_effect(const struct decoded *decoded, int64_t *amount)
{
    const ZydisDecodedOperand *first = &decoded->operands[0], *second = &decoded->operands[1];
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    bool on_sp = is_register(first, ZYDIS_REGISTER_RSP),
         on_fp = is_register(first, ZYDIS_REGISTER_RBP);
    if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHFQ) {
        *amount = -8;
        return on_fp ? EFFECT_PUSH_FP : EFFECT_ADJUST;
    }
    if ((mnemonic == ZYDIS_MNEMONIC_POP && !on_sp) || mnemonic == ZYDIS_MNEMONIC_POPFQ) {
        *amount = 8;
        return on_fp ? EFFECT_POP_FP : EFFECT_ADJUST;
    }
    if (mnemonic == ZYDIS_MNEMONIC_LEAVE)
        return EFFECT_LEAVE;
    if (on_sp && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        (mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB)) {
        *amount = mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s : -second->imm.value.s;
        return EFFECT_ADJUST;
    }
    if (on_sp && copies_from(decoded, ZYDIS_REGISTER_RSP, amount))
        return EFFECT_ADJUST;
    if (on_sp && copies_from(decoded, ZYDIS_REGISTER_RBP, amount))
        return EFFECT_RESTORE_SP;
    if (on_fp && copies_from(decoded, ZYDIS_REGISTER_RSP, amount))
        return EFFECT_SET_FP;
    if (writes(decoded, ZYDIS_REGISTER_RSP))
        return EFFECT_CLOBBER_SP;
    return writes(decoded, ZYDIS_REGISTER_RBP) ? EFFECT_CLOBBER_FP : EFFECT_NONE;
}

static enum control_flow flow_of(const struct decoded *decoded, bool direct)
{
    const ZydisDecodedOperand *first = &decoded->operands[0];
    switch (decoded->instruction.meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_RETURN;
    case ZYDIS_CATEGORY_COND_BR:
        return direct ? FLOW_BRANCH : FLOW_NEXT;
    case ZYDIS_CATEGORY_UNCOND_BR:
        if (decoded->instruction.mnemonic != ZYDIS_MNEMONIC_JMP)
            return FLOW_NEXT;
        if (direct)
            return FLOW_JUMP;
        if ((decoded->instruction.attributes & ZYDIS_ATTRIB_HAS_NOTRACK) ||
            (first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.base == ZYDIS_REGISTER_NONE &&
             first->mem.scale == 8))
            return FLOW_TABLE_JUMP;
        return FLOW_INDIRECT_JUMP;
    default:
        break;
    }
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    return mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_HLT ||
                   mnemonic == ZYDIS_MNEMONIC_INT3
               ? FLOW_STOP
               : FLOW_NEXT;
}

static bool decode(struct span code, uint64_t address, struct instruction *out)
{
    struct decoded decoded;
    if (!run_decoder(code, &decoded))
        return false;
    const ZydisDecodedInstruction *instruction = &decoded.instruction;
    const ZydisDecodedOperand *first = &decoded.operands[0], *second = &decoded.operands[1];
    bool direct = first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && first->imm.is_relative;
    *out = (struct instruction){
        .length = instruction->length,
        .flow = flow_of(&decoded, direct),
        .target = direct ? address + instruction->length + first->imm.value.u : 0,
        .padding = instruction->mnemonic == ZYDIS_MNEMONIC_NOP ||
                   instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64,
        /* The kernel judges vector instructions by the one-byte opcode that they share, and
         * mistakes some of them for branches, which it then emulates. */
        .unprobeable = (instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK) ||
                       instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
                       instruction->mnemonic == ZYDIS_MNEMONIC_INT3 ||
                       instruction->mnemonic == ZYDIS_MNEMONIC_HLT ||
                       (instruction->mnemonic != ZYDIS_MNEMONIC_NOP &&
                        (code.data[0] == 0x2e || code.data[0] == 0x3e)),
        .table_step = instruction->mnemonic == ZYDIS_MNEMONIC_ADD &&
                      first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                      second->type == ZYDIS_OPERAND_TYPE_REGISTER,
    };
    if (out->flow == FLOW_NEXT)
        out->effect = stack_effect(&decoded, &out->amount);
    return true;
}

static bool plt_slot(struct span code, uint64_t address, uint64_t *slot)
{
    struct decoded decoded;
    for (size_t at = 0; at < 12 && at < code.size; at += decoded.instruction.length) {
        if (!run_decoder((struct span){code.data + at, code.size - at}, &decoded))
            return false;
        const ZydisDecodedOperand *first = &decoded.operands[0];
        if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_JMP &&
            first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.base == ZYDIS_REGISTER_RIP) {
            *slot = address + at + decoded.instruction.length + (uint64_t)first->mem.disp.value;
            return true;
        }
        if (decoded.instruction.mnemonic != ZYDIS_MNEMONIC_ENDBR64 &&
            !is_register(first, ZYDIS_REGISTER_R11D))
            return false;
    }
    return false;
}

static bool follows_call(const uint8_t before[8])
{
    return x86_follows_call(before);
}

static unsigned absolute_relocation(uint32_t type)
{
    if (type == R_X86_64_32 || type == R_X86_64_32S)
        return 4;
    return type == R_X86_64_64 ? 8 : 0;
}

static uint8_t take_register(const struct arch *arch, const char **at)
{
    if (**at != '%')
        return NO_REGISTER;
    const char *name = *at + 1;
    size_t length = strcspn(name, ",)");
    *at = name + length;
    return arch_register_named(arch, name, length);
}

/* $5, %eax, -20(%rbp), 8(%rax,%rdx,4), 16+table(%rip) */
static bool parse_operand(const struct arch *arch, const char *text, struct operand *operand)
{
    if (text[0] == '%' && strlen(text) == 3 && text[2] == 'h') {
        operand->shift = 8;
        operand->base = arch_register_named(arch, (char[]){text[1], 'x'}, 2);
        return operand->base != NO_REGISTER;
    }
    if (*text == '%')
        return (operand->base = take_register(arch, &text)) != NO_REGISTER;
    operand->memory = *text != '$';
    text += *text == '$';
    while (*text && *text != '(') {
        char *end;
        text += *text == '+';
        if (isdigit((unsigned char)*text) || *text == '-') {
            operand->constant = (int64_t)((uint64_t)operand->constant + strtoull(text, &end, 0));
            if (end == text)
                return false;
            text = end;
            continue;
        }
        size_t length = strcspn(text, "+-(");
        if (*operand->symbol || length >= sizeof(operand->symbol))
            return false;
        memcpy(operand->symbol, text, length);
        text += length;
    }
    if (!*text)
        return true;
    text++;
    if (*text != ',' && (operand->base = take_register(arch, &text)) == NO_REGISTER)
        return false;
    if (operand->base == IP)
        operand->base = NO_REGISTER;
    if (*text == ',') {
        text++;
        if ((operand->index = take_register(arch, &text)) == NO_REGISTER)
            return false;
        operand->scale = *text == ',' ? (uint8_t)(text[1] - '0') : 1;
    }
    return true;
}

static uint64_t call_resolver(void *resolver)
{
    return ((uint64_t(*)(void))resolver)();
}

const struct arch arch_x86_64 = {
    .name = "x86-64",
    .machine = EM_X86_64,
    .registers = registers,
    .register_count = ARRAY_SIZE(registers),
    .pc = IP,
    .sp = SP,
    .fp = BP,
    .link = NO_REGISTER,
    .result = AX,
    .arguments = {DI, SI, DX, CX, R8, R9},
    .argument_count = 6,
    .go_arguments = {AX, BX, CX, DI, SI, R8, R9, R10},
    .goroutine = R14,
    .preserved = REGISTER_BIT(BX) | REGISTER_BIT(BP) | REGISTER_BIT(R12) | REGISTER_BIT(R13) |
                 REGISTER_BIT(R14) | REGISTER_BIT(R15),
    .entry_cfa = 8,
    .address_mask = UINT64_MAX,
    .has_frame_chain = true,
    .tracks_stack = true,
    .signal = {{sigreturn_code, sizeof(sigreturn_code)}, sigreturn_offsets},
    .decode = decode,
    .plt_slot = plt_slot,
    .plt_step = 8,
    .plt_stub_size = 16,
    .follows_call = follows_call,
    .absolute_relocation = absolute_relocation,
    .parse_operand = parse_operand,
    .call_resolver = call_resolver,
    .multiarch = "x86_64-linux-gnu",
    .syscall_prefix = "__x64_",
    .kernel_text = 0xffffffff81000000,
    .kernel_outermost = "entry_* asm_* ret_from_fork* secondary_startup_64* common_startup_64 "
                        "int80_emulation rewind_stack_and_make_dead",
    .preempt_counts = {"__preempt_count", "pcpu_hot"},
};
