"""The pydantic models of requests and replies: the one source of the OpenAPI schema."""
