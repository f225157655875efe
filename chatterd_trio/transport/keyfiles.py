"""Reading key and certificate files, and judging who else can."""

import os
import shlex
import stat

from .tcp import explain

Path = str | os.PathLike[str]


class KeyFileError(Exception):
    """A key or certificate file cannot be used."""


def read_file(path: str, *, is_secret: bool = False) -> bytes:
    try:
        with open(path, "rb") as file:
            if is_secret:
                _check_private(path, file.fileno())
            return file.read()
    except OSError as error:
        raise KeyFileError(f"cannot read {path}: {explain(error)}") from None


def _check_private(path: str, descriptor: int) -> None:
    # A group is how a key is given to a service on purpose: by Debian's ssl-cert, by Kubernetes'
    # fsGroup, or by systemd's ACL, which shows as the group's bits.
    status = os.fstat(descriptor)
    if not status.st_mode & (stat.S_IROTH | stat.S_IWOTH):
        return
    # A container's secrets are open to all of its users by default, and chmod cannot change that.
    if os.fstatvfs(descriptor).f_flag & os.ST_RDONLY:
        return
    quoted, user = shlex.quote(path), os.geteuid()
    advice = f"run: chmod 600 {quoted}"
    if user not in (0, status.st_uid):  # that alone would lock us out
        advice = f"as root, run: chown {user} {quoted} && chmod 600 {quoted}"
    access = "read" if status.st_mode & stat.S_IROTH else "replace"
    raise KeyFileError(f"other users can {access} the key {path}; {advice}")
