"""Applies a command's options to a selector."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from tiebreak.answers.answer import Extractor
from tiebreak.errors import InputError
from tiebreak.selection.commit import Policy
from tiebreak.selection.selector import Selector

Chosen = TypeVar("Chosen", bound=Selector)


def extractor_for(options: Mapping[str, Any]) -> Extractor | None:
    return Extractor.of(options.get("field"), options.get("key"))


def policy_for(options: Mapping[str, Any], policy: Policy) -> Policy:
    if not options.get("margin", 0) >= 0:
        raise InputError("--margin must be 0 or more")
    default = options.get("default")
    return replace(
        policy,
        strength=tuple(dict.fromkeys([default, *policy.strength])) if default else policy.strength,
        **{name: options[name] for name in ("margin", "pass_agreed") if name in options},
    )


def configured(selector: Chosen, options: Mapping[str, Any]) -> Chosen:
    """`options` holds only those that were given."""
    extractor = extractor_for(options) or selector.extractor
    if selector.is_fitted and extractor != selector.extractor:
        raise InputError("a fitted selector reads answers as it did in training; give --field or --key to `fit`")
    if selector.is_fitted and "margin" in options:
        raise InputError("--margin belongs to a judge or a signal that chooses alone; a fitted selector has its own")
    selector = selector.adapted(options.get("min_accuracy"), options.get("rename"))
    default = {"default": selector.known_name(options["default"])} if "default" in options else {}
    policy = policy_for({**options, **default}, selector.policy)
    return selector.changed(policy=policy, extractor=extractor, explains=options.get("explain", selector.explains))
