"""Every setting, read from `HEADWATER_*` variables and overridden by flags."""

import math
import os
import re
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from headwater.errors import InvalidError, TooLargeError

MIB = 2**20
PORT = 8000
CGROUP = Path("/sys/fs/cgroup")
PUBLISHERS = (
    "albert",
    "allenai",
    "answerdotai",
    "BAAI",
    "cross-encoder",
    "distilbert",
    "dslim",
    "EleutherAI",
    "facebook",
    "FacebookAI",
    "google",
    "google-bert",
    "google-t5",
    "HuggingFaceTB",
    "ibm-granite",
    "intfloat",
    "meta-llama",
    "microsoft",
    "mistralai",
    "mixedbread-ai",
    "openai-community",
    "Qwen",
    "sentence-transformers",
    "Snowflake",
    "thenlper",
)

Precision = Literal["auto", "fp32", "bf16", "int8"]
Limit = Literal[
    "max_body_bytes",
    "max_upload_bytes",
    "max_unpacked_bytes",
    "max_corpus_bytes",
    "max_reply_bytes",
    "max_json_depth",
    "max_inputs",
    "max_characters",
    "max_columns",
    "max_terms",
]


def _split_at(separator: str) -> BeforeValidator:
    def split(value: object) -> object:
        if not isinstance(value, str):
            return value
        return [part.strip() for part in re.split(separator, value) if part.strip()]

    return BeforeValidator(split)


def _ignore_service_link(value: object) -> object:
    """Kubernetes sets HEADWATER_PORT=tcp://... in every pod beside a Service named `headwater`."""
    is_link = isinstance(value, str) and value.startswith(("tcp://", "udp://", "sctp://"))
    return PORT if is_link else value


CommaList = Annotated[list[str], NoDecode, _split_at(",")]
# A folder's name may hold a comma, so only one that comes before `NAME=` or the end separates.
ModelList = Annotated[list[str], NoDecode, _split_at(r",(?=\s*(?:[\w.-]+=|$))")]


def usable_cores(cgroup: Path = CGROUP) -> int:
    """The cores that this process may use: the lesser of its affinity and its cgroup quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        if (cgroup / files[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota not in ("max", "-1"):
                return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1


class Settings(BaseSettings):
    """docs/configuration.md describes each field."""

    model_config = SettingsConfigDict(
        env_prefix="HEADWATER_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: Annotated[int, BeforeValidator(_ignore_service_link)] = Field(PORT, ge=0, le=65535)
    no_worker: bool = False
    api_processes: int = Field(1, ge=1, le=256)
    root_path: str = ""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    drain_seconds: PositiveInt = 30
    read_timeout_seconds: PositiveFloat = 30

    data_dir: Path = Path("headwater-data")
    database_url: SecretStr | None = None
    store_url: str | None = None
    storage_timeout_seconds: float = Field(5, ge=1, le=3600)
    cache_mb: PositiveInt = 16_384

    api_key: SecretStr | None = None
    inference_key: SecretStr | None = None
    allow_unauthenticated: bool = False
    allowed_hosts: CommaList = []
    cors_origins: CommaList = []
    import_allow: CommaList = [f"{publisher}/*" for publisher in PUBLISHERS]

    model: ModelList = []
    offline: bool = False
    precision: Precision = "auto"
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    threads: PositiveInt = Field(default_factory=usable_cores)
    memory_budget_mb: PositiveInt = 4096
    batch_tokens: PositiveInt | None = None
    shared_weights: Path | None = None

    checkpoint_seconds: PositiveFloat = 60
    bulk_part_batches: PositiveInt = 32
    worker_expiry_seconds: PositiveFloat = 30
    max_attempts: PositiveInt = 5
    job_retention_days: PositiveFloat | None = None
    max_processes: PositiveInt | None = None
    training_address: IPv4Address | None = None
    join_seconds: PositiveFloat = 30
    worker_nice: int = Field(10, ge=0, le=19)

    max_body_bytes: PositiveInt = 16 * MIB
    max_buffered_bytes: PositiveInt = 256 * MIB
    max_upload_bytes: PositiveInt = 4096 * MIB
    max_unpacked_bytes: PositiveInt = 8192 * MIB
    max_corpus_bytes: PositiveInt = 256 * MIB
    max_reply_bytes: PositiveInt = 128 * MIB
    max_json_depth: PositiveInt = 32
    max_inputs: PositiveInt = 8192
    max_characters: PositiveInt = 2_000_000
    max_columns: PositiveInt = 4096
    max_terms: PositiveInt = 2048
    max_queue: PositiveInt = 256
    max_jobs: PositiveInt = 256
    max_kept_texts: PositiveInt = 100_000
    traffic_buffer_mb: PositiveFloat = 64

    def enforce(self, limit: Limit, amount: float, *, param: str | None = None) -> None:
        """Refuse an amount over a limit, naming the limit: 413 for bytes and 422 for counts."""
        allowed: int = getattr(self, limit)
        if amount > allowed:
            error = TooLargeError if limit.endswith("_bytes") else InvalidError
            subject = limit.removeprefix("max_").replace("_", " ").replace("json", "JSON")
            raise error(
                f"Past the limit on {subject}: {amount:,.0f} where {limit} is {allowed:,}. "
                f"Ask for less, or raise HEADWATER_{limit.upper()} on the server.",
                code=limit,
                param=param,
            )
