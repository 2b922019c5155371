# shellcheck shell=sh
# Kernels and sysroots are kept outside the tree, and shared by all checkouts.
export cache="${STACKTAP_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/stacktap-tests}"
