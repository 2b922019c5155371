# shellcheck shell=bash
# What the tests of names and debug files share. Load it after helpers.
export NAMES=$FIXTURES/names
SOURCES=$CHECKOUT/tests/fixtures/names

# address_of FILE SYMBOL [OFFSET]: as readelf has it.
address_of() {
    local value
    value=$(readelf -sW "$1" 2>/dev/null |
        awk -v name="$2" '{ sub(/@.*/, "", $8) } $8 == name && $7 != "UND" && !seen++ { print $2 }')
    [[ -n $value ]] || fail "$1 has no symbol $2" || return
    printf '0x%x\n' $((0x$value + ${3:-0}))
}

# call_of FILE FUNCTION: the address of the first instruction that calls it.
call_of() {
    objdump -d --no-show-raw-insn "$1" --disassemble="${3:-b}" |
        awk -v callee="<$2" 'index($NF, callee) == 1 && !seen++ { print "0x" substr($1, 1, length($1) - 1) }'
}

# line_of FILE FUNCTION: "file:line" of the call that the function makes.
line_of() {
    echo "$1:$(grep -n "/\* $2 calls \*/" "$SOURCES/$1" | cut -d: -f1)"
}

# chain ARGUMENT...: symbolizes, and prints "function file:line" for each frame. Warnings go to err.
chain() {
    "$STACKTAP" symbolize -f json "$@" 2>err | jq -r '.frames | map([.function // "?",
        (select(.file) | "\(.file | sub(".*/"; "")):\(.line)")] | join(" ")) | join(", ")' ||
        echo "status $?"
}

# symbols ARGUMENT...: symbolizes, and prints each symbol with its offset, or "none".
symbols() {
    "$STACKTAP" symbolize -f json "$@" | jq -r '.symbol // "none"' || echo "status $?"
}

# assert_full_chain FILE ORIGINAL [OPTION...]: the call of leaf has both its frames and lines, with
# no warning. ORIGINAL is the program before it was stripped.
assert_full_chain() {
    assert_equal "$1: $(chain -e "$1" "$(call_of "$2" leaf)" "${@:3}")" \
        "$1: helper $(line_of other.c helper), b $(line_of other.c b)"
    assert_equal "$(<err)" ""
}

build_id() {
    readelf -n "$1" 2>/dev/null | awk '/Build ID/ { print $3 }'
}

# split_off PROGRAM: leaves app, stripped, and app.debug.
split_off() {
    objcopy --only-keep-debug "$1" app.debug
    strip -o app "$1"
}

# file_by_build_id PROGRAM DEBUG-FILE FOLDER
file_by_build_id() {
    local id
    id=$(build_id "$1")
    install -D "$2" "$3/.build-id/${id:0:2}/${id:2}.debug"
}

# with_minidebug PROGRAM: leaves app, stripped, with its symbols in .gnu_debugdata.
with_minidebug() {
    split_off "$1"
    strip --strip-debug -o mini app.debug
    rm app.debug
    xz mini
    objcopy --add-section .gnu_debugdata=mini.xz app
}

# use_debuginfod URL: with caches of the test's own.
use_debuginfod() {
    export DEBUGINFOD_URLS=$1 XDG_CACHE_HOME=$PWD/cache DEBUGINFOD_CACHE_PATH=$PWD/cache/files
    export no_proxy=127.0.0.1
    mkdir -p cache
}

# start_bad_server [FILE]: see server.py.
start_bad_server() {
    start python3 "$SOURCES/server.py" "$PWD/port" "$@"
    wait_until test -s port
    use_debuginfod "http://127.0.0.1:$(<port)"
}
