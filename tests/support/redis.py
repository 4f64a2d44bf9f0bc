"""A real `redis-server` on a free port, with a password, that keeps nothing on disk.

with redis_server(tmp_path) as server:
    proxy.store = server.url
"""

import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import redis
import trustme
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.ports import free_port
from tests.support.proxy import PATIENCE_S

PASSWORD = "dummy-password-of-the-store"


class RedisServer:
    """Keeps its port, so that `kill` and then `start` bring it back: empty, unless it saved."""

    def __init__(self, folder, *, tls=False):
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self._folder = folder
        self._process = None
        self._listening = ["--port", self.port]
        if tls:
            self._secure()
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0))

    def start(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        assert program, "redis-server or valkey-server must be on PATH"
        log = self._folder / f"redis-{self.port}.log"
        options = ["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
        options += ["--dir", self._folder, "--logfile", log, *self._listening]
        self._process = subprocess.Popen([program, *map(str, options)], env={})
        deadline = time.monotonic() + PATIENCE_S
        while not self._answers():
            assert self._process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.01)

    def kill(self):
        self.client.connection_pool.disconnect()
        if self._process:
            self._process.kill()
            self._process.wait()

    def follow(self, primary):
        """Becomes a read-only replica. It keeps its clients' connections, as in a failover."""
        primary.client.config_set("repl-diskless-sync-delay", 0)
        self.client.config_set("masterauth", PASSWORD)
        self.client.replicaof("127.0.0.1", primary.port)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def _secure(self):
        authority = trustme.CA()
        ca_file, own = self._folder / "redis-ca.pem", self._folder / "redis.pem"
        authority.cert_pem.write_to_path(ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        self._listening = ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"]
        self._listening += ["--tls-cert-file", own, "--tls-key-file", own]
        self.url = f"{self.url.replace('redis:', 'rediss:')}?ssl_ca_certs={ca_file}"


@contextmanager
def redis_server(folder, *, tls=False):
    server = RedisServer(folder, tls=tls)
    try:
        server.start()
        yield server
    finally:
        server.kill()
