"""GET /v1/methods."""

from functools import cache

from app.core.registry import DEFAULT, METHODS
from app.schemas.methods import MethodDescription, MethodsReply, parameters_of


@cache
def describe_methods() -> bytes:
    methods = [
        MethodDescription(
            name=name,
            default=method is DEFAULT,
            summary=method.summary,
            when_to_pick=method.when_to_pick,
            parameters={
                parameter: schema
                for parameter, schema in method.parameters.model_json_schema()["properties"].items()
                if parameter != "name"
            },
            has_levels=method.level_count(parameters_of(name)) > 0,
            can_draw=method.can_draw,
        )
        for name, method in METHODS.items()
    ]
    return MethodsReply(methods=methods).model_dump_json().encode()
