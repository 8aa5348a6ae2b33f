"""Function words, negations and number words by language, spelt as `fold` leaves them."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Language:
    """One language's word lists, and how it writes decimals."""

    function_words: frozenset[str]
    negations: frozenset[str]
    numbers: dict[str, int]
    decimal_comma: bool = True


def words(text: str) -> frozenset[str]:
    """Return the words of a list that is written with spaces."""
    return frozenset(text.split())


def counting(text: str, start: int = 0, step: int = 1) -> dict[str, int]:
    """Number the words in order. Slashes separate words of the same value, and a dash skips a value."""
    groups = enumerate(text.split())
    return {word: start + step * n for n, group in groups for word in group.split("/") if word != "-"}


ENGLISH = Language(
    words(
        """a an the this that these those it its he him his she her hers they them their theirs we us our
        you your i me my am is are was were be been being do does did has have had having will would
        shall should can could may might must of in on at to for from by with as into onto upon about
        than and or but so if then because while although though however also too very just quite
        really actually indeed there here who whom whose which what when where why how whether such
        some any each both other via per etc thus therefore hence additionally furthermore moreover
        overall well approximately around roughly probably perhaps maybe likely de mr mrs ms dr sir
        known called named answer think believe sure percent"""
    ),
    words("not no never none nobody nothing nowhere neither nor cannot without nope"),
    counting(
        """zero one/first two/second three/third four/fourth five/fifth six/sixth seven/seventh
        eight/eighth nine/ninth ten/tenth eleven/eleventh twelve/twelfth thirteen/thirteenth
        fourteen/fourteenth fifteen/fifteenth sixteen/sixteenth seventeen/seventeenth
        eighteen/eighteenth nineteen/nineteenth"""
    )
    | counting("twenty thirty forty fifty sixty seventy eighty ninety hundred", 20, 10)
    | counting(
        "twentieth thirtieth fortieth fiftieth sixtieth seventieth eightieth ninetieth hundredth", 20, 10
    )
    | {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12},
    decimal_comma=False,
)
GERMAN = Language(
    words(
        """der die das den dem des ein eine einer einen einem eines ist sind war waren wird werden wurde
        wurden hat haben hatte sein seine ihr ihre er sie es ich wir du und oder aber dass von vom zu
        zum zur mit im in am an auf aus bei fur nach uber um als auch sich wer was wie wo wann welche
        welcher welches dies diese dieser"""
    ),
    words("nicht kein keine keinen keiner keinem keines nie niemals nichts niemand nein ohne"),
    counting("null eins zwei drei vier funf sechs sieben acht neun zehn elf zwolf")
    | counting("zwanzig dreissig vierzig funfzig sechzig siebzig achtzig neunzig hundert", 20, 10)
    | {"tausend": 10**3, "millionen": 10**6, "mio": 10**6, "milliarde": 10**9, "milliarden": 10**9}
    | {"billion": 10**12, "billionen": 10**12},
)
FRENCH = Language(
    words(
        """le la les un une des du de au aux est sont etait etaient ete a ont avait fut il elle ils elles
        je nous vous on ce cet cette ces son sa ses leur se et ou mais que qui quoi quel quelle quels
        quelles quand comment combien dans en sur par pour avec y ne"""
    ),
    words("pas non jamais aucun aucune rien ni sans"),
    counting("zero - deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize")
    | counting("vingt trente quarante cinquante soixante - - - cent/cents", 20, 10)
    | {"mille": 10**3, "millions": 10**6, "milliard": 10**9, "milliards": 10**9},
)
SPANISH = Language(
    words(
        """el la los las un una unos unas de del al es son era eran fue fueron esta estan ha han hay tiene
        se su sus lo le y o pero que quien cual cuando donde como cuantos cuantas en a por para con
        este ese ella yo"""
    ),
    words("no nunca jamas ningun ninguna ninguno nada nadie ni sin tampoco"),
    counting("cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince")
    | counting("veinte treinta cuarenta cincuenta sesenta setenta ochenta noventa cien/ciento", 20, 10)
    | {"mil": 10**3, "millon": 10**6, "millones": 10**6},
)
ITALIAN = Language(
    words(
        """il lo la i gli le un uno una di del della dello dei degli delle e sono era erano fu stato stata
        ha hanno si suo sua ed o ma che chi quale qual quando dove come quanti in nel nella a al alla
        da dal dalla su sul per con questo questa"""
    ),
    words("non no mai nessun nessuno nessuna niente senza"),
    counting("zero - due tre quattro cinque sei sette otto nove dieci undici dodici")
    | counting("venti trenta quaranta cinquanta sessanta settanta ottanta novanta cento", 20, 10)
    | {
        "mille": 10**3,
        "mila": 10**3,
        "milione": 10**6,
        "milioni": 10**6,
        "miliardo": 10**9,
        "miliardi": 10**9,
    },
)
PORTUGUESE = Language(
    words(
        """o a os as um uma de do da dos das e sao era eram foi foram esta estao tem se seu sua ele ela eu
        ou mas que quem qual quando onde como quantos em no na nos nas ao por pelo pela para com este
        isso"""
    ),
    words("nao nunca jamais nenhum nenhuma nada ninguem nem sem"),
    counting("zero - dois/duas tres quatro cinco seis sete oito nove dez onze doze")
    | counting("vinte trinta quarenta cinquenta sessenta setenta oitenta noventa cem", 20, 10)
    | {"mil": 10**3, "milhao": 10**6, "milhoes": 10**6, "bilhao": 10**9, "bilhoes": 10**9},
)
DUTCH = Language(
    words(
        """de het een is zijn was waren werd werden wordt heeft hebben had hij zij ze ik wij en of maar
        dat die dit deze van in op aan te met voor door uit bij naar als ook er wie wat waar wanneer
        welke hoe hoeveel"""
    ),
    words("niet geen nooit niets niemand nee zonder"),
    counting("nul - twee drie vier vijf zes zeven acht negen tien elf twaalf")
    | {"honderd": 100, "duizend": 10**3, "miljoen": 10**6, "miljard": 10**9},
)
SWEDISH = Language(
    words(
        """en ett den det de ar var blev har hade han hon jag vi och eller men att som av i pa till med
        for fran om vad vem vilken nar hur"""
    ),
    words("inte ej ikke aldrig ingen inget inga nej utan"),
    counting("noll - tva tre fyra fem sex sju atta nio tio")
    | {"hundra": 100, "tusen": 10**3, "miljon": 10**6, "miljoner": 10**6, "miljarder": 10**9},
)
POLISH = Language(
    words(
        """jest sa byl byla bylo byly zostal zostala sie to ten ta on ona i a oraz lub ale ze w we z na do
        od po przez dla o co kto ktory ktora jaka jaki kiedy gdzie ile czy"""
    ),
    words("nie nigdy zaden zadna nic nikt bez"),
    counting("zero jeden dwa/dwie trzy cztery piec szesc siedem osiem dziewiec dziesiec")
    | {"sto": 100, "tysiac": 10**3, "tysiace": 10**3, "tysiecy": 10**3, "milion": 10**6, "milionow": 10**6},
)
RUSSIAN = Language(
    words(
        """и а но или что это этот эта он она оно они я мы вы его ее их в во на с со к по из от до у о об
        за для был была было были есть является как кто где когда какои какая сколько ли же бы также"""
    ),
    words("не нет ни никогда никто ничего без"),
    counting("ноль один/одна два/две три четыре пять шесть семь восемь девять десять")
    | counting("двадцать тридцать сорок пятьдесят шестьдесят семьдесят восемьдесят девяносто сто", 20, 10)
    | dict.fromkeys(words("тысяча тысячи тысяч тыс"), 10**3)
    | dict.fromkeys(words("миллион миллиона миллионов млн"), 10**6)
    | dict.fromkeys(words("миллиард миллиарда миллиардов млрд"), 10**9),
)
FOREIGN = (GERMAN, FRENCH, SPANISH, ITALIAN, PORTUGUESE, DUTCH, SWEDISH, POLISH, RUSSIAN)

# Listed above for another language, but also English words or common parts of names. They are no sign
# of that language, and have its meaning only in a text that shows other signs of it.
LOOKALIKES = words(
    """die war hat den des am um im son sa ce et en ha era hay con lo yo al come dove stato ed dal nos tem
    door met op van hon men till om ten ta co ale sin non sans pas ni mai nada nee utan sem nic null
    elf sept seize cent cents neuf once dos mil due sei otto mila sex fem atta tre uno negen twee nul
    millions cinque de la le el los las del della di da du y e o w z er ella mas fu pour par comment
    com na se si su ou aux chi ma po ar var han pa det fran"""
)

# Parts of names that are no lookalikes: "Ursula von der Leyen".
NAME_PARTICLES = words("von der und bin ibn dos")

# Common words of languages that have no list of their own and may be written with no accent: Indonesian and
# Malay, Tagalog, Finnish, Swahili and Turkish. None is an English word.
OTHER_FUNCTION_WORDS = words(
    """adalah ialah yang dengan untuk dari pada dalam oleh ini itu tidak bukan atau akan sudah telah siapa apa
    apakah berapa kapan bagaimana saya anda kami mereka tahun
    ang ng mga ay nang noong ito siya sila ako ikaw sino ano saan kailan ilan bakit paano
    ovat oli olivat ei mutta kuka mika missa milloin kuinka miksi vuonna joka tama
    katika kwa nani gani wapi hii
    bir icin ile nedir kimdir degil"""
)

# Negations of languages that have no list of their own.
OTHER_NEGATIONS = words("δεν οχι नहीं لا ليس ليست لم לא אין degil hayir tidak bukan khong neni nincs")
AFFIRMATIONS = words("yes yeah yep ja oui sí sì sim tak да ναι evet हाँ نعم כן 네 예")
