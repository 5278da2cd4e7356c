"""`python -m app` is the `pyrafill` command."""

from app.cli import main

main()
