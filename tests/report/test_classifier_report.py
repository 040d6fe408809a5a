"""The content of a classifier's report and of its examples page."""

import json
import subprocess
import sys
from collections import defaultdict
from html.parser import HTMLParser

import pytest

from textlathe.report.classifier import render_examples, render_report
from textlathe.report.commands import ShellCommands


class ParsedPage(HTMLParser):
    """The tags of a page. Indexing by a section's id, "head" or "footer" returns its text."""

    def __init__(self, html):
        super().__init__()
        self.tags = []  # (name, attributes)
        self._words = defaultdict(list)
        self._section = "head"
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag in ("section", "footer"):
            self._section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        self._words[self._section].extend(data.split())

    def __getitem__(self, section):
        assert section in self._words
        return " ".join(self._words[section])


def parse_report(results):
    return ParsedPage(render_report(json.loads(json.dumps(results))))


def parse_examples_page(results):
    results = json.loads(json.dumps(results))
    return ParsedPage(render_examples(results, results))


def test_report_shows_the_results_without_texts(make_results):
    page = parse_report(make_results())
    assert "Metrics on 100 test rows" in page["metrics"]
    assert "Accuracy 80.0% 95% interval: 71.1% to 86.7%" in page["metrics"]
    assert "The hub could not be reached." in page["metrics"]
    assert "75.0% −5.0 75.0% −20.0 100.0% 1,200 1 min 1 s" in page["members"]
    assert "tuned Fine-tuned encoder – 60.0% −35.0 Dropped" in page["members"]
    assert "delivery 75.0% 75.0% 75.0% 0.7917 40 billing 83.3%" in page["classes"]
    assert "delivery billing 10 25.0%" in page["confusions"]
    assert "line 7 billing delivery 97.0%" in page["examples"]
    assert "second text" not in page["examples"]
    assert "Training of tuned Loss Training Held-out Best step" in page["learning"]
    assert "tuned 256 tokens 23.0%" in page["data"]
    assert page["footer"] == "Run on 2 threads textlathe 0.1.0"


def test_examples_page_shows_the_texts(make_results):
    section = parse_examples_page(make_results())["test"]
    assert "Location line 7 True label billing Predicted delivery Confidence 97.0%" in section
    assert "Empty text second text" in section


def test_report_shows_the_reason_of_each_member_that_has_one(make_results, make_member):
    heading = "Why each member was chosen"
    assert heading not in parse_report(make_results())["members"]
    members = [make_member("old", 0.7), make_member("new", 0.8, reason="It fits in <1 min.")]
    page = parse_report(make_results(members=members))
    assert page["members"].endswith(f"{heading} new It fits in <1 min.")


@pytest.mark.parametrize(
    ("split", "split_name"), [("held_out", "held-out"), ("validation", "validation")]
)
def test_report_of_one_perfect_member_without_test_data(
    make_results, make_member, make_evaluation, split, split_name
):
    evaluations = {split: make_evaluation(["billing", "delivery"], [(0, 0, 5), (1, 1, 5)])}
    members = [make_member("counts", 1.0)]
    page = parse_report(make_results(evaluations=evaluations, members=members, metric="macro_f1"))
    assert f"Metrics on 10 {split_name} rows" in page["metrics"]
    assert page["metrics"].index("Macro F1 100.0%") < page["metrics"].index("Accuracy 100.0%")
    assert "no errors" in page["confusions"]


def test_user_text_is_escaped_and_pages_are_self_contained(make_results):
    label = '"><img src=x>&amp;שלום'
    page = parse_report(make_results((label, "other"), title=label, notes=[label]))
    for section in ("head", "metrics", "classes", "examples"):
        assert label in page[section]
    assert any(attributes.get("title") == label for _, attributes in page.tags)
    assert not {"img", "script", "link"} & {tag for tag, _ in page.tags}
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in page.tags)

    examples_page = parse_examples_page(make_results((label, "other")))
    assert examples_page["test"].count(label) > 1
    assert "img" not in {tag for tag, _ in examples_page.tags}


def test_report_of_1000_classes_lists_all_and_draws_a_subset(make_results, make_evaluation):
    labels = [f"class-{index}" for index in range(1000)]
    confusion_counts = [(index, index, 1) for index in range(1000)] + [(900, 500, 3)]
    evaluations = {"held_out": make_evaluation(labels, confusion_counts)}
    page = parse_report(make_results(labels, evaluations=evaluations))
    assert "30 of the 1,000 classes" in page["confusions"]
    assert "class-999" in page["classes"]


def test_report_imports_no_slow_library():
    script = "import sys, textlathe.tasks.metrics, textlathe.report.classifier; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "transformers", "sklearn", "matplotlib"} & set(modules)


def test_summary_is_first_and_confusions_precede_members(make_results):
    page = parse_report(make_results())
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections[0] == "summary"
    assert sections.index("confusions") < sections.index("members")
    assert "The model is correct on 80.0% of 100 test rows." in page["summary"]
    assert "most frequent label would give 60.0%." in page["summary"]
    assert "accuracy of 90%, it answers 70.0% of the rows, is correct on 93.0%" in page["summary"]


def test_report_shows_each_step_with_its_figures_and_command(make_results, make_next_steps):
    results = make_results(next_steps=make_next_steps("<img src=x>", "delivery"))
    options = {"--time": ["5m"], "--sheet": ["May"]}
    commands = ShellCommands(sources=["my data.xlsx"], model_directory="model", options=options)
    page = ParsedPage(render_report(results, commands))
    assert "img" not in {tag for tag, _ in page.tags}
    for expected in (
        "textlathe train 'my data.xlsx' --time 5m --sheet May --group-column 'customer id' "
        "--date-column created --out model-split",
        "The ROC AUC on 1,200 rows is 0.51",
        "On 20 rows, the accuracy could be anywhere from 50.0% to 90.0%.",
        "textlathe predict model NEW_DATA --min-recall 0.9",
        "'<img src=x>' and 'delivery': 50 of 200 rows swapped (25.0%) and 2 more",
        "'<img src=x>': 12 rows, recall 25.0% 'delivery': 2 rows, too few to measure",
        "textlathe label-errors model 'my data.xlsx' --sheet May --out model-label-errors.csv",
        "Going from 480 to 960 training rows took the accuracy from 74.0% to 80.0%",
        "tuned had time for 300 of the 1,200 rows.",
        "textlathe train 'my data.xlsx' --time 20m --sheet May --out model-longer",
    ):
        assert expected in page["summary"]


def test_results_without_the_steps_key_make_no_claim_about_steps(make_results):
    assert "Next steps" not in parse_report(make_results())["summary"]
    assert "no particular change" in parse_report(make_results(next_steps=[]))["summary"]


def test_summary_points_out_weak_and_shifted_results(make_results, make_evaluation):
    labels = ["billing", "delivery"]
    evaluations = {
        "held_out": make_evaluation(labels, [(0, 0, 100), (1, 1, 100)]),
        "test": make_evaluation(labels, [(0, 0, 88), (0, 1, 2), (1, 0, 9), (1, 1, 1)]),
    }
    evaluations["held_out"]["out_of_scope_fraction"] = 0.02
    evaluations["test"]["out_of_scope_fraction"] = 0.3
    page = parse_report(make_results(evaluations=evaluations))
    summary = page["summary"]
    assert "30.0% of the test rows as out of scope, against 2.0% of the held-out rows" in summary
    assert "30.0% of these rows as out of scope" in page["confidence"]
    assert "would give 90.0%, so the model's accuracy is not measurably higher." in summary
    assert "It finds 10.0% of the 10 rows of 'delivery', with a precision of 33.3%." in summary
    assert "The held-out accuracy is higher, at 100.0%." in summary


@pytest.mark.parametrize(("upper_bound", "is_saturated"), [(0.01, True), (0.04, False)])
def test_summary_claims_saturation_only_from_a_narrow_interval(
    make_results, make_next_steps, upper_bound, is_saturated
):
    (gain,) = [step["gain"] for step in make_next_steps("a", "b") if "gain" in step]
    gain |= {"reduced_score": 0.8, "interval": [-upper_bound, upper_bound]}
    page = parse_report(make_results(data_gain=gain, next_steps=[]))
    assert ("unlikely to help" in page["summary"]) == is_saturated
    assert "from 80.0% to 80.0%" in page["learning"]


def test_precision_recall_section_needs_a_curve(make_results):
    results = make_results()
    section = parse_report(results)["precision_recall"]
    assert "it is 66.2%, and a random ranking gives 40.0%." in section
    assert "Default 75.0% 75.0% 100.0% 75.0% 75.0% 0.0% 100.0% 40.0%" in section
    for key in ("precision_recall_curve", "average_precision", "binary_recall"):
        del results["evaluations"]["test"][key]
    assert "Precision and recall" not in render_report(results)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "30 rows with a duplicate or near-duplicate, in 12 groups. Each group stayed"),
        ({"rows_excluded_by_corrections": 90}, "exclude 90 rows with a correction"),
        ({"effective_rows": 300}, "as precise as one on 300 independent rows"),
        ({"scheme": "latest", "cutoff_date": "2026-12-01"}, "latest 1,200 rows, from 2026-12-01"),
        ({"scheme": "validation", "leaked_validation_rows": 7}, "7 had a near-duplicate"),
    ],
)
def test_summary_describes_the_split(make_results, changes, expected):
    split = {
        "scheme": "random",
        "held_out_rows": 1200,
        "near_duplicate_rows": 30,
        "near_duplicate_groups": 12,
        "user_groups": None,
        "groups": 1182,
        "effective_rows": 1190,
        "cutoff_date": None,
        "leaked_validation_rows": 0,
        "rows_excluded_by_corrections": 0,
    }
    assert expected in parse_report(make_results(split=split | changes))["summary"]
