from random import Random

from training.verifier import records, scenarios
from training.verifier.corruptions import corrupted
from training.verifier.example import Label, Labelled
from training.verifier.scenarios import Line, Scenario, drawn

from dubito.workers.verifier.encoding import ClaimText


def test_one_wording_is_right_or_wrong_by_its_context():
    scenario = Scenario("", [Line("The door is <a:open|shut>.", False, ["It is <a:open|shut>."])])
    seen = set()
    for seed in range(60):
        example = drawn(scenario, Random(seed))
        [claim] = example.claims
        agrees = claim.claim.text[-5:] == example.passages[0][-5:]
        assert claim.label is (Label.SUPPORTED if agrees else Label.CONTRADICTED)
        assert [span.of(claim.claim.text) for span in claim.spans] == (
            [] if agrees else [claim.claim.text[6:-1]]
        )
        seen.add((claim.claim.text, agrees))
    assert len(seen) == 4


def test_every_authored_example_is_filled_in():
    for source in (scenarios.source(), scenarios.source("validation"), records.nth):
        for n in range(200):
            example = source(n, Random(n))
            text = "".join([*example.passages, *(claim.claim.text for claim in example.claims)])
            assert not set(text) & set("<>\0")


def test_a_corruption_takes_another_subjects_number_and_marks_it():
    context = "Small boxes hold 12 eggs. Big boxes hold 30 eggs."
    wrong = corrupted(Labelled(ClaimText("Small boxes hold 12 eggs."), Label.SUPPORTED), [context], Random(0))
    assert (wrong.claim.text, wrong.label) == ("Small boxes hold 30 eggs.", Label.CONTRADICTED)
    assert wrong.spans[0].of(wrong.claim.text) == "30"
