"""The recipe's network, with random weights, exported and run as the shipped one is."""

import pytest

from dubito.workers.verifier.encoding import ClaimText, ContextIndex
from dubito.workers.verifier.model import VerifierModel

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")

PASSAGES = ["Monthly plans are final.", '{"status": "failed", "days": 30}']
CLAIMS = [ClaimText("It failed."), ClaimText("Monthly plans last 30 days.", "It failed. "), ClaimText("No")]


@pytest.fixture(scope="module")
def network(tokenizer):
    from training.verifier.network import Network

    torch.manual_seed(0)
    network = Network(tokenizer.get_vocab_size())
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            if name.endswith(("position_keys", "position_queries", "doubt.weight")):
                tensor.normal_(std=0.3)
        network.marks.weight[1:].normal_()
    return network


@pytest.fixture(scope="module")
def verifier(network, tokenizer, tmp_path_factory):
    from training.verifier.export import export

    folder = tmp_path_factory.mktemp("verifier")
    export(network, folder / "model.onnx")
    tokenizer.save(str(folder / "tokenizer.json"))
    return VerifierModel(folder)


def test_the_export_says_what_the_network_says_of_a_training_batch(verifier, network):
    from training.verifier.batches import logits

    context = ContextIndex(PASSAGES, verifier.tokenizer)
    encoded = [context.encode("Did it work?", claim) for claim in CLAIMS]
    expected = logits(network, [claim.parts[0] for claim in encoded])[0].softmax(1).tolist()
    for verdict, chances in zip(verifier.run(encoded), expected, strict=True):
        assert [verdict.supported, verdict.contradicted, verdict.not_found] == pytest.approx(
            chances, abs=0.005
        )


def test_a_verdict_does_not_depend_on_other_claims(verifier):
    together = verifier.verify("Did it work?", PASSAGES, CLAIMS)
    verifier.verify("", ["Something else entirely."], CLAIMS)
    assert [verifier.verify("Did it work?", PASSAGES, [claim])[0] for claim in CLAIMS] == together
    assert len({verdict.supported for verdict in together}) == len(CLAIMS)


@pytest.mark.parametrize(("passages", "text"), [([], "It failed."), ([" "], "It failed."), (PASSAGES, "")])
def test_an_empty_context_or_claim_still_gets_a_verdict(verifier, passages, text):
    [verdict] = verifier.verify("", passages, [ClaimText(text)])
    assert verdict.supported + verdict.contradicted + verdict.not_found == pytest.approx(1)
    assert verdict.quote is None
