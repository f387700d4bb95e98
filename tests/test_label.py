import http.client
import json
import signal
import subprocess
from statistics import fmean, stdev
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from support import COMMAND, lines, make_board, row_of, save
from support.scripted import judging

import tiebreak
from tiebreak import InputError, TiebreakError
from tiebreak.answers.question import Question
from tiebreak.labelling.item import Item
from tiebreak.labelling.sampler import Sampler
from tiebreak.records.draw import FIELD, draw_sample

HOSTILE = "</pre></script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def bare(rows):
    """With no labels and no gold."""
    return [
        {"id": row["id"], "prompt": row["prompt"], "mine": 1}
        | {"candidates": [{"lineage": c["lineage"], "text": c["text"]} for c in row["candidates"]]}
        for row in rows
    ]


def is_right(prompt, text):
    """For the sums of `make_board`."""
    return f" {sum(int(word) for word in prompt.rstrip('?').split() if word.isdigit())}." in text


class Client:
    def __init__(self, url):
        self.address = urlsplit(url)
        self.state = self.ask()[1]

    def ask(self, body=None, **headers):
        connection = http.client.HTTPConnection(self.address.netloc)
        headers = {"Authorization": f"Bearer {self.address.fragment}"} | headers
        connection.request("POST" if body else "GET", "/state", body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.load(response)

    def act(self, action, marks=()):
        status, self.state = self.ask({"action": action, "step": self.state["step"], "marks": marks})
        assert status == 200, self.state

    def label(self, count):
        for _ in range(count):
            question = self.state["question"]
            self.act("mark", [is_right(question["prompt"], answer["text"]) for answer in question["answers"]])


def labelled(path):
    return [row for row in lines(path) if any("correct" in candidate for candidate in row["candidates"])]


@pytest.fixture
def answers(tmp_path):
    path = save(tmp_path / "answers.jsonl", bare(make_board(120)))
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_the_page_gives_evaluates_interval_and_ends_at_the_whole_files(answers):
    with tiebreak.label(answers) as labelling:
        client = Client(labelling.start())
        client.label(19)
        assert client.state["intervals"] == []
        client.label(16)
        client.act("skip")
        partly, (interval,) = tiebreak.evaluate(labelling.output).method("vote"), client.state["intervals"]
        sample = draw_sample(list(tiebreak.read(labelling.output)))
        questions = sum(sample.weights) + sample.agreed
        assert (sample.skipped, max(sample.weights) > 1) == (1, True)
        for name in ("gain", "low", "high"):
            assert interval[name] * questions / 100 == pytest.approx(getattr(partly.against_best, name))

        client.act("undo")
        while client.state["question"]:
            client.label(1)
    whole = tiebreak.evaluate(make_board(120)).method("vote").against_best.gain
    assert client.state["intervals"][0]["gain"] * 120 / 100 == pytest.approx(whole)
    differing = [row["id"] for row in make_board(120) if len({c["text"].split()[-1] for c in row["candidates"]}) > 1]
    assert [row["id"] for row in labelled(labelling.output)] == differing
    assert all(row["mine"] == 1 for row in lines(labelling.output))


def test_weighted_totals_are_unbiased_though_the_draw_is_not_even():
    truth = list(tiebreak.read(make_board(150, strengths={"ant": 0.8, "bee": 0.5, "cat": 0.45, "doe": 0.4})))
    questions, weighted, plain = [Question.of(record) for record in truth], [], []
    lost = [float(not record.candidates[0].correct) for record in truth]
    for seed in range(150):
        blank = ([c.model_copy(update={"correct": None}) for c in record.candidates] for record in truth)
        items = [Item(r.with_candidates(c), q) for r, c, q in zip(truth, blank, questions, strict=True)]
        sampler = Sampler(items, seed)
        for _ in range(45):
            for places in items[sampler.next].unlabelled():
                items[sampler.next].label(places, truth[sampler.next].candidates[places[0]].correct, "test")
            sampler.advance()
        weights = sampler.sample().weights
        weighted.append(sum(weight * loss for weight, loss in zip(weights, lost, strict=True)))
        plain.append(fmean(loss for weight, loss in zip(weights, lost, strict=True) if weight))
    differing = [loss for item, loss in zip(items, lost, strict=True) if item.differs]
    assert abs(fmean(weighted) - sum(differing)) < 3 * stdev(weighted) / 150**0.5
    assert abs(fmean(plain) - fmean(differing)) > 3 * stdev(plain) / 150**0.5


def test_labels_outlive_a_kill_and_the_same_command_resumes(answers):
    def start():
        process = subprocess.Popen([*COMMAND, "label", answers], stderr=subprocess.PIPE, text=True)
        return process, Client(next(line for line in process.stderr if "http://" in line).split()[-1])

    first, client = start()
    with first:
        client.label(21)
        first.kill()
    assert len(labelled(answers.with_name("answers.labelled.jsonl"))) == 21
    second, again = start()
    with second:
        try:
            assert again.state | {"step": 21} == client.state
            again.act("undo")
        finally:
            second.send_signal(signal.SIGINT)
        closing = second.stderr.read()
    assert (second.returncode, "20 labelled" in closing, "Next: tiebreak evaluate" in closing) == (0, True, True)


def test_labels_that_came_with_the_file_stay_and_a_failed_generation_is_drawn(tmp_path):
    rows = [
        row_of({"text": "#### 1", "correct": True}, "#### 2", prompt="half done"),
        row_of({"text": "#### 1", "correct": True}, {"text": "#### 2", "correct": False}, prompt="done"),
        row_of("#### 1", "The answer is 1.", prompt="agreed"),
        row_of("#### 1", prompt="failed", generation_errors=[{"lineage": "b", "reason": "error"}]),
    ]
    path = save(tmp_path / "rows.jsonl", rows)
    with tiebreak.label(path, path) as labelling:
        client, seen = Client(labelling.start()), []
        while question := client.state["question"]:
            seen.append(question["prompt"])
            client.act("mark", [True])
        assert (sorted(seen), draw_sample(list(tiebreak.read(path)))) == (["failed", "half done"], ([1, 1, 0, 1], 1, 0))
        for _ in range(3):
            client.act("undo")
    assert [{name: value for name, value in row.items() if name != FIELD} for row in lines(path)] == rows
    with tiebreak.label(path) as labelling:
        assert labelling.output == path


def test_nothing_is_overwritten(answers, tmp_path):
    table, other = tmp_path / "table.json", save(tmp_path / "other.jsonl", bare(make_board(9, seed=2)))
    table.write_text(json.dumps([{"question": "?", "model": name, "response": name} for name in "ab"]))
    with tiebreak.label(answers) as labelling:
        client = Client(labelling.start())
        with pytest.raises(TiebreakError, match="another run"):
            tiebreak.label(answers)
        edited = labelling.output.read_text() + "\n"
        labelling.output.write_text(edited)
        status, reply = client.ask({"action": "skip", "step": 0})
        assert (status, "changed by something else" in reply["error"], client.ask()[1]) == (507, True, client.state)
    for data, output, message in [
        (table, table, "would destroy"),
        (answers, other, "did not write it"),
        (other, labelling.output, "other questions"),
        (answers, "-", "need a file"),
        (make_board(9), tmp_path / "new.jsonl", "has its labels already"),
        ([row_of("same", "same")], tmp_path / "new.jsonl", "no question has answers that differ"),
    ]:
        with pytest.raises(InputError, match=message):
            tiebreak.label(data, output)
    assert labelling.output.read_text() == edited


def test_only_the_page_itself_is_answered(answers):
    with tiebreak.label(answers) as labelling:
        client, skip = Client(labelling.start()), {"action": "skip", "step": 0}
        assert client.address.hostname == "127.0.0.1"
        for headers in (
            {"Authorization": ""},
            {"Authorization": "Bearer é"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Host": "localhost.example", "Origin": "http://localhost.example"},
        ):
            assert [client.ask(body, **headers)[0] for body in (None, skip)] == [403, 403]
        assert client.ask(skip | {"step": 7})[0] == 409
        assert client.ask(skip | {"action": "mark", "marks": [True] * 9})[0] == 400
        assert client.ask(["nonsense"])[0] == 400
        assert client.ask(skip, **{"Content-Length": "99999999"})[0] == 413
        assert client.ask()[1] == client.state


def test_a_judges_labels_are_recorded_as_model_labelled(answers, upstream, cli):
    judge = upstream(judging(lambda prompt, text: 3 if is_right(prompt, text) else -3)).url
    with tiebreak.label(answers, judge=judge) as labelling:
        client = Client(labelling.start())
        question = client.state["question"]
        marks = [answer["right"] for answer in question["answers"]]
        assert marks == [is_right(question["prompt"], answer["text"]) for answer in question["answers"]]
        client.act("mark", [not marks[0], *marks[1:]])
    (row,) = labelled(labelling.output)
    for candidate in row["candidates"]:
        stood = candidate["correct"] == is_right(row["prompt"], candidate["text"])
        assert (candidate["labelled_by"].split(":")[0], "scores" in candidate) == (
            "model" if stood else "person",
            False,
        )

    assert "30 labelled (30 model-labelled)" in cli("label", answers, "--judge", judge, "--accept", 30).err
    assert "model-labelled" in cli("evaluate", labelling.output).out


def test_accepting_at_once_labels_what_accepting_one_by_one_does(answers, upstream, tmp_path):
    judge = upstream(judging(lambda prompt, text: 3 if is_right(prompt, text) else -3)).url
    for name, counts in (("once", [50]), ("singly", range(1, 51))):
        with tiebreak.label(answers, tmp_path / f"{name}.jsonl", judge=judge) as labelling:
            for count in counts:
                labelling.accept(count)
    assert len(labelled(tmp_path / "once.jsonl")) == 50
    assert lines(tmp_path / "once.jsonl") == lines(tmp_path / "singly.jsonl")


def test_the_next_command_keeps_the_options(answers):
    with tiebreak.label(answers, key="builtins:len") as labelling:
        assert Client(labelling.start()).state["next"] == f"tiebreak evaluate {labelling.output} --key builtins:len"


def test_a_judge_that_fails_skips_nothing(answers, upstream):
    script = judging(lambda prompt, text: 1)
    judge = upstream(lambda request: script(request) if "2 + 2" in request.text else 400).url
    with tiebreak.label(answers, judge=judge) as labelling, pytest.raises(tiebreak.ModelError, match="5 questions"):
        labelling.accept(30)
    assert not any(row[FIELD].get("skipped") for row in lines(labelling.output))


def test_a_selector_on_trial_gets_its_own_intervals(answers, light_selector):
    with tiebreak.label(answers, selector=light_selector) as labelling:
        client = Client(labelling.start())
        client.label(60)
    assert client.state["verdict"].startswith("So far: the selector beats")
    assert tiebreak.evaluate(labelling.output, selector=light_selector).verdict == "selector"


def test_labelling_by_keyboard_in_a_browser(browser, tmp_path):
    rows = bare(make_board(60, strengths={"secret-ant": 0.6, "secret-bee": 0.5, "secret-cat": 0.5}))
    for row in rows:
        row["prompt"] = f"{HOSTILE}\n{row['prompt']}"
        row["candidates"] = [c | {"text": f"{HOSTILE} {'w' * 300}\n{c['text']}"} for c in row["candidates"]]
    with tiebreak.label(rows, tmp_path / "out.jsonl") as labelling:
        page, errors, requests = browser.new_page(viewport={"width": 1200, "height": 800}), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(urlsplit(request.url).hostname))
        page.goto(labelling.start())

        def press(key, progress):
            page.keyboard.press(key)
            expect(page.locator("#progress")).to_contain_text(progress)

        cards = page.locator("article pre")
        expect(cards.first).to_contain_text(HOSTILE)
        prompt, texts = page.text_content("#prompt"), cards.all_text_contents()
        assert "secret" not in page.content()
        assert cards.nth(0).bounding_box()["y"] == cards.nth(1).bounding_box()["y"]
        page.keyboard.press("2")
        press("Enter", "1 labelled")
        (row,) = labelled(labelling.output)
        assert [c["correct"] for c in row["candidates"]] == [c["text"][-5:] == texts[1][-5:] for c in row["candidates"]]
        press("s", "1 skipped")
        press("u", "1 labelled, 53 more")
        press("u", "0 labelled")
        assert (page.text_content("#prompt"), labelled(labelling.output)) == (prompt, [])
        assert page.locator("article.right pre").all_text_contents() == [texts[1]]

        first_on_show = []
        for count in range(1, 21):
            asked = next(row for row in rows if row["prompt"] == page.text_content("#prompt"))
            first_on_show.append(cards.first.text_content()[-5:] == asked["candidates"][0]["text"][-5:])
            page.locator("article button").first.click()
            press("Enter", f"{count} labelled")
        assert 0 < sum(first_on_show) < 20
        expect(page.locator("figure")).to_contain_text("95% interval")

        page.set_viewport_size({"width": 340, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        expect(page.locator("#mark")).to_be_in_viewport(ratio=1)
        assert (errors, page.evaluate("window.ran"), page.locator("img").count()) == ([], None, 0)
        assert set(requests) == {"127.0.0.1"}
    page.keyboard.press("Enter")
    expect(page.locator("#error")).to_contain_text("Not saved")


def test_another_page_in_the_browser_can_neither_read_nor_label(browser, answers, tmp_path):
    with tiebreak.label(answers) as labelling:
        url = urlsplit(labelling.start())
        (tmp_path / "other.html").write_text(f"<iframe src='{url.geturl()}'></iframe>")
        page = browser.new_page()
        page.goto((tmp_path / "other.html").as_uri())
        attempt = """async ([url, token]) => {
            const post = {method: "POST", body: JSON.stringify({action: "skip", step: 0})};
            const tries = [{}, {...post, mode: "no-cors"}, {...post, headers: {Authorization: `Bearer ${token}`}}];
            return (await Promise.allSettled(tries.map((options) => fetch(url, options)))).map((r) => r.status);
        }"""
        assert page.evaluate(attempt, [f"http://{url.netloc}/state", url.fragment]) == ["rejected"] * 3
        assert page.frames[1].locator("#prompt").count() == 0
        assert Client(url.geturl()).state["step"] == 0
