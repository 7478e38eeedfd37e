"""Forks API workers from a process that has imported the SDKs, which takes seconds.

`serve ADDRESS` listens on an abstract socket. `connect ADDRESS CONFIG` replaces the worker's
command: it passes its streams, variables and directory to a fork, which exits when it does.
"""

import marshal
import os
import socket
import sys
lazy import gc
lazy import importlib
lazy import signal
lazy import threading
lazy import traceback
lazy from pathlib import Path

MAX_MESSAGE_BYTES = 1 << 18
ATTEMPT_KEY = "attempt"  # It is replaced with the attempt's directory, for a mock to identify it.
PRELOADED_MODULES = (
    *(f"pydantic_ai.models.{name}" for name in ("anthropic", "google", "ollama", "openai")),
    "anthropic.resources",
    "openai.resources",
    "genai_prices.data",
    "relook.adapters.secrets.output",
)


def request_worker(connection, config_path):
    message = marshal.dumps((config_path, os.getcwd(), dict(os.environ)))
    socket.send_fds(connection, [message], [0, 1, 2])
    return 0 if connection.recv(1) else 1


def serve_workers(listener):
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    worker = importlib.import_module("relook.adapters.providers.api_worker.worker")
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    while True:
        with listener.accept()[0] as connection:
            if not os.fork():
                try:
                    run_forked_worker(connection, worker.run_worker)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(0)


def run_forked_worker(connection, run_worker):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    message, descriptors, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 3)
    for standard_descriptor, descriptor in enumerate(descriptors):
        os.dup2(descriptor, standard_descriptor)
    config_path, cwd, env = marshal.loads(message)
    if env["RELOOK_API_KEY"] == ATTEMPT_KEY:
        env["RELOOK_API_KEY"] = f"{env['RELOOK_ROLE']}:{Path(config_path).parent}"
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    threading.Thread(target=exit_on_disconnect, args=[connection], daemon=True).start()
    run_worker(Path(config_path))
    connection.send(b"0")


def exit_on_disconnect(connection):
    connection.recv(1)
    os._exit(1)


if __name__ == "__main__":
    action, address, *arguments = sys.argv[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as unix_socket:
        if action == "connect":
            unix_socket.connect(f"\0{address}")
            sys.exit(request_worker(unix_socket, *arguments))
        unix_socket.bind(f"\0{address}")
        unix_socket.listen()
        serve_workers(unix_socket)
