"""Short questions of six kinds, with answers worked out by this script.

Each kind has several wordings, and each wording is a `source`, so that splits can be source-disjoint.

usage: python examples/questions.py [COUNT] [SEED] > questions.jsonl
"""

import json
import random
import sys

NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eva", "Finn", "Gita", "Hugo", "Ines", "Jon"]
THINGS = ["apples", "marbles", "stamps", "books", "coins", "pencils", "shells", "cards"]
GROUPS = {
    "fruits": ["apple", "banana", "pear", "mango", "plum", "grape", "peach"],
    "animals": ["dog", "horse", "tiger", "rabbit", "goat", "whale", "mouse"],
    "tools": ["hammer", "saw", "drill", "wrench", "chisel", "shovel"],
    "colours": ["red", "blue", "green", "purple", "yellow", "pink"],
}
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
ENDING = 'Think in one or two short sentences, then finish with "The answer is" and the answer.'


def story(rng, form):
    name, things = rng.choice(NAMES), rng.choice(THINGS)
    a, b, c = rng.randint(12, 60), rng.randint(3, 11), rng.randint(2, 9)
    return [
        (f"{name} has {a} {things}, gives away {b} and then finds {c}. How many does {name} have now?", a - b + c),
        (f"{name} buys {c} boxes with {b} {things} in each, and had {a} before. How many are there now?", a + b * c),
        (f"{name} shares {b * c} {things} equally among {c} friends. How many does each friend get?", b),
        (f"{name} has {a} {things}, which is {b} more than a friend has. How many does the friend have?", a - b),
    ][form]


def arithmetic(rng, form):
    a, b, c = rng.randint(11, 99), rng.randint(11, 99), rng.randint(3, 12)
    return [
        (f"What is {a} + {b} - {c}?", a + b - c),
        (f"What is {a} times {c}?", a * c),
        (f"What is the remainder when {a} is divided by {c}?", a % c),
        (f"Solve for x: x + {min(a, b)} = {max(a, b) + c}.", abs(a - b) + c),
    ][form]


def lists(rng, form):
    numbers = rng.sample(range(2, 99), 5)
    shown, ranked = ", ".join(map(str, numbers)), sorted(numbers)
    return [
        (f"What is the second largest of these numbers: {shown}?", ranked[-2]),
        (f"What is the largest minus the smallest of these numbers: {shown}?", ranked[-1] - ranked[0]),
        (f"What is the sum of the first and the last of these numbers: {shown}?", numbers[0] + numbers[-1]),
        (f"How many of these numbers are greater than 50: {shown}?", sum(number > 50 for number in numbers)),
    ][form]


def sequences(rng, form):
    start, step = rng.randint(2, 60), rng.randint(2, 13)
    terms = [
        [start + step * i for i in range(5)],
        [start + 60 - step * i for i in range(5)],
        [start * 2**i for i in range(5)],
        [start + step * i + i * (i - 1) // 2 for i in range(5)],
    ][form]
    return f"What number comes next: {', '.join(map(str, terms[:4]))}?", terms[4]


def with_options(rng, question, right, wrong):
    options = rng.sample([right, *wrong], len(wrong) + 1)
    lines = [f"({'ABCD'[place]}) {option}" for place, option in enumerate(options)]
    return "\n".join([question, *lines]), "ABCD"[options.index(right)]


def ordering(rng, form):
    a, b, c = rng.sample(NAMES, 3)
    question, right = [
        (f"{a} is taller than {b}. {b} is taller than {c}. Who is the shortest?", c),
        (f"{b} is older than {c}. {a} is older than {b}. Who is the oldest?", a),
        (f"{c} finished after {b}. {a} finished before {b}. Who finished second?", b),
        (f"{b} is slower than {a} but faster than {c}. Who is the fastest?", a),
    ][form]
    return with_options(rng, question, right, [name for name in (a, b, c) if name != right])


def everyday(rng, form):
    if form < 2:
        day, gap = rng.randrange(7), rng.randint(2, 6)
        right = DAYS[(day + (gap if form else -gap)) % 7]
        question = f"Today is {DAYS[day]}. What day " + (
            f"will it be in {gap} days?" if form else f"was it {gap} days ago?"
        )
        return with_options(rng, question, right, rng.sample([other for other in DAYS if other != right], 3))
    usual, odd = rng.sample(list(GROUPS), 2)
    if form == 2:
        return with_options(rng, "Which is the odd one out?", rng.choice(GROUPS[odd]), rng.sample(GROUPS[usual], 3))
    count = rng.randint(1, 4)
    words = rng.sample(rng.sample(GROUPS[usual], count) + rng.sample(GROUPS[odd], 5 - count), 5)
    return f"How many {usual} are in this list: {', '.join(words)}?", count


KINDS = [story, arithmetic, lists, sequences, ordering, everyday]


def questions(count, seed=0):
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        kind, form = KINDS[len(rows) % len(KINDS)], rng.randrange(4)
        question, gold = kind(rng, form)
        row = {"id": f"q{len(rows)}", "source": f"{kind.__name__}-{form}", "domain": kind.__name__}
        rows.setdefault(question, row | {"prompt": f"{question}\n{ENDING}", "gold": str(gold)})
    return list(rows.values())


if __name__ == "__main__":
    for question in questions(*map(int, sys.argv[1:] or ["600"])):
        print(json.dumps(question))
