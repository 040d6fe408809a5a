"""The layout of each page in Chromium, from a phone to a desktop, in both color schemes."""

import json
from itertools import cycle, islice

import pytest

from textlathe import load
from textlathe.report import language_model
from textlathe.report.classifier import render_examples, render_report
from textlathe.report.commands import ShellCommands

# The longest label of BANKING77, and others of typical length.
LONG_NAMES = (
    "balance_not_updated_after_cheque_or_cash_deposit",
    "wrong_exchange_rate_for_cash_withdrawal",
    "card_payment_not_recognised",
    "top_up_failed",
)
COMMANDS = ShellCommands(
    sources=["/" + "long-directory-name/" * 6 + "train.csv"], model_directory="model", options={}
)


@pytest.fixture
def make_long_results(make_results, make_evaluation, make_member, make_next_steps):
    def make_long_results(class_count):
        names = islice(cycle(LONG_NAMES), class_count)
        labels = [f"{name[:-2]}{index:02}" for index, name in enumerate(names)]
        counts = [(index, index, 4000) for index in range(class_count)]
        counts += [(index, index - 1, 100 * index) for index in range(1, class_count)]
        text = f"https://example.com/{'x' * 200} is where my card was declined"
        evaluation = make_evaluation(labels, counts, text=text)
        results = make_results(
            labels,
            title="customer_support_tickets_export_2026_12_final.parquet",
            evaluations={"held_out": evaluation, "test": evaluation},
            next_steps=make_next_steps(*labels[:2]),
            label_errors={"checked": 1200, "doubted": 1, "examples": evaluation["mistakes"]},
        )
        encoder = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
        name = "probe-paraphrase-multilingual-MiniLM-L12-v2"
        member = make_member(name, 0.8, kind="probe", encoder=encoder, reason="It fits the time.")
        member["stack_so_far"]["seconds"] = 76.0  # next to the previous member's point
        results["members"].append(member)
        return results

    return make_long_results


@pytest.mark.parametrize("class_count", [2, 5, 20, 77])
def test_classifier_report_has_no_layout_faults(make_long_results, find_layout_faults, class_count):
    assert find_layout_faults(render_report(make_long_results(class_count), COMMANDS)) == []


def test_examples_page_has_no_layout_faults(make_long_results, find_layout_faults):
    results = make_long_results(4)
    assert find_layout_faults(render_examples(results, results)) == []


def test_language_model_pages_have_no_layout_faults(language_model_directory, find_layout_faults):
    results = json.loads((language_model_directory / "metrics.json").read_text(encoding="utf-8"))
    assert find_layout_faults(language_model.render_report(results)) == []
    inspection = load(language_model_directory).inspect(
        "Please help with billing: my invoice is late.", words=["refund", LONG_NAMES[0]]
    )
    assert find_layout_faults(language_model.render_inspection("model", inspection)) == []
