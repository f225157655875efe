"""What `--help` and the man page say behind the options."""

from typing import Final

EXAMPLES: Final = """\
examples:
  pipe a file, through any number of dropped connections:
    chatterd-trio listen  --name A --addr 127.0.0.1:9000 --raw --once > out
    chatterd-trio connect --name B --peer A@127.0.0.1:9000 --raw --exit-on-eof < in

  ship logs, each line exactly once, whatever is killed or rotated:
    chatterd-trio listen  --name A --addr 127.0.0.1:9000 --raw --state a --output '{peer}/{source}'
    chatterd-trio connect --name B --peer A@127.0.0.1:9000 --raw --state b --follow '*.log'

  keep ssh alive through outages (host-a, then the laptop):
    chatterd-trio listen --name A --addr 0.0.0.0:9000 --key link.pem --expose ssh=127.0.0.1:22
    ssh -o ProxyCommand='chatterd-trio connect --name B --peer A@host-a:9000 \\
        --key link.pem --stdio ssh' host-a

  chat between hosts (copy link.pem to each):
    chatterd-trio keygen link.pem
    chatterd-trio listen  --name A --addr 0.0.0.0:9000 --key link.pem --relay --ui
    chatterd-trio connect --name B --peer A@host-a:9000 --key link.pem --ui

`chatterd-trio COMMAND --help` lists a command's options."""

CONDUCT: Final = """\
values:
  A time is in milliseconds, or has a unit: 500ms, 30s, 5m, 1h, 7d. A size is in
  bytes, or has a unit of 1,024 times the last: 512K, 64M, 1G.

environment:
  Each option but those of keygen can be a variable: CHATTERD_KEY for --key, or
  CHATTERD_RAW=1 for --raw. Separate repeated values by spaces. Flags win.

exit status:
  0  a transfer is complete; otherwise, stopped with all confirmed or spooled
  1  a failure, or lines are unconfirmed; a line on stderr says which
  2  a usage error

signals:
  SIGINT, SIGTERM  stop, after a moment for confirmations; a second stops at once
  SIGHUP           with TLS, read its files and --revoked again, and end the
                   links that they bar; with --output, nothing; otherwise stop
  SIGUSR1          print the metrics on stderr
  SIGUSR2          end a backoff wait now"""
