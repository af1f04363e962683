"""Real processes for the tests: the binary, Redis, and a cluster of those behind TLS."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack

import loopyard
from relay import Relay

# It only keeps a broken test from hanging.
DEADLINE_SECONDS = 120

TOKENS = {role: f"the-token-of-the-{role}" for role in ("reader", "submitter", "worker")}


def eventually(what, look):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return found


def command(*words, **variables):
    """What the binary prints."""
    done = subprocess.run(
        [os.environ["LOOPYARD_BINARY"], *map(str, words)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert done.returncode in (0, 3), done.stderr
    return done.stdout


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Cluster(ExitStack):
    """A coordinator on Redis and a worker. Clients reach the coordinator through a relay, as through a Service."""

    def __init__(self, folder, providers):
        super().__init__()
        self.folder = folder
        self.ca_file = folder / "ca.crt"
        self.relay = self.enter_context(Relay())
        self.address = f"https://127.0.0.1:{self.relay.port}"
        self._started = 0

        (folder / "providers.toml").write_text(providers)
        (folder / "tokens").mkdir()
        for role, token in TOKENS.items():
            (folder / "tokens" / role).write_text(token)

    def start(self):
        self._make_certificates()
        self._start_redis()
        self.elect()
        worker = ["worker", "--server", self.address, "--ca-file", self.ca_file, "--slots", "4"]
        self._start_loopyard(worker, LOOPYARD_TOKEN=TOKENS["worker"])

    def elect(self):
        """Starts another coordinator on the same journal and blobs, and points the relay at it."""
        flags = "--listen 127.0.0.1:0 --tokens tokens --tls-cert tls.crt --tls-key tls.key --blobs blobs"
        serve = ["serve", *flags.split(), "--providers", "providers.toml", "--redis", self._redis]
        # A job whose answer was lost with a leader waits for its lease to run out.
        serve += ["--lease-seconds", "10"]
        self.leader, log = self._start_loopyard(serve)

        self._direct_address = self._wait_to_say(self.leader, log, "listening on ")
        self.relay.target = int(self._direct_address.rpartition(":")[2])

    def connect(self, role="submitter", **options):
        return loopyard.connect(self.address, token=TOKENS[role], ca_file=self.ca_file, **options)

    def command(self, *words):
        """What the binary prints when it asks the leader, with no relay between."""
        place = ["--server", self._direct_address, "--ca-file", self.ca_file]
        return command(*place, *words, LOOPYARD_TOKEN=TOKENS["submitter"])

    def _make_certificates(self):
        key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        for line in (
            f"{key} -subj /CN=authority -keyout ca.key -out ca.crt",
            (
                f"{key} -subj /CN=server -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key "
                "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ),
        ):
            subprocess.run(["openssl", *line.split()], cwd=self.folder, check=True, capture_output=True)

    def _start_redis(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        flags = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always"
        self._wait_to_say(*self._start(["redis-server", *flags.split()]), "Ready to accept")
        self._redis = f"redis://127.0.0.1:{port}"

    def _start_loopyard(self, words, **variables):
        home = self.folder / f"home-{self._started}"
        return self._start([os.environ["LOOPYARD_BINARY"], "--home", home, *words], **variables)

    def _start(self, words, **variables):
        log = self.folder / f"log-{self._started}"
        self._started += 1
        with log.open("w") as output:
            environment = os.environ | variables
            process = subprocess.Popen(words, cwd=self.folder, env=environment, stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)
        return process, log

    @staticmethod
    def _wait_to_say(process, log, text):
        """Returns the rest of that line."""

        def look():
            assert process.poll() is None, log.read_text()
            rest, is_whole, _ = log.read_text().partition(text)[2].partition("\n")
            return is_whole and rest

        return eventually(f"the process says `{text}`", look)
