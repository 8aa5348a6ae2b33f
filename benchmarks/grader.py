"""How often the normalised match of `dubito eval` agrees with people.

    python benchmarks/grader.py DATA_DIR

DATA_DIR/questions/graded-answers.json holds TriviaQA questions with five systems' answers, judged by the
annotators of QA-Eval (Wang et al., github.com/wangcunxiang/QA-Eval).
"""

import argparse
import json
from pathlib import Path

from sklearn.metrics import cohen_kappa_score, confusion_matrix

from dubito.offline.records import matches

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")


def verdicts(questions: list[dict], system: str) -> list[tuple[bool, bool]]:
    """The people's and the match's, for the questions that people found proper and judged."""
    return [
        (row[f"judge_{system}"], matches(row[f"answer_{system}"], row["golden_answer"].split("/")))
        for row in questions
        if not row["improper"] and isinstance(row[f"judge_{system}"], bool)
    ]


def table_row(name: str, pairs: list[tuple[bool, bool]]) -> str:
    people, match = zip(*pairs, strict=True)
    (both_wrong, too_kind), (too_harsh, both_right) = confusion_matrix(people, match)
    return (
        f"| {name} | {len(pairs):,} | {(both_wrong + both_right) / len(pairs):.1%} "
        f"| {cohen_kappa_score(people, match):.2f} | {too_harsh / (too_harsh + both_right):.1%} "
        f"| {too_kind / (too_kind + both_wrong):.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    questions = json.loads((parser.parse_args().data / "questions" / "graded-answers.json").read_bytes())
    by_system = {system: verdicts(questions, system) for system in SYSTEMS}
    print("| System | Answers | Agreement | Cohen's kappa | Right, graded wrong | Wrong, graded right |")
    print("|---|---|---|---|---|---|")
    together = [pair for pairs in by_system.values() for pair in pairs]
    for name, pairs in {**by_system, "all": together}.items():
        print(table_row(name, pairs))


if __name__ == "__main__":
    main()
