/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Sockets and packets: what they are, and whether --net and --netns want them. */
#pragma once

#include "state.h"

enum {
    INET = 2,
    INET6 = 10
};
enum {
    TCP = 6,
    UDP = 17,
    SCTP = 132
};
enum {
    TIME_WAIT = 6,
    NEW_SYN_RECV = 12
}; /* states of sockets that lack most fields */
enum {
    ETHER_IPV4 = 0x0800,
    ETHER_IPV6 = 0x86dd
};

/* Makes up the headers that a packet of the tuple would have. */
GLOBAL write_header(struct scratch *s, int reverse)
{
    if (!s)
        return 0;
    const struct net_tuple *tuple = &s->net.tuple;
    const __u8 *source = reverse ? tuple->destination : tuple->source;
    const __u8 *destination = reverse ? tuple->source : tuple->destination;
    __u8 *header = s->net.header;
    __u16 ports[2] = {bpf_htons(reverse ? tuple->destination_port : tuple->source_port),
                      bpf_htons(reverse ? tuple->source_port : tuple->destination_port)};
    __builtin_memset(header, 0, 64);
    if (tuple->version == 4) {
        header[0] = 0x45;
        header[9] = tuple->protocol;
        __builtin_memcpy(header + 12, source, 4);
        __builtin_memcpy(header + 16, destination, 4);
        __builtin_memcpy(header + 20, ports, 4);
    } else {
        header[0] = 0x60;
        header[6] = tuple->protocol;
        __builtin_memcpy(header + 8, source, 16);
        __builtin_memcpy(header + 24, destination, 16);
        __builtin_memcpy(header + 40, ports, 4);
    }
    s->net.length = 64;
    return 0;
}

static __always_inline void read_addresses(struct net_tuple *tuple, struct sock *sk, bool full)
{
    __u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);
    if (family != INET && family != INET6)
        return;
    tuple->protocol = full ? (__u8)BPF_CORE_READ(sk, sk_protocol) : TCP;
    tuple->destination_port = bpf_ntohs(BPF_CORE_READ(sk, __sk_common.skc_dport));
    tuple->source_port = BPF_CORE_READ(sk, __sk_common.skc_num);
    /* A socket that is closing has given back its port. */
    if (!tuple->source_port && full)
        tuple->source_port = bpf_ntohs(BPF_CORE_READ((struct inet_sock *)sk, inet_sport));
    if (family == INET6 && bpf_core_field_exists(sk->__sk_common.skc_v6_daddr)) {
        __u32 remote[4];
        bpf_core_read(remote, sizeof(remote), &sk->__sk_common.skc_v6_daddr);
        if (remote[0] || remote[1] || remote[2] != bpf_htonl(0xffff)) {
            tuple->version = 6;
            __builtin_memcpy(tuple->destination, remote, 16);
            bpf_core_read(tuple->source, 16, &sk->__sk_common.skc_v6_rcv_saddr);
            return;
        }
    }
    tuple->version = 4;
    __be32 local = BPF_CORE_READ(sk, __sk_common.skc_rcv_saddr);
    if (!local && full)
        local = BPF_CORE_READ((struct inet_sock *)sk, inet_saddr);
    __builtin_memcpy(tuple->source, &local, 4);
    bpf_core_read(tuple->destination, 4, &sk->__sk_common.skc_daddr);
}

/* These two fill in s->net.tuple, which starts zeroed, and return its status. */
GLOBAL read_socket(struct scratch *s, __u64 address)
{
    struct sock *sk = (struct sock *)address;
    if (!s || bpf_core_read(&s->net.tuple.state, 1, &sk->__sk_common.skc_state))
        return VALUE_UNREADABLE;
    struct net_tuple *tuple = &s->net.tuple;
    bool full = tuple->state != TIME_WAIT && tuple->state != NEW_SYN_RECV;
    s->net.netns = tuple->netns = BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum);
    if (full && bpf_core_field_exists(sk->sk_cgrp_data.cgroup))
        s->net.cgroup = (__u64)BPF_CORE_READ(sk, sk_cgrp_data.cgroup);
    read_addresses(tuple, sk, full);
    return VALUE_OK;
}

static __always_inline void parse_header(struct net_tuple *tuple, const __u8 *header, __u32 size)
{
    __u64 transport = 40;
    tuple->version = header[0] >> 4;
    if (tuple->version == 4) {
        tuple->protocol = header[9];
        __builtin_memcpy(tuple->source, header + 12, 4);
        __builtin_memcpy(tuple->destination, header + 16, 4);
        if ((header[6] & 0x1f) || header[7])
            return; /* a later fragment */
        transport = (__u64)(header[0] & 15) * 4;
    } else {
        tuple->protocol = header[6];
        __builtin_memcpy(tuple->source, header + 8, 16);
        __builtin_memcpy(tuple->destination, header + 24, 16);
    }
    if (transport + 4 > size ||
        (tuple->protocol != TCP && tuple->protocol != UDP && tuple->protocol != SCTP))
        return;
    header += OPAQUE(transport) & 63;
    tuple->source_port = (__u16)(header[0] << 8 | header[1]);
    tuple->destination_port = (__u16)(header[2] << 8 | header[3]);
    if (tuple->protocol == TCP && transport + 14 <= size)
        tuple->tcp_flags = header[13];
}

/* Whether the packet has an IP header yet. */
static __always_inline bool read_header(struct scratch *s, struct sk_buff *skb)
{
    __u16 ether_type = bpf_ntohs(BPF_CORE_READ(skb, protocol)),
          offset = BPF_CORE_READ(skb, network_header);
    __u64 head = (__u64)BPF_CORE_READ(skb, head), tail = head + BPF_CORE_READ(skb, tail),
          start = head + offset;
    if (!offset || offset == 0xffff) {
        /* Just received, or not built so far. Only the former has a protocol and no socket. */
        if (!ether_type || BPF_CORE_READ(skb, sk))
            return false;
        start = (__u64)BPF_CORE_READ(skb, data);
    }
    __u8 first = 0;
    if (start + 20 > tail || bpf_probe_read_kernel(&first, 1, (void *)start))
        return false;
    if (first >> 4 == 4 ? first < 0x45 || (ether_type && ether_type != ETHER_IPV4)
                        : first >> 4 != 6 || (ether_type && ether_type != ETHER_IPV6))
        return false;
    __u64 size = OPAQUE(tail - start);
    if (size > FILTER_BYTES)
        size = FILTER_BYTES;
    if (bpf_probe_read_kernel(s->net.header, size, (void *)start))
        return false;
    s->net.length = (__u32)size;
    return true;
}

GLOBAL read_packet(struct scratch *s, __u64 address)
{
    struct sk_buff *skb = (struct sk_buff *)address;
    if (!s || bpf_core_read(&s->net.tuple.length, 4, &skb->len))
        return VALUE_UNREADABLE;
    struct net_tuple *tuple = &s->net.tuple;
    __u64 sk = (__u64)BPF_CORE_READ(skb, sk);
    if (sk)
        read_socket(s, sk);
    tuple->state = 0;
    /* While a packet is in a socket's queue, its `dev` field holds something else. */
    struct net_device *device = BPF_CORE_READ(skb, dev);
    struct net *net = device ? BPF_CORE_READ(device, nd_net.net) : NULL;
    if (net && BPF_CORE_READ(net, loopback_dev, nd_net.net) == net) {
        bpf_core_read_str(tuple->device, sizeof(tuple->device), &device->name);
        s->net.netns = tuple->netns = BPF_CORE_READ(net, ns.inum);
    }
    if (read_header(s, skb)) {
        __builtin_memset(tuple->source, 0, 16);
        __builtin_memset(tuple->destination, 0, 16);
        tuple->source_port = tuple->destination_port = 0;
        parse_header(tuple, s->net.header, s->net.length);
        s->net.has_header = true;
    }
    return VALUE_OK;
}

static __always_inline bool filter_load(struct scratch *s, __u32 offset, __u16 code, __u32 *value)
{
    __u32 size = BPF_SIZE(code) == BPF_W ? 4 : BPF_SIZE(code) == BPF_H ? 2 : 1;
    const __u8 *bytes = s->net.header + (OPAQUE(offset) & (FILTER_BYTES - 1));
    *value = ((__u32)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3]) >> (32 - 8 * size);
    return (__u64)offset + size <= s->net.length;
}

static __always_inline __u32 filter_calculate(__u16 code, __u32 a, __u32 b)
{
    switch (BPF_OP(code)) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_MUL:
        return a * b;
    case BPF_DIV:
        return b ? a / b : 0;
    case BPF_MOD:
        return b ? a % b : 0;
    case BPF_OR:
        return a | b;
    case BPF_AND:
        return a & b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << (b & 31);
    case BPF_RSH:
        return a >> (b & 31);
    default:
        return -a;
    }
}

static __always_inline __u32 filter_jump(const struct sock_filter *step, __u32 a, __u32 b)
{
    switch (BPF_OP(step->code)) {
    case BPF_JEQ:
        return a == b ? step->jt : step->jf;
    case BPF_JGT:
        return a > b ? step->jt : step->jf;
    case BPF_JGE:
        return a >= b ? step->jt : step->jf;
    case BPF_JSET:
        return a & b ? step->jt : step->jf;
    default:
        return step->k;
    }
}

/* One instruction of the classic BPF that libpcap made. */
GLOBAL filter_step(struct scratch *s)
{
    const struct sock_filter *step = s ? entry_of(&filter, s->net.next++) : NULL;
    if (!s || !step)
        return 1;
    __u16 code = step->code;
    __u32 value = step->k, second = BPF_SRC(code) == BPF_X ? s->net.x : step->k;
    __u32 *memory = &s->net.memory[OPAQUE(step->k) & (BPF_MEMWORDS - 1)];
    switch (BPF_CLASS(code)) {
    case BPF_LD:
    case BPF_LDX:
        if (BPF_MODE(code) == BPF_MEM)
            value = *memory;
        else if (BPF_MODE(code) == BPF_LEN)
            value = s->net.tuple.length;
        else if (BPF_MODE(code) != BPF_IMM &&
                 !filter_load(s, step->k + (BPF_MODE(code) == BPF_IND ? s->net.x : 0), code,
                              &value))
            return 1;
        if (BPF_CLASS(code) == BPF_LD)
            s->net.a = value;
        else
            s->net.x = BPF_MODE(code) == BPF_MSH ? (value & 15) * 4 : value;
        return 0;
    case BPF_ST:
        *memory = s->net.a;
        return 0;
    case BPF_STX:
        *memory = s->net.x;
        return 0;
    case BPF_ALU:
        s->net.a = filter_calculate(code, s->net.a, second);
        return 0;
    case BPF_JMP:
        s->net.next += filter_jump(step, s->net.a, second);
        return 0;
    case BPF_RET:
        s->net.result = BPF_RVAL(code) == BPF_A ? s->net.a : step->k;
        return 1;
    default:
        if (BPF_MISCOP(code) == BPF_TAX)
            s->net.x = s->net.a;
        else
            s->net.a = s->net.x;
        return 0;
    }
}
LOOPED(filter_step)

/* Inlined, since the verifier allows only eight frames and a sleepable program needs them all. */
static __always_inline int filter_run(struct scratch *s)
{
    if (!s)
        return 0;
    s->net.next = s->net.result = 0;
    LOOP(filter_step, s, MAX_FILTER_LENGTH);
    return s->net.result != 0;
}

/* Runs the --net and --netns filters on the tuple that was just read. */
GLOBAL filter_tuple(struct scratch *s)
{
    if (!s || !s->net.tuple.version || !settings.filter_length)
        return 0;
    if (s->net.has_header) {
        s->net.accepted = (__u32)filter_run(s);
        return 0;
    }
    write_header(s, false);
    s->net.accepted = (__u32)filter_run(s);
    if (!s->net.accepted) {
        write_header(s, true);
        s->net.accepted = (__u32)filter_run(s);
    }
    return 0;
}

static __always_inline bool net_accepts(const struct scratch *s)
{
    return (!settings.netns || s->net.netns == settings.netns) &&
           (!settings.filter_length || s->net.accepted);
}
