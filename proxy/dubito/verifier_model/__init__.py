"""The trained verifier: does a context support a claim, contradict it, or not speak of it? English only.

    verifier = Verifier(folder)  # holds model.onnx and tokenizer.json
    claims = [Claim(span.of(answer), before=answer[: span.start]) for span in claim_spans(answer)]
    verdicts = verifier.verify(question, passages, claims)

`verify` joins two steps that can be taken apart, say for a stream or for a queue of several requests:

    context = Context(passages, verifier.tokenizer)  # pure, and linear in the passages' size
    encoded = [context.encode(question, claim) for claim in claims]  # pure
    verdicts = verifier.run(encoded)  # claims of any contexts, in any order

A verdict depends on the question, the passages, the claim and the text before it. Later text and the other
claims of a batch change nothing. A `Verifier` remembers the excerpts that it read last, so claims that come
one by one cost no more than claims that come together. It is not safe to share between threads.
"""

from dubito.verifier_model.encoding import Claim, Context, Encoded, Quote
from dubito.verifier_model.model import Verdict, Verifier

__all__ = ["Claim", "Context", "Encoded", "Quote", "Verdict", "Verifier"]
