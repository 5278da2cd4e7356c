"""One function for each use: request bytes in, reply bytes out. They run in a worker."""
