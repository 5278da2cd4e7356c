"""The page, as a person uses it, in headless Chromium against a real server."""

import csv
import io
import re

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect

from benchmarks.datasets import curved_table, hide
from benchmarks.server import started_server, wait_for

SMALL = "x,y\n" + "".join(f"{x},{'' if x == 7 else 2 * x}\n" for x in range(1, 21))


@pytest.fixture
def home(page, server):
    page.goto(server.url)
    return page


def button(page, name):
    return page.get_by_role("button", name=name)


def choose(page, content, name="table.csv"):
    content = content.encode() if isinstance(content, str) else content
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": content})


def fill(page):
    expect(page.locator("#reading-summary")).to_contain_text(" has ")
    expect(page.locator("#work")).to_be_hidden()
    button(page, "Fill the gaps").click()
    expect(page.locator("#result")).to_be_visible()
    expect(page.locator("#work")).to_be_hidden()
    expect(page.locator("#problem")).to_be_hidden()


def download(page):
    with page.expect_download(timeout=120_000) as started:
        button(page, "Download the filled file").click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def picture(page, selector):
    return page.locator(f"{selector} canvas").evaluate("canvas => canvas.toDataURL()")


def large_csv(rows):
    text = io.StringIO()
    np.savetxt(text, hide(curved_table(rows, 6), 0.1).masked, "%.3f", ",", header="a,b,c,d,e,f", comments="")
    return text.getvalue()


def test_the_example_from_start_to_end(home):
    button(home, "Try an example").click()
    fill(home)
    expect(home.get_by_label("Type of sample_id")).to_have_value("passthrough")
    expect(home.locator("article", has_text="soil_ph")).to_contain_text("No better than the mean")
    expect(home.locator("article", has_text="temperature")).to_contain_text("Can be trusted")
    assert picture(home, "#map-before") != picture(home, "#map-after")

    name, content = download(home)
    rows = list(csv.reader(content.decode().splitlines()))
    assert (name, len(rows)) == ("made-up-greenhouse-filled.csv", 401)
    assert all(all(row) for row in rows)
    shown = [cell.replace(" (filled)", "") for cell in home.locator("#preview td").all_text_contents()]
    assert shown == [cell for row in rows[1:9] for cell in row]

    button(home, "Compare methods").click()
    expect(home.locator("#ranking")).to_contain_text("column means")
    button(home, "Use pyramid_classic").click()
    expect(home.locator("#level")).to_have_attribute("max", "20")
    expect(home.locator("#ranking .chosen")).to_contain_text("pyramid_classic")
    expect(home.locator("#curve-caption")).to_contain_text(re.compile(r"least at scale \d"))
    expect(home.locator("#level-name")).to_contain_text("(used)")
    at_the_stop = picture(home, "#levels")
    home.locator("#level").press("Home")
    expect(home.locator("#level-name")).to_have_text("0")
    assert picture(home, "#levels") != at_the_stop


def test_by_keyboard_alone_at_phone_width(home):
    def press(name):
        for _ in range(60):
            home.keyboard.press("Tab")
            if home.evaluate("document.activeElement.textContent") == name:
                return home.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {name}")

    home.set_viewport_size({"width": 360, "height": 700})
    press("Try an example")
    expect(home.locator("#reading-title")).to_be_focused()
    press("Fill the gaps")
    expect(home.locator("#result-title")).to_be_focused()
    press("Compare methods")
    expect(home.locator("#ranking table")).to_be_visible()
    assert home.evaluate("document.documentElement.scrollWidth") <= 360


def test_pasted_cells_and_a_dropped_file(home):
    button(home, "Paste cells").click()
    home.get_by_label("Cells copied").fill(SMALL.replace(",", "\t"))
    button(home, "Use these cells").click()
    fill(home)
    assert "7\t14\n" in download(home)[1].decode()
    home.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(home, "Copy the cells").click()
    expect(home.locator("#announcement")).to_have_text("Copied.")
    assert "7\t14\n" in home.evaluate("navigator.clipboard.readText()")

    transfer = home.evaluate_handle(
        "text => { const sent = new DataTransfer(); "
        "sent.items.add(new File([text], 'dropped.csv')); return sent }",
        SMALL + "21,\n",
    )
    home.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
    expect(home.locator("#reading-summary")).to_have_text("dropped.csv has 21 rows, 2 columns and 2 gaps.")
    expect(home.locator("#result")).to_be_hidden()


def test_correcting_a_type_and_a_marker(home):
    choose(home, SMALL + "21,0\n")
    home.get_by_label("Marks of a missing cell in y").fill("0")
    home.keyboard.press("Enter")
    expect(home.locator("#reading-summary")).to_contain_text("2 gaps")
    fill(home)
    assert "21,0\n" not in download(home)[1].decode()
    home.get_by_label("Type of y").select_option("passthrough")
    expect(home.locator("#reading-summary")).to_contain_text("no gaps")
    expect(home.locator("#result")).to_be_hidden()


def test_gaps_in_nearly_empty_rows_are_not_called_trustworthy(home):
    rows = "".join(f"{x},{2 * x},{3 * x},{x % 3}\n" if x % 10 else f",,,{x % 3}\n" for x in range(200))
    choose(home, "a,b,c,d\n" + rows)
    fill(home)
    expect(home.locator("#result-summary")).to_contain_text("no better than the average in a, b, and c.")


def test_a_question_that_does_not_apply_can_stay_empty(home):
    rows = "".join(f"{x},{'yes,' if x % 2 else 'no,' + 'ab'[x < 30]}\n" for x in range(60))
    choose(home, "age,car,why\n" + rows)
    fill(home)
    expect(home.locator("article", has_text="why")).to_contain_text("Not measured")
    button(home, "Leave their gaps empty").click()
    expect(home.get_by_label("Fill why")).not_to_be_checked()
    fill(home)
    assert download(home)[1].decode() == "age,car,why\n" + rows


def test_it_says_when_the_server_is_still_starting(home):
    home.route("**/readyz", lambda route: route.fulfill(status=503, json={"code": "not_ready"}))
    choose(home, SMALL)
    expect(home.locator("#work")).to_contain_text("The server is starting")
    home.unroute("**/readyz")
    expect(home.locator("#reading-summary")).to_contain_text("20 rows")


def test_a_doubtful_code_is_settled_with_one_click(home):
    choose(home, SMALL + "21,-999\n22,-999\n")
    expect(home.locator("#reading-notices")).to_contain_text("-999")
    button(home, "Fill the gaps").click()
    home.get_by_role("alert").get_by_role("button").first.click()
    expect(home.locator("#result-summary")).to_contain_text("3 gaps filled")


def test_an_unreadable_cell_is_named_with_its_place(home):
    choose(home, SMALL + "21,<0.5\n")
    expect(home.get_by_role("alert")).to_contain_text(re.compile(r"Column 2: .*row 22 of the file"))
    expect(home.get_by_role("alert")).to_contain_text("name them in “Marks of a missing cell”")
    home.get_by_label("Marks of a missing cell", exact=True).fill("<0.5")
    home.keyboard.press("Enter")
    expect(home.locator("#reading-summary")).to_contain_text("2 gaps")


def test_a_chosen_sheet_comes_back_in_its_workbook(home):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for sheet, rows in ((book.active, 5), (book.create_sheet("Second"), 20)):
        for row in [("x", "y"), *((x, None if x == 3 else 2 * x) for x in range(1, rows + 1))]:
            sheet.append(row)
    book.save(content)
    choose(home, content.getvalue(), "book.xlsx")
    home.get_by_role("combobox", name="Sheet").select_option("Second")
    expect(home.locator("#reading-summary")).to_contain_text("20 rows")
    fill(home)
    filled = openpyxl.load_workbook(io.BytesIO(download(home)[1]))
    assert (filled["Sheet"]["B4"].value, filled["Second"]["B4"].value) == (None, 6)


def test_users_text_stays_text(home):
    rows = "".join(f"{x},{'' if x == 3 else ['<i>a</i>', '<i>b</i>'][x % 2]},{x % 5}\n" for x in range(40))
    choose(home, "<b>x</b>,<u>y</u>,__proto__\n" + rows, "<s>name.csv")
    home.get_by_label("Type of __proto__").select_option("category")
    fill(home)
    expect(home.get_by_label("Type of __proto__")).to_have_value("category")
    for text in ("<b>x</b>", "<u>y</u>", "<i>a</i>", "<s>name.csv"):
        expect(home.locator("main")).to_contain_text(text)
    assert home.locator("b, i, u, s").count() == 0


def test_a_hundred_thousand_rows_are_drawn_from_a_small_page(home):
    choose(home, large_csv(100_000))
    home.get_by_text("Reading options").click()
    home.get_by_role("combobox", name="Method").select_option("simple")
    fill(home)
    expect(home.locator("#reading-summary")).to_contain_text("100,000 rows")
    assert home.locator("*").count() < 1000


def test_one_fit_gives_the_pictures_and_the_file(home):
    fits = []
    home.on("request", lambda request: request.url.endswith("/v1/impute") and fits.append(request))
    choose(home, large_csv(11_000))
    fill(home)
    expect(home.locator("#levels-caption")).to_contain_text("1,500 of the rows")
    assert np.isfinite(np.loadtxt(io.BytesIO(download(home)[1]), delimiter=",", skiprows=1)).all()
    assert len(fits) == 1


def test_cancelling_ends_the_job_and_leaves_nothing_behind(home, server):
    choose(home, large_csv(20_000))
    expect(home.locator("#reading-summary")).to_contain_text("20,000 rows")
    home.get_by_text("Reading options").click()
    home.get_by_role("combobox", name="Method").select_option("pyramid_classic")
    with home.expect_response("**/v1/jobs/*?wait=*") as polled:
        button(home, "Fill the gaps").click()
    expect(home.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"0\.\d"))
    button(home, "Cancel").click()
    expect(home.locator("#work")).to_be_hidden()
    wait_for(lambda: server.client.get(polled.value.url).status_code == 404)
    expect(home.locator("#result")).to_be_hidden()
    expect(home.get_by_role("alert")).to_be_hidden()


def test_it_asks_for_a_key_until_one_is_accepted(page):
    with started_server(PYRAFILL_API_KEYS="ada:a-long-enough-key-for-a-test", PYRAFILL_WORKERS=1) as server:
        page.goto(server.url)
        page.get_by_label("Key", exact=True).fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("did not accept")
        # A call with the wrong key is still on its way when the right one is given.
        held = []
        page.route("**/v1/methods", lambda route: route.continue_() if held else held.append(route))
        with page.expect_request("**/v1/methods"):
            choose(page, SMALL)
        page.get_by_label("Key", exact=True).fill("a-long-enough-key-for-a-test")
        with page.expect_response(lambda reply: reply.ok):
            page.keyboard.press("Enter")
        held[0].continue_()
        fill(page)
        assert "7,14\n" in download(page)[1].decode()
