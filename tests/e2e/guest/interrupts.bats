# Hits in interrupts belong to no process. This rests on the layout of the kernel's preempt count,
# which BTF does not give.
load ../helpers

# hits_of_command PROBE COMMAND...: prints how many hits were charged to the command.
hits_of_command() {
    "$STACKTAP" count "$1" --stack none --budget off -f json -o out -- "${@:2}" >/dev/null
    summary out hits
}

# assert_seen_in_interrupt PROBE COMMAND...: the host's hits while it runs, all without a process.
assert_seen_in_interrupt() {
    start_tracer count "$1" --stack user --budget off -f json
    "${@:2}" >/dev/null
    stop_tracer
    assert_json "$OUT" 'stacks[] | .user == null'
}

@test "a hard interrupt is not charged to the process that it interrupts" {
    spin=(bash -c 'for ((i = 0; i < 20000; i++)); do :; done')
    assert_equal "$(hits_of_command t:irq_vectors:local_timer_entry "${spin[@]}")" 0
    assert_seen_in_interrupt t:irq_vectors:local_timer_entry "${spin[@]}"
}

@test "nor is a softirq, even where it runs in a thread" {
    assert_equal "$(hits_of_command t:net:netif_receive_skb ping -c1 127.0.0.1)" 0
    assert_seen_in_interrupt t:net:netif_receive_skb ping -c1 127.0.0.1
}

@test "a hit with softirqs disabled, or in a breakpoint's exception, is the process's own" {
    # The request is sent by ping, and the reply by the softirq.
    assert_equal "$(hits_of_command t:net:net_dev_queue ping -c1 127.0.0.1)" 1
    echo 0 >/proc/sys/debug/kprobes-optimization
    run -0 hits_of_command "chmod_common+$(second_instruction chmod_common)" chmod 700 .
    echo 1 >/proc/sys/debug/kprobes-optimization
    assert_equal "${lines[-1]}" 1
}

# The offset of the instruction after a function's ftrace call, which endbr64 may precede.
second_instruction() {
    local offset
    for offset in 9 5; do
        if echo "p:offsets/trial $1+$offset" 2>/dev/null >>/sys/kernel/tracing/kprobe_events; then
            echo -:offsets/trial >>/sys/kernel/tracing/kprobe_events
            break
        fi
    done
    echo "$offset"
}
