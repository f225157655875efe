"""Reading key and certificate files, telling their kinds, and judging who else can read them."""

import base64
import enum
import hashlib
import os
import re
import shlex
import stat
from typing import Final

from .tcp import explain

Path = str | os.PathLike[str]


class KeyFileError(Exception):
    """A key or certificate file cannot be used."""


class KeyKind(enum.StrEnum):
    """What a file from `generate_key` is for."""

    SHARED = enum.auto()
    AUTHORITY = enum.auto()
    DEVICE = enum.auto()

    @property
    def mark(self) -> str:
        """What its certificate's subject says."""
        return f"chatterd-trio {self} key"


_CERTIFICATE: Final = rb"-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----(.*?)-----END"


def certificates_in(pem: bytes, path: str) -> list[bytes]:
    """As DER. There is at least one."""
    try:
        found = list(map(base64.b64decode, re.findall(_CERTIFICATE, pem, re.DOTALL)))
    except ValueError:
        raise KeyFileError(f"a certificate in {path} is damaged") from None
    if not found:
        raise KeyFileError(f"found no PEM certificate in {path}")
    return found


def kind_of(certificates: list[bytes]) -> KeyKind:
    """By signed bytes, which no tool that tidies PEM can lose. A foreign file counts as shared."""
    marked = (KeyKind.DEVICE, KeyKind.AUTHORITY)  # a device's also names its issuer
    return next((kind for kind in marked if kind.mark.encode() in certificates[0]), KeyKind.SHARED)


def fingerprint(certificate: bytes) -> str:
    return f"sha256:{hashlib.sha256(certificate).hexdigest()}"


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
