"""The Compose file's services as local processes. Each has a loopback address of its own, and so keeps its ports."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from forkpoint.services.stack.own_redis import find_server
from support.processes import ROOT, eventually, program

PORTS = {"features": 7461, "regions": 7462, "policy": 7463, "alerts": 7464, "gateway": 7465}
STORES = {"postgres": 5432, "redis": 6379, "mlflow": 5000}
SECRETS = ("FORKPOINT_TOKEN", "REDIS_PASSWORD", "POSTGRES_PASSWORD", "GRAFANA_PASSWORD")


def beside_postgres(name):
    """Another on PATH may be of an older version."""
    return str(Path(program("postgres")).resolve().with_name(name))


def deployment(folder):
    """A copy of `deploy`, with its secrets."""
    copy = shutil.copytree(ROOT / "deploy", folder / "deploy")
    (copy / ".env").write_text("".join(f"{name}={secrets.token_hex(24)}\n" for name in SECRETS))
    return copy


class Compose:
    def __init__(self, folder):
        self.folder, self.running = folder, {}
        command = [program("docker-compose"), "--profile=tools", "config", "--format=json"]
        self.services = json.loads(subprocess.check_output(command, cwd=deployment(folder)))["services"]
        network = f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(256)}"
        self.hosts = {
            name: [f"{network}.{10 * n + 1 + it}" for it in range(1 + (name in PORTS))]
            for n, name in enumerate(self.services)
        }
        for absent in ("ray", "torch"):
            (folder / "serving-image").mkdir(exist_ok=True)
            (folder / "serving-image" / f"{absent}.py").write_text("raise ImportError('not in the serving image')")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.running.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            process.wait()

    def environment(self, name, replica=0):
        """A container's home is empty each time that it starts."""
        given = {key: self._local(name, replica, it) for key, it in self.services[name].get("environment", {}).items()}
        return given | {"FORKPOINT_HOME": str(self.folder / f"home-{secrets.token_hex(4)}")}

    def start(self, name, replica=0):
        service, host, user = self.services[name], self.hosts[name][replica], None
        env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(self.folder)}
        env |= self.environment(name, replica) | {"PYTHONPATH": str(self.folder / "serving-image")}
        command = [self._local(name, replica, it) for it in service.get("command") or ()]
        if name == "redis":
            command = [find_server(), *command[1:], "--bind", host]
        if name == "postgres":
            user, command = "nobody" if os.geteuid() == 0 else None, self._postgres(env, host)
        with (self.folder / f"{name}-{replica}.log").open("ab") as log:
            self.running[name, replica] = subprocess.Popen(
                command, env=env, user=user, stdout=log, stderr=log, start_new_session=True, cwd="/"
            )

    def wait_for(self, name, replica=0):
        def listens():
            assert self.running[name, replica].poll() is None, (self.folder / f"{name}-{replica}.log").read_text()
            with suppress(OSError), socket.create_connection((self.hosts[name][replica], (PORTS | STORES)[name])):
                return True

        eventually(listens, 180)

    def stop(self, name, replica=0):
        self.running[name, replica].terminate()
        assert self.running[name, replica].wait(30) == 0

    def volume(self, name):
        (path := self.folder / f"volume-{name}").mkdir(exist_ok=True)
        return path

    def _local(self, name, replica, text):
        for mount in self.services[name].get("volumes", ()):
            source = mount["source"] if mount["type"] == "bind" else self.volume(mount["source"])
            text = re.sub(f"(^|=){mount['target']}", rf"\g<1>{source}", text)
        text = text.replace("0.0.0.0", self.hosts[name][replica])
        return re.sub(
            rf"\b({'|'.join(self.hosts)})(:\d+)", lambda it: ",".join(host + it[2] for host in self.hosts[it[1]]), text
        )

    def _postgres(self, env, host):
        """What its image does. It refuses to run as root."""
        data, user = self.volume("postgres"), "nobody" if os.geteuid() == 0 else None
        if user:
            self.folder.chmod(0o711)
            shutil.chown(data, user)
        made = [beside_postgres("initdb"), "--no-sync", "-A", "scram-sha-256", "-U", env["POSTGRES_USER"], "-D", data]
        (password := self.folder / "password").write_text(env["POSTGRES_PASSWORD"])
        quiet = {"user": user, "check": True, "capture_output": True, "cwd": "/"}
        subprocess.run([*made, f"--pwfile={password}"], **quiet)
        create = f"CREATE DATABASE {env['POSTGRES_USER']}\n".encode()
        subprocess.run([program("postgres"), "--single", "-D", data, "postgres"], input=create, **quiet)
        return [program("postgres"), "-D", data, "-h", host, "-k", ""]
