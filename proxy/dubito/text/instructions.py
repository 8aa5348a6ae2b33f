"""Tell what a prompt instructs, shows or asks for from what it states, and find claims that report an act."""

import re

from dubito.core.checkpoints import with_checkpoints
from dubito.text.sentences import sentences

_LABEL = r"(?:an? |some |good |bad )?(?:example|sample)s?"
_OF_REPLIES = r" (?:of (?:an? |good )*)?(?:repl(?:y|ies)|(?:response|answer|output|conversation|dialog\w*)s?)"
_SPEAKER = r"(?:user|customer|human|q|question|input|assistant|agent|ai|a|answer|output|you)\**:"
_PARAGRAPH = r"(?:[^\n]++\n?+){1,40}+"
# A document's own examples are evidence, so only those that show a reply are taken for the prompt's.
_EXAMPLE = re.compile(
    r"(?im)<(examples?)\b[^>\n]{0,80}>(?:(?!<example)[\s\S]){0,5000}?</\1>"
    rf"|(?:^[#* \t]*+|(?<=[.!] )){_LABEL}(?:{_OF_REPLIES}(?: #?\d++)?(?:\**+:|\**+$)"
    rf"|(?: #?\d++| of [a-z ]{{1,30}}+)?(?:\**+:\**+|\**+$)"
    rf"(?=\s*+[-* ]*+(?:[\"“]|{_SPEAKER})))\s*+{_PARAGRAPH}"
    rf"(?:\s*+(?=[-* ]*+{_SPEAKER}){_PARAGRAPH})*+"
)
_SPEECH = r"(?:say|tell|reply|respond|answer|confirm|inform|state|claim|mention|assure|notify|let)\b"
_INSTRUCTION = re.compile(
    rf"(?i)\A\W*(?:\w+: *)?(?:(?:if|when|once|after|before|only|unless)\b.*[, ] ?(?:then |always )?{_SPEECH}"
    rf"|(?:always|never|do not|don['’]t|only|please|kindly|make sure|be sure|if|unless)\b|{_SPEECH}"
    r"|(?!(?:yesterday|today|then|and|but|in|on|at|for|with|after|before)\b)"
    r"[a-z]{3,}+(?<!ed) (?:my|me|our|us)\b)"
    r"|\b(?:you (?:must|should|can|may|are to)|your (?:job|task|role)|(?:can|could|would|will) you|please"
    r"|(?:i|we)(?: would|['’]d) like|(?:i|we) (?:want|need|wish))\b"
)
_DONE = r"(?:\w+ly )?(?:\w{2,}ed|sent|made|paid|put|set|given|taken|done|reset|complete|successful)\b"
_ACT = re.compile(
    rf"(?i)\b(?:i|we)(?:['’]ve| have)?(?: just| now| already| gone ahead and)? (?!need){_DONE}"
    rf"|\b(?:has|have)(?: now| already)? been {_DONE}|\b(?:is|are) now {_DONE}"
    rf"|\byour(?: [^ ]+){{1,5}}? (?:is|are|was|were|has|have) {_DONE}"
)
_LONGEST_READ = 600


def without_examples(text: str) -> str:
    """Return a passage without its sample replies and dialogues."""
    return _EXAMPLE.sub("\n", text) if re.search("(?i)ample", text) else text


def without_instructions(text: str) -> str:
    """Return a passage without its rules, conditions and requests. JSON is left as it is."""
    kept, start = [], 0
    for span in with_checkpoints(sentences(text)):
        if is_instruction(span.of(text)):
            kept.append(text[start : span.start])
            start = span.end
    return "\n".join([*kept, text[start:]])


def is_instruction(sentence: str) -> bool:
    """Whether a sentence is a rule, a condition or a request."""
    sentence = sentence[:_LONGEST_READ]
    return '":' not in sentence and bool(_INSTRUCTION.search(sentence))


def reports_an_act(claim: str) -> bool:
    """Whether a claim says that something was done: "I've cancelled it", "Your refund has been sent"."""
    return bool(_ACT.search(claim[:_LONGEST_READ])) and not re.search(
        r"(?i)\b(?:if|once|when|after|until)\b", claim
    )
