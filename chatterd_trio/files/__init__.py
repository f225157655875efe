"""Files at the ends of a link.

writer      from batches to files, confirmed when they are on disk
appending   one durable write
paths       from a peer's name to a file's
"""

from .writer import FileChangedError, FileWriter, WriteFailed, WriteResumed, open_writer

__all__ = ["FileChangedError", "FileWriter", "WriteFailed", "WriteResumed", "open_writer"]
