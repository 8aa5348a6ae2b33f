"""The bytes behind each token. `decode` cannot give them: it turns half a character into U+FFFD."""

import re

from transformers import PreTrainedTokenizerBase

# Byte-level vocabularies spell printable bytes as themselves, and the others, in order, from U+0100 on.
_PRINTABLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_HIDDEN = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {chr(256 + i): byte for i, byte in enumerate(_HIDDEN)}

_FALLBACK_BYTE = re.compile(r"<0x([0-9A-F]{2})>")


class Vocabulary:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._names = {token: name for name, token in tokenizer.get_vocab().items()}
        self._added = tokenizer.added_tokens_decoder
        self._byte_level = tokenizer.convert_tokens_to_string(["a", "Ġ", "a"]) == "a a"

    def name(self, token: int) -> str:
        # A model's output layer is often padded beyond its vocabulary.
        return self._names.get(token, "")

    def data(self, token: int) -> bytes:
        name = self.name(token)
        if not self._byte_level and (fallback := _FALLBACK_BYTE.fullmatch(name)):
            return bytes.fromhex(fallback[1])
        if token in self._added and self._added[token].special:
            return b""
        if not self._byte_level:
            return name.replace("▁", " ").encode()
        if token in self._added or not all(letter in _BYTE_OF for letter in name):
            return name.encode()
        return bytes(_BYTE_OF[letter] for letter in name)
