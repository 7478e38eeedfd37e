import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from tempfile import NamedTemporaryFile

import pytest

CONNECT = "import socket; socket.create_connection({address!r}, timeout=5).close()"


@pytest.fixture
def listener_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()


def test_command_writes_to_tree_temporary_directory_and_cache(machine):
    result = machine.run_command('touch a "$TMPDIR/b" ~/c')
    assert result.returncode == 0
    assert (machine.tree / "a").exists()
    assert not (machine.home / "c").exists()
    assert machine.run_command('test -e ~/c && ! test -e "$TMPDIR/b"').returncode == 0


def test_command_cannot_read_or_change_other_files(machine, tmp_path):
    files = [
        machine.home / ".netrc",
        machine.checkout / ".env",
        machine.run_path / "run.db",
        tmp_path / "elsewhere",
    ]
    for file in files:
        file.write_text("DUMMY")
    script = "".join(
        f"cat '{file}'; echo x >> '{file}'; rm -f '{file}'; touch '{file}.new'; " for file in files
    )
    assert "DUMMY" not in machine.run_command(script).stdout
    assert [file.read_text() for file in files] == ["DUMMY"] * len(files)
    assert not list(tmp_path.rglob("*.new"))


def test_command_cannot_read_home_when_search_path_names_it(machine):
    (machine.home / "token").write_text("DUMMY")
    machine.variables["PYTHONPATH"] = str(machine.home)
    machine.variables["PATH"] += f":{machine.home}/bin"
    assert "DUMMY" not in machine.run_command(f"cat {machine.home}/token").stdout


def test_command_runs_toolchain_from_home(machine):
    program = machine.home / "tools/compiler-1/bin/compile"
    data_file = machine.home / "tools/compiler-1/lib/data"
    for path, content in ((program, f"#!/bin/sh\ncat {data_file}\n"), (data_file, "compiled")):
        path.parent.mkdir(parents=True)
        path.write_text(content)
    program.chmod(0o755)
    machine.variables["PATH"] += f":{program.parent}"
    assert machine.run_command("compile").stdout == "compiled"


def test_command_gets_registry_config_without_its_token(machine):
    (machine.home / ".npmrc").write_text(
        "registry=https://example.com/\n//example.com/:_authToken=DUMMY\n"
    )
    assert machine.run_command("cat ~/.npmrc").stdout == "registry=https://example.com/\n"


def test_command_gets_variable_only_when_passed(machine):
    machine.variables |= {"DATABASE_URL": "DUMMY", "LANG": "C"}
    command_line = 'echo "$LANG,$DATABASE_URL"'
    assert machine.run_command(command_line).stdout == "C,\n"
    assert 'pass_env = ["DATABASE_URL"]' in machine.denials[0]
    assert machine.run_command(command_line, pass_env=["DATABASE_*"]).stdout == "C,DUMMY\n"


def test_read_denial_names_setting_that_allows_it(machine):
    (file := machine.home / "tool.conf").write_text("setting")
    assert machine.run_command("cat ~/tool.conf").returncode == 1
    assert f'read = ["{file}"]' in machine.denials[0]
    assert machine.run_command("cat ~/tool.conf", read=["~/tool.conf"]).stdout == "setting"
    assert machine.run_command(f"echo x > {file}", read=["~/tool.conf"]).returncode != 0


def test_write_denial_names_setting_that_allows_it(machine):
    (directory := machine.home / "cache").mkdir()
    assert machine.run_command(f"touch {directory}/a").returncode == 1
    assert f'write = ["{directory}"]' in machine.denials[0]
    assert machine.run_command(f"touch {directory}/a", write=[str(directory)]).returncode == 0
    assert (directory / "a").exists()


def test_checkout_stays_unchanged_when_home_is_writable(machine):
    machine.run_command(f"touch {machine.checkout}/a '{machine.run_path}/b'", write=["~"])
    assert not (machine.checkout / "a").exists()
    assert not (machine.run_path / "b").exists()


def test_command_reaches_host_service_only_with_network(machine, listener_address):
    source = CONNECT.format(address=listener_address)
    assert machine.run_python(source).returncode == 1
    assert "network = true" in machine.denials[0]
    assert machine.run_python(source, network=True).returncode == 0
    assert machine.run_python(source, allows_network=True).returncode == 0


def test_command_reaches_its_own_server(machine):
    result = machine.run_python(
        "import socket\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "socket.create_connection(server.getsockname()).sendall(b'received')\n"
        "print(server.accept()[0].recv(8).decode())\n"
    )
    assert result.stdout == "received\n"


def test_command_cannot_reach_host_unix_socket(machine, monkeypatch):
    monkeypatch.chdir(machine.home)  # An absolute path could exceed the limit on its length.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("agent")
        listener.listen()
        listener.setblocking(False)
        source = "import socket; socket.socket(socket.AF_UNIX).connect('../../../agent')"
        assert machine.run_python(source).returncode == 1
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_command_keeps_its_exit_code(machine):
    assert machine.run_command("exit 7").returncode == 7
    assert machine.denials == []


def test_command_commits_in_temporary_repository(machine):
    command_line = 'cd "$TMPDIR" && git init -q repo && git -C repo commit --allow-empty -m Test'
    assert machine.run_command(command_line).returncode == 0


def test_command_cannot_reach_host_service_that_starts_later(machine):
    for name in ("started", "port"):
        os.mkfifo(machine.tree / name)
    source = (
        "import socket\n"
        "open('started', 'w').close()\n"
        "print(socket.socket().connect_ex(('127.0.0.1', int(open('port').read()))) != 0)\n"
    )
    with ThreadPoolExecutor() as pool:
        future = pool.submit(machine.run_python, source)
        (machine.tree / "started").read_text()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            (machine.tree / "port").write_text(str(listener.getsockname()[1]))
            assert future.result().stdout == "True\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/shm")
def test_command_has_private_shared_memory(machine):
    with NamedTemporaryFile(dir="/dev/shm") as file:
        result = machine.run_python(
            "import _multiprocessing, _posixshmem, os\n"
            "assert _multiprocessing.SemLock(1, 1, 1, '/lock', True).acquire()\n"
            f"name = {os.path.basename(file.name)!r}\n"
            "os.write(_posixshmem.shm_open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL), b'own')\n"
            "print(os.read(_posixshmem.shm_open(name, os.O_RDWR), 3))\n"
        )
        assert (result.stdout, file.read()) == ("b'own'\n", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
@pytest.mark.parametrize("machine", ["bubblewrap", "landlock"], indirect=True)
def test_command_cannot_read_command_line_of_other_process(machine):
    with subprocess.Popen(["grep", "DUMMY"], stdin=subprocess.PIPE):
        result = machine.run_command("cat /proc/[0-9]*/cmdline; exit 7")
    assert result.returncode == 7
    assert "cmdline" in result.stdout
    assert "DUMMY" not in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_command_cannot_read_variables_of_other_process(machine):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"API_KEY": "DUMMY"}) as process:
        result = machine.run_command(f"cat /proc/{process.pid}/environ")
    assert result.returncode == 1
    assert "DUMMY" not in result.stdout
