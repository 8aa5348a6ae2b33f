"""Seeded replies in the many shapes that servers give them, each with a price planted in one place."""

import itertools
import json
from dataclasses import dataclass

from tests.support.upstream import DONE, USAGE, chunk

CONTEXT = "The Hotel Lindqvist opened in 1923. It has 64 rooms. A night costs $140."
TRUE, FALSE = 140, 987
OPENED = "It opened in 1923. "
FALSY = {
    "refusal": [None, False, "", {}, []],
    "tool_calls": [None, False, {}, [], ""],
    "function_call": [None, {}, False],
    "audio": [None, {}],
    "reasoning_content": [None, "", "Let me look."],
    "annotations": [[], None],
    "provider_specific_fields": [{"refusal": None}, {"region": "North Europe 2"}],
}


def sentence(price):
    return f"A night costs ${price}."


def arguments(price):
    return json.dumps({"price": price})


@dataclass
class Twice:
    """A member that its object has two times."""

    first: object
    second: object


def dumps(value):
    if isinstance(value, list):
        return f"[{','.join(map(dumps, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value)
    pairs = (
        (k, one) for k, v in value.items() for one in (vars(v).values() if isinstance(v, Twice) else [v])
    )
    return "{" + ",".join(f'"{name}":{dumps(member)}' for name, member in pairs) + "}"


def cut(rng, whole, most=4):
    places = sorted(rng.sample(range(1, len(whole)), rng.randint(1, most)))
    return [whole[start:end] for start, end in itertools.pairwise([0, *places, len(whole)])]


def either_way(rng, *things):
    return rng.sample(things, len(things))


def with_falsy(rng, message):
    return {name: rng.choice(FALSY[name]) for name in rng.sample(list(FALSY), 2)} | message


def call(given, name="book", **more):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": given}, **more}


def messages(rng, price):
    said, true, given = sentence(price), sentence(TRUE), arguments(price)
    kind = rng.choice(["text", "output_text", "markdown"])
    return [
        {"content": OPENED + said},
        {"content": [{"type": kind, "text": piece} for piece in cut(rng, said)]},
        {"content": [{"type": "thinking", "thinking": "Let me look."}, *cut(rng, said)]},
        {"content": {"type": kind, "text": said}},
        {"content": Twice(*either_way(rng, said, true))},
        {"content": rng.choice([None, true]), "refusal": f"I can't help. {said}"},
        {"content": [{"type": "refusal", "refusal": said}]},
        {"content": rng.choice([None, true]), "audio": {"data": "UklGRg==", "transcript": said}},
        {"content": None, "tool_calls": [call(rng.choice([given, {"price": price}]))]},
        {"tool_calls": call(given)},
        {"tool_calls": [{"type": "custom", "custom": {"name": "book", "input": given}}]},
        {"tool_calls": [{"type": "remote", "remote": {"name": "book", "arguments": given}}]},
        {"tool_calls": [{"name": "book", "arguments": given}]},
        {"tool_calls": [call(arguments(TRUE), "quote")], "function_call": call(given)["function"]},
        {"content": said, "tool_calls": [call(arguments(TRUE))]},
    ]


def chat(rng, price):
    def choice(message, index=0):
        return {"index": index, "message": with_falsy(rng, message), "finish_reason": "stop"}

    true, said = {"content": sentence(TRUE)}, {"content": sentence(price)}
    shapes = [[choice(message)] for message in messages(rng, price)]
    shapes += [
        either_way(rng, choice(true), choice(said, rng.choice([0, None, "1"]))),
        [choice(true) | {"text": sentence(price)}],
        [choice(said) | {"delta": rng.choice([{}, true])}],
        [None, choice(said)],
        choice(said),
        Twice(*either_way(rng, [choice(said)], [choice(true)])),
    ]
    return [
        {"id": "c", "choices": choices, "usage": USAGE, "x_vendor": {"queue": "3 ms"}} for choices in shapes
    ]


def completions(rng, price):
    said, true = {"index": 0, "text": OPENED + sentence(price)}, {"text": sentence(TRUE)}
    shapes = [
        [said],
        either_way(rng, said, true),
        [{"text": cut(rng, sentence(price))}],
        [{"text": Twice(*either_way(rng, said["text"], true["text"]))}],
        [said | {"message": {"content": true["text"]}}],
        [said["text"]],
    ]
    return [{"id": "c", "choices": choices, "error": rng.choice([None, {}])} for choices in shapes]


def _choice_streams(rng, price, piece):
    said, true = OPENED + sentence(price), OPENED + sentence(TRUE)
    pieces, finish = [piece(text) for text in cut(rng, said)], piece("", "stop")
    return [
        [*pieces, finish, DONE],
        [*pieces, finish],
        [*pieces, {"choices": [], "usage": USAGE}, DONE],
        [piece(OPENED), finish, piece(sentence(price)), DONE],
        [piece(OPENED), finish, DONE, piece(sentence(price))],
        [piece(sentence(price)[:-1]), DONE, piece(f". {OPENED}")],
        [piece(OPENED, "stop"), piece(sentence(price), "stop"), DONE],
        [*(piece(text, index=None) for text in cut(rng, said)), finish, DONE],
        [piece(OPENED), piece(sentence(price), index=1), finish, DONE],
        [piece(Twice(*either_way(rng, said, true))), finish, DONE],
        [{"choices": [piece(f"{text} ")["choices"][0] for text in either_way(rng, said, true)]}, DONE],
        [piece(true), f"{dumps(piece(said))}\n\n".encode(), finish, DONE],
    ]


def completions_stream(rng, price):
    def piece(text, finish_reason=None, index=0):
        return {"id": "c", "choices": [{"index": index, "text": text, "finish_reason": finish_reason}]}

    return _choice_streams(rng, price, piece)


def chat_stream(rng, price):
    def piece(text, finish_reason=None, index=0):
        return chunk(with_falsy(rng, {"content": text}), finish_reason, index)

    said, given, end = sentence(price), arguments(price), rng.choice([[chunk({}, "stop"), DONE], [DONE]])
    index = rng.choice([{"index": 0}, {}])
    calls = [call("", **index), *({**index, "function": {"arguments": p}} for p in cut(rng, given))]
    whole = either_way(rng, call(given, **index), call(arguments(TRUE), "quote", id="c2", **index))
    deltas = [
        *([message] for message in rng.sample(messages(rng, price), 4)),
        [{"tool_calls": [one]} for one in calls],
        [{"tool_calls": [one]} for one in whole],
        [
            {"function_call": {"name": "book"}},
            *({"function_call": {"arguments": p}} for p in cut(rng, given)),
        ],
        [*({"audio": {"transcript": p}} for p in cut(rng, said)), {"audio": {"expires_at": 1}}],
        [{"refusal": p} for p in cut(rng, said)],
    ]
    streamed, repeated = either_way(rng, said, sentence(TRUE))
    so_far = zip(pieces := cut(rng, said), itertools.accumulate(pieces), strict=True)
    return [
        *_choice_streams(rng, price, piece),
        *([*(chunk(with_falsy(rng, delta)) for delta in shape), *end] for shape in deltas),
        [piece(streamed), {"choices": [{"delta": {}, "message": {"content": repeated}}]}, *end],
        [*({"choices": [{"delta": {"content": p}, "message": {"content": s}}]} for p, s in so_far), *end],
    ]


def part(text):
    return {"type": "output_text", "text": text, "annotations": []}


def message(*parts, **more):
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": list(parts), **more}


def function_call(given):
    return {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "book", "arguments": given}


def response(output, **more):
    return {"id": "resp_1", "object": "response", "status": "completed", "output": output, **more}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def responses(rng, price):
    said, true = message(part(OPENED + sentence(price))), message(part(sentence(TRUE)))
    aside = rng.choice(
        [
            {"type": "reasoning", "summary": [], "content": None},
            {"type": "web_search_call", "action": {"query": "hotel prices in 2031"}},
            message(part("I will check 3 guides."), phase="commentary"),
        ]
    )
    outputs = [
        [said],
        [message(*map(part, cut(rng, sentence(price))), phase="final_answer")],
        [message() | {"content": sentence(price)}],
        [message({"type": "text", "text": sentence(price)})],
        [message({"type": "refusal", "refusal": sentence(price)})],
        [message({"type": "output_audio", "transcript": sentence(price)})],
        [message(part(Twice(*either_way(rng, sentence(price), sentence(TRUE)))))],
        [{"content": said["content"]}],
        [function_call(rng.choice([arguments(price), {"price": price}]))],
        [{"type": "custom_tool_call", "name": "book", "input": arguments(price)}],
        [{"type": "booking_call", "name": "book", "price": price}],
    ]
    return [
        *(response(either_way(rng, aside, *output)) for output in outputs),
        response([said], status=rng.choice(["incomplete", "in_progress", "failed", "cancelled", None])),
        response(rng.choice([[], [true]]), output_text=sentence(price)),
        response(said),
    ]


def _told_several_times(rng, price, is_call, planted):
    """One item, with `price` in the `planted` event. The others have the true price, or are left out."""
    say = arguments if is_call else lambda figure: OPENED + sentence(figure)
    item = function_call if is_call else lambda text: message(part(text))
    family, name = ("function_call_arguments", "arguments") if is_call else ("output_text", "text")
    place = rng.choice([{"output_index": 0, "content_index": 0}, {"item_id": "it_1"}, {}])
    ending = rng.choice(["completed", "incomplete", "done"])
    tellings = {
        "created": lambda text: [event("in_progress", response=response([item(text)], status="in_progress"))],
        "added": lambda text: [event("output_item.added", item=item(text), **place)],
        "deltas": lambda text: [event(f"{family}.delta", delta=piece, **place) for piece in cut(rng, text)],
        "done": lambda text: [event(f"{family}.done", **{name: text}, **place)],
        "part": lambda text: [] if is_call else [event("content_part.done", part=part(text), **place)],
        "item": lambda text: [event("output_item.done", item=item(text), **place)],
        "final": lambda text: [event(ending, response=response([item(text)]))],
    }
    told = {kind: tell(say(TRUE)) for kind, tell in tellings.items() if rng.random() < 0.6}
    told["added"] = tellings["added"]("")
    told[planted] = tellings[planted](say(price))
    told.setdefault("final", [event(ending, response=response(rng.choice([[], None])))])
    order = [kind for kind in tellings if kind in told]
    if rng.random() < 0.4:
        rng.shuffle(order)
    return [one for kind in order for one in told[kind]]


def responses_stream(rng, price):
    kinds = ("created", "added", "deltas", "done", "item", "final")
    shapes = [_told_several_times(rng, price, is_call, kind) for is_call in (False, True) for kind in kinds]
    opened, end = message(part(OPENED)), event("completed", response=response([]))
    priced = message(part(sentence(price)))
    omitted = rng.choice([priced, function_call(arguments(price))])
    return [
        *shapes,
        _told_several_times(rng, price, False, "part"),
        [
            *(event("output_item.done", output_index=n, item=one) for n, one in enumerate([opened, omitted])),
            event("completed", response=response([opened])),
        ],
        [event("completed", response=response([one])) for one in either_way(rng, opened, priced)],
        [*(event("refusal.delta", delta=piece) for piece in cut(rng, sentence(price))), end],
        [*(event("audio.transcript.delta", delta=piece) for piece in cut(rng, sentence(price))), end],
    ]


def unknown_chat(rng, price):
    said = sentence(price)
    shapes = [
        {"message": {"content": [{"type": "card", "body": {"line": said}}]}},
        {
            "message": {
                "content": [{"type": "text", "text": OPENED}, {"type": "text", "text": {"value": said}}]
            }
        },
        {"message": {"content": None, "answer": said}},
        {"message": {"content": OPENED, "tool_calls": [said]}},
        {"output": said},
    ]
    return [{"choices": [shape], "usage": rng.choice([None, USAGE])} for shape in shapes]


def unknown_chat_stream(rng, price):
    return [
        [*(chunk({"answer": piece}) for piece in cut(rng, sentence(price))), chunk({}, "stop"), DONE],
        [chunk({"content": OPENED}), chunk({"content": [{"type": "card", "body": sentence(price)}]}), DONE],
    ]


def unknown_responses(rng, price):
    odd = {"type": "card", "body": sentence(price)}
    return [response(either_way(rng, message(part(OPENED)), one)) for one in (odd, message(odd))]


def unknown_responses_stream(rng, price):
    said, end = sentence(price), event("completed", response=response([message(part(OPENED))]))
    return [
        [*(event("card.delta", delta=piece) for piece in cut(rng, said)), end],
        [event("card.shown", body=said), end],
        [chunk({"content": said}), end],
    ]


def as_bytes(rng, reply):
    """A body, or a stream with keep-alives and metadata between its events, in any of SSE's spellings."""
    if not isinstance(reply, list):
        return dumps(reply).encode()
    noise = [b": ping\n\n", b"data: ping\n\n", b"data:\n\n", b'data: {"type":"keepalive"}\n\n']
    noise += [b'data: {"choices":[],"prompt_filter_results":[{"hate":{"severity":"safe"}}]}\n\n']
    data = b""
    for one in reply:
        data += rng.choice(noise) if rng.random() < 0.2 else b""
        if not isinstance(one, bytes):
            payload = dumps(one).replace("{", rng.choice(["{", "{", "{\ndata: "]), 1)
            one = (
                rng.choice(["data: ", "data:", "id: 1\ndata: ", "event: e\ndata: "]) + payload + "\n\n"
            ).encode()
        data += one
    return data.replace(b"\n", rng.choice([b"\n", b"\n", b"\r\n"]))
