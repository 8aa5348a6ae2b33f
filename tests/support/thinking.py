"""A model that thinks before it answers, and keeps to its length cap, as hooks for the scripted upstream."""

from aiohttp import web
from tests.support.proxy import until
from tests.support.upstream import Say, stream_of

FORMS = ("details", "total", "unshown", "tags", "closing tag")
"""Where a reply shows the thinking: in its usage's details, total or count alone, or in its text."""


class Thinker:
    """It thinks for `tokens`. With `is_slow`, the answer comes only after the first samples have."""

    def __init__(self, upstream, form, tokens=3500, is_slow=False):
        self.upstream, self.form, self.tokens, self.is_slow = upstream, form, tokens, is_slow
        self.billed = 0
        self.cut_calls = 0
        self._has_answered = False
        upstream.hook = self

    async def __call__(self, seen):
        body = seen.body
        if self.is_slow and not seen.is_sample:
            await until(lambda: self.cut_calls or self.billed)
        elif not self.is_slow and seen.is_sample:
            await until(lambda: self._has_answered)
        cap = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
        count, is_cut = body.get("n", 1), cap is not None and cap <= self.tokens
        thought, shown = count * (cap if is_cut else self.tokens), 0 if is_cut else count
        said = [self._say(seen, cap if is_cut else None) for _ in range(count)]
        reply = self.upstream.payload_for(seen, said)
        self._has_answered |= not seen.is_sample
        if seen.is_sample:
            self.billed += 20 + thought + shown
            self.cut_calls += is_cut
        if isinstance(reply, list):
            return stream_of(*reply)
        listed = shown if self.form == "total" else thought + shown
        usage = {"prompt_tokens": 20, "completion_tokens": listed, "total_tokens": 20 + thought + shown}
        if self.form == "details":
            usage["completion_tokens_details"] = {"reasoning_tokens": thought}
        if is_cut and "status" in reply:
            reply["status"] = "incomplete"
        return web.json_response(reply | {"usage": usage})

    def _say(self, seen, cut_at):
        answer = self.upstream.samples[0] if seen.is_sample else self.upstream.answer
        opening, closing = {"tags": ("<think>", "</think>"), "closing tag": ("", "\n</think>\n")}.get(
            self.form, ("", "")
        )
        thought = "Lyon, perhaps." if closing else ""
        if cut_at:
            return Say(opening + thought, finish_reason="length")
        return opening + thought + closing + answer
