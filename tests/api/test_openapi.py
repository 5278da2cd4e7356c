import json

from benchmarks.load_schema import check_schema
from benchmarks.server import ROOT


def test_the_committed_schema_is_current(server):
    committed = json.loads((ROOT / "openapi" / "openapi.json").read_bytes())
    served = server.client.get("/openapi.json").json()
    assert served == committed, "Run: pyrafill schema > openapi/openapi.json"


def test_generated_requests_get_no_500_and_no_reply_outside_the_schema(server):
    run = check_schema(server.url, examples=3, seed=0)
    assert run.returncode == 0, run.stdout
