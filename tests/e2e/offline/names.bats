#!/usr/bin/env bats
# The names of addresses in programs, however they were compiled and linked.
load ../helpers
load ../names
load ../go

LIBC=$(gcc -print-file-name=libc.so.6)

agree_with_llvm() {
    "$CHECKOUT/tests/compare-names" "$@"
}

@test "every linker and kind of program gives the same code and data names" {
    for program in "$NAMES"/{bfd,gold,lld,mold}-{pie,no-pie,static}; do
        assert_full_chain "$program" "$program"
        assert_equal "$program $(symbols -e "$program" "$(address_of "$program" buf1 0x38)" \
            "$(address_of "$program" big_bss 0x3ffffff)" "$(address_of "$program" counters 8)" \
            "$(address_of "$program" leaf)" | xargs)" \
            "$program buf1+0x38 big_bss+0x3ffffff counters+0x8 leaf+0x0"
    done
}

@test "each DWARF version gives inline frames and lines" {
    for program in "$NAMES"/{dwarf2,dwarf3,dwarf4,dwarf64,clang}; do
        assert_full_chain "$program" "$program"
    done
}

@test "a gcc object and a clang object both have lines, though only one has aranges" {
    assert_equal "$(readelf --debug-dump=aranges "$NAMES/mixed" | grep -c 'Offset into')" 1
    assert_full_chain "$NAMES/mixed" "$NAMES/mixed"
    assert_equal "$(chain -e "$NAMES/mixed" "$(call_of "$NAMES/mixed" across a)")" \
        "a $(line_of main.c a)"
}

@test "a function that LTO inlined from another file is a frame" {
    for program in "$NAMES"/lto-{gcc,clang}; do
        assert_equal "$(chain -e "$program" "$(call_of "$program" b a)")" \
            "across $(line_of other.c across), a $(line_of main.c a)"
        agree_with_llvm "$program" 200
    done
}

@test "no address gets the lines of code that the linker discarded" {
    readelf -sW "$NAMES/gc" >kept
    run -1 grep -w unused kept
    assert_full_chain "$NAMES/gc" "$NAMES/gc"
    assert_equal "$(chain -e "$NAMES/gc" "$(address_of "$NAMES/gc" _start)" 0x10 | xargs)" "_start ?"
}

@test "a stripped library does not give a neighbour's name" {
    strip -o library.so "$NAMES/library.so"
    hidden=$(address_of "$NAMES/library.so" first 1)
    ((hidden > $(address_of library.so exported)))
    "$STACKTAP" symbolize -f json -e library.so "$(address_of library.so exported 1)" "$hidden" >out
    assert_json out '.[0].symbol == "exported+0x1", (.[1] | .symbol == null, (.frames[0] |
        .function == null, .address == $at, (.object | endswith("/library.so"))))' --arg at "$hidden"
}

@test "stubs in .plt, .plt.got and .plt.sec are named as objdump names them" {
    for program in "$NAMES"/{bfd-pie,bfd-no-pie,gold-pie,lld-pie,ibt}; do
        objdump -d "$program" | sed -nE 's/^Disassembly of section (\.plt.*):/\1/p' >>sections
        objdump -d "$program" | sed -nE 's/^(\w+) <(\w+@plt)>:/\1 \2/p' >stubs
        strip -o stripped "$program"
        assert_contains "$(<stubs)" puts@plt
        for offset in 0 5; do
            while read -r address _; do printf '%x\n' $((0x$address + offset)); done <stubs >asked
            assert_equal "$(symbols -e stripped <asked)" "$(sed "s/.* //; s/$/+0x$offset/" stubs)"
        done
    done
    assert_equal "$(sort -u sections | xargs)" ".plt .plt.got .plt.sec"
}

@test "mold's stubs, and those of a static program's IFUNCs, are named too" {
    for name in getenv puts; do
        stub=$(objdump -d "$NAMES/mold-pie" --disassemble=main |
            awk -v name="<$name" '/\tcall/ && index($NF, name) == 1 { print $(NF - 1) }')
        assert_equal "$(symbols -e "$NAMES/mold-pie" "$stub")" "$name@plt+0x0"
    done
    objdump -d -j .plt "$NAMES/bfd-static" | awk '/jmp/ { sub(":", ""); print $1 }' >asked
    symbols -e "$NAMES/bfd-static" <asked >named
    grep -qx 'strlen@plt+0x0' named
    run -1 grep -v '@plt+0x0$' named
}

@test "stubs disturb no other symbol" {
    for program in "$NAMES"/{bfd-pie,ibt,mold-pie}; do
        readelf -sW "$program" | awk '$3 != 0 && $7 != "UND" && $4 ~ /FUNC|OBJECT/ && $8 !~ /\$/ {
            sub(/@.*/, "", $8); print $2, $8 "+0x0" }' >expected
        assert_agree "$(cut -d' ' -f1 expected | symbols -e "$program")" "$(cut -d' ' -f2 expected)"
    done
}

@test "of several aliases the public one is shown, and its frame is not inlined" {
    for name in getaddrinfo malloc free inet_pton write __libc_start_main; do
        "$STACKTAP" symbolize -f json -e "$LIBC" "$(address_of "$LIBC" "$name" 4)" >out
        assert_json out '.[0].frames[-1] | .function == $name, .inlined == false, .offset == 4,
            .line > 0, (.file | test("\\./") | not)' --arg name "$name"
    done
}

@test "C++ names are demangled, and a cold part keeps its suffix" {
    nm "$NAMES/mangled" | awk '/ _ZN4shop4Till5total/ { print $1 }' | sort >asked
    "$STACKTAP" symbolize -f json -e "$NAMES/mangled" --no-inline <asked >out
    assert_json out 'map(.frames[].function | sub("\\(.*\\)"; "()")) | sort ==
        ["shop::Till::total()", "shop::Till::total().cold"]'
    agree_with_llvm "$NAMES/mangled" 1000
}

@test "Rust names are demangled in both schemes" {
    for scheme in legacy:_ZN v0:_R; do
        program=$NAMES/rust-${scheme%:*}
        nm "$program" | awk -v start="${scheme#*:}" 'index($3, start) == 1 && /4till5total/ { print $1 }' >asked
        assert_contains "$(chain -e "$program" --no-inline <asked)" "shop::till::total shop.rs:"
    done
    agree_with_llvm "$NAMES/rust-v0" 2000
}

@test "libc and a large C++ library agree with llvm-symbolizer" {
    id=$(build_id "$LIBC")
    agree_with_llvm "/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug" 2000
    agree_with_llvm "$(gcc -print-file-name=libasan.so.8)" 2000
}

@test "a stripped Go program has the frames that its own runtime reports" {
    for program in "$NAMES"/go-{plain,pie,external}; do
        assert_go_frames "$program"
    done
}

@test "Go's inline trees are found where 1.27 has them, and an unknown layout gets a warning" {
    assert_go_layouts "$NAMES/go-plain"
}

@test "a unit that does not list its code is found by .debug_aranges, or else by its lines" {
    gcc -O2 -g -gdwarf-4 -ffunction-sections -dA -S "$SOURCES/other.c"
    # The first abbreviation is the unit's. No reader knows the attribute that its ranges become.
    sed -i '0,/0x55\t# (DW_AT_ranges)/s//0x3ff0/' other.s
    gcc -O2 -o listed "$SOURCES/main.c" other.s
    objcopy --remove-section .debug_aranges listed unlisted
    run -1 grep -E 'DW_AT_(high_pc|ranges)' <(readelf --debug-dump=info --dwarf-depth=1 listed)
    "$CHECKOUT/tests/compare-names" listed 200
    for file in listed unlisted; do
        assert_full_chain "$file" listed
    done
}

@test "an object file is read at the addresses of its .text" {
    gcc -O2 -g -c "$SOURCES/other.c"
    assert_equal "$(symbols -e other.o "$(address_of other.o b 2)")" b+0x2
    assert_contains "$(chain -e other.o "$(address_of other.o leaf)")" "leaf other.c:"
}
