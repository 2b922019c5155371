# shellcheck shell=bash
# What the guest scripts share. A guest is named by its kernel series (6.1, 6.12) when it is
# x86-64, and otherwise by its architecture (arm64, s390x). arm64-16k has pages of 16 KiB.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tests/vm/cache.sh
source "$checkout/tests/vm/cache.sh"
export checkout

die() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# debian_arch GUEST
debian_arch() {
    case $1 in
    6.* | x86_64) echo amd64 ;;
    *) echo "${1%-16k}" ;;
    esac
}

# private_apt ARCH SUITE TOOL ARGUMENT...: runs apt-get or apt-cache on a package database of its
# own, in which nothing is installed, so that the host's stays as it is.
private_apt() {
    local arch=$1 suite=$2 tool=$3
    local state=$cache/apt/$suite-$arch
    shift 3
    local options=(-qq "-oAPT::Architecture=$arch" "-oAPT::Architectures=$arch"
        "-oDir::State::Lists=$state/lists" "-oDir::State::status=$state/status" "-oDir::Cache=$state"
        "-oDir::Etc::SourceList=$state/sources.list" "-oDir::Etc::SourceParts=$state/none"
        -oAPT::Sandbox::User=root -oAPT::Install-Recommends=false -oDebug::NoLocking=true
        -oAcquire::Retries=3 -oAcquire::Languages=none)
    mkdir -p "$state/lists/partial" "$state/archives/partial" "$state/none"
    {
        flock 8
        if [[ -z $(find "$state/updated" -mmin -60 2>/dev/null) ]]; then
            touch "$state/status"
            debian_sources "$suite" >"$state/sources.list"
            apt-get "${options[@]}" update >&2 ||
                die "cannot fetch Debian's $suite package lists for $arch"
            touch "$state/updated"
        fi
    } 8>"$state/lock"
    "$tool" "${options[@]}" "$@"
}

# debian_sources SUITE: an apt source list, on the mirrors that DEBIAN_MIRROR names.
debian_sources() {
    local mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
    local deb="deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    echo "$deb $mirror $1 main"
    echo "$deb $mirror-security $1-security main"
    if [[ $1 == bookworm ]]; then
        echo "$deb $mirror bookworm-backports main"
    fi
}
