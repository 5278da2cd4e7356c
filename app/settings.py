"""Every setting. Each is also read from the variable `PYRAFILL_` + its name in capitals."""

import os
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal, Self

import joblib
import psutil
from platformdirs import user_data_path
from pydantic import Field, FilePath, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

GIB = 2**30
_CGROUP_MEMORY_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _usable_memory() -> int:
    caps = [psutil.virtual_memory().total]
    for name in _CGROUP_MEMORY_FILES:
        with suppress(OSError, ValueError):  # No such file, or "max".
            caps.append(int(Path(name).read_text()))
    return min(caps) * 4 // 5


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PYRAFILL_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_keys: Annotated[dict[str, str], NoDecode] = Field(default_factory=dict, repr=False)
    """The owner of each key."""
    database_url: str = Field(f"sqlite:///{user_data_path('pyrafill') / 'pyrafill.db'}", repr=False)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    cpus: PositiveInt = Field(default_factory=joblib.cpu_count)
    """The threads of all workers together. The default heeds the affinity mask and a container's quota."""
    workers: PositiveInt | None = None
    """One for each CPU, if not given."""
    dask_scheduler: str | None = None
    dask_tls_ca_file: FilePath | None = None
    dask_tls_cert_file: FilePath | None = None
    dask_tls_key_file: FilePath | None = None

    max_body_bytes: PositiveInt = GIB
    max_unpacked_bytes: PositiveInt = GIB
    max_cells: PositiveInt = 50_000_000
    max_model_bytes: PositiveInt = GIB
    max_stored_bytes: PositiveInt = 20 * GIB
    """For each owner: models, and the inputs and results of jobs."""
    max_memory_bytes: PositiveInt = Field(default_factory=_usable_memory)
    """What the running work may need together, by estimate."""
    max_queue: int = Field(100, ge=0)
    """Calls and jobs that may wait for a worker."""
    model_cache_bytes: int = Field(GIB // 2, ge=0)

    job_timeout_seconds: PositiveFloat = 900
    result_ttl_seconds: PositiveFloat = 86_400
    upload_idle_seconds: PositiveFloat = 60
    job_lease_seconds: PositiveFloat = 5
    """How long a server may be silent before another takes over its jobs."""
    drain_seconds: int = Field(20, ge=0)

    @model_validator(mode="after")
    def _refuse_misspelt_names(self) -> Self:
        """One slip could leave the service without keys. An unlike name may be another program's."""
        known = list(type(self).model_fields)
        for variable in os.environ:
            name = variable.lower().removeprefix("pyrafill_")
            if (
                name != variable.lower()
                and name not in known
                and (like := get_close_matches(name, known, 1, 0.75))
            ):
                raise ValueError(f"{variable} is no setting. Did you mean PYRAFILL_{like[0].upper()}?")
        return self

    @field_validator("api_keys", mode="before")
    @classmethod
    def _read_keys(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        owners: dict[str, str] = {}
        for entry in value.strip(", ").split(","):
            owner, _, key = (part.strip() for part in entry.partition(":"))
            if not owner or not key:
                raise ValueError("write each entry as owner:key, with commas between the entries")
            if owners.setdefault(key, owner) != owner:
                raise ValueError("two owners have the same key")
        return owners
