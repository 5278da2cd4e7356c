"""Importing this module compiles every kernel. The fork server does so once, for all its workers."""

import gc

import app.engine.worker  # noqa: F401
from app.tasks.warmup import warm_up

warm_up()
# The collector then leaves these objects alone, and their pages stay shared between the workers.
gc.freeze()
