"""The two ends of each log shipper. They follow logs/*.log in a folder, and write under out/.

Each is told how many files to expect, and is set up for speed with an output that is synced.
"""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import harness
from .harness import serve, spawn


class Shipper(NamedTuple):
    sender: subprocess.Popen
    receiver: subprocess.Popen
    output_of: Callable[[str], Path]  # from the name of a followed file


def ours(folder, files, *, tls=False, apart=False):
    port, output = harness.free_port(), "out/{source}" if apart else "out/all"
    common = ["--raw", *(["--key", harness.key_file()] if tls else [])]
    listen = harness.listen(port, *common, "--state", "receiver", "--output", output)
    connect = harness.connect(port, *common, "--state", "sender", "--follow", "logs/*.log")
    receiver = serve(port, listen, cwd=folder)
    sender = spawn(*connect, cwd=folder)
    return Shipper(sender, receiver, lambda name: folder / output.format(source=name))


RSYSLOG_COMMON = """
global(workDirectory="{work}" maxMessageSize="8k")
main_queue(queue.type="FixedArray" queue.size="100000" queue.dequeueBatchSize="16384"
           queue.workerThreads="1" queue.timeoutEnqueue="600000")
"""
RSYSLOG_SENDER = """
module(load="imfile" mode="inotify")
module(load="omrelp")
template(name="bare" type="string" string="%rawmsg%")
input(type="imfile" file="{folder}/logs/*.log" tag="t")
action(type="omrelp" target="127.0.0.1" port="{port}" windowSize="16384" template="bare")
"""
RSYSLOG_RECEIVER = """
module(load="imrelp")
template(name="line" type="string" string="%rawmsg%\\n")
input(type="imrelp" address="127.0.0.1" port="{port}")
action(type="omfile" file="{folder}/out/all" template="line" sync="on" ioBufferSize="4m")
"""


def rsyslog(folder, files):
    def command(role, settings):
        work = _configure(folder, role, RSYSLOG_COMMON + settings, port=port)
        return ["rsyslogd", "-n", "-f", work / "conf", "-i", work / "pid"]

    port = harness.free_port()
    receiver = serve(port, command("receiver", RSYSLOG_RECEIVER))
    sender = spawn(*command("sender", RSYSLOG_SENDER))
    return Shipper(sender, receiver, lambda name: folder / "out/all")


SYSLOG_NG_COMMON = """@version: 3.38
options {{ stats-freq(0); use-dns(no); dns-cache(no); log-fifo-size(200000); }};
"""
SYSLOG_NG_SENDER = """
log {{
    source {{
        wildcard-file(base-dir("{folder}/logs") filename-pattern("*.log") flags(no-parse)
                      max-files({files}) follow-freq({period})
                      log-iw-size(200000) log-fetch-limit(10000));
    }};
    destination {{
        network("127.0.0.1" port({port}) template("$MSG\\n") flush-lines(10000)
                disk-buffer(reliable(yes) dir("{work}") disk-buf-size(1073741824)
                            mem-buf-size(163840000) qout-size(10000)));
    }};
    flags(flow-control);
}};
"""
SYSLOG_NG_RECEIVER = """
log {{
    source {{
        network(ip("127.0.0.1") port({port}) flags(no-parse) max-connections(1)
                log-iw-size(100000) log-fetch-limit(10000));
    }};
    destination {{ file("{folder}/out/all" template("$MSG\\n") fsync(yes) flush-lines(10000)); }};
    flags(flow-control);
}};
"""


def syslog_ng(folder, files):
    def command(role, settings):
        values = {"port": port, "files": files, "period": period}
        work = _configure(folder, role, SYSLOG_NG_COMMON + settings, **values)
        own = ["-f", work / "conf", "-p", work / "pid", "-c", work / "ctl", "-R", work / "persist"]
        return ["syslog-ng", "--foreground", "--no-caps", *own]

    port = harness.free_port()
    period = files / 1000  # it polls each file for growth, so few files can be polled often
    receiver = serve(port, command("receiver", SYSLOG_NG_RECEIVER))
    sender = spawn(*command("sender", SYSLOG_NG_SENDER))
    return Shipper(sender, receiver, lambda name: folder / "out/all")


def _configure(folder, role, settings, **values):
    (work := folder / role).mkdir()
    (work / "conf").write_text(settings.format(folder=folder, work=work, **values))
    return work
