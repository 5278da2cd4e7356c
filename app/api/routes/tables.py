"""The routes that take a table and keep nothing."""

from functools import cache

from fastapi import APIRouter, Request, Response

from app.api.calls import compute
from app.api.openapi import computing, filled_table, json_of, replies, table
from app.schemas.approximate import ApproximateOptions, ApproximateReply, ApproximateRequest
from app.schemas.evaluate import EvaluateOptions, EvaluateReply, EvaluateRequest
from app.schemas.impute import ImputeOptions, ImputeReply, ImputeRequest
from app.schemas.inspect import InspectOptions, InspectReply, InspectRequest
from app.schemas.methods import MethodsReply
from app.tasks.catalogue import describe_methods

router = APIRouter(prefix="/v1", tags=["Tables"])
_methods = cache(describe_methods)


@router.post("/impute", **computing(table(ImputeRequest, ImputeOptions), filled_table(ImputeReply)))
async def fill_table(request: Request) -> Response:
    """Fill the gaps. A file comes back in its own format, unless `Accept` is `application/json`."""
    return await compute(request, "impute")


@router.post("/inspect", **computing(table(InspectRequest, InspectOptions), json_of(InspectReply)))
async def inspect_table(request: Request) -> Response:
    """Show how a table is read: each column's type, markers and gaps. Fills nothing."""
    return await compute(request, "inspect")


@router.post("/evaluate", **computing(table(EvaluateRequest, EvaluateOptions), json_of(EvaluateReply)))
async def rank_methods(request: Request) -> Response:
    """Hide some known cells, run several methods, and rank them by their error on those cells."""
    return await compute(request, "evaluate")


@router.post(
    "/approximate", **computing(table(ApproximateRequest, ApproximateOptions), json_of(ApproximateReply))
)
async def approximate_function(request: Request) -> Response:
    """Learn a function on scattered points with a pyramid, and extend it to new points."""
    return await compute(request, "approximate")


@router.get("/methods", **replies(json_of(MethodsReply)))
async def list_methods() -> Response:
    """Each method, its parameters, and when to pick it."""
    return Response(_methods(), media_type="application/json")
