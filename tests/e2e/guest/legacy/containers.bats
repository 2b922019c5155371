#!/usr/bin/env bats
# Hybrid cgroups, where the unified hierarchy knows nothing of containers.
load ../../helpers
load ../../containers

setup_file() {
    prepare_images
    prepare_network
    # crun refuses a host with both kinds, so it is shown version 1 alone.
    umount /sys/fs/cgroup/unified
}

teardown_file() {
    remove_images
    mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
}

teardown() {
    end_started
    remove_boxes
}

@test "containers are selected and named through a version 1 hierarchy" {
    NETNS=right start_box web glibc listen 8080 serve 0 alloc 3
    make_box other glibc
    mkdir unified && mount -t cgroup2 cgroup2 unified
    start_tracer trace 'libc:malloc if arg0 == 4242' 'tcp_conn_request sk' --container web -f json --budget off
    NETNS=left run_box other alloc 5 tcp 10.0.0.2 8080 10
    wait_box web
    stop_tracer
    umount unified
    assert_accounted "$OUT" 4
    assert_json "$OUT" 'stacks[].container.name == "web"'
    assert_json "$OUT" 'stacks[1:][].user | in_order(["leaf", "inner", "outer", "main"])'
}

@test "--cgroup takes a path in any hierarchy, with what is below it" {
    mkdir -p /sys/fs/cgroup/freezer/jobs/one
    start_tracer trace t:syscalls:sys_enter_creat --cgroup /sys/fs/cgroup/freezer/jobs -f json --budget off
    "$FIXTURES/box/glibc/bin/box" touch a
    (echo 0 >/sys/fs/cgroup/freezer/jobs/one/cgroup.procs && exec "$FIXTURES/box/glibc/bin/box" touch b touch c)
    stop_tracer
    assert_accounted "$OUT" 2
}
