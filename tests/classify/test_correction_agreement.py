"""The effect of corrections on a trained model, and the warning if they have none."""

from textlathe import TextClassifier


def test_outweighed_correction_and_partial_member_are_reported(make_dataset):
    texts, labels = make_dataset(300)
    texts += [f"{texts[0]}{'!' * count}" for count in range(1, 60)]
    labels += [labels[0]] * 59
    classifier = TextClassifier(model="ngram", settings={"ngram.rows": 330}, verbose=False)
    classifier.fit(texts, labels, corrections=([texts[320]], [labels[1]]))
    (warning,) = (note for note in classifier.results_["notes"] if "corrected label" in note)
    assert "0 of 1 corrected row. It predicts another label for row 320." in warning
    assert "ngram trained on 330 of the 359 rows" in warning


def test_correction_outweighs_two_near_duplicates_and_is_not_held_out(make_dataset):
    texts, labels = make_dataset(300)
    texts += ["zebra crossing", "zebra crossing!", "zebra crossing?"]
    labels += [labels[0]] * 3
    classifier = TextClassifier(model="ngram", verbose=False)
    classifier.fit(texts, labels, corrections=(["zebra crossing"], [labels[1]]))
    assert classifier.predict(["zebra crossing"]) == [labels[1]]
    assert classifier.results_["split"]["held_out_rows"] <= 300
    assert classifier.results_["split"]["rows_excluded_by_corrections"] == 3
    assert any("exclude 3 rows with a correction" in note for note in classifier.results_["notes"])
