# The Debian package, installed with dpkg in a guest whose /usr is thrown away afterwards.
load helpers

@test "installed from the package, stacktap traces ping with no checkout in sight" {
    cp /var/lib/dpkg/status "$BUILD/dpkg-status"
    cd "$CHECKOUT"
    tests/vm/run 6.12 bash -ec '
        mkdir -p /var/lib/dpkg/{info,updates} /run/usr/{upper,work}
        cp "$1/dpkg-status" /var/lib/dpkg/status
        echo 1 >/var/lib/dpkg/info/format
        mount -t overlay -o lowerdir=/usr,upperdir=/run/usr/upper,workdir=/run/usr/work usr /usr
        dpkg --no-triggers --install "$1"/stacktap_*.deb >/tmp/log 2>&1 || { tail /tmp/log >&2; exit 1; }
        cd /
        umount --lazy "$OLDPWD"
        stacktap trace libc:inet_pton -f json -o /tmp/hits -- ping -6 -c1 ::1 >&2
        cat /tmp/hits' - "$BUILD" >"$BATS_TEST_TMPDIR/hits"
    assert_frames "$BATS_TEST_TMPDIR/hits" user inet_pton gaih_inet getaddrinfo
    assert_complete "$BATS_TEST_TMPDIR/hits" user
}

@test "the package holds the manual page and both completions, and needs no compiler" {
    run -0 dpkg-deb --contents "$BUILD"/stacktap_*.deb
    assert_contains "$output" ./usr/share/man/man1/stacktap.1.gz
    assert_contains "$output" ./usr/share/bash-completion/completions/stacktap
    assert_contains "$output" ./usr/share/zsh/vendor-completions/_stacktap
    run -0 dpkg-deb --field "$BUILD"/stacktap_*.deb Depends
    assert_contains "$output" libbpf1
    [[ $output != *clang* && $output != *llvm* && $output != *-dev* ]]
}
