"""Runs a task somewhere: on local worker processes, or on a Dask cluster."""
