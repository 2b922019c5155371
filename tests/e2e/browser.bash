# shellcheck shell=bash
# use_flamegraph FILE QUERY: has flamegraph-user.js use the page in headless Chromium, and writes
# what it saw to seen.json. QUERY is like "box=main&search=tcp".
use_flamegraph() {
    local browser options=()
    browser=$(command -v chromium || command -v chromium-browser) ||
        fail "Chromium is not on PATH" || return
    ((EUID)) || options+=(--no-sandbox)
    { cat "$1" && echo '<script>' && cat "$CHECKOUT/tests/fixtures/flamegraph-user.js" &&
        echo '</script>'; } >used.html
    timeout "$((PATIENCE * 2))" "$browser" --headless --disable-gpu --disable-quic --no-first-run \
        --disable-background-networking --disable-component-update --disable-sync \
        --user-data-dir="$(mktemp -d "$PWD/profile.XXXXXX")" "${options[@]}" \
        --window-size=1200,800 --dump-dom "file://$PWD/used.html?$2" >dom.html 2>browser.log 3>&-
    sed -n 's/^SEEN //p' dom.html | base64 -d >seen.json
    [[ -s seen.json ]] || fail "the page's script did not finish:" "$(tail browser.log)"
}
