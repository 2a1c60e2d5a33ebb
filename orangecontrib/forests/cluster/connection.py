"""Where Spark runs, with which settings, and which of those may be written down."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..engine.errors import InputError

LOCAL = "local[*]"

_LOCAL = re.compile(r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?")
_REMOTE = re.compile(r"spark://[^/@\s]+:\d+|yarn|k8s://\S+")
_LINE = re.compile(r"(spark\.[\w.\-]+)\s*[=\s]\s*(.*)")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SIZE_OR_SWITCH = re.compile(r"(?i)true|false|\d{1,5}(\.\d+)?[kmgt]b?")
_SECRET = re.compile(r"(?i)secret|pass|pwd|token|key|credential|auth|sas\b|sig=|://\S*@")
_HARMLESS = re.compile(
    r"spark\.(executor|driver|task|cores|memory|default|dynamicAllocation|shuffle|network|rpc|python|pyspark|ui|app"
    r"|local|jars|archives|blockManager|port|speculation|serializer|yarn\.queue|sql\.(?!catalog)"
    r"|kubernetes\.(namespace|container))(?!Env)(?!.*Options).*|.*\.(endpoint|region|impl)"
)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@:\s]*:\S*@|[?&](?i:sig|sv|token|x-amz-\w+)=\S*")


@dataclass(frozen=True)
class Connection:
    """`settings` are Spark's own, and override the automatic ones. `${NAME}` is an environment variable."""

    master: str = LOCAL
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not self.is_local and not _REMOTE.fullmatch(self.master):
            raise InputError(
                f"'{without_password(self.master)}' is not a Spark master. "
                f"Use {LOCAL} for this computer, or spark://HOST:7077, yarn or k8s://URL."
            )

    @property
    def is_local(self) -> bool:
        return bool(_LOCAL.fullmatch(self.master))

    def expanded_settings(self) -> dict[str, str]:
        try:
            return {
                name: _VARIABLE.sub(lambda found: os.environ[found[1]], str(value))
                for name, value in self.settings.items()
            }
        except KeyError as error:
            raise InputError(f"The Spark settings use the environment variable {error}, which is not set.") from None

    def without_secrets(self, text: str) -> str:
        """For messages from Spark, which may quote a setting or a path."""
        for name, value in self.expanded_settings().items():
            text = text.replace(value, "***") if len(value) > 3 and may_be_secret(name, value) else text
        return without_password(text)


def may_be_secret(name: str, value: str) -> bool:
    """Whatever is not known to be harmless."""
    if _VARIABLE.fullmatch(value) or value.lower() in ("true", "false"):
        return False
    return bool(_SECRET.search(f"{name} {value}")) or not (
        _HARMLESS.fullmatch(name) or _SIZE_OR_SWITCH.fullmatch(value)
    )


def without_password(url: str) -> str:
    return _PASSWORD_IN_URL.sub("", url)


def parse_settings(text: str) -> dict[str, str]:
    """Lines as in spark-defaults.conf: a name, then `=` or a space, then the value."""
    settings = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not (found := _LINE.fullmatch(line)):  # the line is not quoted: it may be a secret
            raise InputError(f"Line {number} of the Spark settings should look like spark.executor.memory=4g.")
        if not found[2]:
            raise InputError(f"Enter a value for {found[1]}. Values that may be secret are not saved with a workflow.")
        settings[found[1]] = found[2]
    return settings


def settings_to_save(text: str) -> str:
    """The settings, with only the names of those that may be secret. Comments and stray lines may be secret too."""
    lines = filter(None, (_LINE.fullmatch(line.strip()) for line in text.splitlines()))
    return "\n".join(f"{line[1]}={'' if may_be_secret(line[1], line[2]) else line[2]}" for line in lines)
