import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.services


def answer(label):
    result = {"label": label, "prob": 1, "probs": {label: 1}}
    return {"model": "m", "version": 1, "precision": "fp32", "notices": [], "results": [result]}


def hold_classify(console):
    """Open Classify with its calls left waiting. The list grows as they are made."""
    held = []
    console.page.route("**/v1/classify", lambda route: held.append(route))
    with console.page.expect_request("**/v1/classify"):
        console.page.goto(f"{console.url}/#classify/tiny-sentiment?text=older")
    return held


def test_a_late_reply_does_not_replace_a_newer_one(console):
    page = console.page
    # With a fetch that cannot be aborted, the late reply really arrives.
    page.add_init_script(
        "const real = fetch; fetch = (url, options) => real(url, {...options, signal: null});"
    )
    held = hold_classify(console)
    with page.expect_request("**/v1/classify"):
        console.field("Text").fill("newer")
    expect(page.locator("[aria-busy=true]")).to_have_count(1)
    older, newer = held
    newer.fulfill(json=answer("newer"))
    expect(page.locator(".answer")).to_have_text("newer")
    with page.expect_request_finished(lambda request: request == older.request):
        older.fulfill(json=answer("older"))
    page.wait_for_timeout(200)
    assert page.locator(".answer").all_text_contents() == ["newer"]


def test_a_first_use_shows_the_download(console):
    page = console.page
    page.route("**/v1/models/tiny-sentiment", lambda route: route.fulfill(json={"download": 0.4}))
    held = hold_classify(console)
    expect(page.get_by_role("status")).to_contain_text("Downloading tiny-sentiment")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.4")
    held.pop().fulfill(status=502, body="<h1>Bad Gateway</h1>")
    expect(page.get_by_role("alert")).to_contain_text("502")


def test_a_link_to_what_does_not_exist_says_so_and_an_example_says_that_it_is_one(console):
    for address in "regress/ds_gone", "train/ds_gone", "models/gone", "classify/gone?text=a":
        expect(console.open(address).get_by_role("alert")).to_contain_text("gone")
    console.open("train/reviews.csv")
    console.shows("This is an example")
    expect(console.field("Name")).to_have_value("reviews")
    console.drop({"console-own.csv": b"text,label\na b,x\nc d,y\n"})
    console.shows("2 rows")
    expect(console.field("Name")).to_have_value("")


def test_a_busy_server_is_asked_again(console):
    replies = [{"status": 429, "headers": {"Retry-After": "1"}}, {"json": answer("fine")}]
    console.page.route("**/v1/classify", lambda route: route.fulfill(**replies.pop(0)))
    page = console.open("classify/tiny-sentiment?text=a")
    assert page.locator(".answer").all_text_contents() == ["fine"]


def test_the_keyboard_reaches_the_views_and_the_theme_is_remembered(console):
    page = console.open("train?dataset=null")
    for key in ("Tab", "Enter", "Tab"):  # by the skip button
        page.keyboard.press(key)
    expect(console.field("Data set")).to_be_focused()
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.reload()
    expect(console.button("Dark theme")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("link", name="Models", exact=True).press("Enter")
    expect(page.locator("[aria-current=page]")).to_have_text("Models")
