import pytest
import torch
from transformers import AutoTokenizer, DebertaV2Config, DebertaV2ForSequenceClassification

from dubito.core.errors import SetupError
from dubito.core.judging import Pair
from dubito.judge.nli import DEFAULT_MODEL
from dubito.workers.nli import engine as nli_engine
from dubito.workers.nli.model import MAX_TOKENS, QUESTION_TOKENS, NliModel, batches, label_positions

PAIRS = [
    Pair("Who wrote Hamlet?", "Shakespeare", "William Shakespeare"),
    Pair("Who wrote Hamlet?", "Marlowe", "Shakespeare"),
    Pair("", "She moved to Vienna in 1902, where she taught music.", "She was a teacher."),
    Pair("", "She moved to Vienna in 1902, where she taught music.", "She had two brothers."),
    Pair("", "", "Nothing."),
]


@pytest.fixture(scope="module")
def model():
    return NliModel(DEFAULT_MODEL)


@pytest.fixture(scope="module")
def tokenizer(model):
    return AutoTokenizer.from_pretrained(DEFAULT_MODEL, local_files_only=True)


def tiny_deberta(**settings):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "pooler_hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    v3 = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["c2p", "p2c"]}
    rest = {"num_hidden_layers": 2, "position_buckets": 16, "initializer_range": 0.3}
    return DebertaV2ForSequenceClassification(DebertaV2Config(**shape | v3 | rest | settings)).eval()


def random_batch(*lengths):
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    return {"input_ids": torch.randint(1, 1000, mask.shape) * mask, "attention_mask": mask}


def shares(relations):
    return [share for each in relations for share in (each.entailment, each.contradiction)]


def test_the_chosen_engine_agrees_with_transformers(model):
    assert model.engine != "transformers" or torch.accelerator.is_available()
    expected = NliModel(DEFAULT_MODEL, "transformers").judge(PAIRS)
    assert shares(model.judge(PAIRS)) == pytest.approx(shares(expected), abs=0.05)


def test_a_pair_is_judged_alike_alone_and_in_a_batch(model):
    alone = [model.judge([pair])[0] for pair in PAIRS]
    assert shares(model.judge(PAIRS)) == pytest.approx(shares(alone), abs=0.03)


@pytest.mark.parametrize("lengths", [(1,), (5, 2, 9), (3, MAX_TOKENS, 200)])
@torch.inference_mode()
def test_the_float32_engine_gives_the_logits_of_transformers(lengths):
    network = tiny_deberta()
    batch = random_batch(*lengths)
    logits = nli_engine.ENGINES["float32"](network, MAX_TOKENS)(**batch)
    torch.testing.assert_close(logits, network(**batch).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "broken",
    [lambda *_: torch.ops.onednn.removed_operator, lambda *_: lambda **_: torch.full((1, 2), torch.nan)],
)
def test_an_engine_that_fails_or_disagrees_is_passed_over(monkeypatch, broken):
    monkeypatch.setitem(nli_engine.ENGINES, "int8", broken)
    assert nli_engine.fastest_engine(tiny_deberta(), MAX_TOKENS, random_batch(6))[0] == "float32"


def test_other_architectures_run_through_transformers():
    network = tiny_deberta(share_att_key=False)
    assert nli_engine.fastest_engine(network, MAX_TOKENS, random_batch(6))[0] == "transformers"


@pytest.mark.parametrize(("question", "sides"), [("Who?", ("Who? Ada", "Who? Bo")), ("", ("Ada", "Bo"))])
def test_the_question_precedes_both_texts(model, tokenizer, question, sides):
    assert model.encode(Pair(question, "Ada", "Bo"))["input_ids"] == tokenizer(*sides)["input_ids"]


@pytest.mark.parametrize("words", [1, 230])
def test_a_long_question_keeps_its_end_and_gives_way_to_the_texts(model, tokenizer, words):
    pair = Pair("First " + "then " * 900 + "who won?", "red " * words + "Ada", "blue " * words + "Bo")
    tokens = model.encode(pair)["input_ids"]
    text = tokenizer.decode(tokens)
    assert f"who won? {pair.premise}" in text
    assert f"who won? {pair.hypothesis}" in text
    assert "First" not in text
    assert len(tokens) <= min(MAX_TOKENS, 2 * (QUESTION_TOKENS + words) + 5)


def test_a_huge_premise_is_cut_and_leaves_room_for_the_hypothesis(model, tokenizer):
    tokens = model.encode(Pair("Who?", "word " * 100_000, "Ada won."))["input_ids"]
    assert len(tokens) == MAX_TOKENS
    assert "Ada won." in tokenizer.decode(tokens)


@pytest.mark.parametrize(
    ("labels", "positions"),
    [
        (["contradiction", "entailment", "neutral"], (1, 0)),
        (["ENTAILMENT", "NEUTRAL", "CONTRADICTION"], (0, 2)),
        (["not_entailment", "entailment"], (1, None)),
    ],
)
def test_label_order_is_read_from_the_config(labels, positions):
    assert label_positions(dict(enumerate(labels))) == positions


def test_a_model_without_an_entailment_label_is_refused():
    with pytest.raises(SetupError, match="its labels are NEGATIVE, POSITIVE"):
        label_positions({0: "NEGATIVE", 1: "POSITIVE"})


def test_a_two_class_model_loads_quietly_from_a_folder_and_never_contradicts(tokenizer, tmp_path, capfd):
    tiny_deberta(id2label={0: "not_entailment", 1: "entailment"}).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    capfd.readouterr()
    (relation,) = NliModel(str(tmp_path), "float32").judge(PAIRS[:1])
    assert 0 < relation.entailment < 1
    assert relation.contradiction == 0
    assert capfd.readouterr() == ("", "")


def test_a_folder_without_a_model_is_a_setup_error(tmp_path):
    with pytest.raises(SetupError, match="could not be loaded"):
        NliModel(str(tmp_path))


def test_batches_group_similar_lengths_and_stay_near_a_step():
    assert list(batches([400, 20, 22, 410, 21], step_tokens=512)) == [[1, 4, 2], [0, 3]]
    assert max(map(len, batches([100] * 100, step_tokens=512))) == 11
