"""The summary that a fitted classifier shows in a notebook."""

from textlathe.report.notebook import render_summary

FORMAT_1_EVALUATION_KEYS = ("rows", "accuracy", "accuracy_interval", "macro_f1", "per_class")


def test_summary_has_python_commands_and_only_inline_styles(make_results, make_next_steps):
    fragment = render_summary(make_results(next_steps=make_next_steps("<script>", "delivery")))
    assert "The model is correct on 80.0% of 100 test rows." in fragment
    assert "classifier.label_errors(X, y)" in fragment
    assert "classifier.predict(X_new, min_recall=0.9)" in fragment
    assert "&lt;script&gt;" in fragment
    assert not any(tag in fragment for tag in ("<script", "<style", "<link", "<html"))


def test_summary_needs_only_the_keys_of_format_1(make_results):
    results = make_results()
    del results["label_errors"]
    results["evaluations"] = {
        split: {key: evaluation[key] for key in (*FORMAT_1_EVALUATION_KEYS, "confusion")}
        for split, evaluation in results["evaluations"].items()
    }
    assert "most frequent label would give 60.0%" in render_summary(results)


def test_summary_is_legible_in_light_and_dark_themes(
    make_results, make_next_steps, find_layout_faults
):
    label = "balance_not_updated_after_cheque_or_cash_deposit"
    fragment = render_summary(make_results(next_steps=make_next_steps(label, label[1:])))
    theme = "color-scheme: light dark; color: CanvasText; background: Canvas"
    assert find_layout_faults(f'<!doctype html><html style="{theme}">{fragment}') == []
