"""Feed arbitrary bytes to a listener and to a connector, from the first frame on.

Each input is a list of steps. Most are well-formed frames with arbitrary fields, which reach far
deeper than raw bytes do. No exception may come out, and the books must balance after every step.
"""

import sys

import atheris

with atheris.instrument_imports(include=["chatterd_trio.core", "chatterd_trio.wire"]):
    from chatterd_trio.core.session import Phase
    from chatterd_trio.wire import channels, frames, records
    from chatterd_trio.wire.control import Feature, Greeting, Resume, Start, encode_confirm
    from nodes import Host


def small_numbers(source, count):
    return [source.ConsumeIntInRange(0, 5) for _ in range(count)]


def a_frame(source, host):
    pick = source.ConsumeIntInRange
    secrets = [bytes(16), b"s" * 16, *(link.secret for link in host.node.role.links())]
    secret = source.PickValueInList
    match pick(0, 14):
        case 0:
            return frames.frame(frames.JOIN, secret([b"B", b"C", b"A", b""]))
        case 1:
            wishes = Feature(pick(0, sum(Feature))), None, pick(0, 9999), pick(0, 9)
            return Greeting(bytes([pick(0, 2)]) * 16, pick(0, 9999), *wishes).encode()
        case 2:
            numbers = *small_numbers(source, 5), pick(0, 5000)
            return Resume(secret(secrets), secret(secrets), *numbers).encode()
        case 3:
            return Start(*small_numbers(source, 3), source.ConsumeBool()).encode()
        case 4:
            return encode_confirm(*small_numbers(source, 2), *(pick(0, 99_999) for _ in range(5)))
        case 5:
            speaker = source.ConsumeBytes(pick(0, 2))
            record = records.Record(
                pick(0, 9), source.ConsumeBytes(pick(0, 20)), pick(0, 3), speaker
            )
            header = (
                record.tag(b"o" * 16, pick(0, 5)).tagged_header if pick(0, 1) else record.header
            )
            return frames.frame(frames.DATA, header + record.body)
        case 6:
            return frames.frame(
                pick(frames.GREETING, frames.HOLDING), source.ConsumeBytes(pick(0, 80))
            )
        case 7:
            return frames.frame(pick(1, 6), source.ConsumeBytes(pick(0, 9)))
        case 8:
            opening = channels.Opening(
                secret(list(channels.ChannelKind)), secret(["s", "t"]), b"o" * 16, pick(0, 5)
            )
            return channels.encode_open(pick(-1, 4), opening)
        case 9:
            return channels.encode_number(secret([frames.SELECT, frames.ROLL]), pick(-2, 2))
        case 10:
            numbers = pick(0, 3), pick(0, 99_999), *small_numbers(source, 2), pick(0, 7)
            return channels.encode_status(pick(-2, 2), channels.Status(*numbers))
        case 11:
            return channels.encode_reset(pick(-2, 2), "why")
        case 12:
            return frames.frame(frames.DATA, secret([b"a\n", b"b", b"c" * 20_000]))
    return source.ConsumeBytes(pick(0, 30))


def an_opening(source):
    number = source.ConsumeIntInRange(0, 2)
    features = Feature(source.ConsumeIntInRange(0, sum(Feature)))
    greeting = Greeting(bytes([number]) * 16, 3000, features, history=2)
    resume = Resume(b"s" * 16, bytes(16), source.ConsumeIntInRange(1, 9), 0, 0, 0, 0, 4096)
    start = Start(0, source.ConsumeIntInRange(0, 1), 0, fresh=True)
    name = source.PickValueInList([b"B", b"C"])
    roll = channels.encode_number(frames.ROLL, 0)
    return (
        frames.frame(frames.JOIN, name)
        + greeting.encode()
        + resume.encode()
        + start.encode()
        + roll
    )


def use_a_stream(source, host, known, now):
    streams, pick = host.node.streams, source.ConsumeIntInRange
    known += [(link, channel) for channel, link in streams.take_news().items() if link]
    if not known or not pick(0, 4):
        linked = (link for link in host.node.role.links() if link.trunk.is_connected)
        known += [(link, streams.open(link, "s")) for link in linked]
        return
    link, channel = source.PickValueInList(known)
    match pick(0, 3):
        case 0 if not (channel.failure or channel.sending.is_ending):
            streams.write(link, channel, b"x" * pick(1, 3))
        case 1 if channel.receiving.has_bytes:
            streams.read(link, channel, pick(1, 30_000), now)
        case 2:
            streams.close(link, channel)
        case 3:
            streams.reset(link, channel, "why")


def one_input(data):
    source = atheris.FuzzedDataProvider(data)
    pick, features = source.ConsumeIntInRange, Feature(source.ConsumeIntInRange(0, 7))
    if source.ConsumeBool():
        features |= Feature.UNPACKS | Feature.REPORTS | Feature.GRANTS | Feature.HISTORY
    dials = source.ConsumeBool()
    if dials:
        host = Host.connector("B", features=features, history=2)
    else:
        host = Host.listener(relay=source.ConsumeBool(), max_peers=2, features=features)
    host.node.streams.offer("s")
    now, sessions, streams = 0, [], []
    while source.remaining_bytes() and not host.node.role.is_done:
        sessions = [each for each in sessions if each.phase is not Phase.ENDED]
        step = pick(0, 13)
        if not sessions or (step == 0 and not dials):
            sessions.append(host.open(now))
        session = source.PickValueInList(sessions)
        if step == 1:
            host.lose(session, now, source.PickValueInList(["hang up", "time out"]))
        elif step == 2:
            peers = [None, *(link.peer for link in host.node.role.links())]
            host.send(b"a\n" * pick(0, 2000), now, source.PickValueInList(peers))
        elif step == 3:
            host.take(now, singly=source.ConsumeBool())
        elif step == 4:
            host.carry_out(now := now + pick(0, 120))
        elif step > 11:
            use_a_stream(source, host, streams, now)
            host.carry_out(now)
        elif step == 5:
            host.read(session, an_opening(source), now)
        else:
            host.read(session, b"".join(a_frame(source, host) for _ in range(pick(1, 3))), now)
        host.check_books()
    host.node.say_goodbye(now)
    host.carry_out(now)


atheris.Setup(sys.argv, one_input)
atheris.Fuzz()
