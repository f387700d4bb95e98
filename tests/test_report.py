import re

import pytest
from playwright.sync_api import sync_playwright
from support import make_board, row_of

import tiebreak
from tiebreak import gate

HOSTILE = "</pre></script><!--<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>{{ 7 * 7 }}"
LONG = "accounts/fireworks/models/Meta_Llama_4_Maverick_17B_128E_Instruct_FP8_dynamic_2027_01_"
PHONE, PAPER, DESK = 360, 680, 1200
ILLEGIBLE = """() => {
  const faults = [], page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) faults.push(`the page is ${page.scrollWidth} wide`);
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = document.createRange();
  while (walker.nextNode()) {
    const node = walker.currentNode, holder = node.parentElement;
    range.selectNode(node);
    const box = range.getBoundingClientRect();
    if (!node.data.trim() || !box.width || holder.closest("summary")) continue;
    const size = parseFloat(getComputedStyle(holder).fontSize) * (holder.getScreenCTM?.().a ?? 1);
    if (size < 11) faults.push(`${size}px: ${node.data}`);
    if (box.left < 0 || box.right > page.clientWidth) faults.push(`cut off: ${node.data}`);
    if (holder.matches("td") && /^[-+\\d.,%]+$/.test(node.data) && range.getClientRects().length > 1)
      faults.push(`split: ${node.data}`);
  }
  for (const chart of document.querySelectorAll("svg")) {
    const boxes = [...chart.querySelectorAll("text")].map((text) => [text.textContent, text.getBoundingClientRect()]);
    for (const [i, [first, a]] of boxes.entries()) for (const [second, b] of boxes.slice(i + 1))
      if (a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom)
        faults.push(`${first} overlaps ${second}`);
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    rows = make_board(300, strengths={f"<b>{LONG}a": 0.6, f"{LONG}b": 0.55, f"{LONG}c": 0.5}, sources=3)
    for row in rows:
        row["domain"] += "<i>"
        row["candidates"] = [c | {"text": f"\n{HOSTILE}\n{'So. ' * 300}\n{c['text']}"} for c in row["candidates"]]
    result = tiebreak.evaluate(rows, prices={f"{LONG}b": 7.5})
    path = tmp_path_factory.mktemp("report") / "report.html"
    tiebreak.write_report(result, path)
    return rows, result, path


def opened(browser, path, width=DESK):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(path.as_uri())
    return page


def assert_legible(browser, path):
    page = opened(browser, path)
    page.evaluate("[...document.querySelectorAll('details')].slice(0, 3).forEach((part) => part.open = true)")
    for width, media in [(PHONE, "screen"), (DESK, "screen"), (PAPER, "print")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate(ILLEGIBLE) == [], (width, media)


def test_model_text_stays_text(browser, report):
    _, result, path = report
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())
    assert (len(requests), errors, page.evaluate("window.ran")) == (1, [], None)
    assert page.locator("h1").inner_text() == result.sentence
    assert page.locator("img, i").count() == 0


def test_every_changed_question_can_be_reached_and_shows_all(browser, report):
    rows, result, path = report
    page, gain = opened(browser, path), result.method("selector").against_best
    reached = page.locator(".change summary").all_text_contents()
    while page.locator("#next").is_enabled():
        page.click("#next")
        reached += page.locator(".change summary").all_text_contents()
    assert len(set(reached)) == gain.fixed + gain.broken > 50
    page.select_option("#side", "broken")
    assert page.locator("#shown").inner_text().endswith(f"of {gain.broken:.0f}")

    change = [change for change in result.changes if change.fixed][-1]
    (row,) = (row for row in rows if row["id"] == change.id)
    page.select_option("#side", "")
    page.fill("#search", row["prompt"].upper())
    page.click(".change summary")
    prompt, gold, *texts = page.locator(".change pre").all_text_contents()
    assert (prompt, gold, sorted(texts)) == (row["prompt"], row["gold"], sorted(c["text"] for c in row["candidates"]))
    picked, best, _ = page.locator(".candidate").all_inner_texts()
    assert re.search(rf"\(picked\): right\nscore [-\d.e]+ · final answer: {row['gold']}\b", picked)
    assert re.search(r"\(best lineage.*\): wrong", best)
    assert page.locator(".why").inner_text().startswith(f"Picked {change.candidates[change.picked].lineage}, because")
    assert page.evaluate("[...document.querySelectorAll('pre')].every((t) => t.scrollHeight <= t.clientHeight)")


def test_charts_and_tables_agree(browser, report):
    _, result, path = report
    page = opened(browser, path)
    figures = page.locator("#methods .figures").all_inner_texts()
    assert figures[1:] == page.locator("table").first.locator("td:nth-child(9)").all_inner_texts()[1:]
    assert result.departures[-1].gain == result.method("selector").against_best.gain
    assert (page.locator("#by-domain circle").count(), page.locator("#by-source circle").count()) == (2, 3)
    assert page.locator("#cost circle.best").text_content() == result.best_lineage
    assert page.locator("tr", has_text=f"{LONG}b").locator("[data-heading=price]").inner_text() == "7.5"
    assert page.locator("#coverage").count() == 1


def test_it_is_legible_on_a_phone_and_on_paper(browser, report):
    assert_legible(browser, report[2])
    assert not re.search(r"light-dark|color-mix|oklch|oklab", report[2].read_text())


def test_a_gates_page_is_legible_with_ratings_and_many_lineages(browser, tmp_path):
    rows = [
        row_of(*({"lineage": f"{LONG}{n}", "text": f"#### {n % 3}", "quality": (n * q) % 97} for n in range(12)))
        | {"prompt": f"Question {q}", "domain": f"{LONG}{q % 3}"}
        for q in range(60)
    ]
    gate.seal(rows, tmp_path)
    (tmp_path / "p.toml").write_text(
        f'name = "p"\nlineages = {[f"{LONG}{n}" for n in range(12)]}\ndefault = "{LONG}0"\nselectors.vote = {{}}\n'
        '[[stages]]\nname = "s"\ndata = "board.jsonl"\nselector = "vote"\n'
        f'conditions = [{{ measure = "gain_low", against = "{LONG}1", at_least = 1 }}]'
    )
    gate.freeze(tmp_path / "p.toml")
    result = gate.run(tmp_path / "p.toml")
    assert_legible(browser, result.report)
    assert result.provenance in opened(browser, result.report).locator("header").inner_text()
