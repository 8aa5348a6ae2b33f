"""vLLM, TGI and SGLang as their docs and source describe them, over a toy model with known logprobs."""

import math
import re

from aiohttp import web
from tests.support.upstream import Say, error

BOS = "<s>"
SIGNATURES = {
    "vllm": {"system_fingerprint": "vllm-0.32.0-806310e0"},
    "tgi": {"system_fingerprint": "3.3.7-native", "id": ""},
    "sglang": {"matched_stop": 2},
}
FRESH, REPEATED = -3.0, -0.5
"""The logprob of a word, by whether it came earlier in the prompt."""


def pieces_of(text):
    return re.findall(r"<\w+>|\s*\w+|\s*[^\w\s<]|\s+|<", text)


def scored(pieces):
    """Each piece with its logprob. The first has none."""
    words = [piece.strip().lower() for piece in pieces]
    logprobs = [REPEATED if word in words[:at] else FRESH for at, word in enumerate(words)]
    return list(zip(pieces, [None, *logprobs[1:]], strict=True))


def templated(messages):
    return BOS + "".join(f"<{message['role']}>{message['content']}" for message in messages)


def in_fragments(piece):
    """What Latin-1 lacks is split two bytes at a time, and spelled as SGLang spells such fragments."""
    if all(ord(character) < 256 for character in piece):
        return [piece]
    spelled = piece.encode().decode("latin-1")
    return [spelled[at : at + 2] for at in range(0, len(spelled), 2)]


class WhiteBox:
    """A hook for the scripted upstream. `verdicts` gives P(True) by a phrase in the question about it."""

    def __init__(self, upstream, server, has_flags=True):
        self.upstream, self.server, self.has_flags = upstream, server, has_flags
        self.verdicts = {"": 0.8}
        self._vocabulary = []
        upstream.hook = self

    @property
    def probes(self):
        return [seen for seen in self.upstream.seen if seen.headers.get("x-dubito-call") == "probe"]

    @property
    def forcings(self):
        fields = {"prompt_logprobs", "echo", "parameters"}
        return [seen for seen in self.probes if fields & seen.body.keys()]

    def __call__(self, seen):
        if seen.method != "POST":
            return None
        own = getattr(self, f"_{self.server}")(seen.request.path, seen.body)
        if isinstance(own, web.Response):
            return own
        if own is None and seen.body.get("stream"):
            return None
        return web.json_response(own or self._usual(seen) | SIGNATURES[self.server])

    def _usual(self, seen):
        if seen.headers.get("x-dubito-call") != "probe":
            return self.upstream.payload_for(seen)
        asked = seen.body["messages"][-1]["content"] if "messages" in seen.body else seen.body["prompt"]
        chance = next(chance for phrase, chance in self.verdicts.items() if phrase in asked)
        listed = chance if isinstance(chance, dict) else {"True": chance, "False": 1 - chance}
        top = [{"token": token, "logprob": math.log(p)} for token, p in listed.items()]
        reply = self.upstream.payload_for(seen, [Say(top[0]["token"])])
        reply["choices"][0]["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
        return reply

    def _vllm(self, path, body):
        if "prompt_logprobs" not in body:
            return None
        if "messages" in body and body.get("add_generation_prompt", True):
            return error(400, "Cannot set both `continue_final_message` and `add_generation_prompt` to True")
        pieces = pieces_of(templated(body["messages"]) if "messages" in body else BOS + body["prompt"])
        listed = [lp and {"7": {"logprob": lp, "rank": 1, "decoded_token": p}} for p, lp in scored(pieces)]
        if "messages" in body:
            return {"choices": [{}], "prompt_logprobs": listed if self.has_flags else None}
        return {"choices": [{"prompt_logprobs": listed}]}

    def _tgi(self, path, body):
        if path == "/chat_tokenize":
            text, last = templated(body["messages"]) + "<assistant>", body["messages"][-1]
            if last["role"] == "assistant":  # It looks for the turn's end after it has added the next header.
                text = text[: text.rfind(last["content"]) + len(last["content"])]
            return {"templated_text": text, "tokenize_response": self._tokens(pieces_of(text))}
        if path == "/tokenize":
            return self._tokens([BOS, *pieces_of(body["inputs"])])
        if path != "/generate":
            return None
        if body["parameters"]["max_new_tokens"] < 1:
            return web.json_response({"error": "`max_new_tokens`", "error_type": "validation"}, status=422)
        pieces = [BOS, *pieces_of(body["inputs"])]
        prefill = [{"id": self._id(p), "text": p, "logprob": lp} for p, lp in scored(pieces)]
        return {"generated_text": ".", "details": {"prefill": prefill if self.has_flags else []}}

    def _sglang(self, path, body):
        if path == "/v1/tokenize":
            tools = () if body.get("tool_choice") == "none" else body.get("tools", ())
            text = " ".join(tool["function"]["name"] for tool in tools) + templated(body["messages"])
            return {"tokens": [self._id(part) for piece in pieces_of(text) for part in in_fragments(piece)]}
        if body.get("return_hidden_states"):
            if not self.has_flags:
                return error(400, "The server is not configured to return the hidden states.")
            axis = self._id(body["messages"][-1]["content"]) % 4
            state = [float(axis == at) for at in range(4)] if body["max_tokens"] > 1 else []
            return {"choices": [{"hidden_states": state}]}
        if not body.get("echo"):
            return None
        prompt = body["prompt"]
        pieces = pieces_of(prompt) if isinstance(prompt, str) else [self._vocabulary[at] for at in prompt]
        tokens, logprobs = zip(*scored([*pieces, "."]), strict=True)
        return {"choices": [{"logprobs": {"tokens": tokens, "token_logprobs": logprobs}}]}

    def _tokens(self, pieces):
        return [{"id": self._id(piece), "text": piece, "start": 0, "stop": 0} for piece in pieces]

    def _id(self, piece):
        if piece not in self._vocabulary:
            self._vocabulary.append(piece)
        return self._vocabulary.index(piece)
