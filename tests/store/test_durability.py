"""What a server has acknowledged stays, and what it has deleted is gone."""

import stat

from benchmarks.server import wait_for
from tests.api.helpers import (
    ENDLESS,
    NEW_ROW,
    SMALL,
    encode,
    have_ended,
    keep_model,
    metric,
    problem,
    stored_bytes,
    submit,
    wait_until_ended,
    wait_until_working,
)


def test_models_are_listed_in_pages_newest_first(deployment):
    client = deployment.client
    made = [keep_model(client).rpartition("/")[2] for _ in range(3)]
    first = client.get("/v1/models", params={"limit": 2}).json()
    second = client.get("/v1/models", params={"limit": 1000, "cursor": first["next_cursor"]}).json()
    assert [item["id"] for item in first["items"] + second["items"]][:3] == made[::-1]
    assert second["next_cursor"] is None


def test_an_export_imports_and_a_cut_one_does_not(deployment):
    client = deployment.client
    model = keep_model(client)
    exported = client.get(f"{model}/export").content
    problem(client.post("/v1/models/import", content=exported[:-9]), 422, "invalid_model")
    for how in ({"content": exported}, {"files": {"file": ("model.safetensors", exported)}}):
        copy = client.post("/v1/models/import", **how).headers["location"]
        assert (
            client.post(f"{copy}/impute", json=NEW_ROW).json()
            == client.post(f"{model}/impute", json=NEW_ROW).json()
        )


def test_after_kill_9_all_that_was_acknowledged_is_there(deployment):
    client = deployment.client
    model, finished = keep_model(client), submit(client, encode(**SMALL))
    wait_until_ended(client, finished)
    fill, result = (
        client.post(f"{model}/impute", json=NEW_ROW).json(),
        client.get(f"{finished}/result").json(),
    )
    running = [submit(client, ENDLESS), submit(client, ENDLESS)]
    for job in running:
        wait_until_working(client, job)
    queued = submit(client, encode(**SMALL))
    family = deployment.family()

    deployment.kill()
    deployment.start()

    assert have_ended(family)
    assert client.post(f"{model}/impute", json=NEW_ROW).json() == fill
    assert client.get(f"{finished}/result").json() == result
    wait_for(lambda: metric(client, "pyrafill_queue_running") == 2)
    for job in running:
        assert client.delete(job).json()["status"] == "cancelled"
    assert wait_until_ended(client, queued)["status"] == "succeeded"
    assert client.get(f"{queued}/result").json() == result


def test_a_deleted_model_is_in_no_file_and_no_cache(embedded):
    client = embedded.client
    job = submit(client, encode(**SMALL, columns=["a", "b", "column-to-forget"]), "/v1/models")
    wait_until_ended(client, job)
    model = client.get(f"{job}/result").headers["location"]
    assert client.post(f"{model}/impute", json=NEW_ROW).is_success
    assert b"column-to-forget" in stored_bytes(embedded)

    assert client.delete(model).status_code == 204

    assert b"column-to-forget" not in stored_bytes(embedded)
    problem(client.post(f"{model}/impute", json=NEW_ROW), 404, "model_not_found")
    problem(client.get(f"{job}/result"), 404, "job_not_found")


def test_only_their_user_can_read_the_store_s_files(embedded):
    assert {stat.S_IMODE(path.stat().st_mode) for path in (embedded.folder / "store").iterdir()} == {0o600}
