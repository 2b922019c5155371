# tests/check-layers, on small made-up trees.
load ../helpers

# write PATH LINE...
write() {
    mkdir -p "${1%/*}"
    printf '%s\n' "${@:2}" >"$1"
}

# A tree that passes, with what only looks like a violation.
setup() {
    enter_test_folder
    write bpf/abi.h '#include <linux/types.h>'
    write user/base/text.h 'int text(void); /* unlike load() */'
    write user/base/text.c 'int text(void) { return 1; }'
    write user/arch/host.c '#ifdef __aarch64__' '#endif'
    write user/probe/syntax/parse.h '#include "base/text.h"' 'static inline int parse(void)' '{' \
        '    return text();' '}'
    write user/capture/load/maps.h 'int load(void);'
    write user/capture/load/maps.c '#include "probe/syntax/parse.h"' 'int bpf_map_lookup_elem(void);' \
        'int load(void) { return bpf_map_lookup_elem() + parse(); }'
    write user/capture/run.c '#include "capture/load/maps.h"' '/* No bpf_map_lookup_elem() here. */' \
        'int run(void) { return load(); }'
}

check_layers() {
    local source
    for source in $(find user -name '*.c' | sort); do
        mkdir -p "build/${source%/*}"
        gcc -Iuser -c -o "build/${source%.c}.o" "$source" || return 3
    done
    "$CHECKOUT/tests/check-layers" . build
}

# assert_violations PART...: the check fails, and reports just one line with each of these.
assert_violations() {
    local part
    run -1 check_layers
    for part; do
        assert_contains "$output" "$part"
    done
    assert_equal "$(grep -c '^    ' <<<"$output")" $#
}

@test "the layer check passes a tree that keeps every rule, and not one that lacks an object file" {
    run -0 check_layers
    assert_equal "$output" ''
    rm build/user/base/text.o
    run -1 "$CHECKOUT/tests/check-layers" . build
    assert_contains "$output" text.o
}

@test "the layer check finds includes that point up, also between nested folders" {
    write user/base/up.h '#include "cli/options.h"'
    write user/base/around.h '#include "../cli/options.h"'
    write user/capture/load/parent.h '#include "capture/run.h"'
    write user/capture/load/sibling.h '#  include <capture/attach/budget.h>'
    write user/probe/syntax/up.h '#include "probe/plan/plan.h"'
    write bpf/user.h '#include "base/text.h"'
    assert_violations user/base/{up,around}.h user/capture/load/{parent,sibling}.h \
        user/probe/syntax/up.h bpf/user.h
}

@test "the layer check finds a use of a higher layer that no include shows" {
    write user/base/up.c 'int run(void);' 'int up(void) { return run(); }'
    assert_violations 'user/base/up.c uses run of user/capture/run.c'
}

@test "the layer check finds files that are in no layer" {
    write user/probe/loose.h ''
    write user/capture/other/new.c ''
    assert_violations user/probe/loose.h user/capture/other/new.c
}

@test "the layer check finds a cycle of object files, through functions or data" {
    write user/base/a.c 'int b(void);' 'int a(void) { return b(); }' 'int shared = 1;'
    write user/base/b.c 'int c(void), text(void);' 'int b(void) { return c() + text(); }'
    write user/base/c.c 'extern int shared;' 'int c(void) { return shared; }'
    assert_violations 'a.c uses b of' 'b.c uses c of' 'c.c uses shared of user/base/a.c'
    assert_contains "$output" cycle
}

@test "the layer check finds a header that stands for another source file" {
    write user/base/more.c 'int more(void) { return 2; }' 'char *wrapped(void) { return 0; }'
    write user/base/text.h 'int text(void);' 'int more(void);' 'char *' 'wrapped(void);'
    write user/event/text.h 'int text(void);'
    assert_violations 'user/base/text.h:2: more() is defined in user/base/more.c' \
        'user/base/text.h:4: wrapped()' 'user/event/text.h:1: text()'
}

@test "the layer check finds a call of bpf_map_*() outside capture/load" {
    for file in direct collect/counts; do
        write "user/capture/$file.c" 'int bpf_map_update_elem(void);' \
            "int ${file#*/}(void) { return bpf_map_update_elem(); }"
    done
    assert_violations 'user/capture/direct.c calls bpf_map_update_elem()' user/capture/collect/counts.c
}

@test "the layer check finds a test for an architecture" {
    cp user/arch/host.c bpf/port.h
    cp user/arch/host.c user/base/port.h
    assert_violations bpf/port.h user/base/port.h
}
