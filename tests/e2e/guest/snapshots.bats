# Snapshots of btrfs have files with one device, inode number and generation, and other contents.
load ../helpers

setup() {
    enter_test_folder
    modprobe -a btrfs loop
    truncate -s 128M image
    mkfs.btrfs -q image >/dev/null
    mkdir disk app
    mount -o loop image disk
    mount -t tmpfs none /usr/lib/debug
    btrfs -q subvolume create disk/one
    cp "$FIXTURES/twin-one" disk/one/program
    btrfs -q subvolume snapshot disk/one disk/two
    cp "$FIXTURES/twin-two" disk/two/program
    assert_agree "$(stat -c %i disk/one/program)" "$(stat -c %i disk/two/program)"
    # run SNAPSHOT [FILE]: runs its program, always at the same path.
    cat >run <<'END'
exec unshare -m sh -c 'mount --bind "disk/$0" app && exec app/program "$@"' "$@"
END
}

teardown() {
    end_started
    umount disk /usr/lib/debug
}

@test "programs at one path in two snapshots each have their own names" {
    start sh run one end
    one=$PID
    start sh run two end
    wait_until grep -q app/program "/proc/$one/maps"
    wait_until grep -q app/program "/proc/$PID/maps"
    "$STACKTAP" trace -f json -o out --budget off --unwind copy libc:access -p "$one" -p "$PID" -n 40
    # shellcheck disable=SC2016
    assert_json out 'stacks | group_by(.pid != $one) | map(map(.user.frames[1].build_id) | unique) ==
        [[$ids[0]], [$ids[1]]]' --argjson one "$one" --argjson ids "$(readelf -n "$FIXTURES"/twin-{one,two} |
            awk '/Build ID/ { print $3 }' | jq -Rn '[inputs]')"
}

@test "a process that is gone is not named from another snapshot" {
    mount --bind disk/one app
    start_tracer trace -f json --budget off --unwind copy libc:getppid --comm program
    start app/program end
    wait_until grep -q in_one "$OUT"
    kill -STOP "$TRACER"
    sh run two
    kill -CONT "$TRACER"
    stop_tracer
    touch end
    wait "$PID"
    umount app
    assert_json "$OUT" 'stacks | map(.user.frames[1].function) | .[0] == "in_one", length == 2, .[1] != "in_one"'
}
