"""Remove the user's texts from a classifier's artifacts: only the examples page quotes them."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from html import escape, unescape
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

from textlathe.inference.label_redaction import redact_unknown_labels
from textlathe.storage.artifacts import read_artifacts
from textlathe.storage.layout import METRICS_FILE, REPORT_FILE, get_examples_path, is_generated_page

_TEXT_KEYS = ("text", "pair", "why", "target_to_explain")
_EXAMPLES_LINK = re.compile(r'(<span class="examples-link">).*?(</span>)')
# Where models of earlier releases quote texts. The report escapes them, so they contain no tag.
_LEGACY_METRICS_KEY = "unseen_texts"
_LEGACY_EXAMPLE_LIST = re.compile(
    r'<div class="foldable">\s*<ol class="examples">.*?</ol>.*?</div>', re.DOTALL
)
# A label or a warning in a report, after the markup that precedes it.
_LEGACY_VALUE = re.compile(r"""(<bdi>|<li[^<>]*>|title="(?:True: )?)([^<"]*?)(?=[<"]|&#10;)""")
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError)


def remove_texts_from_results[Results: Mapping[str, Any]](results: Results) -> Results:
    """Return a copy of a run's results without texts, and without labels that the model lacks."""
    return cast(Results, _redact_results(results)[0])


def redact_artifacts(
    artifacts: Mapping[str, str], directory: Path, *, has_examples_page: bool
) -> dict[str, str]:
    """Return artifacts as they are saved in directory: without texts, and with a valid link.

    has_examples_page says that the model's examples page is beside directory after this save.
    """
    redacted = dict(artifacts)
    replacements: dict[str, str] = {}
    if METRICS_FILE in redacted:
        metrics_json = redacted.pop(METRICS_FILE)
        # A corrupt file is excluded, because it cannot be shown to hold no text.
        with suppress(*_PARSE_ERRORS):
            results, replacements = _redact_results(json.loads(metrics_json))
            redacted[METRICS_FILE] = json.dumps(results) + "\n"
    if REPORT_FILE in redacted:
        report = _redact_legacy_report(redacted[REPORT_FILE], replacements)
        link = _format_examples_link(directory) if has_examples_page else ""
        redacted[REPORT_FILE] = _EXAMPLES_LINK.sub(lambda tags: tags[1] + link + tags[2], report)
    return redacted


def has_own_examples_page(artifacts: Mapping[str, str], directory: Path) -> bool:
    """Return whether directory holds the run that wrote artifacts, and links to its page."""
    if not is_generated_page(get_examples_path(directory)):
        return False
    with suppress(OSError, *_PARSE_ERRORS):
        saved_artifacts = read_artifacts(directory)
        if _format_examples_link(directory) not in saved_artifacts[REPORT_FILE]:
            return False
        # The results include the run's timings, so those of two runs differ.
        own_results, saved_results = (
            remove_texts_from_results(json.loads(source[METRICS_FILE]))
            for source in (artifacts, saved_artifacts)
        )
        return json.dumps(own_results) == json.dumps(saved_results)
    return False


def _redact_results(results: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the redacted copy, and the replacement of each label and warning that changed."""
    redacted = deepcopy(
        {key: value for key, value in results.items() if key != _LEGACY_METRICS_KEY}
    )
    examples = list(redacted.get("label_errors", {}).get("examples", ()))
    for evaluation in redacted["evaluations"].values():
        examples += evaluation["mistakes"] + evaluation["correct"]
    for example in examples:
        for key in _TEXT_KEYS:
            example.pop(key, None)
    return redacted, redact_unknown_labels(redacted)


def _redact_legacy_report(report: str, replacements: Mapping[str, str]) -> str:
    """Remove what an earlier release quoted. replacements is from _redact_results."""
    report = _LEGACY_EXAMPLE_LIST.sub("<p>The texts were removed.</p>", report)

    def replace_value(match: re.Match[str]) -> str:
        replacement = replacements.get(unescape(match[2]))
        return match[0] if replacement is None else match[1] + escape(replacement)

    return _LEGACY_VALUE.sub(replace_value, report)


def _format_examples_link(directory: Path) -> str:
    page_name = get_examples_path(directory).name
    page_url = f"../{quote(os.fsencode(page_name))}"
    return f'The texts are in <a href="{page_url}">{escape(page_name)}</a>.'
