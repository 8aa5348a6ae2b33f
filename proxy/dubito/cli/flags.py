"""The flags that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Upstream = Annotated[
    str | None,
    Option(metavar="URL", help="A base URL as SDKs take it, local:HF_MODEL_OR_FOLDER, or litellm:"),
]
Profile = Annotated[str | None, Option(metavar="NAME", help="off, fast, balanced (the default) or thorough.")]
Judge = Annotated[
    str | None,
    Option(metavar="NAME", help="auto, verifier, lexical, nli, llm, or a shared judge's URL."),
]
Store = Annotated[str | None, Option(metavar="PLACE", help="An SQLite file, a Redis URL, or :memory:")]
Policy = Annotated[str | None, Option(metavar="NAME", help="The policy to go by: default unless set.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")]
Model = Annotated[
    str | None,
    Option(metavar="NAME", envvar="DUBITO_MODEL", help="Needed if the upstream has several models."),
]
Grader = Annotated[
    str | None, Option(metavar="MODEL", help="Grade against gold with this model, or by: match.")
]
Witness = Annotated[
    list[str] | None,
    Option(
        metavar="MODEL",
        help="Another model to ask, or none. Repeatable. Default: the policy's, or the file's.",
    ),
]
Context = Annotated[bool, Option("--context", help="Check answers against their own messages.")]
Limit = Annotated[int | None, Option(metavar="N", min=1, help="Only the first N rows.")]
