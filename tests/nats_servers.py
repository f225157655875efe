"""Real NATS servers on loopback, and what an operator would do to them."""

import asyncio
import base64
import json
import os
import shutil
import subprocess

import nats
import nkeys
import pytest

from processes import eventually, free_ports

SERVER = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
needs_nats = pytest.mark.skipif(SERVER is None, reason="needs nats-server")


class Server:
    def __init__(self, folder, cleanup, port, settings):
        self.url = f"nats://127.0.0.1:{port}"
        self.port = port
        self._cleanup = cleanup
        self._log, self._config = folder / f"nats{port}.log", folder / f"nats{port}.conf"
        self._config.write_text(f"listen: 127.0.0.1:{port}\nserver_name: n{port}\n{settings}")
        self.start()

    def start(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen([SERVER, "-c", self._config], stderr=log)
        self._cleanup.enter_context(self.process)
        self._cleanup.callback(self.process.kill)
        eventually(lambda: "Server is ready" in self._log.read_text(), self._log.read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, what, body=None):
        return self.request(f"$JS.API.{what}", json.dumps(body or {}).encode())

    def request(self, subject, data):
        async def ask():
            client = await nats.connect(self.url)
            try:
                return await client.request(subject, data, 10)
            finally:
                await client.close()

        return json.loads(asyncio.run(ask()).data)


def start_servers(folder, cleanup, count=1, settings="", *, has_jetstream=True):
    ports, servers = free_ports(2 * count), []
    routes = ", ".join(f"nats://127.0.0.1:{port}" for port in ports[count:])
    for port, route in zip(ports, ports[count:], strict=False):
        own = f'jetstream {{ store_dir: "{folder}/js{port}" }}\n' * has_jetstream
        if count > 1:
            own += f"cluster {{ name: c, listen: 127.0.0.1:{route}, routes: [{routes}] }}\n"
        servers.append(Server(folder, cleanup, port, own + settings))
    return servers


def operator_mode():
    """A server's settings, and the .creds file of a user that they let in."""
    operator, system, account, user = (
        nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), prefix)))
        for prefix in (
            nkeys.PREFIX_BYTE_OPERATOR,
            *[nkeys.PREFIX_BYTE_ACCOUNT] * 2,
            nkeys.PREFIX_BYTE_USER,
        )
    )
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = unlimited | dict.fromkeys(
        ["conn", "disk_storage", "mem_storage", "streams", "consumer"], -1
    )
    accounts = {
        system.public_key.decode(): _token(operator, system, "account"),
        account.public_key.decode(): _token(operator, account, "account", limits=limits),
    }
    settings = (
        f'operator: "{_token(operator, operator, "operator")}"\nresolver: MEMORY\n'
        f"system_account: {system.public_key.decode()}\nresolver_preload: {json.dumps(accounts)}\n"
    )
    parts = {
        "NATS USER JWT": _token(account, user, "user", **unlimited),
        "USER NKEY SEED": user.seed.decode(),
    }
    blocks = (f"-----BEGIN {k}-----\n{v}\n------END {k}------\n" for k, v in parts.items())
    return settings, "\n".join(blocks)


def _token(issuer, subject, kind, **claims):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    keys = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    head = {"typ": "JWT", "alg": "ed25519-nkey"}
    body = keys | {"nats": {"type": kind, "version": 2, **claims}}
    signed = b".".join(part(json.dumps(each).encode()) for each in (head, body))
    return (signed + b"." + part(issuer.sign(signed))).decode()
