"""Files at the ends of a link.

following/    from growing, rotating files to the spool
writer        from batches to files, confirmed when they are on disk
appending     one durable write
paths         from a peer's name to a file's
copying/      one big file, which resumes
input_place   how far a file on stdin has been spooled
identity      what tells one file from another
"""

from .copying.exchange import CopyError, takes_copies
from .copying.receiver import CopyReceiver
from .copying.sender import send_copy
from .following.follower import Follower, open_follower
from .following.surroundings import FileNotice
from .input_place import InputPlace
from .writer import FileChangedError, FileWriter, WriteFailed, WriteResumed, open_writer

__all__ = [
    "CopyError",
    "CopyReceiver",
    "FileChangedError",
    "FileNotice",
    "FileWriter",
    "Follower",
    "InputPlace",
    "WriteFailed",
    "WriteResumed",
    "open_follower",
    "open_writer",
    "send_copy",
    "takes_copies",
]
