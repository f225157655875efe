"""`--json`: one object a line, all in ASCII, so that it is as safe to show as the text form."""

import base64
import json
import re
from collections.abc import Iterator
from json.encoder import encode_basestring_ascii

from ... import Batch, DialFailed, Disconnected, Notice, Peer, Reason, Reconnecting
from ..text.escape import valid_text
from ..text.stamps import clocks_now, wall_time
from .formats import Format, in_pieces, lines_of


def _valid(value: object) -> object:
    if isinstance(value, str):
        return valid_text(value)
    return [_valid(each) for each in value] if isinstance(value, tuple) else value


def _object(kind: str, fields: dict[str, object]) -> str:
    wall, mono = clocks_now()
    valid = {key: _valid(value) for key, value in fields.items()}
    return json.dumps({"event": kind, "wall": wall, "mono": float(mono), **valid})


def _text_fields(data: bytes) -> str:
    try:
        return encode_basestring_ascii(data.decode())
    except UnicodeDecodeError:
        text = encode_basestring_ascii(data.decode(errors="replace"))
        return f'{text}, "base64": "{base64.b64encode(data).decode()}"'


def _each(prefix: str, messages: list[bytes]) -> bytes:
    return "".join([f"{prefix}{_text_fields(message)}}}\n" for message in messages]).encode()


class JsonFormat(Format):
    def __init__(self, dialled: str | None) -> None:
        self._dialled = dialled

    def messages(self, batch: Batch) -> Iterator[bytes]:
        fields = {"peer": batch.peer.name, "peer_id": batch.peer.id, "sender": batch.sender}
        if batch.source is not None:
            fields["source"] = batch.source
        if batch.said_at is not None:
            fields["said_at"] = wall_time(batch.said_at)
        prefix = _object("message", fields).removesuffix("}") + ', "text": '
        if not batch.is_lines:
            yield from (_each(prefix, [message]) for message in batch.messages)
            return
        for piece in in_pieces(lines_of(batch), len(prefix)):
            try:
                quoted = encode_basestring_ascii(piece[:-1].decode()).encode()
            except UnicodeDecodeError:
                yield _each(prefix, piece[:-1].split(b"\n"))
                continue
            # One string becomes many at its \n, while the text's own backslashes stand aside.
            objects = quoted.replace(b"\\\\", b"\0").replace(b"\\n", f'"}}\n{prefix}"'.encode())
            yield b"".join([prefix.encode(), objects.replace(b"\0", b"\\\\"), b"}\n"])

    def event(self, event: Notice | None, status: str | None) -> bytes:
        if event is None:
            return f"{_object('shutting_down', {})}\n".encode()
        kind = re.sub("(?<=.)(?=[A-Z])", "_", type(event).__name__).lower()
        fields: dict[str, object] = {}
        for key, value in vars(event).items():
            if not isinstance(value, Peer):
                fields[key] = value
            elif key == "peer":
                fields |= {"peer": value.name, "peer_id": value.id}
            else:
                fields[key] = value.id
        match event:
            case Disconnected(reason=Reason.TIMED_OUT):
                kind = "timed_out"
            case Reconnecting(delay):
                fields = {"peer": self._dialled, "delay_ms": round(delay * 1000)}
            case DialFailed():
                fields["peer"] = self._dialled
        return f"{_object(kind, fields)}\n".encode()
