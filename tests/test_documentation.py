"""Run the documentation's examples on tiny files, and check its links and reference pages.

Examples run as written, except that time budgets and step counts are reduced. Commands that
would download a data set or a model are only parsed.
"""

import inspect
import re
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple

import pandas
import pytest
import typer
import uvicorn
from fastapi.testclient import TestClient

import textlathe
from textlathe.classify.members import Member
from textlathe.cli import app

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
REFERENCE_DIRECTORY = ROOT / "docs/reference"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]

CODE_BLOCK_PATTERN = re.compile(
    r"(?:Save [\w ]+ as `(?P<file_name>[\w.]+)`:\n\n)?"
    r"^(?P<indent> *)```(?P<language>\w+)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
COMMAND_PATTERN = re.compile(r"(?:^|(?<=-m ))(?:textlathe|curl) .*", re.MULTILINE)
PARSE_ONLY_PATTERN = re.compile(r"wikitext2|snli|20newsgroups|runs/nli|distilgpt2|textlathe demo")
# A model directory that an example reads without training it first.
INPUT_MODEL_PATTERN = re.compile(
    r"(?<!--out )runs/(?:tickets|march|april|notes|demo/model)\b(?!-|/report)"
)
OPTION_PATTERN = re.compile(r"--[a-z][\w-]*")

TIME_BUDGET = "3s"
SWEEP_OVERRIDES = ["--set", "training.steps=3", "--set", "training.step_rows=4"]
# The sweep tests run this page's script in a subprocess.
SEPARATELY_TESTED_PAGE = ROOT / "docs/how-to/add-a-window-model.md"


class Example(NamedTuple):
    """One shell command, one Python snippet, or a file that the page tells the reader to save."""

    language: str
    code: str
    file_name: str | None = None


def extract_examples(page):
    examples = []
    for block in CODE_BLOCK_PATTERN.finditer(page.read_text("utf-8")):
        code = textwrap.dedent(block["code"])
        if block["file_name"] or block["language"] == "python":
            examples.append(Example(block["language"], code, block["file_name"]))
        elif block["language"] == "sh":
            commands = COMMAND_PATTERN.findall(code.replace("\\\n", ""))
            examples.extend(Example("sh", command) for command in commands)
    return examples


def format_page_id(page):
    return page.relative_to(ROOT).as_posix()


def reduce_time_budget(code):
    return re.sub(r'(--time |time=")\w+', rf"\g<1>{TIME_BUDGET}", code)


def collect_commands(group=None, prefix=""):
    """Return every leaf command of the CLI by its full name, such as "lm train"."""
    commands = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            commands |= collect_commands(command, f"{prefix}{name} ")
        else:
            commands[prefix + name] = command
    return commands


def assert_command_parses(arguments):
    name_length = 2 if arguments[0] == "lm" else 1
    command = collect_commands()[" ".join(arguments[:name_length])]
    assert command.make_context("textlathe", arguments[name_length:]).params


def assert_request_succeeds(server_app, curl_arguments):
    """Send a documented curl request to server_app in this process, without a socket."""
    header_name, header_value = curl_arguments[curl_arguments.index("-H") + 1].split(": ")
    body = curl_arguments[curl_arguments.index("-d") + 1]
    with TestClient(server_app) as client:
        response = client.post(
            f"http://{curl_arguments[0]}", content=body, headers={header_name: header_value}
        )
    assert response.status_code == 200, response.text


@pytest.fixture
def served_apps(monkeypatch):
    """Make `textlathe serve` append its ASGI app to the returned list instead of blocking."""
    apps = []

    async def record_app(server, sockets=None):
        apps.append(server.config.app)

    monkeypatch.setattr(uvicorn.Server, "serve", record_app)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield apps
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def docs_workspace(tmp_path, monkeypatch, make_dataset, make_corpus, write_csv, encoder_directory):
    """Change to a directory that has the input files that the examples assume."""
    monkeypatch.chdir(tmp_path)
    Path("runs/demo").mkdir(parents=True)
    table_names = ["tickets", "test-tickets", "new-tickets", "runs/demo/train", "runs/demo/test"]
    for seed, name in enumerate(table_names):
        write_csv(f"{name}.csv", ["text", "label"], *make_dataset(150, seed))

    # docs/how-to/update-a-model.md names a group column and a date column.
    for month, name in enumerate(["march-tickets", "april-tickets"], start=3):
        customers = [f"C{month}{index // 2}" for index in range(150)]
        dates = [f"2026-0{month}-{index % 28 + 1:02}" for index in range(150)]
        header = ["text", "label", "customer_id", "created_at"]
        write_csv(f"{name}.csv", header, *make_dataset(150, 10 + month), customers, dates)
    write_csv("corrections.csv", ["text", "label"], make_dataset(1, 13)[0], ["shipping"])

    texts, labels = make_dataset(90)
    tags = [f"{label}, urgent" if index % 4 else label for index, label in enumerate(labels)]
    write_csv("tagged-tickets.csv", ["text", "tags"], texts, tags)
    write_csv(
        "ticket-pairs.csv", ["first", "second", "label"], texts, make_dataset(90, 1)[0], labels
    )

    Path("notes").mkdir()
    corpus = "".join(make_corpus(300)) + "The kernel opens the file.\n" * 9
    for name in ("notes/a.txt", "test-notes.txt", "corpus.txt"):
        Path(name).write_text(corpus, "utf-8")
    shutil.copytree(encoder_directory, "encoders/minilm")


@pytest.fixture
def python_namespace(make_dataset, make_corpus):
    """Return the variables that the Python examples assume."""
    texts, labels = make_dataset(90)
    frame = pandas.DataFrame({"subject": texts, "body": texts, "label": labels})
    return {
        "texts": texts,
        "labels": labels,
        "frame": frame,
        "validation_frame": frame,
        "test_frame": frame,
        "documents": make_corpus(300),
        "test_documents": make_corpus(20),
    }


@pytest.fixture
def create_input_models(run_cli, language_model_directory):
    def create(code):
        for name in INPUT_MODEL_PATTERN.findall(code):
            if Path(name).exists():
                continue
            if name == "runs/notes":
                shutil.copytree(language_model_directory, name)
            else:
                assert run_cli("train", "tickets.csv", "--out", name).code == 0

    return create


@pytest.fixture
def run_command(run_cli, encoder_directory, served_apps):
    def run_documented_command(command):
        program, *arguments = shlex.split(command, comments=True)
        if program == "curl":
            assert_request_succeeds(served_apps[-1], arguments)
            return

        if arguments[0] == "serve":
            served_apps.clear()
            arguments += ["--port", "0"]
        if arguments[:2] == ["lm", "sweep"]:
            arguments += SWEEP_OVERRIDES
        if "--model gpt" in command:
            arguments += ["--set", "gpt.training.steps=3"]
        if "--model encoder" in command or "roberta.toml" in command:
            arguments += ["--encoder", encoder_directory]

        result = run_cli(*arguments)
        assert result.code == 0, (command, result.err)
        if arguments[0] == "serve":
            assert served_apps

    return run_documented_command


def run_python_in_subprocess(code, namespace):
    preamble = f"texts = {namespace['texts']!r}\nlabels = {namespace['labels']!r}\n"
    process = subprocess.run(
        [sys.executable, "-c", preamble + code], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if extract_examples(page) and page != SEPARATELY_TESTED_PAGE],
    ids=format_page_id,
)
@pytest.mark.usefixtures("docs_workspace")
def test_examples_run(page, create_input_models, run_command, python_namespace):
    for example in extract_examples(page):
        code = reduce_time_budget(example.code)
        if example.file_name:
            Path(example.file_name).write_text(code, "utf-8")
        elif example.language == "sh" and PARSE_ONLY_PATTERN.search(code):
            assert_command_parses(shlex.split(code, comments=True)[1:])
        elif example.language == "sh":
            create_input_models(code)
            run_command(code)
        elif any(Path().glob("*.py")):
            # Importing the page's module registers an extension for the rest of the process.
            run_python_in_subprocess(code, python_namespace)
        else:
            create_input_models(code)
            exec(code, python_namespace)


def extract_links(page):
    """Return (target path, anchor) for each relative link of page."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def extract_anchors(page):
    prose_text = CODE_BLOCK_PATTERN.sub("", page.read_text("utf-8"))
    headings = re.findall(r"^#+ (.*)", prose_text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=format_page_id)
def test_links_resolve(page):
    for target, anchor in extract_links(page):
        assert target.exists()
        if anchor:
            assert anchor in extract_anchors(target)


def test_readme_links_to_every_page():
    linked_pages = {target for target, _ in extract_links(README)}
    assert {page.resolve() for page in PAGES if page != README} <= linked_pages


def test_cli_reference_matches_commands_and_options():
    reference = (REFERENCE_DIRECTORY / "cli.md").read_text("utf-8")
    synopses = re.findall(r"^## (.+)\n\n```text\n([^`]+)```", reference, re.MULTILINE)
    documented = {name: set(OPTION_PATTERN.findall(synopsis)) for name, synopsis in synopses}

    expected = {}
    for name, command in collect_commands().items():
        spellings = [
            spelling
            for parameter in command.params
            for spelling in [*parameter.opts, *parameter.secondary_opts]
        ]
        expected[name] = set(filter(OPTION_PATTERN.fullmatch, spellings))
    assert documented == expected


@pytest.mark.parametrize("name", textlathe.__all__)
def test_python_reference_lists_public_names_and_keywords(name):
    reference = (REFERENCE_DIRECTORY / "python.md").read_text("utf-8")
    assert f"`{name}`" in reference
    if name == "InputError":
        return

    signature_text = re.search(rf"^```text\n{name}\(([^`]+)```", reference, re.MULTILINE)[1]
    parameters = inspect.signature(getattr(textlathe, name)).parameters.values()
    expected = {
        parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY
    }
    assert set(re.findall(r"(\w+)=", signature_text)) == expected


def flatten_keys(table, prefix=""):
    keys = set()
    for name, value in table.items():
        if isinstance(value, dict):
            keys |= flatten_keys(value, f"{prefix}{name}.")
        else:
            keys.add(prefix + name)
    return keys


def collect_member_keys(member_class=Member):
    keys = set(member_class.model_fields)
    for subclass in member_class.__subclasses__():
        if subclass.__module__.startswith("textlathe."):
            keys |= collect_member_keys(subclass)
    return keys


@pytest.mark.usefixtures("docs_workspace")
def test_recipe_reference_lists_every_key(run_cli, language_model_directory):
    # A saved recipe spells out every key that has a value, including the defaults.
    run_cli("train", "tickets.csv", "--out", "classifier", "--set", "stack.kind=network")
    run_cli(
        "lm", "train", "corpus.txt", "--out", "window", "--recipe", "window-mean", *SWEEP_OVERRIDES
    )
    expected = collect_member_keys()
    for directory in (Path("classifier"), Path("window"), language_model_directory):
        expected |= flatten_keys(tomllib.loads((directory / "recipe.toml").read_text("utf-8")))
    expected = {key.replace("stack.training.", "training.") for key in expected}

    reference = (REFERENCE_DIRECTORY / "recipes.md").read_text("utf-8")
    documented = set(re.findall(r"^\| `([\w.]+)` \|", reference, re.MULTILINE))
    assert expected - documented == set()
