#!/usr/bin/env bats
# A call counts once wherever the tools put its code, and a probe that is bypassed says so.
# shellcheck disable=SC2016
load ../helpers
load ../probes

# check_lives OBJECT SUFFIX: each function has as many hits as ./app says that it had calls.
check_lives() {
    local name count
    traced -x "$1" {Thing::Thing,Thing::~Thing,Thing::visit,Node::~Node}"$2" -- ./app
    assert_equal "$(wc -l <stdout)" 4
    while read -r name count; do
        assert_hits "$name$2" "$count"
    done <stdout
}

@test "constructors, destructors and thunks count once, on entry and on return" {
    local compiler
    for compiler in 'g++ -O0 -g' 'clang++ -O0 -g' 'g++ -O0' 'g++ -Os -g -fno-inline'; do
        echo "$compiler"
        $compiler -o app "$PROBES_SOURCES/lives.cc"
        check_lives ./app ''
        check_lives ./app %return
    done
}

@test "they count once when they are inlined in each other" {
    local compiler
    for compiler in g++ clang++ 'g++ -DLOCAL'; do
        echo "$compiler"
        $compiler -O2 -g -o app "$PROBES_SOURCES/lives.cc"
        check_lives ./app ''
        run -0 "$STACKTAP" list --lines ./app:Thing::visit
        assert_contains "$output" 'visited + 1'
    done
}

@test "they count once in a library, where they call each other through the PLT, and by a glob" {
    local flag
    for flag in -fplt -fno-plt; do
        g++ -O1 -g "$flag" -shared -fPIC -o liblives.so "$PROBES_SOURCES/lives.cc"
        g++ -o app "$PWD/liblives.so"
        check_lives ./liblives.so ''
    done
    traced './liblives.so:*Thing::*' -- ./app
    assert_equal "$(jq -s 'map(select(.probe)) | length' out)" \
        "$(awk '/^Thing/ { sum += $2 } END { print sum }' stdout)"
}

@test "an inlined copy is found after BOLT has moved it, or reordered its function in place" {
    local flag
    printf 'no_lbr\n1 middle 0 1000\n1 leaf 0 1000\n1 main 0 100\n' >profile
    for flag in -Wl,-q ''; do
        gcc -O2 -g $flag -o before "$PROBES_SOURCES/moved.c"
        llvm-bolt-19 before -o app --data profile --reorder-blocks=reverse --update-debug-sections
        traced -x ./app relay middle middle%return -- ./app
        assert_hits relay "$(<stdout)"
        assert_hits middle 11
        assert_hits middle%return 11
    done
}

@test "another library's malloc is named: preloaded, preloaded later, and in a running process" {
    local warning='libjemalloc.so.2 has its own malloc'
    traced libc:malloc -- sleep 0
    [[ $(<stderr) != *'has its own'* ]]
    LD_PRELOAD=libjemalloc.so.2 run -0 "$STACKTAP" trace --dry-run libc:malloc -- sleep 0
    assert_contains "$output" "$warning"

    start_tracer count libc:malloc -- env LD_PRELOAD=libjemalloc.so.2 sleep 1000
    wait_until grep -q "$warning" "$ERR"
    stop_tracer

    ln -s "$(command -v sleep)" "dozes$$"
    start env LD_PRELOAD=libjemalloc.so.2 "./dozes$$" 1000
    wait_until grep -q jemalloc "/proc/$PID/maps"
    run -0 "$STACKTAP" trace --dry-run libc:malloc -p "$PID"
    assert_contains "$output" "$warning"
    run -0 "$STACKTAP" trace --dry-run libc:malloc --comm "dozes$$"
    assert_contains "$output" "$warning"
    run -0 "$STACKTAP" trace --dry-run libjemalloc:malloc -p "$PID"
    [[ $output != *'has its own'* ]]
}

@test "a program's own malloc is named, whether it is exported or not" {
    local visibility
    for visibility in default hidden; do
        echo 'void *malloc(unsigned long size) { return 0; } int main(void) {}' |
            gcc -xc "-fvisibility=$visibility" -o app -
        run -0 "$STACKTAP" trace --dry-run libc:malloc libc:getpid -- ./app
        assert_contains "$output" 'app has its own malloc'
        assert_equal "$(grep -c 'has its own' <<<"$output")" 1
    done
}
