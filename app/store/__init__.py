"""Models and jobs in SQLite or PostgreSQL. Every call blocks, so the API makes it on a thread."""
