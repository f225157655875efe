"""What a peer of release 0.1.0 is sent: that release's bytes, and features behind the greeting."""

import trio

import wire
from scenes import HandPeer, scene

GREETING, RESUME, START, DATA, CONFIRM, BYE, REFUSE = range(0x51, 0x58)
ZERO = "00" * 8


def opening(name, attempt=1):
    resume = b"s" * 16 + bytes(16) + attempt.to_bytes(8) + bytes(28) + (4096).to_bytes(4)
    greeting = b"trio\1" + name.encode() * 16 + (3000).to_bytes(4)
    return wire.join(name) + wire.frame(GREETING, greeting) + wire.frame(RESUME, resume)


FRESH = wire.frame(START, bytes(20) + b"\1")


def spelled(peer):
    """Each frame but CONFIRM in hex, with what is random blanked and neighbouring DATA joined."""
    found = []
    for _, kind, payload in peer.frames:
        random = {GREETING: slice(5, 21), RESUME: slice(0, 16)}.get(kind)
        text = payload.hex()
        if random:
            text = f"{payload[: random.start].hex()}*{payload[random.stop :].hex()}"
        if kind == DATA and found[-1][0] == DATA:
            text = found.pop()[1] + text
        if kind != CONFIRM:
            found.append((kind, text))
    return found


def handshake(name, *, is_room=False):
    features = 0x898 if name != "A" else 0x1A98 if is_room else 0xA98
    return [
        (wire.JOIN, name.encode().hex()),
        (GREETING, f"7472696f01*00000bb8{features:08x}"),
        (RESUME, f"*{ZERO * 2}0000000000000001{ZERO * 2}00000000{ZERO}00001000"),
        (START, f"0000000000000001{ZERO}0000000001"),
    ]


@scene
async def test_a_connectors_bytes(s):
    peers = []

    async def listener(stream):
        peers.append(HandPeer(stream, s.nursery))
        await peers[0].send(opening("A"), FRESH)
        await trio.sleep_forever()

    await s.server(listener)
    b = await s.connector()
    await trio.sleep(0.25)
    await b.send_lines(b"hi\r\nlast")
    await b.send("a\nb")
    with trio.move_on_after(0.25):
        await b.finish()
    await b.abandon()
    assert spelled(peers[0]) == [
        *handshake("B"),
        (
            DATA,
            "0100000000020000000868690d0a6c617374"
            "0200000000010000000b0000000100000003610a62"
            "03000000000000000000",
        ),
        (BYE, ""),
    ]


@scene
async def test_a_rooms_bytes(s):
    await s.listener(relay=True, max_peers=2)
    b = await s.client(opening("B"), FRESH)
    c = await s.client(opening("C"), FRESH)
    await c.send(wire.frame(DATA, bytes.fromhex("0100000000010000000368690a")))
    full = await s.client(opening("D"))
    await c.send(wire.frame(BYE))
    assert spelled(b) == [
        *handshake("A", is_room=True),
        (
            DATA,
            "0400000000000000000400000000"
            "0501000000000000000043"
            "010100000001000000034368690a"
            "0601000000000000000043",
        ),
    ]
    assert c.payloads(CONFIRM)[-1][:16].hex() == "00000000000000010000000000000001"
    assert {len(payload) for payload in c.payloads(CONFIRM)} == {56}
    assert spelled(full)[2:] == [(REFUSE, b"the limit on peers, 2, is reached".hex())]
