/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Shared by both halves of the unwinder. */
#pragma once

/* The length of an indirect call from its opcode on, given the two bytes after the opcode. */
static inline __attribute__((always_inline)) int x86_call_length(int modrm, int sib)
{
    int mode = modrm >> 6, operand = modrm & 7;
    if ((modrm & 0x38) != 0x10)
        return 0;
    if (mode == 3)
        return 2;
    int length = operand == 4 ? 3 : 2;
    if (mode == 2 || (mode == 0 && (operand == 4 ? sib & 7 : operand) == 5))
        return length + 4;
    return length + mode;
}

static inline __attribute__((always_inline)) int x86_follows_call(const unsigned char before[8])
{
    if (before[3] == 0xe8)
        return 1;
    for (int start = 1; start <= 6; start++)
        if (before[start] == 0xff &&
            x86_call_length(before[start + 1], before[(start + 2) & 7]) == 8 - start)
            return 1;
    return 0;
}
