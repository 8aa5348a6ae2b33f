import string

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers


@pytest.fixture(scope="session")
def tokenizer():
    """Spells every word, with the shipped tokenizer's kind of model and its four special tokens."""
    pieces = [" [PAD]", " [CLS]", " [SEP]", " [UNK]", "▁", *string.printable.strip()]
    spelling = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    spelling.pre_tokenizer = pre_tokenizers.Metaspace()
    return spelling
