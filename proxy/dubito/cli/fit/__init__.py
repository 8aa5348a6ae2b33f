"""`dubito fit`."""

import typer

from dubito.cli.fit.c_lora import c_lora
from dubito.cli.fit.feature_gaps import feature_gaps
from dubito.cli.fit.textual_bayes import textual_bayes

fit = typer.Typer(help="Fit a method that learns from labelled examples.", no_args_is_help=True)
fit.command("c-lora")(c_lora)
fit.command("feature-gaps")(feature_gaps)
fit.command("textual-bayes")(textual_bayes)
