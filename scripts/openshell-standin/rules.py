"""What an OpenShell gateway is documented to refuse."""

import re
from collections.abc import Mapping, Sequence

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from grpc import StatusCode

KIB = 1024
LABEL = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"([a-z0-9.-]+/)?{LABEL}"
UNITS = {None: 1, "Ki": KIB, "Mi": KIB**2, "Gi": KIB**3}


class Refusal(Exception):
    def __init__(self, code: StatusCode, why: str) -> None:
        super().__init__(why)
        self.code = code


def require(holds: object, why: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
    if not holds:
        raise Refusal(code, why)


def known_fields(request: Message) -> None:
    """Stricter than a real gateway: a wrong number or type shows up as an unknown field."""
    size = request.ByteSize()
    request.DiscardUnknownFields()
    require(request.ByteSize() == size, f"{request.DESCRIPTOR.name} has unknown fields")


def labels(pairs: Mapping[str, str]) -> None:
    for key, value in pairs.items():
        require(len(key) <= 253 and re.fullmatch(LABEL_KEY, key), f"invalid label key {key!r}")
        require(re.fullmatch(f"({LABEL})?", value), f"invalid label value {value!r}")


def selector(text: str) -> dict[str, str]:
    terms = text.split(",") if text else []
    require(len(terms) <= 64 and all("=" in term for term in terms), f"invalid selector {text!r}")
    pairs = dict(term.split("=", 1) for term in terms)
    labels(pairs)
    return pairs


def command(argv: Sequence[str], most: int) -> None:
    sizes = [len(word.encode()) for word in argv]
    require(0 < len(argv) <= most, f"a command has 1 to {most} arguments")
    require(max(sizes) <= 32 * KIB and sum(sizes) <= 256 * KIB, "the command is too long")
    require("\0" not in "".join(argv), "the command holds a NUL")


def environment(pairs: Mapping[str, str], longest: int) -> None:
    require(len(pairs) <= 128, "over 128 variables")
    for key, value in pairs.items():
        require(re.fullmatch(r"(?!OPENSHELL_)[A-Za-z_]\w{0,255}", key, re.ASCII), f"invalid variable {key!r}")
        require(len(value.encode()) <= longest and not re.search(r"[\0\r\n]", value), f"invalid value of {key}")


def limits(template: Message) -> tuple[int, int]:
    """Returns bytes of memory and thousandths of a CPU, zero for no limit."""
    resources = MessageToDict(template.resources)
    given = resources.pop("limits", {})
    memory, cpu = given.pop("memory", "0"), given.pop("cpu", "0")
    require(not resources and not given, "the only resources are limits.cpu and limits.memory")
    require(isinstance(memory, str) and isinstance(cpu, str), "a quantity must be a string")
    size, share = re.fullmatch(r"(\d+)(Ki|Mi|Gi)?", memory), re.fullmatch(r"(\d+)(m)?", cpu)
    require(size and share, "a quantity must be a whole number and a unit")
    return int(size[1]) * UNITS[size[2]], int(share[1]) * (1 if share[2] else 1000)


def policy(given: Message) -> None:
    paths = [*given.filesystem.read_only, *given.filesystem.read_write]
    require(given.version == 1 and given.ByteSize() <= 256 * KIB and len(paths) <= 256, "invalid policy")
    require(all(p.startswith("/") and ".." not in p for p in paths), "a policy's paths must be absolute")
    require("/" not in given.filesystem.read_write, "the root cannot be writable")
    require(given.landlock.compatibility in ("", "best_effort", "hard_requirement"), "invalid Landlock mode")
    for who in (given.process.run_as_user, given.process.run_as_group):
        require(re.fullmatch(r"|sandbox|[1-9]\d*", who), f"cannot run as {who!r}")
    for rule in given.network_policies.values():
        for endpoint in rule.endpoints:
            require(endpoint.host and 0 < endpoint.port < 65536, "an endpoint needs a host and a port")


def creation(request: Message) -> None:
    name, spec = request.name, request.spec
    require(len(name) <= 19 and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name), f"invalid name {name!r}")
    labels(request.labels)
    require(len(request.annotations) <= 128, "over 128 annotations")
    for key, value in request.annotations.items():
        require(re.fullmatch(LABEL_KEY, key) and len(value.encode()) <= 8 * KIB, f"invalid annotation {key!r}")
        require(not key.startswith("internal.openshell.ai/"), f"the annotation {key!r} is reserved")
    require(0 < len(spec.template.image.encode()) <= KIB, "an image reference has 1 to 1024 bytes")
    require(not spec.template.driver_config.fields, "bind mounts and other driver_config are not enabled")
    command(spec.command, 256)
    environment(spec.environment, 8 * KIB)
    limits(spec.template)
    policy(spec.policy)
