"""Encoding detection and decoding errors in TextFile."""

import io
import random

import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.io.text_file import TextFile
from textlathe.errors import InputError

SENTENCES = {
    "cp1252": "The café plan costs £5 more – it’s déjà vu",
    "cp1250": "Zażółć gęślą jaźń, moja paczka się spóźnia i nie wiem, gdzie jest",
    "cp1251": "Моя посылка до сих пор не пришла, верните деньги",
    "cp932": "注文した商品がまだ届いていません。返金してください。",
    "gb18030": "我的包裹还没有到，请尽快给我退款，谢谢。",
    "cp949": "주문한 상품이 아직 도착하지 않았습니다. 환불해 주세요.",
    "cp874": "พัสดุของฉันยังมาไม่ถึง กรุณาคืนเงินให้ด้วย",
    "utf-16": "Привет 退款 🙂",
    "utf-16-le": "Where is my café order?",
    "utf-16-be": "Where is my order?",
}


def decode_content(content, iterate=TextFile.iterate_lines):
    return "".join(iterate(TextFile(io.BytesIO(content), "a.txt")))


@pytest.mark.parametrize("ascii_line_count", [0, 20_000])
@pytest.mark.parametrize("encoding", SENTENCES)
def test_encoding_is_detected(encoding, ascii_line_count):
    text = "plain words in ASCII\n" * ascii_line_count + f"{SENTENCES[encoding]}\n" * 5
    assert decode_content(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["a ~{abcd~} b", "a +ZeVnLIqe b", "+/v8 b", "a \x1b$B0!\x1b(B b"])
def test_ascii_escape_sequences_stay_literal(text):
    assert decode_content(f"text\n{text}\n".encode()) == f"text\n{text}\n"


def test_charset_in_a_cell_does_not_apply_to_the_file():
    text = f"<meta charset=koi8-r>\n{SENTENCES['cp1252']}\n"
    assert decode_content(text.encode("cp1252")) == text


def test_utf8_after_the_detection_window_is_read(monkeypatch):
    monkeypatch.setattr("textlathe.data.io.text_file._DETECTION_BYTES", 100)
    text = "ascii\n" * 100 + "café\n"
    assert decode_content(text.encode()) == text


@pytest.mark.parametrize("seed", range(60))
def test_invalid_byte_in_utf8_is_reported_with_its_line(seed):
    rng = random.Random(seed)
    lines = [b"plain words in ASCII"] * rng.choice([1, 30, 20_000])
    for _ in range(rng.choice([1, 20])):
        sentence = rng.choice(["one café", *SENTENCES.values()]) + " é"
        lines.insert(rng.randint(0, len(lines)), sentence.encode())
    index = rng.randrange(len(lines))
    lines[index] += b" %c " % rng.randint(0x80, 0xFF)
    content = rng.choice([b"\n", b"\r\n", b"\r"]).join(lines)
    with pytest.raises(InputError, match=f"a.txt, line {index + 1}: not valid utf-8"):
        decode_content(content, rng.choice([TextFile.iterate_lines, TextFile.iterate_blocks]))


def test_line_above_max_length_is_rejected():
    text_file = TextFile(io.BytesIO(b"short\n" + b"x" * 1000), "a.txt")
    with pytest.raises(InputError, match="line 2: the line is longer than the limit of 100 "):
        list(text_file.iterate_lines(max_length=100))


@pytest.mark.parametrize("phrase", ["I don’t know", "it’s late", "we can’t pay", "I’m done"])
def test_single_apostrophe_in_windows_1252_is_read(phrase):
    lines = [f"{index},Where is the parcel that I ordered last week?\n" for index in range(40)]
    text = "".join(lines) + f"40,{phrase}\n"
    assert decode_content(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.csv", "text,label\n{},a\nhi,b\n"),
        ("a.jsonl", '{{"text": "{}", "label": "a"}}\n{{"text": "hi", "label": "b"}}\n'),
        ("a.txt", "__label__a {}\n__label__b hi\n"),
    ],
)
def test_only_a_legacy_encoding_is_reported(write_file, name, template, encoding):
    path = write_file(name, template.format(SENTENCES["cp1252"]).encode(encoding))
    warnings = "".join(read_dataset([path]).warnings)
    if encoding == "cp1252":
        assert "guessed as Windows-1252" in warnings
    else:
        assert not warnings


def test_legacy_encodings_of_a_directory_are_reported_once(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.txt").write_bytes(SENTENCES["cp1252"].encode("cp1252"))
    (warning,) = read_dataset([str(tmp_path)]).warnings
    assert "2 files, whose encoding was guessed as 'Windows-1252'" in warning


def test_file_of_two_encodings_is_rejected():
    line = f"{SENTENCES['cp1252']}\n"
    with pytest.raises(InputError, match=r"line 6: .* different encodings"):
        decode_content(line.encode() * 5 + line.encode("cp1252") * 5)


def test_truncated_utf16_is_rejected():
    with pytest.raises(InputError, match="truncated"):
        decode_content("text\nlate parcel\n".encode("utf-16")[:-1])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_after_a_long_ascii_cell_is_decoded(write_file, encoding):
    texts = ["word " * 60_000, "The crème brûlée was cold"]
    content = f"text,label\n{texts[0]},a\n{texts[1]},b\n".encode(encoding)
    assert read_dataset([write_file("a.csv", content)]).inputs.first == texts
