"""An upstream that costs next to nothing: its replies are written beforehand, as real servers shape them."""

import argparse
import asyncio
import functools
import itertools
import json
import random
import re

import httptools
import uvloop

HEAD = {"id": "chatcmpl-1", "created": 1, "model": "m"}
SENTENCES = (
    "The {0} Bridge was opened in {2} by the mayor of {1} , after a long dispute over its cost .",
    "It carries about {3} vehicles a day between {0} and the old harbour district of {1} .",
    "Its architect , Maria {0} , had studied in {1} and later designed {3} other public buildings .",
    "A storm damaged the eastern tower in {2} , and repairs near {1} took several years .",
    "Today the {1} council maintains the structure , which is popular with visitors from {0} .",
)


def answer_tokens(seed, count):
    """Sentences with names, years and numbers that differ from one seed to the next."""
    rng, words = random.Random(seed), []
    templates = itertools.cycle(SENTENCES)
    while len(words) < count:
        names = (
            "".join(rng.choice("bdklmnrstv") + rng.choice("aeiou") for _ in range(3)).title()
            for _ in range(2)
        )
        words += next(templates).format(*names, rng.randrange(1800, 2020), rng.randrange(2, 9000)).split()
    return [word if not n or word in ".," else f" {word}" for n, word in enumerate(words[:count])]


def entry(token, top, rng):
    logprob = -rng.expovariate(5)
    rivals = [(token, logprob)] + [(f" word{n}", logprob - 3 - n * rng.random()) for n in range(4)]
    listed = [{"token": text, "logprob": value, "bytes": list(text.encode())} for text, value in rivals]
    return {**listed[0], "top_logprobs": listed[:top]}


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


@functools.cache
def reply(seed, length, top, choices, stream):
    """The bytes up to the first token, and the rest. `top` is None for no logprobs."""
    rng = random.Random(seed)

    def logprobs(tokens):
        return None if top is None else {"content": [entry(token, top, rng) for token in tokens]}

    def choice(index, tokens, key, finish_reason):
        message = {"role": "assistant", "content": "".join(tokens)} if tokens else {}
        return {"index": index, key: message, "logprobs": logprobs(tokens), "finish_reason": finish_reason}

    if not stream:
        made = [choice(n, answer_tokens(seed + n, length), "message", "stop") for n in range(choices)]
        usage = {"prompt_tokens": 20, "completion_tokens": length, "total_tokens": 20 + length}
        body = compact({**HEAD, "object": "chat.completion", "choices": made, "usage": usage})
        return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(
            body
        ) + body, b""
    deltas = [
        *(choice(0, [token], "delta", None) for token in answer_tokens(seed, length)),
        choice(0, [], "delta", "stop"),
    ]
    payloads = [compact({**HEAD, "object": "chat.completion.chunk", "choices": [delta]}) for delta in deltas]
    first, *rest = (b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data) for data in [*payloads, b"[DONE]"])
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    return head + first, b"".join(rest) + b"0\r\n\r\n"


class Upstream(asyncio.Protocol):
    def __init__(self, options, turns):
        self.options, self.turns, self.body = options, turns, b""
        self.parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, part):
        self.body += part

    def trickle(self, data):
        """Send the start of a stream, and then its first token again every 10 ms."""
        if not self.transport.is_closing():
            self.transport.write(data)
            asyncio.get_running_loop().call_later(0.01, self.trickle, data.rpartition(b"\r\n\r\n")[2])

    def on_message_complete(self):
        data, self.body = self.body, b""
        if not data:
            self.transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
            return
        if b"Never stop" in data[:200]:
            self.trickle(reply(0, 1, None, 1, True)[0])
            return
        body, loop = json.loads(data), asyncio.get_running_loop()
        top = body.get("top_logprobs", 0) if body.get("logprobs") else None
        # A question such as "Write 10000 tokens" sets the length.
        length = int(asked[1]) if (asked := re.search(rb"Write (\d+) tokens", data)) else 100
        first, rest = reply(next(self.turns), length, top, body.get("n", 1), bool(body.get("stream")))
        if self.options.delay:
            loop.call_later(self.options.delay, self.transport.write, first + rest)
            return
        self.transport.write(first)
        if rest:  # A model takes longer than this over its second token.
            loop.call_later(0.005, self.transport.write, rest)


async def serve(options):
    turns = itertools.cycle(range(options.answers))
    server = await asyncio.get_running_loop().create_server(
        lambda: Upstream(options, turns), "127.0.0.1", options.port
    )
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--delay", type=float, default=0, help="seconds that each call takes")
    parser.add_argument("--answers", type=int, default=200, help="how many different answers it gives")
    uvloop.run(serve(parser.parse_args()))
