from playwright.sync_api import sync_playwright
from support import make_board

import tiebreak

HOSTILE = "</pre></script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>{{ 7 * 7 }}"


def test_the_report_in_a_browser(chromium, tmp_path):
    rows = make_board(200, strengths={"<b>ant": 0.6, "bee": 0.55}, sources=1)
    for row in rows:
        row["domain"] += "<i>"
        row["candidates"] = [c | {"text": f"\n{HOSTILE}\n{c['text']}"} for c in row["candidates"]]
    result = tiebreak.evaluate(rows)
    tiebreak.write_report(result, tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "report.html").as_uri())
        assert (len(requests), errors, page.evaluate("window.ran")) == (1, [], None)
        assert page.locator("h1").inner_text() == result.sentence
        assert page.locator("#methods circle").count() == len(result.methods)
        assert page.locator("figure").count() == 3
        assert page.locator("img, i").count() == 0

        change = next(change for change in result.changes if change.fixed)
        shown = page.locator("details:visible")
        page.select_option("#side", "broken")
        assert shown.count() == result.method("selector").against_best.broken
        page.select_option("#side", "")
        page.fill("#search", change.prompt.upper())
        assert shown.locator("pre").all_text_contents() == [change.prompt, change.best, change.picked]
