"""Fixtures with real servers on loopback: PostgreSQL, and rclone for S3 and SFTP. All credentials are dummies."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from programs import require_program
from running import wait_until
lazy import asyncssh
lazy import fsspec

PASSWORD = "correct-horse"
SERVER_USER = "postgres" if os.name == "posix" and os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
RCLONE_DIRECTORY = Path(__file__).parent.parent / ".tools" / "bin"  # where `.ci/run` installs it
# No client may use the developer's credentials, or look for a cloud's metadata service.
OFFLINE_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": PASSWORD,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
    "KLAVIYO_API_KEY": "dummy",
}


@dataclass
class RemoteDirectory:
    """A URL, and the local directory from which its server serves it."""

    url: str
    path: Path


@contextmanager
def create_server_directory():
    with tempfile.TemporaryDirectory() as directory:
        if SERVER_USER:
            shutil.chown(directory, SERVER_USER)
        yield Path(directory)


def write_readable_file(path, text):
    path.write_text(text)
    path.chmod(0o644)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def build_url(port):
    return f"postgresql://shop@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="session")
def database():
    """The URL of a PostgreSQL server on loopback."""
    initdb = Path(require_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).resolve()
    with create_server_directory() as directory:
        port = find_free_port()
        write_readable_file(directory / "password", PASSWORD)

        def run_program(name, *arguments):
            command = [initdb.with_name(name), "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=SERVER_USER, check=True, stdout=subprocess.DEVNULL)

        authentication = ("-U", "shop", "-A", "scram-sha-256", "--pwfile=password")
        run_program("initdb", *authentication, "--no-sync", "--locale=C", "-E", "UTF8")
        options = f"-h 127.0.0.1 -p {port} -k {directory} -c timezone=Asia/Tokyo"
        run_program("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield build_url(port)
        finally:
            run_program("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def start_rclone(protocol, directory, *options):
    """Serve `directory` for the block, and yield the port."""
    port = find_free_port()
    command = [require_program("rclone", RCLONE_DIRECTORY), "serve", protocol, directory, *options]
    command += [f"--addr=127.0.0.1:{port}", "--dir-cache-time=0", f"--config={os.devnull}", "--quiet"]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_listening, interval_seconds=0.05)
            yield port
        finally:
            process.kill()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("s3")
    with start_rclone("s3", directory, f"--auth-key=dummy,{PASSWORD}") as port:
        yield RemoteDirectory(f"http://127.0.0.1:{port}", directory)


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A new, empty bucket."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.url)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    bucket = s3_server.path / uuid.uuid4().hex
    bucket.mkdir()
    return RemoteDirectory(f"s3://{bucket.name}", bucket)


@pytest.fixture(scope="session")
def sftp_server(tmp_path_factory):
    """The server, and a home directory whose `known_hosts` has its key."""
    directory = tmp_path_factory.mktemp("sftp")
    home = tmp_path_factory.mktemp("home")
    host_key = asyncssh.generate_private_key("ssh-ed25519")
    host_key.write_private_key(home / "host-key")
    with start_rclone("sftp", directory, "--user=shop", f"--pass={PASSWORD}", f"--key={home / 'host-key'}") as port:
        (home / ".ssh").mkdir()
        (home / ".ssh" / "known_hosts").write_text(f"[127.0.0.1]:{port} {host_key.export_public_key().decode()}")
        yield RemoteDirectory(f"sftp://shop@127.0.0.1:{port}", directory), home


@pytest.fixture
def sftp(sftp_server, monkeypatch):
    """A new, empty directory."""
    server, home = sftp_server
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("SFTP_PASSWORD", PASSWORD)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    fsspec.get_filesystem_class("sftp").clear_instance_cache()
    directory = server.path / uuid.uuid4().hex
    directory.mkdir()
    return RemoteDirectory(f"{server.url}/{directory.name}", directory)


@pytest.fixture(params=["s3", "sftp"])
def remote(request):
    """An empty directory on each kind of server."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def no_retry_delay(monkeypatch):
    monkeypatch.setattr("tillwise.sources.connections.retries.FIRST_DELAY_SECONDS", 0)
