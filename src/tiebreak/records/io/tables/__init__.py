"""Flat rows: one an answer (long, or one file a model), one column a model (wide), or questions alone.

`decide` alone says which column is which field. Where the names and values allow two readings, it refuses.
"""

from tiebreak.records.io.columns import names_a_model
from tiebreak.records.io.tables import labels, questions, replies, wide
from tiebreak.records.io.tables.evidence import Evidence, Table
from tiebreak.records.io.tables.layout import Layout


def decide(tables: list[Table], *, may_be_bare: bool) -> list[Layout]:
    """With `may_be_bare`, tables that have no column of replies may have one for each model, under any name."""
    evidence = Evidence(tables)
    layouts = [Layout(table, evidence, dict(table.chosen)) for table in tables]
    for layout in layouts:
        questions.find_question(layout)
        replies.find_reply(layout)
        questions.find_parts(layout)
        labels.find_gold(layout)
        if "text" in layout.roles:
            labels.find_labels(layout)
            replies.find_details(layout)
            replies.check_replies(layout)
            questions.check_repeats(layout)
    may_be_bare = may_be_bare and not any("text" in layout.roles for layout in layouts)
    # Beside a table of models, another table's columns describe the questions.
    bare = [layout for layout in layouts if any(map(names_a_model, layout.free()))] or layouts
    for layout in layouts:
        if "text" not in layout.roles:
            wide.find_models(layout, bare=may_be_bare and layout in bare)
        layout.check_complete()
    return layouts
