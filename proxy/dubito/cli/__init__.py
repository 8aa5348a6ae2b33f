"""The `dubito` command."""

import logging
import sys

import typer

from dubito.cli.ask import ask
from dubito.cli.benchmark import benchmark
from dubito.cli.check import check
from dubito.cli.evaluate import evaluate
from dubito.cli.serve import serve
from dubito.core.errors import SetupError

commands = typer.Typer(
    help="An OpenAI-compatible proxy that says how likely each answer, and each claim in it, is to be wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (serve, ask, check):
    commands.command()(command)
commands.command("eval")(evaluate)
commands.command()(benchmark)


def main() -> None:
    logging.basicConfig(format="dubito: %(message)s")
    try:
        commands()
    except SetupError as error:
        sys.exit(f"dubito: {error}")
