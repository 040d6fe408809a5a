"""Selection of a table's text, pair and label columns."""

import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.schema.columns import ANY_COLUMNS, Columns
from textlathe.errors import InputError

SINGLE_TEXT_COLUMNS = Columns(text=("body",), label=("team",))
JOINED_COLUMNS = Columns(text=("subject", "body"), label=("team",))
PAIR_COLUMNS = Columns(text=("claim",), pair="evidence", label=("team",))


@pytest.fixture
def read_table(write_file):
    """Return a function that reads 8 rows made from a template with the fields n and label."""

    def read_table(header, row_template, columns=ANY_COLUMNS, model_columns=None):
        labels = ["question", "praise"] * 4
        rows = [row_template.format(n=index, label=label) for index, label in enumerate(labels)]
        path = write_file("a.csv", "\n".join([header, *rows]))
        return read_dataset([path], columns, model_columns=model_columns)

    return read_table


@pytest.mark.parametrize(
    ("header", "row_template", "expected_names"),
    [
        (",Review,Sentiment", "{n},some words {n},{label}", ("Review", None, "Sentiment")),
        ("premise,hypothesis,label", "a {n},b {n},{label}", ("premise", "hypothesis", "label")),
        ("Nr;Art;Nachricht", "{n};{label};Hallo, Welt {n}", ("Nachricht", None, "Art")),
        ("评论,类别", "这个产品很好{n},{label}", ("评论", None, "类别")),
        ("Export\nwhat,kind", "some words {n},{label}", ("what", None, "kind")),
    ],
)
def test_unambiguous_columns_are_inferred(read_table, header, row_template, expected_names):
    text_name, pair_name, label_name = expected_names
    dataset = read_table(header, row_template)
    assert dataset.columns == Columns(text=(text_name,), pair=pair_name, label=(label_name,))
    assert dataset.count_labels() == {"question": 4, "praise": 4}


@pytest.mark.parametrize(
    ("header", "row_template", "message"),
    [
        ("a,b,label", "some words {n},other words {n},{label}", "--text.*'a', 'b', 'label'"),
        ("question,passage,label", "why {n},a longer answer {n},{label}", "--text"),
        ("text,team,mood", "words {n},{label},{label}", "--label.*'text', 'team', 'mood'"),
        ("text,id", "words {n},{n}", "no label column"),
        ("text,text,label", "a,b,{label}", "2 columns are named 'text'"),
    ],
)
def test_ambiguity_error_names_the_flag_and_the_columns(read_table, header, row_template, message):
    with pytest.raises(InputError, match=message):
        read_table(header, row_template)


def test_named_columns_match_regardless_of_case_and_spacing(read_table):
    dataset = read_table("Subject, Body ,Team", "s{n},b{n},{label}", JOINED_COLUMNS)
    assert dataset.inputs.first[0] == "s0\nb0"
    assert dataset.columns == Columns(text=("Subject", "Body"), label=("Team",))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (Columns(text=("title",)), "no column named 'title'"),
        (Columns(label=("Subject", "Team")), "line 2: column 'Subject' holds 's0'"),
    ],
)
def test_invalid_named_columns_are_rejected(read_table, columns, message):
    with pytest.raises(InputError, match=message):
        read_table("Subject, Body ,Team", "s{n},b{n},{label}", columns)


def test_named_columns_precede_model_columns_which_precede_inference(read_table):
    header = "text,BODY,label,Team"
    row_template = "t{n},b{n},x,{label}"
    dataset = read_table(header, row_template, model_columns=SINGLE_TEXT_COLUMNS)
    assert dataset.columns == Columns(text=("BODY",), label=("Team",))
    dataset = read_table(header, row_template, Columns(text=("text",)), SINGLE_TEXT_COLUMNS)
    assert dataset.inputs.first[0] == "t0"


def test_columns_are_inferred_if_the_model_columns_are_absent(read_table):
    dataset = read_table("text,label", "t{n},{label}", model_columns=SINGLE_TEXT_COLUMNS)
    assert dataset.inputs.first[0] == "t0"
    dataset = read_table("text1,text2,label", "a,b,{label}", model_columns=PAIR_COLUMNS)
    assert dataset.inputs.second == ["b"] * 8


@pytest.mark.parametrize(
    ("header", "model_columns", "message"),
    [
        ("id,body,team", JOINED_COLUMNS, "'subject', 'body' together"),
        ("id,claim,team", PAIR_COLUMNS, "reads pairs"),
        ("premise,hypothesis,team", SINGLE_TEXT_COLUMNS, "reads single texts"),
    ],
)
def test_inputs_incompatible_with_model_are_rejected(read_table, header, model_columns, message):
    with pytest.raises(InputError, match=message):
        read_table(header, "{n},words {n},{label}", model_columns=model_columns)
