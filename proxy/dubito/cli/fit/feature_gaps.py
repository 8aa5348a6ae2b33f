"""`dubito fit feature-gaps`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dubito.app.wiring import Dubito
from dubito.calibration.file import encode
from dubito.cli.common import ConfigFlag, ModelFlag, UpstreamFlag, command_settings, run
from dubito.cli.offline import Parts, failing_plainly, one_line
from dubito.core.errors import SetupError
from dubito.policy.options import Options
from dubito.policy.policy import FILES


def feature_gaps(
    file: Annotated[Path, Argument(help="Questions with context and gold answers, or labelled answers.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("feature-gaps.json"),
    grader: Annotated[
        str | None, Option(metavar="MODEL", help="Grade against gold with this model, or by: match.")
    ] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the first N rows.")] = None,
    upstream: UpstreamFlag = None,
    model: ModelFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Find the directions in a model's hidden states that show a wrong answer over a context.

    The upstream is an embedded model, or a server with `weights`. Name the file in a policy's feature_gaps.
    """
    from dubito.offline.evaluation.journal import sole_use_of
    from dubito.offline.evaluation.pipeline import Job
    from dubito.offline.fit.feature_gaps.pipeline import fit_feature_gaps
    from dubito.offline.reading.records import read_records
    from dubito.offline.report.saving import replace_file

    unfitted = dict.fromkeys(FILES)  # They may not exist yet.
    settings = command_settings({"upstream": upstream}, config, None, model, **unfitted)
    folder = out.parent / f"{file.stem}-eval"
    with failing_plainly(out):
        records = read_records(file, limit)
        if out.is_dir() or out.resolve() == file.resolve():
            raise SetupError(f"{out} is a folder or the input. Give another --out")
        with sole_use_of(folder):
            job = Job(file, folder, [Dubito(settings).planner.plan(Options(profile="fast"))], model, grader)
            fit = run(fit_feature_gaps(job, records, Parts(settings)))
        replace_file(out, encode(fit.fitted))
    print("\n".join(map(one_line, (*fit.lines, f"Saved {out}"))))
