"""`textlathe recipes`."""

from textlathe.lm.recipe import LMRecipe


def test_recipes_are_listed_and_printed(run_cli, tmp_path):
    names = {line.split()[0] for line in run_cli("recipes").out.splitlines()}
    assert {"gpt1", "gpt1-reference", "gpt1-snli", "gpt1-sst2"} <= names
    (tmp_path / "copy.toml").write_text(run_cli("recipes", "gpt1").out)
    assert LMRecipe.read(str(tmp_path / "copy.toml")) == LMRecipe.read("gpt1")
