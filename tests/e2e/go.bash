# shellcheck shell=bash
# Checks of Go's tables that serve every version of Go. Load it after helpers and names. Each PROGRAM
# is a build of callers.go.

go_frames() {
    "$STACKTAP" symbolize -f json -e "$1" "$2" >out 2>err
    jq -r '.frames[] | "\(.function) \(.file):\(.line)"' out
}

# assert_go_frames PROGRAM: stripped or not, it has the frames that its own runtime reports.
assert_go_frames() {
    local address file
    "$1" >own
    address=$(address_of "$1" main.anchor "$(head -n 1 own)")
    assert_equal "$(sed '1d; s/ .*//' own | xargs)" "main.inner main.(*till).add main.physical"
    strip -o stripped "$1"
    for file in "$1" stripped; do
        assert_agree "$(go_frames "$file" "$address")" "$(sed 1d own)"
        assert_equal "$(<err)" ""
        # shellcheck disable=SC2016
        assert_json out '.[0].frames | map(.inlined) == [true, true, false], .[2].offset == $offset' \
            --argjson offset $((address - $(address_of "$1" main.physical)))
    done
}

# assert_go_layouts PROGRAM: changes the layout of its tables, as other versions of Go do or might.
assert_go_layouts() {
    local address change
    "$1" >own
    address=$(address_of "$1" main.anchor "$(head -n 1 own)")
    for change in 1.27 unknown magic; do
        python3 "$SOURCES/go-layout.py" "$1" "$change" changed
        strip -o "$change" changed
    done
    assert_agree "$(go_frames 1.27 "$address")" "$(sed 1d own)"
    assert_equal "$(<err)" ""
    assert_equal "$(go_frames unknown "$address" | cut -d' ' -f1)" main.physical
    assert_contains "$(<err)" "moduledata of $PWD/unknown is damaged or has a layout that is not known"
    go_frames magic "$address"
    assert_contains "$(<err)" "table of $PWD/magic is damaged or has a layout that is not known"
}
