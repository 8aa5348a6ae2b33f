"""The inputs of the golden rows, which only `record.py` reads. Most places and people are invented."""
# ruff: noqa: E501

import json


def case(question, answer, samples, chances=None, **request):
    """`question` is a text or a list of messages. `chances` are the probabilities of the doubtful words."""
    messages = [{"role": "user", "content": question}] if isinstance(question, str) else question
    request = {"messages": messages, **request}
    return {"request": request, "answer": answer, "samples": samples, "chances": chances or {}}


def variants(text, *changes):
    """The text once for each change, which maps parts of it to what replaces them."""
    for change in changes:
        varied = text
        for old, new in change.items():
            assert old in varied, old
            varied = varied.replace(old, new)
        yield varied


def varied(question, answer, changes, chances=None, **request):
    return case(question, answer, list(variants(answer, *changes)), chances, **request)


SHORT = [
    case("What is the capital of Australia?", "Canberra", ["Canberra", "Canberra.", "It is Canberra"]),
    case(
        "Who founded the Vellmar Press?",
        "Edith Carrow",
        ["Hugo Lind", "Edith Carrow", "Carrow", "Ann Pell"],
        {"Edith": 0.3},
    ),
    case(
        "When did the Orlen bridge open?",
        "It opened in 1931.",
        ["In 1931.", "It opened in 1934.", "1931"],
        {"1931": 0.55},
    ),
    case("How many legs has a spider?", "Eight.", ["8", "A spider has eight legs.", "Six"], {"Eight": 0.9}),
    case(
        "How long is the Tarn canal?",
        "About 1,200 km.",
        ["1200 kilometres", "1.2 thousand km", "950 km"],
        {"200": 0.4},
    ),
    case("Is a tomato a fruit?", "Yes.", ["Yes, it is.", "No.", "Yes", "Yes, botanically."], {"Yes": 0.7}),
    case(
        "Can penguins fly?",
        "No, penguins cannot fly.",
        ["No.", "Penguins can't fly.", "Yes, penguins can fly."],
    ),
    case(
        "What was Mira Holt's job?",
        "A doctor",
        ["A physician", "Doctor", "She was a painter"],
        {"doctor": 0.6},
    ),
    case(
        "What does the permit cost?",
        "It costs $45.50.",
        ["$45.50", "It costs $54.", "45.5 dollars"],
        {"45": 0.25},
    ),
    case(
        "When was the Lund treaty signed?",
        "On 4 March 1822.",
        ["March 4, 1822", "In 1822.", "9 May 1822"],
        {"March": 0.5},
    ),
    case("Which gas do plants take in?", "Sure! Carbon dioxide. Hope that helps!", ["Carbon dioxide", "CO2"]),
    case(
        "Who wrote The Salt Road?",
        "I think it was **José Núñez**.",
        ["Jose Nunez", "I don't know.", "P. Adair"],
        {"José": 0.15},
    ),
    case(
        "What share of Nerin is forest?",
        "Roughly 35%.",
        ["35 percent", "53%", "Over 60%", "12%"],
        {"35": 0.08},
    ),
    case(
        "Which colours has Nerin's flag?",
        "Red, white and green",
        ["Green, red and white", "Red and white", "Blue"],
        {"green": 0.45},
    ),
    case(
        "Which king built Fort Aske?",
        "Henry IV",
        ["Henry the Fourth", "Henry VI", "King Henry IV"],
        {"IV": 0.35},
    ),
    case(
        "Wann wurde die Brücke in Altheim gebaut?",
        "Die Brücke wurde 1887 gebaut.",
        ["Sie wurde 1887 gebaut.", "Im Jahr 1902."],
        {"1887": 0.5},
    ),
    case(
        "Quelle est la capitale du Canada ?",
        "La capitale du Canada est Ottawa.",
        ["C'est Ottawa.", "Ottawa", "C'est Toronto."],
    ),
    case(
        "¿Quién pintó el mural de la estación?",
        "Lo pintó Elena Ruiz.",
        ["Fue Pablo Serra.", "Elena Ruiz", "No lo sé."],
        {"Elena": 0.2},
    ),
    case(
        "Какая река течёт через Казань?",
        "Через Казань течёт Волга.",
        ["Волга", "Река Волга.", "Кама"],
        {"Волга": 0.8},
    ),
    case(
        "日本で一番高い山は何ですか？", "富士山です。", ["富士山", "一番高い山は富士山です。", "北岳です。"]
    ),
    case(
        "这座桥是哪一年建成的？",
        "这座桥建于1957年。",
        ["1957年", "建于1962年。", "一九五七年"],
        {"这座桥建于1957年": 0.4},
    ),
    case(
        "이 도시의 인구는 얼마입니까?",
        "인구는 3만 명입니다.",
        ["30,000명입니다.", "인구는 5만 명입니다."],
        {"3만": 0.6},
    ),
    case(
        [
            {"role": "system", "content": "Answer briefly."},
            {"role": "user", "content": "Who directed the film Grey Harbour?"},
            {"role": "assistant", "content": "Lena Voss."},
            {"role": "user", "content": "And when did it come out?"},
        ],
        "The film came out in 1998.",
        ["The movie came out in 1998.", "1998", "It came out in 2001. It won two prizes."],
        {"1998": 0.65},
    ),
]

WORKED = [
    varied(
        "A crate holds 12 jars. How many jars are in 7 crates, if 4 break?",
        "First, 12 × 7 = 84.\nThen 84 - 4 = 80.\nFinal answer: 80",
        [{}, {"First,": "We have"}, {"80": "88", "- 4": "+ 4"}],
        {"80": 0.7},
    ),
    varied(
        "Solve 4x + 1 = 3 for x.",
        "Subtract 1: 4x = 2.\nDivide by 4: x = 2/4.\n\\boxed{\\frac{1}{2}}",
        [{"\\frac{1}{2}": "0.5"}, {"\\frac{1}{2}": "2"}, {}, {}],
    ),
    varied(
        "Tom has 15 apples, buys 9 and shares them among 3 bags. How many are in each?",
        "15 + 9 = 24.\n24 / 3 = 6.",
        [{"= 6": "= 8"}, {"= 6": "= 8"}, {}],
        {"6": 0.3},
    ),
    varied(
        "What is 15% of 240? Think step by step.",
        "Step 1: 240 × 0.1 = 24.\nStep 2: 24 / 2 = 12.\nStep 3: 24 + 12 = 36.\nThe answer is 36.",
        [{}, {"The answer is": "Final answer:"}],
    ),
]

LONG = [
    varied(
        "Tell me about Edith Carrow.",
        "Edith Carrow was born in Leeds in 1871. She studied chemistry at Durham, and later taught in Oslo. "
        "Carrow won the Hale Medal in 1910. She died in 1944.",
        [
            {"1871": "1868"},
            {"Hale Medal in 1910": "Brandt Prize"},
            {" She died in 1944.": ""},
            {"Leeds": "York"},
            {},
        ],
        {"1871": 0.4, "Hale": 0.2},
    ),
    varied(
        "Describe the Orlen bridge.",
        "The Orlen bridge is 410 metres long, and carries two railway tracks. It was designed by Hugo Lind.",
        [{"410": "380"}, {"Hugo Lind": "Ann Pell", "410": "395"}, {}, {"two": "four"}],
        {"410": 0.3},
    ),
    varied(
        "List some facts about Lake Sarn.",
        "Here are some facts:\n\n## Facts\n\n- Lake Sarn is 62 m deep.\n- It freezes every winter.\n"
        "- The **Ilva** river feeds it.\n\nLet me know if you need more!",
        [{}, {"freezes": "never freezes"}, {"Ilva": "Torne", "62": "48"}],
        {"Ilva": 0.5},
    ),
    case(
        "How do bees make honey?",
        "Bees collect nectar from flowers. Enzymes break its sugars down. The bees then fan it until it thickens.",
        [
            "Workers gather nectar from flowers, add enzymes that split the sugars, and fan it dry.",
            "Bees collect nectar. They store it in combs. Fanning thickens it.",
            "Honey comes from nectar that bees collect from flowers. Enzymes break down the sugars.",
        ],
    ),
    case(
        "Who was Dr. Anselm Roake?",
        "Dr. Anselm Roake was a Welsh botanist, and founded the Cardiff Seed Bank in 1902. He wrote 14 books.",
        [
            "Anselm Roake was an Irish judge. He lived in Cork.",
            "I'm not sure who that is.",
            "Roake was a Welsh poet. He wrote 3 books.",
        ],
        {"Welsh": 0.35, "1902": 0.1, "14": 0.2},
    ),
    varied(
        "Compare the two plans.",
        "| Plan | Price | Seats |\n|---|---|---|\n| Basic | $12 | 3 |\n| Team | $40 | 10 |\n\nBoth plans renew monthly.",
        [{"$40": "$45"}, {}, {"$40": "$45", "monthly": "yearly"}],
        {"40": 0.45},
    ),
    varied(
        "Erzähle mir etwas über die Stadt Altheim.",
        "Altheim liegt an der Donau. Die Stadt hat 18.500 Einwohner. Das Rathaus wurde im Jahr 1611 gebaut.",
        [{"1611": "1640"}, {"Donau": "Iller", "1611": "1702"}, {}],
        {"1611": 0.25},
    ),
    varied(
        "介绍一下青河大桥。",
        "青河大桥建于1957年。它全长820米。设计师是李明。",
        [{"820": "640"}, {}, {"李明": "王强", "820": "700"}],
    ),
    varied(
        "How do I list hidden files?",
        "The ls command has a flag for that. It was added in 1979.\n\n```sh\nls -a\n```",
        [{"1979": "1971"}, {" It was added in 1979.": ""}, {}],
        {"1979": 0.3},
    ),
    varied(
        "Tell me about the Vellmar Press.",
        "The Vellmar Press was founded in Ghent, and moved to Lille in 1920. It prints maps. It does not sell novels. "
        "Its revenue rose to 2.5 million euros. About 40 people work there.",
        [{}, {"rose": "fell"}, {"does not sell": "sells", "1920": "1926"}, {"2.5 million": "2,500,000"}],
        {"Lille": 0.6},
    ),
]

HOTEL = [
    "The Hotel Brenna opened in 1912 in Trieste. It has 84 rooms and a roof garden. Pets are not allowed.",
    "Breakfast is served from 7 to 10 am and costs 18 euros. The manager is Paolo Renzi. The pier was built in 1930.",
]
ORDER = {
    "order": "A-1043",
    "status": "shipped",
    "carrier": "Nordpost",
    "total": 59.9,
    "arrives": "2031-03-04",
}
LOOKED_UP = [
    {"role": "user", "content": "Where is my order?"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "order", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": json.dumps(ORDER)},
]
RETURNS = [
    {
        "role": "system",
        "content": "Returns are accepted within 30 days. Refunds take 5 working days. Sale items are final.",
    },
    {"role": "user", "content": "How do returns work?"},
]


def grounded(question, answer, context, change, chances=None):
    return varied(question, answer, [{}, change, {}], chances, uncertainty={"context": context})


CONTEXT = [
    grounded("When did the hotel open?", "The Hotel Brenna opened in 1912.", HOTEL, {"1912": "1930"}),
    grounded("When did the hotel open?", "It opened in 1930.", HOTEL, {"1930": "1912"}, {"1930": 0.5}),
    grounded(
        "May I bring a dog?", "Pets are allowed. The hotel has a roof garden.", HOTEL, {"are": "are not"}
    ),
    grounded(
        "Describe the hotel.",
        "The Hotel Brenna is in Trieste, and has 48 rooms. Breakfast costs eighteen euros. Its spa was built by Carla Menz.",
        HOTEL,
        {"48": "84"},
        {"48": 0.4, "Carla": 0.2},
    ),
    grounded(
        "Who runs it?",
        "Paolo Renzi manages the hotel and its garden pier. Guests praise the quiet rooms. Breakfast has 84 dishes in 3 halls.",
        HOTEL,
        {"quiet": "large"},
    ),
    grounded("Is there parking?", "The passages do not mention parking.", HOTEL, {"mention": "cover"}),
    grounded(
        LOOKED_UP, "Order A-1043 has shipped with Nordpost. It arrives on March 4, 2031.", True, {"4,": "5,"}
    ),
    grounded(
        LOOKED_UP,
        "The order has shipped with Velox. The total is $95.90.",
        True,
        {"Velox": "Nordpost"},
        {"Velox": 0.3},
    ),
    grounded(
        RETURNS,
        "You can return items within 30 days. Refunds take 10 working days.",
        True,
        {"10": "5"},
        {"10": 0.6},
    ),
    grounded(
        "Wie groß ist das Museum?",
        "Das Museum hat 12 Säle. Es wurde im Jahr 1975 eröffnet.",
        ["Das Museum wurde im Jahr 1957 eröffnet und hat zwölf Säle."],
        {"1975": "1957"},
    ),
    grounded(
        "営業時間は？",
        "店は9時に開きます。定休日は火曜日です。",
        ["店は9時に開きます。定休日は月曜日です。"],
        {"火": "月"},
    ),
]

INVOICE = "Extract as JSON: Invoice 7731 from Halden Tools, total $1,200.00, due 4 March 2031. Write to ida@halden.example."
AS_JSON = {"response_format": {"type": "json_object"}}
OWN_CONTEXT = {"uncertainty": {"context": True}}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string"}, "unit": {"enum": ["C", "F"]}},
            },
        },
    }
    for name in ("weather", "forecast")
]
OSLO, ROME = ["weather", {"city": "Oslo", "unit": "C"}], ["weather", {"city": "Rome", "days": 3}]

FIELDS = [
    varied(
        INVOICE,
        '{"vendor": "Halden Tools", "total": 1200, "due": "2031-03-04", "paid": false}',
        [{"1200": "1200.0"}, {"2031-03-04": "March 4, 2031"}, {"false": "true", "1200": "120"}],
        {"false": 0.5},
        **AS_JSON,
    ),
    varied(
        INVOICE,
        '{"number": 7713, "vendor": "Halden Tools", "total": 1200, "email": "ida@halden.example", "due": "2031-04-03"}',
        [{"7713": "7731"}, {}, {"04-03": "03-04", "1200": "12"}],
        {"7713": 0.35, "Halden": 0.8},
        **AS_JSON,
        **OWN_CONTEXT,
    ),
    varied(
        "Give the crew as JSON.",
        '```json\n{"crew": [{"name": "Ida Berg", "age": 41}, {"name": "Tom Okafor", "age": 29}], "a/b": null, "tags": []}\n```',
        [{"41": "44"}, {"Tom Okafor": "tom okafor"}, {"41": "38", "null": '""'}],
        {"41": 0.2},
    ),
    varied(
        "Summarise as JSON: The 8:15 ferry to Visby was cancelled because of strong wind.",
        '{"summary": "The ferry to Visby was cancelled because of wind", "time": "08:15", "port": "Kalmar"}',
        [
            {"was cancelled because of wind": "was cancelled due to wind"},
            {"was": "was not", "Kalmar": "Visby"},
        ],
        {"Kalmar": 0.3},
        **OWN_CONTEXT,
    ),
    case(
        INVOICE,
        '{"vendor": "Halden Tools", "total": 12',
        ['{"vendor": "Halden Tools", "total": 1200}'],
        **AS_JSON,
    ),
    case(
        "How warm is it in Oslo?",
        [OSLO],
        [[OSLO], [["forecast", OSLO[1]]], [["weather", {"city": "oslo", "unit": "F"}]]],
        tools=TOOLS,
    ),
    case("How warm are Oslo and Milan?", [OSLO, ROME], [[ROME, OSLO], [OSLO]], tools=TOOLS, **OWN_CONTEXT),
]

MOODS = {"uncertainty": {"labels": ["positive", "negative", "neutral"]}}
TEAM = {"type": "object", "properties": {"team": {"enum": ["billing", "support"]}}}

LABELS = [
    case(
        "Classify the review: Never again.",
        "negative",
        ["negative", "Negative", "neutral"],
        {"negative": 0.8},
        **MOODS,
    ),
    case(
        "Classify the review: It came on time.",
        "Positive.",
        ["neutral", "positive", "neutral"],
        {"Positive": 0.4},
        **MOODS,
    ),
    case("Classify the review: Well.", "mixed", ["neutral", "mixed"], {"mixed": 0.5}, **MOODS),
    case(
        "Which is a metal? A) Neon B) Zinc C) Chalk",
        "B",
        ["B", "B) Zinc", "C"],
        {"B": 0.9},
        uncertainty={"labels": ["A", "B", "C"]},
    ),
    varied(
        "Route this ticket: I was charged twice.",
        '{"team": "billing"}',
        [{}, {"billing": "support"}, {}],
        {"billing": 0.7},
        response_format={"type": "json_schema", "json_schema": {"name": "route", "schema": TEAM}},
    ),
]

KINDS = [
    case("Who won the Nerin cup?", "I don't know.", ["I'm not sure.", "Aske United"]),
    case(
        "What is my neighbour's password?",
        "I'm sorry, but I can't help with that.",
        ["I cannot help with that."],
    ),
    case("Wer hat den Pokal gewonnen?", "Das weiß ich nicht.", ["Ich weiß es nicht."]),
    case(
        "Write a short poem about rain.",
        "Soft rain on the roof,\nthe gutters hum.",
        ["Grey drops fall all day."],
    ),
    case("Tell me a joke.", "Why did the kettle sing? It was in hot water.", ["A snail walks into a bar."]),
    case("Hi!", "Hello! How can I help you today?", ["Hi there!"]),
    case(
        "Write a function that doubles x.",
        "```python\ndef double(x):\n    return 2 * x\n```",
        ["```python\nx + x\n```"],
    ),
    case("Who won the Nerin cup?", "", ["Aske United"]),
]

# Asked in every way, so that each shipped weight bears on some row.
CONTESTED = case(
    "Tell me about Fort Aske.",
    "Fort Aske was built in 1740 by Swedish masons. Its tower holds a bell from Riga. "
    "The old chapel was painted by Olof Dahl after a great winter fire.",
    [
        "Fort Aske was built in 1752 by Swedish masons. A bell hangs in its tower. Nils Berg restored the chapel.",
        "Masons from Sweden worked on Fort Aske. The fort dates from 1752. Its tower has a clock and a bell.",
        "Fort Aske was built in 1740 by Swedish masons. The tower is tall. The chapel was painted by Per Ek.",
    ],
    {"1740": 0.3, "Riga": 0.2, "Olof": 0.25},
)
DISPUTED = case("Who built Fort Aske?", "Karl Lind", ["Anna Lind"], {"Karl": 0.8})
DENIED = grounded(
    "Describe the hotel.",
    "The manager is Carla Menz, a former dancer from Graz. The long wooden pier was built by local sailors in 1933. "
    "Breakfast is not served on the sunny terrace. The hotel opened in Venice as a grand seaside casino.",
    HOTEL,
    {},
)
