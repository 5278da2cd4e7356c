import pytest
from playwright.sync_api import sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    yield page
    page.close()


def open_operation(page, operation_id):
    block = page.locator(f".opblock[id$='-{operation_id}']")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    return block


def execute(block):
    block.get_by_role("button", name="Execute").click()
    status = block.locator(".live-responses-table tbody .response-col_status").inner_text()
    body = block.locator(".live-responses-table").inner_text()
    block.locator(".opblock-summary-control").click()
    return status, body


def test_execute_succeeds_on_every_route_with_nothing_from_another_host(server, page):
    urls, complaints = [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: "Security Policy" in message.text and complaints.append(message.text))
    page.goto(f"{server.url}/docs")
    for operations in server.client.get("/openapi.json").json()["paths"].values():
        for operation in operations.values():
            status, body = execute(open_operation(page, operation["operationId"]))
            assert status in ("200", "201", "204"), (operation["operationId"], body)
    assert all(url.startswith((server.url, "data:", "blob:")) for url in urls)
    assert not complaints


def test_authorize_and_upload(guarded, page):
    page.goto(f"{guarded.url}/docs")
    page.locator(".auth-wrapper").get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill("first-key")
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux .btn-done").click()

    block = open_operation(page, "fill_table")
    block.get_by_label("Request content type").select_option("multipart/form-data")
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"width,height\n1,2\n2,\n3,6\n4,8\n"}
    block.locator("input[type=file]").set_input_files(file)
    status, body = execute(block)
    assert status == "200", body
    assert "height" in body
    assert execute(open_operation(page, "delete_model"))[0] == "204"
