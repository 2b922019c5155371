/* Compiles --net with libpcap, to classic BPF for packets that start at their IP header. */
#pragma once

#include <linux/filter.h>

#include "abi.h"
#include "base/error.h"
#include "base/vec.h"

struct net_filter {
    VEC(struct sock_filter) code;
    bool reads_packet; /* more than addresses, protocol and ports, so it cannot test a socket */
};

/* Fills in a zeroed filter. The caller frees its code, even after an error. */
MUST_CHECK struct error *net_filter_compile(const char *text, struct net_filter *filter);
