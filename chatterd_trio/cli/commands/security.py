"""From the security options to the library's, and from its complaints to usage errors."""

import contextlib
from argparse import Namespace
from collections.abc import Iterator

from ... import Options, Tls, UnprotectedError


def security(args: Namespace) -> Options:
    """Raises KeyFileError."""
    pki, revoked = [args.tls_cert, args.tls_key, args.tls_ca], args.revoked
    if 0 < pki.count(None) < len(pki):
        args.usage_error("--tls-cert, --tls-key and --tls-ca go together")
    if (args.key is not None) + (None not in pki) + args.plaintext > 1:
        args.usage_error("choose one of --key, the --tls-* options and --plaintext")
    if args.key is not None:
        return {"tls": Tls.from_key(args.key, revoked=revoked)}
    if None not in pki:
        return {"tls": Tls(cert=args.tls_cert, key=args.tls_key, ca=args.tls_ca, revoked=revoked)}
    if revoked is not None:
        args.usage_error("--revoked needs a device's --key or the --tls-* options, to prove names")
    return {"plaintext": args.plaintext}


@contextlib.contextmanager
def usage_errors(args: Namespace) -> Iterator[None]:
    try:
        yield
    except UnprotectedError:
        args.usage_error(
            "the address is not loopback: protect the link with --key FILE (made by `chatterd-trio"
            " keygen FILE`), or pass --plaintext to do without, as v3 programs need"
        )
    except ValueError as error:
        args.usage_error(str(error))
