/* --net, compiled by libpcap for packets that start at their IP header. */
#include <pcap/pcap.h>

#include "probe/plan/planner.h"

/* Whether a load reads only the version, protocol, addresses or ports, of IPv4 or IPv6. */
static bool socket_can_answer(const struct sock_filter *step)
{
    unsigned size = BPF_SIZE(step->code) == BPF_W ? 4 : BPF_SIZE(step->code) == BPF_H ? 2 : 1;
    uint32_t at = step->k;
    switch (BPF_MODE(step->code)) {
    case BPF_LEN:
        return false;
    case BPF_IND:
        return at <= 4 - size;
    case BPF_ABS:
        if (size == 4)
            return at >= 8 && at <= 40;
        if (size == 2)
            return at == 6 || at == 40 || at == 42;
        return at == 0 || at == 6 || at == 9 || at == 16 || at == 24 || at == 40;
    default:
        return true;
    }
}

static struct error *check_step(struct plan_state *state, const struct sock_filter *step)
{
    if (step->code == (BPF_JMP | BPF_JA) && (int32_t)step->k < 0)
        return error_usage("--net: a filter that loops, as protochain does, is not supported");
    if (BPF_CLASS(step->code) != BPF_LD && BPF_CLASS(step->code) != BPF_LDX)
        return NULL;
    state->filter_reads_packet |= !socket_can_answer(step);
    bool loads = BPF_MODE(step->code) == BPF_ABS || BPF_MODE(step->code) == BPF_IND;
    if (loads && step->k > FILTER_BYTES - 4)
        return error_usage("--net: a filter can read only the first %d bytes of a packet",
                           FILTER_BYTES);
    return NULL;
}

struct error *net_compile_filter(struct plan *plan, const char *filter)
{
    pcap_t *handle = pcap_open_dead(DLT_RAW, UINT16_MAX);
    if (!handle)
        return error_new("cannot start libpcap");
    struct bpf_program program = {0};
    struct error *error = pcap_compile(handle, &program, filter, 1, PCAP_NETMASK_UNKNOWN)
                              ? error_usage("--net '%s': %s", filter, pcap_geterr(handle))
                              : NULL;
    for (unsigned i = 0; !error && i < program.bf_len; i++) {
        const struct bpf_insn *step = &program.bf_insns[i];
        VEC_PUSH(&plan->filter, (struct sock_filter){step->code, step->jt, step->jf, step->k});
        error = check_step(plan->state, VEC_LAST(&plan->filter));
    }
    pcap_freecode(&program);
    pcap_close(handle);
    if (!error && plan->filter.count > MAX_FILTER_LENGTH)
        return error_usage("--net: the filter has %zu instructions, and the limit is %d",
                           plan->filter.count, MAX_FILTER_LENGTH);
    return error;
}
