"""HTTP: routes, access, and the one place that knows statuses."""
