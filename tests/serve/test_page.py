"""The demo page, driven in Chromium."""

import pytest
from playwright.sync_api import expect

from textlathe import load


@pytest.fixture
def open_page(start_server, browser):
    """Return a function that opens a model's page. A script error or CSP violation fails."""
    page = browser.new_page()
    errors = []

    def record_policy_violation(message):
        if "Security" in message.text:
            errors.append(message.text)

    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", record_policy_violation)

    def open_page(model, **limits):
        page.goto(str(start_server(model, **limits).base_url))
        return page

    yield open_page
    page.close()
    assert not errors


def test_typing_shows_probabilities_and_attributions_without_parsing_html(open_page, classifier):
    page = open_page(classifier, max_bytes=300)
    text = "<img src=x onerror=alert(1)> crash"
    page.get_by_label("Text", exact=True).fill(text)
    expect(page.locator("#prediction")).to_have_text("<b>technical</b>")
    expect(page.locator("#probabilities tr")).to_have_count(3)
    top_row = page.locator("#probabilities tr").first
    expect(top_row).to_contain_text(f"{classifier.predict_proba([text]).max():.1%}")
    expect(page.locator("#attributions th").first).to_have_text("crash")
    expect(page.locator("#result b, img")).to_have_count(0)

    page.fill("#text", "parcel " * 50)
    expect(page.get_by_role("alert")).to_contain_text("300 bytes")
    expect(page.locator("#result")).to_be_hidden()


def test_pair_model_has_two_text_fields(open_page, pair_classifier):
    page = open_page(pair_classifier)
    page.fill("#text", "please help")
    page.get_by_label("Second text").fill("my parcel")
    expect(page.locator("#prediction")).to_have_text("shipping")


def test_prediction_and_error_have_no_layout_faults(open_page, classifier, find_layout_faults):
    page = open_page(classifier, max_bytes=300)
    page.fill("#text", f"crash {'x' * 100} balance_not_updated_after_cheque_or_cash_deposit")
    expect(page.locator("#attributions th").first).to_have_text("crash")
    page.locator("#prediction, #probabilities th").evaluate_all(
        "(labels, name) => labels.forEach(label => label.textContent = name)",
        "balance_not_updated_after_cheque_or_cash_deposit",
    )
    assert find_layout_faults(page) == []

    page.fill("#text", "parcel " * 50)
    expect(page.get_by_role("alert")).to_contain_text("300 bytes")
    assert find_layout_faults(page) == []


def test_language_model_continues_the_prompt(
    open_page, language_model_directory, find_layout_faults
):
    page = open_page(load(language_model_directory))
    page.fill("#text", "Please help")
    page.get_by_role("button").click()
    expect(page.locator("#generated-text")).to_contain_text("Please help with")
    assert find_layout_faults(page) == []
