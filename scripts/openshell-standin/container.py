"""A sandbox as a container of runc's, with the host's own programs as its image."""

import json
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import egress
import rules
from google.protobuf.message import Message

AGENT_DIR = "/usr/local/bin"
SYSTEM = [path for path in ("/bin", "/lib", "/lib64", "/usr") if Path(path).exists()]
WRITABLE = ["/sandbox", "/tmp", "/workspace"]


class Failure(Exception):
    """The reason and the message of a sandbox that cannot start."""


def mount(kind: str, target: str, *options: str, source: str = "none") -> dict[str, object]:
    return {"type": kind, "source": source, "destination": target, "options": options}


class Container:
    def __init__(self, root: Path, ident: str) -> None:
        self.id, self.bundle = ident, root / "sandboxes" / ident
        self.runc = ["runc", "--root", str(root / "runc")]
        self.process: subprocess.Popen[bytes] | None = None
        self.egress: egress.Egress | None = None
        (self.bundle / "rootfs/etc").mkdir(parents=True)

    def start(self, spec: Message, programs: Path, pids: int, proxied: bool) -> None:
        if not programs.is_dir():
            raise Failure("ImagePullFailed", f"{spec.template.image}: image not known")
        if spec.policy.landlock.compatibility == "hard_requirement":
            present = ("/etc", "/opt", "/proc", "/dev", "/sys", *SYSTEM)
            for path in spec.policy.filesystem.read_only:
                if not path.startswith(present):
                    raise Failure("ContainerExited", f"Landlock: {path} does not exist")
        (self.bundle / "rootfs/opt").mkdir()
        (self.bundle / "rootfs/etc/hosts").write_text("127.0.0.1 localhost\n" if proxied else f"127.0.0.1 localhost {egress.HOST}\n")
        (self.bundle / "config.json").write_text(json.dumps(self.config(spec, programs, pids, proxied)))
        pid, log = self.bundle / "pid", self.bundle / "log"
        with log.open("wb") as output:
            run = [*self.runc, "run", "--bundle", self.bundle, "--pid-file", pid, self.id]
            self.process = subprocess.Popen(run, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        while not pid.exists():
            if self.process.poll() is not None:
                raise Failure("ContainerExited", log.read_text())
            time.sleep(0.005)
        ports = {
            endpoint.port
            for rule in spec.policy.network_policies.values()
            if any(binary.path == spec.command[0] for binary in rule.binaries)
            for endpoint in rule.endpoints
            if endpoint.host == egress.HOST
        }
        try:
            self.egress = egress.Egress(int(pid.read_text()), ports, proxied)
        except OSError as error:
            raise Failure("ContainerExited", f"exit code {self.wait()}: {log.read_text() or error}") from error

    @staticmethod
    def config(spec: Message, programs: Path, pids: int, proxied: bool) -> dict[str, object]:
        memory, millis = rules.limits(spec.template)
        files = spec.policy.filesystem
        uid, gid = int(spec.policy.process.run_as_user), int(spec.policy.process.run_as_group)
        writable = {*files.read_write, "/sandbox"} if files.include_workdir else {*files.read_write}
        env = {"PATH": f"{AGENT_DIR}:/usr/bin:/bin", "HOME": "/sandbox", **spec.environment}
        if proxied:
            env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{egress.PROXY_PORT}")
        return {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": True},
            "process": {
                # As under OpenShell's supervisor, the command is not the first process.
                "args": ["/bin/sh", "-c", '"$@"; exit $?', "supervisor", *spec.command],
                "env": [f"{key}={value}" for key, value in env.items()],
                "cwd": "/sandbox",
                "user": {"uid": uid, "gid": gid},
                "capabilities": {},
                "noNewPrivileges": True,
            },
            "mounts": [
                mount("proc", "/proc"),
                mount("tmpfs", "/dev", "mode=755"),
                mount("sysfs", "/sys", "ro"),
                mount("cgroup", "/sys/fs/cgroup", "ro"),
                *(mount("bind", path, "bind", "ro", source=path) for path in SYSTEM),
                mount("bind", AGENT_DIR, "bind", "ro", source=str(programs)),
                *(mount("tmpfs", path, f"uid={uid if path in writable else 0}", "mode=755") for path in WRITABLE),
            ],
            "linux": {
                "namespaces": [{"type": kind} for kind in ("pid", "mount", "network", "ipc", "uts")],
                "resources": {
                    "memory": {"limit": memory} if memory else {},
                    "cpu": {"quota": millis * 100, "period": 100_000} if millis else {},
                    "pids": {"limit": pids},
                },
            },
        }

    def wait(self) -> int:
        return self.process.wait()

    def exec(self, argv: Sequence[str], stdin: bytes, login: bool) -> subprocess.CompletedProcess[bytes]:
        shell = ["/bin/bash", "-lc" if login else "-c", shlex.join(argv)]
        return subprocess.run([*self.runc, "exec", self.id, *shell], input=stdin, capture_output=True, check=False)

    def remove(self) -> None:
        if self.process and self.process.poll() is None:
            subprocess.run([*self.runc, "kill", self.id, "KILL"], capture_output=True, check=False)
            self.wait()
        if self.egress:
            self.egress.close()
        shutil.rmtree(self.bundle)
