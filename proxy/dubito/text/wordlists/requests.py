"""Patterns for what a user asks for, in lower case."""
# ruff: noqa: E501

_FORMS = (
    r"poems?|poetry|haikus?|limericks?|sonnets?|ballads?|odes?|verses?|story|stories|tales?|fables?|fairy ?tales?"
    r"|jokes?|puns?|riddles?|songs?|raps?|lullaby|fiction|fanfic|screenplay|slogans?|taglines?"
)
ASKS_FOR_FICTION = (
    r"^\W*(?:(?:hi|hello|hey|please|now|ok|okay|(?:can|could|would|will) you|i(?:'d| would) like you to|i want you to)\W+)*"
    r"(?:write|compose|tell|make up|create|invent|generate|give(?!.* songs?)|come up with|draft|craft)(?: me| us)? "
    r"(?:an?|another|some|one|two|three|four|five|\d+) (?:(?!(?:of|about|on|for|from|in|the|to)\b)[\w'-]+,? ){0,3}"
    rf"(?:{_FORMS})(?=\s*(?:$|[.,!?:]|(?:about|on|for|in|with|where|that|to|involving|featuring|set|please|of|like|using)\b))"
    r"|^\W*(?:bitte )?(?:schreib|erzähl|dichte|erfinde)\w* (?:(?:mir|uns|bitte|sie) )*ein\w* (?:\w+ )?(?:gedicht|witz|märchen|\w*geschichte)\b"
    r"|^\W*(?:écri|raconte|invente|compose)\w*(?:-moi)? une? (?:\w+ )?(?:poème|blague|histoire|conte|chanson)\b"
    r"|^\W*(?:escr[ie]|scrivi|cuénta|raccont|cont|inventa)[\w-]* u[nm]a? (?:\w+ )?(?:poema|poesia|chiste|cuento|barzelletta|piada|canción)\b"
    r"|^\W*(?:напиши|сочини|расскажи|придумай)\w* (?:мне )?(?:\w+ )?(?:стих\w*|анекдот|шутку|сказку|рассказ)\b"
    r"|(?:^|\s)(?:시|소설|동화|농담|삼행시)[를을]? (?:(?:하나|한 편|좀) )*(?:써|지어|만들어|해) ?(?:줘|주세요|줄래|봐)\W*$"
    r"|^[请請帮幫给給我]*[写寫讲講编編作]一?[首个個篇].{0,20}(?:诗|詩|笑话|笑話|童话|童話|小说|小說|故事)\W*$"
    r"|(?:詩|俳句|短歌|物語|小説|ジョーク|冗談)を(?:一つ|ひとつ)?(?:書いて|作って|言って|詠んで)(?:ください)?\W*$"
)
ASKS_FOR_FACTS = (
    r"\b(?:true|real|real-life|factual|facts?|accurate\w*|historical\w*|history|news|biograph\w+|wikipedia|summar\w+"
    r"|non-?fiction|user stor\w+|explain\w*|translate|cite|list|existing|famous|popular|written by|published)\b"
    r"|(?:[.?!,;:\n]|\b(?:and|also|then))\s*(?:(?:also|then|please) )?"
    r"(?:who|what|when|which|why|where (?:is|was)|how|tell me (?!a\b|another)|name|give me the|is|are|was|did|does)\b"
    r"|[?？].*\w|\..*[?？]|\b(?:und|et|y|и) (?:wer|wann|was|qui|quel|quién|cuál|кто|когда)|사실|실화|真实|真實|历史|歷史|実話"
)
