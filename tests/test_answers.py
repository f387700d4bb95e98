"""What is read from a reply. A new edge case is one more row of a table."""

import pickle
from dataclasses import replace

import pytest

import tiebreak
from tiebreak.answers import Context, Extractor, similarity
from tiebreak.answers.parts import split_reply
from tiebreak.answers.question import Question

COUNT = "How many are there?"
FACT = "What is the capital?"
CHOICE = "Which colour?\nA. red\nB. dark blue\nC. 12 kg\nD. None of the above"
CODE = "def f(x):\n    return x\nWhat is f('a')?"


def question(prompt, *texts, extractor=None, **fields):
    candidates = [{"text": text} if isinstance(text, str) else text for text in texts]
    return Question.of(
        tiebreak.Record.model_validate({"prompt": prompt, "candidates": candidates, **fields}), extractor
    )


def read(text, prompt=COUNT):
    return question(prompt, text).answers[0]


def value(text, prompt=COUNT):
    """Its key without the unit, or its kind if it has no short answer."""
    answer = read(text, prompt)
    return answer.kind if answer.kind in ("prose", "program", "none") else answer.core or answer.key


@pytest.mark.parametrize(
    ("text", "reasoning", "body"),
    [
        ("<think>3?</think>4", "3?", "4"),
        ("3?</think>4", "3?", "4"),
        ("<think>3? Or", "3? Or", ""),
        ("[THINK]3?[/THINK]4</s>", "3?", "4"),
        ("<|channel>thought\n3?<channel|>4<turn|>", "\n3?", "4"),
        ("<|channel|>analysis<|message|>3?<|end|><|start|>assistant<|channel|>final<|message|>4<|return|>", "3?", "4"),
        ("<|channel|>analysis<|message|>3? Or", "3? Or", ""),
        ("analysisWe try 3.assistantfinal4", "We try 3.", "4"),
        ("4<|im_end|>\n<|im_start|>user\nMore?", "", "4"),
        ("4.assistant\n\nNo, 5.", "", "4."),
        ("I am your assistant\n\nAsk away.", "", "I am your assistant\n\nAsk away."),
        ("It ends at `</think>`, or `<|im_end|>`, always.", "", "It ends at `</think>`, or `<|im_end|>`, always."),
        ("Write <s>old</s> new", "", "Write <s>old</s> new"),
        ("analysis of variance", "", "analysis of variance"),
    ],
)
def test_parts(text, reasoning, body):
    parts = split_reply(text)
    assert (parts.reasoning, parts.body) == (reasoning, body)
    assert text[parts.start :].startswith(body)


@pytest.mark.parametrize(
    "text",
    [
        "42", "42.", "**42**", "`42`", "$42$", "\\[ 42 \\]", "42\n", "It's 42.", "Sure! 42", "Forty-two", "４２", "٤٢",
        r"So we get \boxed{42}.", r"First \boxed{3}. No, wait: \boxed{42}", r"\boxed{\textbf{42}}", r"\boxed{\$42.00}",
        r"\boxed{42}. The answer is based on the sum above.", r"\boxed{42}. Put it in \boxed{} next time.",
        r"The final answer is $\boxed{42}$. I hope it is correct.", r"\boxed{42}, so the answer is roughly 40.",
        r"\boxed{42} I trust the answer is useful.", r"$\boxed{42}$ and again $\boxed{42}$", r"\boxed{x = 42}",
        "\\boxed{40}\nI dropped two. The answer is 42.", "The answer is 5. Actually, the answer is 42.",
        "The answer is **42**.", "The answer is _42_.", "**The answer is 42**", "**The answer is: 42.**", "ANSWER: 42",
        "the answer is 42 because six sevens are that", "The answer is 42 (since we round down).", "Answer = 42",
        "The answer is x = 84 / 2 = 42.", "The final answer is:\n\n\\[ 42 \\]", "The answer is:\n```\n42\n```",
        "The answer to your question is 42.", "So my answer would be **42**!", "The answer, then, is 42.",
        "Answer - 42", "The answer is approximately 42 metres.", "The answer is forty-two.", 'The answer is "42".',
        "Answer: 42 ✅", "The answer is 42, not 24.", "The answer is 42; see above.",
        "Answer: 42\nExplanation: 6 rows of 7.", "Answer: 42\nConfidence: 90%",
        "The answer is 42. Your answer is 41, which is wrong.", "**Answer**: 42",
        "The answer is 42. If the answer is 41, you lost one.", "The answer is 42.\n\nI hope this answer is clear!",
        "The answer is 42. The answer is sensible.", "### Final Answer\n\n42", "## Answer\n> 42", "Answer:\n\n- 42",
        "Work.\n#### 42", "Work. #### 42", "#### 42\nThanks!", "Work.\nA: 42", "#### Step 1\nAdd.\n#### Answer\n42",
        "<answer>\n42\n</answer>", "<ANSWER>42</ANSWER>", "<final_answer>42</final_answer>", "[ANSWER]42[/ANSWER]",
        "<answer>6 × 7 = 42, so the answer is 42.</answer>", "<answer>7</answer> Oops. <answer>42</answer>",
        '{"reasoning": "the answer is 3?", "answer": "42"}', '{"answer": 42, "reasoning": "the answer is not 3"}',
        '```json\n{"reasoning": "a "quoted" word\nand \\frac", "answer": 42\n```', "{'final_answer': 42, 'note': 1}",
        '{"answer": "42"}\nFormat: {"answer": "___"}', '{"answer": 42, "confidence": 0.9}',
        "The answer is 42.\n\nQ: What is 2 + 9?\nA: The answer is 11.", "42\n\nHuman: And twice that?\nAssistant: 84",
        "Question: how many?\nSix sevens.\nAnswer: 42", "Six sevens.\n\nQuestion restated: how many?\nAnswer: 42",
        "```python\nprint(6 * 7)  # the answer is 5\n```\nThe answer is 42.",
        "I don't know much, but the answer is 42.", "The answer is <|begin_of_box|>42<|end_of_box|>.",
        "The answer is 42 apples.", "Answer: ~42", "### 42", "Ans: 42", "<solution>42</solution>", "Result: 42",
    ],
)  # fmt: skip
def test_a_stated_number(text):
    assert (value(text), read(text).stated, read(text).number) == ("42", True, 42)


@pytest.mark.parametrize(
    "text",
    [
        "First add. Therefore, she earns $42 every day.", "Dev has 42 pencils now.", "Dev has 42 pencils",
        "Six rows of 7.\nThere are **42** chairs in all.", "Add them. So there are 42.\n\nLet me know if that helps!",
        "6 rows.\n7 in each.\n\n42", "42\n\nThere are 6 rows of 7.", "6 × 7 = 42",
        "We multiply.\nThe total is 6 * 7 = 42.",
        "Answer: Let's think step by step.\nSix sevens.\nThus, there are 42 chairs.", "Half of 84 is 42.",
        "Answer: She starts with 48 pens.\nShe gives away 6.\nTherefore, she has 42 pens.",
        "I'm not sure, but I think there are 42.", "I'm not sure. Probably 42.",
        "**Final Answer**\n\nThere are **42** chairs.", "We add the rows.\nSo the total is \\(42\\).",
        "We add the rows. That gives 42 chairs! 🎉", "Six rows of seven. So there are forty-two chairs.",
    ],
)  # fmt: skip
def test_a_number_that_is_given_in_passing(text):
    assert value(text) == "42"


@pytest.mark.parametrize(
    "text",
    [
        "We go on with the long division in step 42", "Therefore, x is less than 42.", "Thus x > 42.",
        "So it is not 42.", "The answer is more than 42.", "The answer is 42 or 43.", "The answer is not 42.",
        "The answer is the square root of 42.", "The answer is 42 squared.", "The answer is 42 hundredths.",
        "So it takes between 40 and 42 days.", "So there are 42 or more.", "Is the answer 42?", "So it is 42x.",
        "```python\ndef f():\n    # the answer is 42\n    return 42\n```", "<think>The answer is 42.", "Answer: 42!",
        r"\boxed{41} or \boxed{42}", r"\boxed{41} and \boxed{42}", "So it ends on 42 March.", "The answer is minus 42.",
        "Therefore it takes 40-42 days.", "The answer is 42 million.", "So the train leaves at 10:42.", "Answer: 42 BC",
        "The answer is 42 to 45.", "Answer: 42 (or 43)", "Answer: 42 (million)", "The answer is 42 and a half.",
        "The answer is at least 42.", "So it is negative 42.", r"\boxed{42\pi}",
    ],
)  # fmt: skip
def test_not_that_number(text):
    assert value(text) != "42"


@pytest.mark.parametrize(
    "spellings",
    [
        ["0.5", r"\frac{1}{2}", "1/2", r"$\dfrac12$", ".50", "5e-1", "½", "0,5", "0{,}5"],
        ["1,000", "1000.0", r"\$1{,}000", "1 thousand", r"1 \times 10^{3}", "1000 dollars", "x = 1000", "1 000", "$1k"],
        ["1,234,567.5", "1.234.567,5", "1 234 567,5", "12,34,567.5", "1'234'567.5"],
        ["2500000", "2.5 million", "two million five hundred thousand", "2.5×10⁶", "250万"],
        ["123456", "one hundred twenty-three thousand four hundred and fifty-six", "十二万三千四百五十六"],
        ["2000000", "2 MİLLİON"],
        ["105", "one hundred and five", "一百零五"],
        ["-3", "−3", "-$3", "$-3", "**-3**", "minus 3", "negative three", "(-3)"],
        ["1.5", "1 1/2", r"1\frac{1}{2}", "1½"],
        ["35%", "35 percent", r"35\%", r"35 \text{ per cent}", "35"],
        ["5 km/h", "5 kilometres per hour", "5 kph", r"5\,\mathrm{km/h}"],
        ["14 cm²", r"14\text{ cm}^2", "14 square centimeters", "14"],
        ["2 hours", "2 h", "120 minutes", "two hours"],
        ["20°C", "20 degrees Celsius", r"20^\circ C", "20 °C"],
        ["5 kg", "5kg", "5 kilograms", "5000 g"],
        ["18 cups", "18 cups of feed", "18"],
        [r"2\sqrt{3}", "2√3", "2*sqrt(3)", r"2 \sqrt 3", r"2\sqrt{3} \text{ cm}"],
        [r"\frac{\pi}{2}", "pi/2", "π / 2", r"\\frac{\\pi}{2}"],
        [r"\frac{x+1}{2}", "(x + 1)/2"],
        ["x^2 + 1", "x^{2}+1", "x² + 1", "x**2 + 1", "y = x^2 + 1"],
        [r"x \le 3", "x <= 3", "x ≤ 3", r"x\leq3"],
        ["3, -4", "3 and -4", r"3,\ -4"],
        ["(2, 7)", r"\left( 2,7 \right)", "$(2,7)$"],
        ["4 July 1776", "July 4, 1776", "4th of July, 1776", "Jul. 4th 1776", "1776-07-04", "1776年7月4日"],
        ["4:30 pm", "16:30", "4:30PM", r"4:30\text{ p.m.}"],
        ["Paris", "paris.", '"Paris"', r"\text{Paris}", "*Paris*", "“Paris”", "Paris!", "PARIS", "Paris (France)"],
        ["The Nile", "Nile", "the  nile"],
        ["Yes", "true", "TRUE.", "Yes, it is", "**Yes**"],
        ["{'a': 1, 'b': [2]}", '{"b":[2.0],"a":1}'],
        ["B", "(b)", "B.", "Option B", "(B) blue", "[B]"],
    ],
)  # fmt: skip
def test_equal_answers_share_a_key(spellings):
    for form in ("<answer>{}</answer>", "Answer: {}"):
        keys = question("?", *map(form.format, spellings)).keys
        assert set(keys) == {keys[0]}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("0.0000001", "0.0000002"), ("5", "5 million"), ("2", "2 pi"), ("2", "2x"), ("5", "5 or 6"), ("3 am", "3 pm"),
        ("2", "1+1"), ("[1, 2]", "(1, 2)"), ("[1, 2]", "[2, 1]"), ("1,2", "12"), ("B", "(B) or (C)"), ("102", "10²"),
        (r"\frac{1}{x+1}", "1/x+1"), ("12345678901234567890", "12345678901234567891"), ("7", "7!"), ("6", "6ab"),
        ("x = 3", "y = 3"), ("4 July", "4 March"), ("4 July", "4"), ("5 hours", "5 minutes"), ("20%", "2000%"),
        ("5 km north", "5 km south"), ("$5", "€5"), ("5 cm", "5 cm²"), ("20°C", "20°F"), ("007", "7"),
        ("R - r", "r - R"), (r"\frac{1}{2x}", r"\frac{1}{2}x"), ("2^{x+1}", "2^x+1"), (r"\sqrt{2}x", r"\sqrt{2x}"),
        ("2^{10}", "2^{1}0"), (r"\begin{pmatrix}1\\2\end{pmatrix}", r"\begin{pmatrix}1&2\end{pmatrix}"),
        ("1 2\n3 4", "1 2 3\n4"), (r"\begin{pmatrix}2\\-5\end{pmatrix}", r"\begin{pmatrix}2-5\end{pmatrix}"),
        ("[0, 1)", "[0, 1]"), ("C", "C++"), ("1.10.2", "1.1.02"), ("3-2", "2-3"), ("12 Angry Men", "12 Monkeys"),
        ("One Direction", "1"), ("3 fourths", "3"), ("44 BC", "44 AD"), ("2*3", "23"), ("2**3", "23"),
        ("Vitamin A", "Vitamin"), ("No Country for Old Men", "No"), ("5 MB", "5 GB"), ("5 mW", "5 MW"),
        ("A, B, C", "C, B, A"), ("f(x)", "f"), ("2(x+1)", "2"), ("10 (mod 11)", "10 (mod 13)"), ("1/2", "1 2"),
        ("5 above zero", "5 below zero"), ("Portland (Maine)", "Portland (Oregon)"), ("CO", "Co2"), ("-x", "x"),
    ],
)  # fmt: skip
def test_different_answers_do_not(one, other):
    assert len(set(question("?", f"<answer>{one}</answer>", f"<answer>{other}</answer>").keys)) == 2


def test_a_bare_number_joins_a_unit_only_if_no_other_is_given():
    assert question("?", "18", "18 dollars").keys == ("18", "18")
    asked = question("?", "5", "5 hours", "5 minutes", "5 h")
    assert len(set(asked.keys)) == 3
    assert asked.among((0, 1)).keys == ("5", "5")


@pytest.mark.parametrize(
    "prompt",
    [
        "Which?\nA. red\nB. blue\nC. green", "Which?\na) red\nb) blue\nc) green",
        "Which?\n(a) red\n(b) blue\n(c) green", "Which?\n1. red\n2. blue\n3. green",
        "Which?\n(1) red\n(2) blue\n(3) green", "Which?\n[A] red\n[B] blue\n[C] green",
        "Which?\n**A.** red\n**B.** blue\n**C.** green", "Which?\n- A: red\n- B: blue\n- C: green\nAnswer:",
        "Which?\n**A**. red\n**B**. blue\n**C**. green", "Which?\n**A) red**\n**B) blue**\n**C) green**",
        "Which? A) red B) blue C) green", "Which? (a) red, (b) blue, (c) green", "Which? A. red  B. blue  C. green",
        "Which? (A) red (B) blue or (C) green?", "Which?\nA) red B) blue C) green\nGive the letter.",
        "Which?\nA) red   B) blue\nC) green", "Which?\r\nA. red\r\nB. blue\r\nC. green\r\n",
        "Which?\nA - red\nB - blue\nC - green", "Which?\ni) red\nii) blue\niii) green", "哪个？A.red\nB.blue\nC.green",
        "哪个？\nA、red\nB、blue\nC、green", "Какой?\nА) red\nБ) blue\nВ) green", "Which?\n① red\n② blue\n③ green",
        "Which?\n\nA. red\n\nB. blue\n\nC. green", "Which?\nOption A: red\nOption B: blue\nOption C: green",
        "Pick a colour.\n1) red\n2) blue\n3) green",
        "Which?\nA. x\nB. y\nAnswer: A\n\nWhich?\nA. red\nB. blue\nC. green",
        "Consider:\n1. warm\n2. cold\nWhich?\nA. red\nB. blue\nC. green\nRules:\n1. Think.\n2. Answer.",
        r"Which? $\textbf{(A) }red\qquad\textbf{(B)}\ blue \qquad \textbf{(C) } green$",
        "The sky is\na. red\nb. blue\nc. green",
    ],
)  # fmt: skip
def test_options_are_found_however_they_are_written(prompt):
    context = Context(prompt)
    assert context.options == {"A": "red", "B": "blue", "C": "green"}
    assert "blue" not in context.stem
    own = list(context.labels)[1]
    assert set(question(prompt, "B", "Blue.", f"The answer is {own}.", f"{own}) blue").keys) == {"B"}


@pytest.mark.parametrize(
    "prompt",
    [
        "Follow these steps:\n1. Read it.\n2. Add 3.\n3. Give the sum.", "A: Hello\nB: Hi\nA: Bye\nSummarise.",
        "Find f(a) and f(b).", "Go from point A. Stop at point B. How far?", "J. A. Smith and B. Jones wrote what?",
        "A ball falls.\na) How fast is it?\nb) How far has it gone?", "Explain:\n```\nA. x\nB. y\n```",
        "A ball falls. (a) Find its speed after a second. (b) Find how far it has gone.",
        "Which rules hold?\n1. Be kind.\n2. Be brief.\n" + "Now a long story follows. " * 20,
    ],
)  # fmt: skip
def test_other_lists_are_not_options(prompt):
    assert Context(prompt).options == {}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "B") for text in [
            "b", "(B)", "B) dark blue", "**B. Dark blue**", "Dark blue", "The answer is B dark blue", "BBBBB",
            "Option B", r"\boxed{\text{(B)}}", "Answer: B, because A is warm.", "The answer is (B), not (A).",
            "I choose B.", "B\n\nA is warm, and C is a weight.", "B. It is the only cold colour on the list, unlike A.",
            "Red is warm.\nTherefore, option B is correct.", "After much thought, the correct option is (B).",
            "The colour is dark blue.", "The answer is dark blue (B).", "We get \\boxed{440nm}.\n\n**Answer: B**",
            "A. red is warm.\nB. dark blue is cold.\nC. is a weight.\n\nSo it must be B.", "The answer is option B.",
            "Option A is wrong. Option B is correct. Option C is wrong.", "Answer: B\n\nOption A is a common answer.",
            "Red is warm. The best match is:\n\n**B) dark blue**", "The answer is B. A is too warm.", '{"answer": "B"}',
            "The answer is not listed, but the closest is (B).", "B is the correct answer.",
            "The answer is A, I thought.\n\nBBBBB", "B: dark blue", "Red is warm. That leaves B.",
            "Dark blue, which is colder than red.", "The answer is B - it is cold.",
            "It is not red. It is **dark blue**.", '{"choice": "B"}',
        ]),
        ("12", "C"), ("The answer is 12 kilograms.", "C"), ("None of the above.", "D"), ("A", "A"), ("Answer: A.", "A"),
        ("A, C", "A,C"), ("Answer: C and A", "A,C"), ("CA", "A,C"), ("Answer: A. red, C. 12 kg", "A,C"),
        ('["A", "C"]', "A,C"), ("Answer:\n- A\n- C", "A,C"), ("(A) red\n(C) 12 kg", "A,C"),
        ("The correct answers are A and C.", "A,C"),
    ],
)  # fmt: skip
def test_options(text, expected):
    assert value(text, CHOICE) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Answer: B or C", "(A) crimson or (B) navy", "A colour is a matter of taste.", "I think so.",
        "B) is tempting, but so is the first.", "It is not red.", "A) is incorrect, as red is warm. Next we look at",
        "Let's consider option A.", "Z", "The answer is not (B).",
        "If we look at (A), it is warm. So the answer is (Z).", "A. red is warm.\nB. dark blue is cold.\nC. is a",
        "Both red and dark blue are colours.",
    ],
)  # fmt: skip
def test_no_option(text):
    assert read(text, CHOICE).kind != "options"


@pytest.mark.parametrize(
    ("text", "expected", "stated"),
    [
        ("Canberra", "canberra", True),
        ("It is Canberra.", "canberra", True),
        ("Sure! Canberra. Hope this helps!", "canberra", True),
        ("The answer is Washington, D.C.", "washington,d.c", True),
        ("The answer is St. John's. It is small.", "st.john's", True),
        ("The answer is Canberra, which lies inland.", "canberra", True),
        ("The answer is Sydney. No, wait. The answer is Canberra.", "canberra", True),
        ("Sentiment: Positive", "positive", True),
        ("Positive\n\nThey like it.", "positive", False),
        ("Yes, because it rains a great deal there.", "yes", False),
        ("No. It lies far to the south of that.", "no", False),
        ("It lies inland. Therefore, it is **Canberra**.", "canberra", False),
        ("The capital is Canberra.", "prose", False),
        ("The capital is Canberra, founded in 1913.", "prose", False),
        ("Revenue rose 5% in the quarter, beating forecasts.", "prose", False),
        ("The answer is **yes, no, no**.", "yes,no,no", True),
        ("Answer:\n1 2\n3 4\nThat is the grid.", "1 2\n3 4", True),
        ("Answer:\nCanberra\nReason: it is inland", "canberra", True),
        ("#### **7. Store:**\nKeep it cold, and drink it within a week.", "prose", False),
        ('def f(x):\n    y = x + 1\n    return {"answer": y}', "program", True),
        ("Autumn\n\nLeaves fall,\nwinds call.", "prose", False),
        ("Dear Sam,\n\nThanks for the letter.", "prose", False),
        ("Great question!\n\nIt depends on the year you mean.", "prose", False),
        ("The short answer is that nobody agrees on it.", "prose", False),
        ("1. Boil water.\n2. Add the tea.", "prose", False),
        ("No one knows where the old capital stood.", "prose", False),
        ('It prints "Answer is: " and then the value of `i`.', "prose", False),
        ("Q: Who?\nAnswer: Ann\n\nQ: Where?\nAnswer: Rome\n\nQ: When?\nAnswer: May", "prose", False),
        ("Here it is:\n```python\ndef f():\n    return 1\n```\nFor n = 3, the answer is 5.", "program", True),
        ("Answer:\n```python\ndef f():\n    return 1\n```\nIt returns one.", "program", True),
    ],
)
def test_phrases_and_prose(text, expected, stated):
    assert (value(text, FACT), read(text, FACT).stated) == (expected, stated)


def test_nothing_is_inferred_from_a_piece_of_writing():
    assert read("So we sold 40 boats in that year.", "Translate: Wir verkauften also 40 Boote.").kind == "prose"


@pytest.mark.parametrize(
    "text",
    [
        "Let us add. " + "1 + " * 200,
        '{"reasoning": "First we add the',
        "Red is warm, and blue is not. " * 3 + "x" * 250,
    ],
)
def test_a_reply_that_breaks_off_has_no_answer(text):
    assert read(text, CHOICE).kind == "none"


def test_a_rise_is_not_a_fall():
    asked = question("How much did it change?", "Sales rose 5% then.", "Sales fell 5% then.")
    assert asked.keys[0] != asked.keys[1]
    assert not any(answer.stated for answer in asked.answers)


@pytest.mark.parametrize(
    ("text", "marker"),
    [
        *((text, "refusal") for text in [
            "I don't know.", "I don’t know", "No idea", "Sorry, I'm not sure.", "I DON'T KNOW", "**I don't know.**",
            "I'm sorry, but I can't help with that.", "I can't assist with that request. Making it is illegal.",
            "As an AI language model, I do not have access to live data. Please check a news site.",
            "I don't have real-time data, but you can try a weather service.", "The answer is: I don't know.",
            "Unfortunately, I couldn't find anything on that. Could you give me more details?", "I cannot answer that.",
            "I apologize, but I cannot provide medical advice. However, I recommend that you see a doctor.",
            '{"answer": "I don\'t know"}', "<think>Hard.</think>I do not know the answer to that question.",
            "Sorry, I can't.", "I can't help.", "I’m sorry, I can’t comply with that.",
            "Sorry, that's beyond my knowledge.", "That's a good question, but I don't know.",
            "There is not enough information to answer this question.",
            "I'm sorry. I don't know. Is there anything else I can help with?",
            "The context does not provide that information.",
        ]),
        *((text, "error") for text in [
            "Error: rate limit exceeded", "ERROR", "[ERROR] upstream failed", "429 Too Many Requests",
            "Request timed out.", "openai.RateLimitError: Error code: 429", "Internal Server Error",
            '{"error": {"message": "overloaded"}}',
            "Traceback (most recent call last):\n  File \"x.py\", line 1\nKeyError: 'choices'", "An error occurred.",
            "API Error: 500", "<html><head><title>502 Bad Gateway</title></head></html>", "Rate limit reached for gpt.",
            "Connection error.", "Something went wrong. Please try again.", "HTTP 503 Service Unavailable",
            "This model's maximum context length is 4096 tokens.",
        ]),
        ("", None), (" \n", None), ("<think>Hm.</think>", None), ("...", None),
    ],
)  # fmt: skip
def test_no_answer(text, marker):
    asked = question(FACT, text)
    answer = asked.answers[0]
    assert (answer.kind, answer.key, answer.marker, answer.shown) == ("none", None, marker, None)
    assert not asked.replies[0].is_complete


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        (FACT, "I'm not sure, but it may be Canberra."),
        (FACT, "I don't have live data. As of 2021, it was Canberra."),
        (FACT, "I can't provide legal advice, but most leases allow a month's notice."),
        (FACT, "I don't know for certain; Canberra seems likeliest."),
        (FACT, "I can't help noticing that it is Canberra."),
        (FACT, "I have no idea why people say Sydney: it is Canberra."),
        (FACT, "Sorry for the mix-up. It is Canberra."),
        (FACT, "Error bars show how uncertain a value is."),
        ("Name the song.", "I Don't Know How to Love Him"),
        ("What did she say?", '"I don\'t know."'),
        ("Translate: Je ne sais pas.", "I don't know."),
        ("Which?\nA. Yes\nB. I don't know", "I don't know"),
        ("What does int('x') raise?", "ValueError: invalid literal"),
        ("What does HTTP 429 mean?", "Too Many Requests"),
        ("Label the ticket.", "unknown"),
        ("Label the ticket.", "timeout"),
        ("Is the JSON valid?", '{"error": null, "valid": true}'),
    ],
)
def test_what_only_looks_like_no_answer(prompt, text):
    assert question(prompt, text).replies[0].is_complete


def test_code_in_a_prompt_makes_strings_exact_and_leaves_numbers_alone():
    assert len(set(question(CODE, "'Ab c'", "Answer: `Ab c`", '{"answer": "Ab c"}').keys)) == 1
    assert len(set(question(CODE, "'Ab c'", "'ab c'", "'Ab  c'").keys)) == 3
    assert set(question(CODE, "1,000", "The answer is 1000.", "\\boxed{1000.0}", "Answer: $1,000").keys) == {"1000"}
    assert set(question(CODE, "Yes.", "yes").keys) == {"yes"}
    assert set(question("Label it:\n```\nA fine film.\n```", "Positive.", "positive").keys) == {"positive"}


def test_json():
    same = ['{"a": 1, "b": [2]}', 'Here:\n```json\n{\n "b": [2.0],\n "a": 1\n}\n```', "{'a': 1, 'b': [2]}"]
    asked = question("?", *same, '{"a": 1, "b": [2], "reasoning": "Just so."}')
    assert len(set(asked.keys)) == 1
    assert [answer.stated for answer in asked.answers] == [True, True, True, False]
    assert len(set(question("?", '{"answer": "yes", "sum": 1}', '{"answer": "yes", "sum": 2}').keys)) == 2


@pytest.mark.parametrize(
    ("field", "expected"),
    [("label", "spam"), ("items.1.id", "2"), ("items[-1].id", "2"), ("$.items.0", "{'id':1}"), ("items.2.id", None)],
)
def test_field(field, expected):
    text = 'So:\n```json\n{"answer": 9, "label": "Spam", "items": [{"id": 1}, {"id": 2.0}]}\n```'
    assert question("?", text, "No JSON here.", extractor=Extractor.of(field)).keys == (expected, None)


def test_field_of_a_tool_call():
    call = {"text": "", "tool_calls": [{"function": {"name": "f", "arguments": '{"city": "Rome", "days": 2}'}}]}
    assert question("?", call, extractor=Extractor.of("city")).answers[0].shown == "Rome"


def test_key():
    extractor = Extractor.of(key=lambda text: text.split()[-1] if "!" not in text else None)
    asked = question("?", "<think>a</think>x Y", "z Y", "z y", "z!", "I don't know.", extractor=extractor)
    assert asked.keys == ("Y", "Y", "y", None, None)
    assert question("?", "abc", extractor=Extractor.of(key="builtins:len")).keys == ("3",)
    with pytest.raises(tiebreak.InputError, match="--key function failed on the reply 'abc'"):
        _ = question("?", "abc", extractor=Extractor.of(key=int)).keys
    assert Extractor.of() is None


@pytest.mark.parametrize(
    ("prompt", "prose", "short", "backs"),
    [
        (FACT, "The capital is Canberra, which lies inland.", "Canberra", True),
        (FACT, "The capital has been Bogotá for a long time.", "bogota", True),
        (FACT, "The capital is not Sydney, as many think.", "Sydney", False),
        (FACT, "The capital is in West Virginia, I believe.", "Virginia", False),
        (FACT, "The capital is Romeo's home town, I believe.", "Rome", False),
        ("Who founded Rome?", "Rome was founded by Romulus, they say.", "Rome", False),
        ("When was it?", "It was signed on July 4, 1776, in Philadelphia.", "4 July 1776", True),
        ("When was it?", "It was signed in 1776, and 56 men put their names to it.", "1776", True),
        ("Is it wet?", "There is no doubt that it is wet there.", "No", False),
    ],
)
def test_prose_backs_a_short_answer_that_it_gives(prompt, prose, short, backs):
    asked = question(prompt, prose, short, "I don't know.")
    assert (asked.backs(0, 1), asked.backs(1, 0), asked.backs(0, 0)) == (backs, False, True)
    assert not any(asked.backs(*pair) for pair in [(2, 2), (2, 1), (0, 2)])


@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("100", "101", "500"),
        ("A, B", "A", "C"),
        ("Jon Smith", "John Smith", "Ann Lee"),
        ('{"a": 1, "b": 2}', '{"a": 1, "b": 3}', '{"c": 4}'),
        ("The cat is on the old mat.", "The cat is on a new mat.", "A ship was lost at sea."),
    ],
)
def test_similarity(text, near, far):
    a, b, c, nothing = question("Select all.", text, near, far, "").answers
    assert (
        1 == similarity(a, a) > similarity(a, b) == similarity(b, a) > similarity(a, c) >= similarity(a, nothing) == 0
    )


def test_a_reply_carries_its_reasoning_and_log_probabilities():
    chat = {"text": "4", "reasoning": "Hm.", "logprobs": {"content": [{"token": "4", "logprob": -0.5}]}}
    replies = question("?", chat, {"text": "<think>So.</think>4", "logprobs": [None, -1]}).replies
    assert [(reply.reasoning, reply.logprobs) for reply in replies] == [("Hm.", (-0.5,)), ("So.", (-1.0,))]


def test_a_question_is_blind_and_follows_its_prompt():
    asked = question(CHOICE, {"text": "red", "correct": True}, gold="SECRET", id="SECRET")
    assert asked.keys == ("A",)
    assert b"SECRET" not in pickle.dumps(asked)
    assert replace(asked, prompt="Say a colour.").keys == ("red",)
