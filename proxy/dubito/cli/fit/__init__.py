"""`dubito fit`."""

import typer

fit = typer.Typer(help="Fit a method that learns from labelled examples.", no_args_is_help=True)
