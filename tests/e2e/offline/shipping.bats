# The manual page, completion and `make install`, compared with --help.
load ../helpers

commands() {
    "$STACKTAP" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'
}

# options COMMAND
options() {
    "$STACKTAP" "$1" --help | sed '1,/^Options:/d' | cut -c 1-24 | grep -oE -- ' --?[a-z][a-z-]*' |
        tr -d ' ' | sort
}

# bash_offers WORD...: what bash completes the last word to.
bash_offers() {
    bash -c 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _stacktap "$1" "${@: -1}" "${@: -2:1}"; printf "%s\n" "${COMPREPLY[@]}"' \
        "$CHECKOUT/debian/completion/stacktap.bash" "$STACKTAP" "$@" | sort
}

# zsh_offers LINE: what an interactive zsh lists when Tab follows the line.
zsh_offers() {
    mkdir -p functions
    cp "$CHECKOUT/debian/completion/stacktap.zsh" functions/_stacktap
    cat >.zshrc <<'END'
fpath=(~/functions $fpath) LISTMAX=1000 LINES=200 COLUMNS=200
autoload compinit && compinit -u
list_and_leave() { zle list-choices; zle -R; BUFFER=exit; zle accept-line }
zle -N list_and_leave && bindkey '^I' list_and_leave
zle-line-init() { print ready } && zle -N zle-line-init
END
    HOME=$PWD TERM=dumb PATH=${STACKTAP%/*}:$PATH timeout "$PATIENCE" zsh -f -c '
        zmodload zsh/zpty; zpty shell zsh -d -i; zpty -r shell line "*ready*"
        zpty -w -n shell "$1"$'\''\t'\''; zpty -r shell' - "$1"
}

@test "--version agrees with the package's" {
    run -0 "$STACKTAP" --version
    assert_equal "$output" "$(sed -n '1s/ (\(.*\)).*/ \1/p' "$CHECKOUT/debian/changelog")"
}

@test "each command's --help opens with examples" {
    [[ $(commands | wc -l) -ge 8 ]]
    for command in $(commands); do
        run -0 "$STACKTAP" "$command" --help
        assert_equal "${lines[0]}" Examples:
        assert_contains "${lines[1]}" "stacktap $command"
    done
}

@test "the manual page has an entry for each command and option, and for no other" {
    run -0 groff -man -ww -z "$CHECKOUT/docs/stacktap.1"
    assert_equal "$output" ""
    entries() {
        sed -n "/^.SH $1/,/^.SH/{/^.TP/{n;s/\\\\-/-/g;p}}" "$CHECKOUT/docs/stacktap.1"
    }
    assert_agree "$(entries COMMANDS | cut -d ' ' -f 2)" "$(commands)"
    assert_agree "$(entries OPTIONS | grep -oE -- ' --?[a-z][a-z-]*' | tr -d ' ' | sort)" \
        "$(for command in $(commands); do options "$command"; done | sort -u)"
}

@test "bash completes commands, options and values" {
    assert_agree "$(bash_offers '' | grep -v '^-')" "$(commands | sort)"
    for command in $(commands); do
        assert_agree "$(bash_offers "$command" -)" "$(options "$command")"
    done
    assert_equal "$(bash_offers trace --stack '' | xargs)" "both kernel none user"
    assert_equal "$(bash_offers count -f fl)" flamegraph
    assert_equal "$(bash_offers symbolize --format = j)" json
    assert_contains "$(bash_offers trace -p "$$")" "$$"
    assert_contains "$(bash_offers trace f -- unam)" uname
}

@test "zsh completes commands, options and values" {
    output=$(zsh_offers 'stacktap ')
    for command in $(commands); do
        assert_contains "$output" "$command"
    done
    output=$(zsh_offers 'stacktap count -')
    for option in $(options count); do
        grep -qE -- "(^|\s)$option(\s|$)" <<<"$output" || fail "zsh does not offer $option:" "$output"
    done
    assert_contains "$(zsh_offers 'stacktap trace --stack ')" kernel
    assert_contains "$(zsh_offers 'stacktap trace --budget ')" off
    assert_contains "$(zsh_offers 'stacktap trace f -- unam')" uname
}

@test "make install honours PREFIX and DESTDIR, and make uninstall undoes it" {
    make=(env -u MAKEFLAGS make -C "$CHECKOUT" "BUILD=${STACKTAP%/*}" -o "$STACKTAP"
        "DESTDIR=$PWD/a root" PREFIX=/opt/st)
    "${make[@]}" install
    assert_equal "$(cd "a root/opt/st" && find . -type f | sort | xargs)" "./bin/stacktap \
./share/bash-completion/completions/stacktap ./share/man/man1/stacktap.1 \
./share/zsh/site-functions/_stacktap"
    "a root/opt/st/bin/stacktap" --version
    "${make[@]}" uninstall
    assert_equal "$(find "a root" -type f)" ""
}

@test "plain make names the package of a missing library" {
    mkdir -p include/bpf
    echo '#error not installed' >include/bpf/libbpf.h
    run -2 env -u MAKEFLAGS make -C "$CHECKOUT" "BUILD=$PWD/build" "CPPFLAGS=-I$PWD/include"
    assert_contains "$output" "apt-get install libbpf-dev"
}
