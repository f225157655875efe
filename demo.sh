#!/usr/bin/env bash
# Two peers on loopback link, talk, lose each other and come back; then a file crosses a network
# that keeps cutting. It needs only python3, and fails if a step does not happen.
set -euo pipefail
cd "$(dirname "$0")"
venv=$(scripts/venv)
PATH=$venv/bin:$PATH
work=$(mktemp -d)
clean_up() {
    # shellcheck disable=SC2046 # one word for each job
    { kill -9 $(jobs -p) && wait; } 2>/dev/null || true
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

step() { printf '\n== %s\n' "$*"; }
fail() { echo "demo: $*" >&2 && exit 1; }

# until_log LOG PATTERN [COUNT]: show the log's new lines, up to the COUNTth that matches.
declare -A shown
until_log() {
    local log=$work/$1 line
    for _ in {1..400}; do
        line=$(grep -sn -- "$2" "$log" | sed -n "${3:-1}s/:.*//p") || true
        if [[ $line ]]; then
            sed -n "$((${shown[$1]:-0} + 1)),${line}s/^/   [$1] /p" "$log"
            shown[$1]=$line
            return
        fi
        sleep 0.05
    done
    cat "$log" >&2
    fail "$1 never said '$2'"
}
port_in() { sed -n 's/.*listening on 127.0.0.1://p' "$work/$1"; }
quick=(--heartbeat-ms 200 --timeout-ms 1000)

step "How good are this machine's timers?"
chatterd-trio clockprobe

step "A listens, B connects, and each sends a message"
chatterd-trio listen --name A --addr 127.0.0.1:0 "${quick[@]}" --message "hi from A" &>"$work/A" &
a=$!
until_log A listening
address=127.0.0.1:$(port_in A)
chatterd-trio connect --name B --peer "A@$address" "${quick[@]}" --message "hi from B" &>"$work/B" &
b=$!
until_log B "message from A"
until_log A "message from B"

step "kill -9 A: after a second of silence, B declares it dead"
{ kill -9 $a && wait $a; } 2>/dev/null || true
until_log B "timed out"

step "B redials, with growing, jittered delays"
until_log B reconnecting 4

step "A returns on the same port"
chatterd-trio listen --name A --addr "$address" "${quick[@]}" &>"$work/A2" &
a=$!
until_log B "linked with" 2
until_log A2 "message from B"

step "SIGTERM stops both cleanly"
kill $b $a
wait $b || fail "B exited with $?"
wait $a || fail "A exited with $?"
until_log B "shutting down"
until_log A2 "shutting down"

step "20 MB cross a relay that resets the connection every 3 MB or so"
head -c 20000000 /dev/urandom >"$work/in"
chatterd-trio listen --name A --addr 127.0.0.1:0 --raw --once >"$work/out" 2>"$work/A3" &
a=$!
until_log A3 listening
python scripts/relay.py "$(port_in A3)" --cut-after 3000000 >"$work/relay" &
until_log relay '^[0-9]' >/dev/null
timeout 60 chatterd-trio connect --name B --peer "A@127.0.0.1:$(head -1 "$work/relay")" \
    --raw --exit-on-eof --fast-redial <"$work/in" 2>"$work/B3" || fail "the sender failed"
wait $a || fail "the receiver failed"
until_log A3 finished | tail -2
cuts=$(grep -c cut "$work/relay") || fail "the relay never cut"
(cd "$work" && sha256sum in out | sed 's/^/   /')
cmp "$work/in" "$work/out" || fail "the copy differs"

step "Done: $cuts cuts, and not a byte lost or repeated"
