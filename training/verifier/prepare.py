"""Step 1: prune the base model's vocabulary, and copy its weights into the one-way network."""

import argparse
import json
from pathlib import Path

import torch
from tokenizers import Tokenizer
from training.verifier.network import HEAD, HEADS, REACH, Network
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BASE = "cross-encoder/nli-deberta-v3-xsmall"
VOCABULARY = 48_000


def pruned(tokenizer: Tokenizer) -> tuple[Tokenizer, list[int]]:
    """Keeps the likeliest pieces, and every letter and short piece, so that any word can still be spelled."""
    spec = json.loads(tokenizer.to_str())
    pieces = spec["model"]["vocab"]

    def rank(at: int) -> tuple[bool, float]:
        piece, log_probability = pieces[at]
        letters = piece.lstrip("▁")
        symbol = len(letters) == 1 and ord(letters) < 0x2800
        short = letters.isascii() and len(letters) <= (3 if letters.isdigit() else 2)
        unused = at > 3 and log_probability == 0  # Bytes and placeholders.
        return not (at <= 3 or symbol or short), float("inf") if unused else -log_probability

    kept = sorted(sorted(range(len(pieces)), key=rank)[:VOCABULARY])
    spec["model"]["vocab"] = [pieces[at] for at in kept]
    # A text that spells "[SEP]" must not become the separator.
    for at in range(4):
        spec["model"]["vocab"][at][0] = f" {pieces[at][0]}"
    spec.update(added_tokens=[], post_processor=None, truncation=None, padding=None)
    return Tokenizer.from_str(json.dumps(spec)), kept


@torch.no_grad()
def converted(kept: list[int]) -> Network:
    base = AutoModelForSequenceClassification.from_pretrained(BASE)
    encoder, embeddings = base.deberta.encoder, base.deberta.embeddings
    network = Network(len(kept))
    network.words.weight.copy_(embeddings.word_embeddings.weight[kept])
    positions = encoder.get_rel_embedding()
    positions = positions[len(positions) // 2 - REACH : len(positions) // 2 + REACH + 1]
    same = [(network.word_norm, embeddings.LayerNorm), (network.pool, base.pooler.dense)]
    for ours, theirs in zip(network.layers, encoder.layer, strict=True):
        attention = theirs.attention.self
        projections = (attention.query_proj, attention.key_proj, attention.value_proj)
        ours.attend.weight.copy_(torch.cat([projection.weight for projection in projections]))
        ours.attend.bias.copy_(torch.cat([projection.bias for projection in projections]))
        ours.position_keys.copy_(attention.key_proj(positions).view(-1, HEADS, HEAD).transpose(0, 1))
        ours.position_queries.copy_(attention.query_proj(positions).view(-1, HEADS, HEAD).transpose(0, 1))
        same += [
            (ours.merge, theirs.attention.output.dense),
            (ours.first_norm, theirs.attention.output.LayerNorm),
            (ours.widen, theirs.intermediate.dense),
            (ours.narrow, theirs.output.dense),
            (ours.second_norm, theirs.output.LayerNorm),
        ]
    for module, source in same:
        module.load_state_dict(source.state_dict())
    order = [base.config.label2id[name] for name in ("entailment", "contradiction", "neutral")]
    network.classify.load_state_dict(
        {name: value[order] for name, value in base.classifier.state_dict().items()}
    )
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the folder to start a run in")
    run = parser.parse_args().run
    run.mkdir(parents=True)
    tokenizer, kept = pruned(AutoTokenizer.from_pretrained(BASE).backend_tokenizer)
    tokenizer.save(str(run / "tokenizer.json"), pretty=False)
    torch.save({"network": converted(kept).state_dict()}, run / "checkpoint.pt")


if __name__ == "__main__":
    main()
