"""The v3 wire, written apart from the product's codec so that each checks the other."""

JOIN, MSG, DELIVER, WELCOME, PING = range(1, 6)


def frame(kind, payload=b""):
    return b"CH\x01" + bytes([kind]) + len(payload).to_bytes(2) + payload


def join(name):
    return frame(JOIN, name.encode())


def msg(text):
    return frame(MSG, text.encode() if isinstance(text, str) else text)


def ping():
    return frame(PING)


def pop_frames(buffer):
    """Take the whole frames off the front of a bytearray."""
    found = []
    while len(buffer) >= 6 and len(buffer) >= (end := 6 + int.from_bytes(buffer[4:6])):
        assert buffer[:3] == b"CH\x01"
        found.append((buffer[3], bytes(buffer[6:end])))
        del buffer[:end]
    return found
