"""The `method` field and the reply of /v1/methods, both built from the table of methods."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import BaseModel, Discriminator, Field, Tag

from app.core.method import Parameters
from app.core.registry import METHODS

BY_NAME, WITH_PARAMETERS = "by name", "with parameters"


def method_form(value: object) -> str:
    return BY_NAME if isinstance(value, str) else WITH_PARAMETERS


if TYPE_CHECKING:
    MethodName = str
    MethodParameters = Parameters
else:
    MethodName = Literal[tuple(METHODS)]
    MethodParameters = Annotated[
        Union[tuple(method.parameters for method in METHODS.values())],  # noqa: UP007
        Field(discriminator="name"),
    ]

MethodChoice = Annotated[
    Annotated[MethodName, Tag(BY_NAME)] | Annotated[MethodParameters, Tag(WITH_PARAMETERS)],
    Discriminator(method_form),
]
_DEFAULTS = {name: method.parameters.model_validate({}) for name, method in METHODS.items()}


def parameters_of(choice: MethodChoice) -> Parameters:
    return _DEFAULTS[choice] if isinstance(choice, str) else choice


class MethodDescription(BaseModel):
    name: str
    default: bool
    summary: str
    when_to_pick: str
    parameters: dict[str, Any] = Field(description="The JSON Schema of each parameter.")
    has_levels: bool
    can_draw: bool


class MethodsReply(BaseModel):
    methods: list[MethodDescription]
