#!/usr/bin/env bash
# Two peers on loopback link, talk, lose each other and come back. Then a file outlives cuts, a log
# the death of both ends, and a connection an outage. It needs only python3, and fails if a step
# does not happen.
set -euo pipefail
cd "$(dirname "$0")"
venv=$(scripts/venv)
PATH=$venv/bin:$PATH
work=$(mktemp -d)
clean_up() {
    exec 2>/dev/null
    # shellcheck disable=SC2046 # one word for each job
    { kill -9 $(jobs -p) && wait; } || true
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
slay() { { kill -9 "$@" && wait "$@"; } 2>/dev/null || true; }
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
slay $a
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

echo "   $cuts cuts, and not a byte lost or repeated"

step "A log is shipped while it grows, and both ends get kill -9 again and again"
ship() {
    chatterd-trio listen --name A --addr "$address" --raw -n --state "$work/a" \
        --output "$work/shipped" 2>>"$work/A4" &
    a=$!
    chatterd-trio connect --name B --peer "A@$address" --raw --state "$work/b" \
        --follow "$work/app.log" 2>>"$work/B4" &
    b=$!
}
for start in 1 100001 200001; do
    ship
    seq $start $((start + 49999)) >>"$work/app.log"
    until_log shipped "^$start$" >/dev/null
    seq $((start + 50000)) $((start + 99999)) >>"$work/app.log"
    ((start == 200001)) && until_log shipped '^300000$' >/dev/null
    slay $a $b
    echo "   killed with $(wc -l <"$work/shipped") of $(wc -l <"$work/app.log") lines there"
done
cmp "$work/app.log" "$work/shipped" || fail "the shipped log differs"
echo "   each line is there once, and in order"

step "A forwarded connection outlives an outage"
python -u -c 'import socket
server = socket.create_server(("127.0.0.1", 0))
print("listening on 127.0.0.1:%d" % server.getsockname()[1])
client = server.accept()[0]
for number, line in enumerate(client.makefile("rb"), 1):
    client.sendall(b"line %d of this connection: %s" % (number, line))' >"$work/server" &
until_log server listening >/dev/null
chatterd-trio listen --name A --addr 127.0.0.1:0 "${quick[@]}" \
    --expose "echo=127.0.0.1:$(port_in server)" &>"$work/A5" &
until_log A5 listening >/dev/null
python scripts/relay.py "$(port_in A5)" >"$work/path" &
path=$!
until_log path '^[0-9]' >/dev/null
chatterd-trio connect --name B --peer "A@127.0.0.1:$(head -1 "$work/path")" "${quick[@]}" \
    --forward 0=echo &>"$work/B5" &
until_log B5 "linked with"
exec 3<>"/dev/tcp/127.0.0.1/$(sed -n 's/.*forwarding 127.0.0.1:\([0-9]*\).*/\1/p' "$work/B5")"
answer() { read -rt 20 line <&3 && echo "   [client] $line" || fail "the connection is gone"; }
echo "before the outage" >&3 && answer
kill -STOP $path
echo "during the outage" >&3
until_log B5 "timed out"
kill -CONT $path
until_log B5 "linked with" 2
answer

step "Done"
