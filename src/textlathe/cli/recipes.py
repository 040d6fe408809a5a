"""The `textlathe recipes` command."""

from typing import Annotated

from typer import Argument


def run_recipes(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The recipe to print.")] = None,
) -> None:
    """List the named recipes, or print one to edit."""
    from textlathe.recipes import list_recipe_summaries, read_recipe_text

    if name is not None:
        print(read_recipe_text(name), end="")
        return
    summaries = list_recipe_summaries()
    name_width = max(map(len, summaries))
    for recipe_name, summary in summaries.items():
        print(f"{recipe_name:<{name_width}}  {summary}")
