"""The mathematics: arrays in, frozen dataclasses out. No I/O and no HTTP."""
