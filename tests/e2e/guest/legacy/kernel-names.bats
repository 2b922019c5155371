#!/usr/bin/env bats
# This guest boots with nokaslr.
load ../../helpers
load ../../names
load ../../kernel-names

@test "without KASLR, the kernel's frames and probes are the same" {
    assert_equal "$(kernel_fact slide)" 0x0
    ask_about_kernel
    assert_kernel_frames -k "$VMLINUX"
    assert_kernel_site -k "$VMLINUX"
}
