"""`dubito calibrate` and `dubito feedback`. Imports are late, to keep numpy out of the proxy."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

from dubito.app.loading import config_file, load_settings
from dubito.app.settings import DEFAULT, Settings
from dubito.app.stores import stored_feedback
from dubito.app.wiring import Dubito
from dubito.calibration.fitted import encode
from dubito.cli import flags
from dubito.cli.common import command_settings, run
from dubito.cli.offline import ProxyResources, one_line_errors, print_lines
from dubito.core.errors import SetupError
from dubito.policy.options import Options
from dubito.scoring.scorers import SCORERS

if TYPE_CHECKING:
    from dubito.offline.calibrate.examples import FeedbackFilter, LabelledData


def _share(name: str, meaning: str) -> object:
    def check(value: float | None) -> float | None:
        if value is not None and not 0.001 <= value <= 0.999:
            raise SetupError(f"{name} must be a share from 0.001 to 0.999, such as 0.1 for 10%")
        return value

    return Option(name, metavar="SHARE", callback=check, help=meaning)


def calibrate(
    file: Annotated[
        Path | None,
        Argument(help="What dubito eval takes, or dubito feedback prints. Without it, the store's feedback."),
    ] = None,
    max_error: Annotated[
        float | None, _share("--max-error", "At most this share of the answers that pass is wrong.")
    ] = None,
    claim_error: Annotated[
        float | None,
        _share("--claim-error", "At most this share of answers has a false claim that is not flagged."),
    ] = None,
    coverage: Annotated[
        float | None, _share("--coverage", "A prediction set holds the truth for this share of requests.")
    ] = None,
    set_method: Annotated[
        str, Option(metavar="NAME", help="lac: smallest sets. aps: more adaptive.")
    ] = "lac",
    out: Annotated[Path, Option(metavar="FILE", help="Its page goes beside it.")] = Path("calibration.json"),
    profile: flags.Profile = None,
    samples: Annotated[int | None, Option(metavar="N", min=0, help="Exactly this many samples.")] = None,
    context: flags.Context = False,
    witness: flags.Witness = None,
    judge: flags.Judge = None,
    grader: flags.Grader = None,
    model: Annotated[
        str | None, Option(metavar="NAME", envvar="DUBITO_MODEL", help="The model, as requests name it.")
    ] = None,
    upstream: flags.Upstream = None,
    store: flags.Store = None,
    config: flags.Config = None,
    policy: flags.Policy = None,
) -> None:
    """Turn scores into probabilities, and find a threshold that is guaranteed to keep errors in bounds."""
    from dubito.offline.calibrate import examples, fitting, report
    from dubito.offline.calibrate.examples import FeedbackFilter, from_feedback
    from dubito.offline.journal import replace_file

    if not (max_error or claim_error or coverage):
        raise SetupError("Say what to guarantee: --max-error 0.1, --claim-error 0.1 or --coverage 0.9")
    if set_method.lower() not in ("lac", "aps"):
        raise SetupError("--set-method must be lac or aps")
    if witness and file is None:
        raise SetupError(
            "--witness needs a file. Feedback in the store has the witnesses that it was served with"
        )
    page_path = out.with_name(f"{out.stem}.html")
    if out.is_dir() or page_path == out or (file and file.resolve() in (out.resolve(), page_path.resolve())):
        raise SetupError(f"The calibration cannot be written to {out}. Give another --out, such as my.json")
    given = {"upstream": upstream, "profile": profile, "judge": judge, "store": store}
    asked = {"profile": profile, "samples": samples, "context": context or None}
    changes = {name: value for name, value in asked.items() if value is not None}
    # The policy may name the very file that is about to be written.
    settings = command_settings(given, config, policy, model, calibration=None, **changes)
    if (samples or 0) > settings.max_samples:
        raise SetupError(f"--samples is over max_samples ({settings.max_samples})")

    with one_line_errors(out):
        served = profile
        if config_file(config):
            served, policy = settings.policy.profile, policy or DEFAULT
        scorers = {n: each.rules for n, each in SCORERS.items() if settings.policy.scorer in (None, n)}
        wanted = FeedbackFilter(policy, model, served, judge, scorers)
        if file is None:
            source = from_feedback("the store", run(stored_feedback(load_settings(given, config))), wanted)
        else:
            source = _from_file(file, settings, wanted, grader, witness)
        parts = examples.split(source.examples)
        aims = fitting.WantedBounds(
            max_error, claim_error, coverage, "aps" if set_method.lower() == "aps" else "lac"
        )
        try:
            calibration = fitting.calibrate(parts, aims, source.at_any_temperature)
        except SetupError as error:
            raise SetupError(" ".join([f"{error}.", *source.notes]).rstrip(".")) from None
        found = report.held_out(calibration, parts.certifying) if max_error else None
        out.parent.mkdir(parents=True, exist_ok=True)
        replace_file(page_path, report.page(calibration, source, found, out.name).encode())
        replace_file(out, encode(calibration))
    named = source.policy or policy or DEFAULT
    saved = f"Saved {out} and {page_path}. To serve it, set policies.{named}.calibration"
    if calibration.method.profile != "balanced":
        saved += f", with profile: {calibration.method.profile}"
    if calibration.method.witnesses:
        saved += f", with witnesses: [{', '.join(calibration.method.witnesses)}]"
    print_lines(*report.lines(calibration, source, found), saved)


def _from_file(
    file: Path, settings: Settings, wanted: "FeedbackFilter", grader: str | None, named: list[str] | None
) -> "LabelledData":
    from dubito.offline.calibrate.examples import examples_in, from_feedback, read_export
    from dubito.offline.formats import read_text
    from dubito.offline.journal import locked_folder
    from dubito.offline.labelling import FileJob
    from dubito.offline.reader import read_records
    from dubito.offline.witnesses import chosen_witnesses

    if (exported := read_export(read_text(file), str(file))) is not None:
        return from_feedback(file.name, exported, wanted)
    records = read_records(file)
    settings = settings.for_one_command(witnesses=chosen_witnesses(named, settings.policy, records))
    plan = Dubito(settings).planner.plan(Options())
    if plan.profile == "off":
        raise SetupError("The profile off gives no score to calibrate. Choose another with --profile")
    # The folder of `dubito eval`, so that neither command asks again what the other has recorded.
    job = FileJob(file, Path(f"{file.stem}-eval"), [plan], wanted.model, grader)
    with locked_folder(job.folder):
        return run(examples_in(job, records, ProxyResources(settings)))


def feedback(store: flags.Store = None, config: flags.Config = None) -> None:
    """Print the labels in the store as JSONL, which dubito calibrate also reads."""
    for label in run(stored_feedback(load_settings({"store": store}, config))):
        sys.stdout.buffer.write(msgspec.json.encode(label) + b"\n")
