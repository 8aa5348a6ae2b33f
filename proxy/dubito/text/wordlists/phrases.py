"""Patterns for whole clauses that assert nothing, and for what a user asks for. All are in lower case."""
# ruff: noqa: E501

from dubito.text.wordlists.languages import words

# What a refusal or an offer is about. It stops at any word that could bring in an assertion.
_TOPIC = (
    r"(?:(?! (?:but|because|since|although|though|however|except|other than|beyond|besides|apart from|which|whose"
    r"|as\b.* (?:is|was|are|were|has|had|\w+ed)|that \w*(?:is|was|ed)|and (?:it|he|she|they|there|the \w+ (?:is|was)))\b).)*"
)
_I = r"(?:(?:i'm afraid )?i|we)"
_I_AM = r"(?:i'm|i am|we're|we are)(?: (?:really|very|so|truly|just|still|also|currently|terribly))?"
_CANNOT = rf"(?:{_I}(?: \w+ly)? (?:can't|cannot|can not|couldn't|could not|won't|will not)|{_I_AM} (?:unable|not able|not allowed) to|unable to)"
_DO_NOT = rf"{_I}(?: \w+ly)? (?:don't|do not)(?: \w+ly)?"
_INFORMATION = (
    r"(?:information|info|details?|data|knowledge|context|access|ability|answer|records?|opinions?)"
)
_SOURCE = r"(?:the|these|this|those|your)(?: (?:given|provided|available))? (?:passages?|context|text|documents?|articles?|information|sources?)(?: (?:provided|given))?"

DECLINING = (
    rf"{_CANNOT}(?: \w+ly)? (?:help|assist|answer|provide|give|share|comply|fulfil+|do|find|access|browse|verify|confirm|determine"
    rf"|disclose|discuss|create|generate|write|offer|predict|engage|support|recall|remember|look|check|continue|be (?:able|sure|certain)"
    rf"|(?:say|tell)(?! (?:you )?that))\b{_TOPIC}",
    rf"{_CANNOT}",
    rf"{_DO_NOT} (?:know|recall|remember|understand)(?: (?:that|this|it|for sure|exactly|offhand))?",
    rf"{_DO_NOT} (?:know|recall|remember|understand) (?:who|what|when|where|whether|if|how|the|about|enough|anything|your)\b{_TOPIC}",
    rf"{_DO_NOT} (?:know|recall|remember) which\b{_TOPIC}",
    rf"(?:{_DO_NOT} have|{_I} (?:have no|lack)) (?:[\w-]+ ){{0,4}}(?:{_INFORMATION}|idea|way)\b{_TOPIC}",
    rf"{_I_AM} (?:not (?:\w+ )?(?:sure|certain)|unsure|uncertain)(?: (?:about|of|who|what|when|where|which|whether|if|how)\b{_TOPIC})?",
    rf"{_I_AM} not (?:familiar with|aware of|comfortable)\b{_TOPIC}",
    rf"{_I} (?:must|have to) (?:decline|refuse)\b{_TOPIC}",
    rf"(?:(?:please note|note|it(?:'s| is) (?:worth noting|important to note)) that )?(?:{_SOURCE}|passage \d+) (?:do|does)(?: not|n't)"
    rf"(?: \w+ly)? (?:provide|contain|mention|include|specify|say|give|offer|address|explain) (?:[\w-]+ ){{0,4}}"
    rf"(?:{_INFORMATION}|instructions|guidance|guidelines|how)\b{_TOPIC}",
    rf"{_SOURCE} (?:do|does)(?: not|n't) (?:mention|cover|say anything about)\b{_TOPIC}",
    rf"it(?:'s| is) (?:not possible|impossible) to (?:answer|(?:provide|give) an answer)\b{_TOPIC}",
    r"(?:no idea|not sure|don't know)",
    r"(?:das |leider )?(?:weiß ich|ich weiß(?: es| das)?|kann ich|ich kann)(?: (?:leider|ihnen|dir|dabei|damit|das))* nicht(?: helfen| beantworten| sagen)?",
    r"(?:dabei|damit) kann ich(?: (?:leider|ihnen|dir))* nicht helfen",
    r"je ne (?:le )?sais pas|je ne peux pas (?:vous |t')?(?:aider|répondre)(?: (?:avec|à|sur) \w+(?: \w+)?)?",
    r"no (?:lo )?s[eé]|no puedo (?:ayudar|responder)\w*(?: (?:con|a) \w+(?: \w+)?)?|non (?:lo )?so|non posso (?:aiutar|rispondere)\w*",
    r"(?:eu )?não (?:sei|posso ajudar(?: com isso)?)|(?:ik weet het|dat weet ik) niet|nie wiem",
    r"(?:я )?не (?:знаю|могу (?:с этим )?(?:помочь|ответить)(?: с этим)?)",
    r"(?:죄송하지만 )?(?:(?!지만|는데|으나).){0,40}(?:모르겠(?:습니다|어요|네요)|모릅니다|(?:드릴|답변할|답할|제공할) 수 없(?:습니다|어요))",
    r"我(?:也|并|並)?(?:不知道|不清楚|不确定|不確定|(?:无法|無法|不能)(?:回答|提供|帮|幫|协助|協助|确定))[^但]{0,20}",
    r"(?:申し訳(?:ありません|ございません)が)?[^が]{0,20}(?:[わ分]かりません|知りません|(?:お答え|お手伝い|回答)(?:することは)?できません)",
)

COURTESIES = (
    r"(?:hello|hi|hey|greetings|good (?:morning|afternoon|evening|day))(?: [^\W\d]+)?|goodbye|bye",
    r"dear(?: [^\W\d]+\.?){1,3}|(?:(?:best|kind|warm) )?regards|best wishes|all the best|(?:yours )?sincerely|cheers",
    r"(?:i'll|i will|let me|let's) (?:get (?:this|that|it) sorted(?: out)?|look into (?:this|that|it))(?: for you)?(?: right away| now)?",
    r"please (?:contact|reach out to) (?:our|the|your) (?:customer )?(?:support|service)(?: team)?(?: for (?:\w+ )?(?:help|assistance|details|information))?",
    r"sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|alright|well|hm+|ah|oh|great|no problem|got it|understood",
    r"unfortunately|however|honestly|to be honest|that said|otherwise|therefore|so|please|again|note|that's (?:it|all)",
    rf"(?:{_I} can(?: \w+ly)?|(?:{_SOURCE}|passage \d+) provides? (?:enough|the necessary) information to) answer (?:the|your|this) (?:following )?question",
    r"(?:that's |that is |what )?(?:an? )?(?:great|good|excellent|interesting) question",
    rf"(?:thanks|thank you)(?: (?:so|very) much)?(?: for {_TOPIC})?|you're (?:very )?welcome|my pleasure",
    rf"(?:{_I_AM} )?(?:sorry|afraid)(?: (?:for|about|to hear) {_TOPIC})?|(?:{_I} apologi[sz]e|(?:my )?apologies)(?: for {_TOPIC})?",
    rf"(?:{_I_AM} |i'd be |i would be )?(?:happy|glad|here) to (?:help|assist|explain|answer){_TOPIC}",
    rf"(?:i )?hope (?:this|that|it) (?:\w+ )?(?:helps|helped|answers|helpful|useful|clarifies){_TOPIC}",
    rf"(?:please |just )?(?:let me know|(?:feel free|don't hesitate|do not hesitate) to (?:ask|let me|reach out|share|tell me)){_TOPIC}",
    rf"if (?:you (?:have|need|want|would like)|you'd like)(?: (?:any|more|further|other|additional|to know))*(?: (?:questions?|help|assistance|{_INFORMATION}|clarification|anything else))?(?: (?:about|on|with|or) \D{{1,60}})?",
    r"if (?:there's|there is) anything else (?:i can|you)\D*|if you (?:can|could) (?:provide|give me|tell me|share) \D*",
    r"(?:let me|let's|i'll|i will|i can) (?:think|see|check|explain|help(?: you)?(?: with (?:that|this))?|break (?:it|this) down|solve (?:it|this))(?: step by step)?",
    rf"please (?:provide|clarify|specify|rephrase|tell me|consult|verify|double-check) {_TOPIC}",
    r"as an? (?:ai|artificial intelligence|(?:large )?language model)(?: (?:language )?model| assistant)?",
    r"i (?:may|might|could) be (?:wrong|mistaken)(?: about (?:this|that))?|(?:it's|it is) (?:hard|difficult) to say",
    r"(?:i'm|i am) (?:doing )?(?:well|fine|good|great)|have a (?:nice|great|good) day|good luck|enjoy|nice to meet you",
    rf"(?:based on|according to) {_SOURCE}",
    r"hallo|guten (?:tag|morgen)|danke|gerne?|(?:es )?tut mir leid|entschuldigung|leider",
    r"bonjour|salut|merci|(?:je suis )?désolée?|hola|gracias|lo siento|ciao|grazie|mi dispiace|olá|obrigad[oa]|desculpe",
    r"привет|здравствуйте|спасибо|извините|к сожалению",
    r"안녕하세요|감사합니다|죄송합니다|죄송하지만|물론입니다|좋은 질문입니다|도움이 되(?:었|셨)(?:기를|길|으면) \w+|(?:더 |다른 )?궁금한 .{0,30}주세요",
    r"[你您]好|谢谢|謝謝|(?:很|非常)?抱歉|对不起|對不起|好的|希望.{0,10}有所?[帮幫]助",
    r"こんにちは|ありがとうございます|すみません|申し訳(?:ありません|ございません)が?",
)

BARE_ASSENT = r"(?i)\W*+(?:sure|certainly|of course|absolutely)\W*"
UNCAPITALISED_IN_TITLES = words("a an the of to in on at for and or with from")

CLAUSE_BREAK = r"[,;:!?\n—，、；：！？。]| (?:[-–] |(?:but|aber|mais|pero) |(?:and|so) (?=i\b))|但是?"

LEAD_IN = (
    r"(?:here(?:'s| is| are)|below (?:is|are)|the following (?:is|are)|hier (?:ist|sind)|voici|aquí \w+|다음은|以下)"
    rf"{_TOPIC}|(?:you can |please )?follow these steps|the (?:\w+ )?answer(?: to (?:the|your) (?:\w+ )?question)? is(?: as follows)?|to (?!.*\d){_TOPIC}"
)
ANNOUNCEMENT = r"Here(?:['’]s| is| are) (?:some|a few|an? (?:\w+ )?(?:summary|list|overview))\b[^\d,:;]*"
QUESTION = (
    r"^(?:who|whom|whose|what|when|where|which|why|how|is|are|was|were|do|does|did|can|could|would|will|shall|should|may"
    r"|have|has|anything|any|want|need|wer|wie|wo|wann|welche[rsn]?|kann|können|möchten|meinen|quel(?:le)?s?|que|comment"
    r"|pouvez|voulez|puis|est-ce|come|cosa|como|что|как|чем|какой)\b|^¿|(?:까요?|나요|가요|세요|[吗嗎呢か]|什么|什麼)$"
)
# These put a statement in the form of a question.
LOADED_QUESTION = r"\b(?:did|do) you (?:know|reali[sz]e)|\b(?:are|were) you aware|\w+n't (?:it|that|he|she|they)\b|, (?:which|who|whose|where) |wussten sie|saviez-vous|sabías|知道.{4}|知って|아시나요|알고 계"
# What sets a heading that states something apart from one that only names a topic.
STATEMENT = r"[.。]$|[:：]\W*+\w|\d{3}|^[\W\d]*+$|\b(?:is|are|was|were|has|have|had|won|[a-z]{3,20}ed) \w"

# What a user asks for. These are searched for in a whole request.
_FORMS = (
    r"poems?|poetry|haikus?|limericks?|sonnets?|ballads?|odes?|verses?|story|stories|tales?|fables?|fairy ?tales?"
    r"|jokes?|puns?|riddles?|songs?|raps?|lullaby|fiction|fanfic|screenplay|slogans?|taglines?"
)
ASKS_FOR_FICTION = (
    r"^\W*(?:(?:hi|hello|hey|please|now|ok|okay|(?:can|could|would|will) you|i(?:'d| would) like you to|i want you to)\W+)*"
    # Songs, verses and several stories that are told or given exist already, as does anything "of" someone.
    r"(?:write|compose|make up|create|invent|generate|come up with|draft|craft"
    r"|(?:tell|give)(?!.* (?:songs?|raps?|ballads?|verses?|stories|poems|sonnets|odes|(?:poem|sonnet|ode|slogan|tagline)s? of)\b))(?: me| us)? "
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
    r"|non-?fiction|user stor\w+|explain\w*|translate|cite|list|existing|famous|popular|written by|published|top|latest|recent|current|trending|breaking|headlines?)\b"
    r"|(?:[.?!,;:\n]|\b(?:and|also|then))\s*(?:(?:also|then|please) )?"
    r"(?:who|what|when|which|why|where (?:is|was)|how|tell me (?!a\b|another)|name|give me the|is|are|was|did|does)\b"
    r"|[?？].*\w|\..*[?？]|\b(?:und|et|y|и) (?:wer|wann|was|qui|quel|quién|cuál|кто|когда)|사실|실화|真实|真實|历史|歷史|実話"
)
# How a model says what it is about to do, or is doing, beside a tool call.
INTENT = r"(?i)^(?:\w+[,!] )*(?:let me|let's|i(?:'ll| will| need| can| should|'m going| am going|'m \w+ing| am \w+ing)|\w+ing\b(?! (?:is|are|was|were|has|have|had)\b)|to \w+)"
INVITATION = r"(?i)(?:please |just )?(?:let me know|feel free|don['’]t hesitate|do not hesitate|if you)\b"
ADDRESS = r"(?i)(?:hello|hi|hey|dear|good (?:morning|afternoon|evening|day)),?(?: [^\W\d]+\.?){1,3}"
# Words that courtesy writes with a capital, and that name nobody.
NOBODY = words("i ai ok regards wishes")
HAS_VERB = r"\b(?:is|are|was|were|has|have|had|[a-z]{3,20}ed)\b"
