"""What waits to go to stdout, and how many messages each step of the writing completes."""

import itertools
import select
from collections import deque
from typing import NamedTuple

from ..process.output import MAX_BUFFERS, Buffers


class Part(NamedTuple):
    data: bytes | bytearray
    messages: int = 0
    has_one_line_each: bool = True  # so that it can be counted, and stopped, at any LF
    comes_again: bool = False  # its sender keeps it until it is confirmed


class Unwritten:
    def __init__(self) -> None:
        self._parts: deque[Part] = deque()
        self.size = 0
        # Within the first part: the bytes written, those searched for LFs, and the LFs found.
        self._offset = self._searched = self._counted = 0

    def add(self, part: Part) -> None:
        if part.data:
            self._parts.append(part)
            self.size += len(part.data)

    def buffers(self) -> Buffers:
        if len(self._parts) == 1 and not self._offset:
            return [self._parts[0].data]
        first, *rest = itertools.islice(self._parts, MAX_BUFFERS)
        return [memoryview(first.data)[self._offset :], *[part.data for part in rest]]

    def whole_lines(self) -> Buffers:
        """So few that a pipe takes all or nothing, if the next line allows."""
        data, start = self._parts[0].data, self._offset
        stop = data.rfind(b"\n", start, start + select.PIPE_BUF) + 1
        return [memoryview(data)[start : stop or data.find(b"\n", start) + 1 or len(data)]]

    def advance(self, written: int) -> int:
        """Returns the messages of the parts that are now written whole."""
        parts, messages = self._parts, 0
        self.size -= written
        self._offset += written
        while parts and self._offset >= len(parts[0].data):
            part = parts.popleft()
            self._offset -= len(part.data)
            messages += part.messages - self._counted
            self._searched = self._counted = 0
        return messages

    def count_lines(self) -> int:
        """Returns the messages written since, within a part. It is slow, and so is asked for."""
        if not self._parts or not (part := self._parts[0]).has_one_line_each:
            return 0
        found = part.data.count(b"\n", self._searched, self._offset)
        found = max(min(found, part.messages - 1 - self._counted), 0)
        self._searched, self._counted = self._offset, self._counted + found
        return found

    def cut_at_line_end(self) -> list[Part]:
        """Keep only what ends the line that is begun. Returns the parts that no sender keeps."""
        if not self._parts:
            return []
        first, *rest = self._parts
        stop = len(first.data)
        if first.comes_again and not self._offset:
            stop = 0
        elif first.comes_again and first.has_one_line_each:
            stop = first.data.find(b"\n", self._offset - 1) + 1 or stop
        if stop < len(first.data):
            lines = min(first.data.count(b"\n", 0, stop), first.messages - 1)
            first = first._replace(data=first.data[:stop], messages=lines)
        self._parts, self.size = deque([first]), stop - self._offset
        return [part._replace(messages=0) for part in rest if not part.comes_again]
