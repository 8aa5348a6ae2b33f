"""The `dubito` command."""

import logging
import sys

import typer

from dubito.cli.ask import ask
from dubito.cli.calibrate import calibrate, feedback
from dubito.cli.check import check
from dubito.cli.fit import fit
from dubito.cli.measure import benchmark, evaluate
from dubito.cli.serve import judge, serve
from dubito.core.errors import SetupError

commands = typer.Typer(
    help="An OpenAI-compatible proxy that says how likely each answer, and each claim in it, is to be wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (serve, judge, ask, check, evaluate, calibrate, feedback, benchmark):
    commands.command("eval" if command is evaluate else None)(command)
commands.add_typer(fit, name="fit")


def main() -> None:
    """Run the command, and show a `SetupError` as one line."""
    logging.basicConfig(format="dubito: %(message)s")
    try:
        commands()
    except SetupError as error:
        sys.exit(f"dubito: {error}")
