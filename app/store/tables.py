"""The tables as they are today. A change here needs a file in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("description", LargeBinary, nullable=False),
    Index("models_by_owner", "owner", "id"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("progress", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    # The bytes of its input and, once it has ended, of its result.
    Column("size", BigInteger, nullable=False),
    Column("request", Text, nullable=False),
    Column("outcome", JSON),
    Column("made_model", Text),
    # The server that has taken it on, and until when that holds.
    Column("runner", Text),
    Column("lease_ends_at", Double),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Index("jobs_by_owner", "owner"),
    Index("jobs_by_lease", "lease_ends_at"),
    Index("jobs_by_expiry", "expires_at"),
    Index("jobs_by_model", "made_model"),
)

# The bytes of a model, or of a job's input or result, under that model's or job's id.
pieces = Table(
    "pieces",
    metadata,
    Column("id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

secrets = Table(
    "secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
