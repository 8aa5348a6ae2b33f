"""Fit the weights that check a claim against a context, and write the newest scorer's `grounding.json`.

    python benchmarks/fit_grounding.py DATA_DIR [--judges verifier nli lexical]

No reported row and no left-out set is read. docs/internals/weights.md describes the method.
"""

import argparse
import asyncio
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np
from grounded import FAITHJUDGE, read_grounded
from recorded import VERIFIER_WEIGHTS, WEIGHTS, engine_with, write_weights

from dubito.calibration.fusion import Fusion, LogisticModel
from dubito.claims.fused import EARLINESS, FusedVerifier, is_settled, verification
from dubito.claims.reference import Reference
from dubito.claims.silence import need_of
from dubito.claims.triage import classified_sentences
from dubito.core.evidence import Claims, Context
from dubito.offline.learning import fit_logistic
from dubito.offline.metrics import auroc
from dubito.policy.options import Options
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy

OUTPUT = WEIGHTS / "grounding.json"
# The most rows of each set.
ENGLISH = {
    **dict.fromkeys(("ragtruth-qa", "ragtruth-summary", "ragtruth-data2txt"), 100),
    **dict(zip(FAITHJUDGE, (200, 120, 100), strict=True)),
    **dict.fromkeys(("financebench", "infotabs", "defacto", "summedits"), 120),
    "vitaminc": 300,
    **dict.fromkeys(("factcg", "quintd", "d2t-eval"), 60),
}
RULES = (
    *("words.disagreement", "words.absent", "words.scattered", "words.missing", "words.conflict"),
    *("figures.absent", "figures.conflict"),
)
OF_JUDGE = {
    "verifier": ("model.doubt", "model.denial"),
    "nli": ("judge.doubt", "judge.absent", "judge.denial"),
    "lexical": (),
}
PENALTY = 0.0003
ROUNDS = 4
FEWEST_CLAIMS = 20
EARLINESSES = {"verifier": (0.25, 0.5), "nli": (0.5,), "lexical": (0.5,)}
# The most right faithjudge answers that may be flagged.
# Rules that pick their own sentences would pass plain inventions at that rate.
FALSE_ALARMS = {"verifier": 0.15, "nli": 0.25, "lexical": 0.25}
# Answers about filings are mostly arithmetic, so a false alarm there counts this much.
FILINGS = 0.6
THRESHOLD = 0.5


@dataclass(frozen=True)
class Case:
    """An answer with the evidence on each of its claims."""

    row: object
    spans: tuple
    appraisals: list
    needs: list

    def weighed(self, names):
        """The signals of the claims that the weights decide, and that may be what is wrong with it."""
        spans = self.row.unsupported if self.row.is_wrong else None
        return [
            [1, *(signals[name] for name in names)]
            for span, one in zip(self.spans, self.appraisals, strict=True)
            if not is_settled(one.finding) and not one.is_excused
            if (signals := one.signals).keys() >= set(names)
            if not spans or any(part.start < span.end and span.start < part.end for part in spans)
        ]

    def score(self, models):
        found = (verification(self.row.answer.text, one, Fusion(1, models), "") for one in self.appraisals)
        counted = (
            v for v, need in zip(found, self.needs, strict=True) if need != "none" or v.support != "not_found"
        )
        return max((one.score or 0 for one in counted), default=0)


def fit_claims(sets, names):
    """Fit on single claims. Of a wrong answer with no labelled span, take the worst claim in each round.

    Every set counts the same, and so do its right and its wrong claims. No weight may be negative.
    """
    bags, labels, shares = [], [], []
    for cases, is_wrong in product(sets.values(), (True, False)):
        found = [
            np.array(bag)
            for case in cases
            if case.row.is_wrong == is_wrong and (claims := case.weighed(names))
            for bag in ([claims] if is_wrong and not case.row.unsupported else ([one] for one in claims))
        ]
        bags += found
        labels += [is_wrong] * len(found)
        shares += [1 / max(len(found), FEWEST_CLAIMS) / len(sets)] * len(found)
    bounds, penalties = [(None, None), *[(0, None)] * len(names)], [0, *[PENALTY] * len(names)]
    theta = np.ones(1 + len(names))
    for _ in range(ROUNDS):
        worst = np.array([bag[np.argmax(bag @ theta)] for bag in bags])
        theta = fit_logistic(worst, np.array(labels), penalties, row_weights=np.array(shares), bounds=bounds)
    bias, *weights = theta.round(3).tolist()
    return LogisticModel("claim", bias, dict(zip(names, weights, strict=True)))


def with_earliness(model, earliness):
    return msgspec.structs.replace(model, weights=model.weights | {EARLINESS: earliness})


def with_bar(model, sets, others, most):
    """Lower the bias as far as it takes for few enough right answers to be flagged."""
    right = [[case for case in sets[name] if not case.row.is_wrong] for name in FAITHJUDGE]
    filings = [case for case in sets["financebench"] if not case.row.is_wrong]
    low, high = model.bias - 4, model.bias
    while high - low > 1 / 32:
        models = (msgspec.structs.replace(model, bias=(middle := (low + high) / 2)), *others)
        rate = fmean(fmean(case.score(models) >= THRESHOLD for case in cases) for cases in right)
        on_filings = fmean(case.score(models) >= THRESHOLD for case in filings)
        low, high = (middle, high) if max(rate, on_filings * FILINGS) <= most else (low, middle)
    return msgspec.structs.replace(model, bias=round(low, 3))


def fit_english(sets, judge, others):
    """Fit the weights on claims, and then the bias and the weight of earliness on whole answers."""

    def merit(model):
        """On the average set: the AUROC, plus the share of wrong answers flagged, less that of right ones."""
        merits = []
        for cases in sets.values():
            scores = np.array([case.score((model, *others)) for case in cases])
            wrong, flags = np.array([case.row.is_wrong for case in cases]), scores >= THRESHOLD
            merits.append(auroc(scores, wrong) + flags[wrong].mean() - flags[~wrong].mean())
        return fmean(merits)

    model = fit_claims(sets, (*RULES, *OF_JUDGE[judge]))
    barred = (
        with_bar(with_earliness(model, e), sets, others, FALSE_ALARMS[judge]) for e in EARLINESSES[judge]
    )
    return max(barred, key=merit)


async def cases_of(engine, rows):
    plan = Planner(Policy(), 20, ()).plan(Options(profile="fast"))
    judges = engine.judges
    verifier = FusedVerifier(judges.reader, judges.model or judges.lexical, plan, engine.scorer.fusion)
    found = []
    for row in rows:
        passages = row.prompt.sources if row.context is True else row.context
        split = classified_sentences(row.prompt, row.answer, Context(passages))
        claims, reference = Claims(split.kind, split.spans), Reference(passages, row.prompt)
        appraisals = await verifier.appraise(text := row.answer.text, claims, reference)
        needs = [
            need_of(text, span.of(text), one.finding, reference, is_read=True)
            for span, one in zip(split.spans, appraisals, strict=True)
        ]
        found.append(Case(row, split.spans, appraisals, needs))
    return found


async def fitted(arguments):
    """Return each judge's model, best informed first. Those of judges that are not named stay as they are."""
    kept = msgspec.json.decode(OUTPUT.read_bytes(), type=Fusion).models
    models = dict(zip(("verifier", "nli", "foreign", "lexical"), kept, strict=False))
    for judge in sorted(arguments.judges):
        async with engine_with(judge, weights=arguments.weights) as engine:
            share = 3 if judge == "nli" else 1  # It is slow.
            sets = {
                name: await cases_of(engine, read_grounded(arguments.data_dir, name, False, limit // share))
                for name, limit in ENGLISH.items()
            }
            others = () if judge == "lexical" else (models["lexical"],)
            models[judge] = fit_english(sets, judge, others)
            if judge == "lexical":
                rows = [
                    r for r in read_grounded(arguments.data_dir, "memerag", False) if r.fields["task"] != "en"
                ]
                foreign = {"memerag": await cases_of(engine, rows)}
                earliness = models[judge].weights[EARLINESS]
                models["foreign"] = with_earliness(fit_claims(foreign, (*RULES, "words.foreign")), earliness)
    return tuple(models[name] for name in ("verifier", "nli", "foreign", "lexical"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--judges", nargs="+", choices=OF_JUDGE, default=OF_JUDGE)
    parser.add_argument("--weights", type=Path, default=VERIFIER_WEIGHTS, help="the verifier's folder")
    write_weights("grounding", asyncio.run(fitted(parser.parse_args())))
