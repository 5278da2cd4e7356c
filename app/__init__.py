"""Pyrafill: a REST service that fills the gaps in matrices and tables."""
