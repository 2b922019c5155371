#!/usr/bin/env bats
# Lockdown lasts until the guest ends, so this file sorts last.
load ../../helpers

@test "lockdown is named, whether or not securityfs is mounted" {
    mount -t securityfs none /sys/kernel/security
    echo confidentiality >/sys/kernel/security/lockdown
    run -1 "$STACKTAP" doctor
    assert_contains "$output" "no    lockdown"
    umount /sys/kernel/security
    run -1 "$STACKTAP" trace vfs_read
    assert_contains "$output" "lockdown=integrity"
}
