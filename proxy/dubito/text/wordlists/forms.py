"""Different forms of one word, and words that stand against each other."""

from dubito.text.wordlists.languages import counting, words

_MONTHS = "january february march april may june july august september october november december"
MONTHS = tuple(_MONTHS.split())

# These name a month only beside a number: Mars is also a planet, and Jan a name.
MONTHS_IN_DATES = counting(
    """jan/januar/janvier/enero/gennaio/janeiro/januari/stycznia/января
    feb/februar/fevrier/febrero/febbraio/fevereiro/februari/lutego/февраля
    mar/march/marz/mars/marzo/marco/maart/marca/марта
    apr/avril/abril/aprile/kwietnia/апреля
    may/mai/mayo/maggio/maio/mei/maj/maja/мая
    jun/juni/juin/junio/giugno/junho/czerwca/июня
    jul/juli/juillet/julio/luglio/julho/lipca/июля
    aug/aout/agosto/augustus/augusti/sierpnia/августа
    sep/sept/septembre/septiembre/settembre/setembro/wrzesnia/сентября
    oct/okt/oktober/octobre/octubre/ottobre/outubro/pazdziernika/октября
    nov/novembre/noviembre/novembro/listopada/ноября
    dec/dez/dezember/decembre/diciembre/dicembre/dezembro/grudnia/декабря""",
    start=1,
)

_SAME = """
    write/wrote/written win/won build/built sing/sang/sung begin/began/begun make/made take/took/taken
    give/gave/given become/became hold/held lead/led run/ran buy/bought sell/sold say/said tell/told
    go/went/gone grow/grew/grown speak/spoke/spoken teach/taught fight/fought lose/lost pay/paid meet/met
    draw/drew/drawn sink/sank/sunk choose/chose/chosen keep/kept send/sent eat/ate/eaten fly/flew/flown
    die/died/dying/death use/used/using man/men woman/women child/children foot/feet tooth/teeth
    mouse/mice born/birth kilometer/kilometre/kilometers/kilometres/km meter/metre/meters/metres
    kilogram/kilograms/kg centimeter/centimetre/centimeters/centimetres/cm mount/mt saint/st us/usa
    bc/bce film/movie/movies"""
BASE_FORMS = {form: group.split("/")[0] for group in _SAME.split() for form in group.split("/")}

RUSSIAN_ENDINGS = words(
    "ами ями ого его ому ему ыми ими ои еи ии ыи ая яя ое ые ие ом ем ам ах ях ов ую а я у ю е и ы о ь"
)

# They make another name, not a longer form of the same one: West Virginia is not Virginia.
NAME_QUALIFIERS = words(
    "new north south east west northern southern eastern western upper lower great little vice"
)
NAME_TITLES = words("mount lake river king queen president saint lord general captain city island ocean")
NAMES_LIKE_FUNCTION_WORDS = words("will may who")

# Words that exclude one another. Commas separate the alternatives, and spaces the synonyms.
ALTERNATIVES = (
    "rise rose risen increase grow gain, fall fell fallen decrease decline drop shrink",
    "kilometer km, meter, centimeter cm, millimeter mm, mile, foot ft, inch",
    "kilogram kg, gram g, milligram mg, microgram mcg μg, pound lb lbs, ounce oz, ton tonne",
    "liter l, milliliter ml, gallon, teaspoon tsp, tablespoon tbsp",
    "kilobyte kb, megabyte mb, gigabyte gb, terabyte tb",
    "minute, hour, day, week, month, year, decade, century",
    "celsius, fahrenheit, kelvin",
    "dollar, euro, yen",
    "north northern, south southern, east eastern, west western",
    "before earlier, after later",
    "above over, below under",
    "up, down",
    "minimum, maximum",
    "enable, disable",
    "more most higher highest larger largest, less least fewer lower lowest smaller smallest",
    "older oldest, younger youngest",
    "win, lose",
    "buy, sell",
    "true, false",
    "correct, incorrect",
    "legal, illegal",
    "safe, unsafe dangerous",
    "possible, impossible",
    "guilty, innocent",
    "alive, dead",
    "positive, negative",
    "male, female",
    "father, mother, son, daughter, brother, sister",
    "bc, ad",
    "am, pm",
    "red, green, blue, yellow, black, white",
    "spring, summer, autumn, winter",
)

# How something ended, as records and tool results say it, in the same form.
OUTCOMES = (
    "success successful successfully succeed succeeded complete completed done ok, "
    "fail failed failure error unsuccessful declined timeout, pending queued processing, cancelled canceled",
    "approve approved accepted granted, denied rejected refused declined, pending",
    "available, unavailable",
    "active, inactive suspended expired",
    "allowed permitted, prohibited forbidden banned",
    "paid, unpaid overdue",
    "delivered, delayed lost",
    "required mandatory, optional",
)
# With these an answer works a figure out, or rounds it. No source need have them.
WORKING_WORDS = words(
    """total altogether together combined sum plus minus come left remain remaining more less fewer difference
    increase decrease save change up down rose fell grew growth cheaper later earlier ago old average cost pay
    times nearly almost over under least most day month year calculate equal result amount percentage"""
)
