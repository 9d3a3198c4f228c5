"""How processes are named and stopped."""

import multiprocessing
import os
import secrets
import signal
import socket
import threading


def member_name() -> str:
    """The host and the process id, for people to find it by, and a random part, since containers share both."""
    return f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"


def stop_on_signal() -> threading.Event:
    """An event that SIGTERM, Ctrl-C or a hangup sets. Under nohup, a hangup stays ignored."""
    stop = threading.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    for number in signals:
        signal.signal(number, lambda *_: stop.set())
    return stop


def end_with_parent() -> None:
    """Called in a child: send it SIGTERM when the parent is gone, however the parent died."""
    parent = multiprocessing.parent_process()

    def watch() -> None:
        if parent is not None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
