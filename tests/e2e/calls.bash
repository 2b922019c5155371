# shellcheck shell=bash
# For tests on the `calls` fixture. Load it after helpers.
CALLS=$FIXTURES/calls
export LEAF=$CALLS:leaf

# start_calls ARGUMENT...: starts it, waiting for the file "go", and sets $PID. It reports to "made".
start_calls() {
    start "$CALLS" -g go "$@" 2>made
    wait_until grep -q ready made
}

# made KEY: one of its own figures, once it has finished.
made() {
    wait_until grep -q calls made && tail -n 1 made | jq ".$1"
}

# first_byte PID: the byte at the start of leaf in that process's memory, in hexadecimal.
first_byte() {
    local base offset
    base=$(awk -v path="$(realpath "$CALLS")" '$6 == path { sub(/-.*/, ""); print; exit }' "/proc/$1/maps")
    offset=$(nm "$CALLS" | awk '$3 == "leaf" { print $1 }')
    dd if="/proc/$1/mem" bs=1 count=1 skip=$((0x$base + 0x$offset)) status=none | od -An -tx1 | tr -d ' '
}

has_breakpoint() {
    [[ $(first_byte "$1") == cc ]]
}

has_no_breakpoint() {
    [[ $(first_byte "$1") == 53 ]] # push %rbx
}

# child_of PID: waits for one, and prints its pid.
child_of() {
    wait_until pgrep -P "$1"
}
