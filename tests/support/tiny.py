"""Tiny random chat models, whose tokens are bytes."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from dubito.workers.embedded.model import LoadedModel

LETTERS = sorted(pre_tokenizers.ByteLevel.alphabet())
SIZES = {"vocab_size": 257, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2, "eos_token_id": 256}
TEMPLATE = "{% for message in messages %}>{{ message.content }}{% endfor %}"


def byte_tokenizer(**options):
    backend = Tokenizer(models.BPE({letter: token for token, letter in enumerate(LETTERS)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", **options)


def tiny_model(config=None, seed=0):
    torch.manual_seed(seed)
    network = transformers.AutoModelForCausalLM.from_config(config or transformers.LlamaConfig(**SIZES))
    return LoadedModel(network.eval(), byte_tokenizer(chat_template=TEMPLATE))


def saved(model, folder):
    model.network.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return folder
