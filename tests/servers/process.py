"""What all the test servers share."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
_taken = set()


def program(name):
    found = shutil.which(name, path=f"{ROOT}/.cache/tools/bin{os.pathsep}{os.environ['PATH']}")
    assert found, f"{name} is not installed; `make test` installs it"
    return found


def free_port():
    """Below the range that the kernel gives to clients, and apart for each pytest worker."""
    lane = int(os.environ.get("PYTEST_XDIST_WORKER", "gw5")[2:]) % 6
    while True:
        port = 12_000 + lane * 3000 + random.SystemRandom().randrange(3000)
        with socket.socket() as probe:
            if port not in _taken and probe.connect_ex(("127.0.0.1", port)):
                _taken.add(port)
                return port


def until(check, seconds=40, interval=0.1):
    """The first truthy result of `check`, which may raise meanwhile."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
            failure = AssertionError(f"still {result!r} after {seconds} s")
        except Exception as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(interval)


def peak_mb(process):
    """The most that it ever held. Linux only."""
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


class Process:
    """A server in its own process group, with its output in a file."""

    def __init__(self, command, folder, env=None):
        self.arguments, self.folder, self.env = [str(part) for part in command], Path(folder), env or {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.process = None

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.arguments,
                cwd=self.folder,
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def signal(self, number):
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)

    def kill(self):
        if self.process:
            self.signal(signal.SIGKILL)
            self.process.wait()

    def stop(self, seconds=10):
        self.process.terminate()
        return self.process.wait(seconds)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *failure):
        self.kill()
