"""Particles, endings, negations and numerals of Korean, Chinese and Japanese."""

from dubito.text.wordlists.languages import counting, words

DIGITS = counting("零/〇 一/일 二/两/兩/이 三/삼 四/사 五/오 六/육 七/칠 八/팔 九/구")
SMALL_UNITS = {"十": 10, "百": 100, "千": 1000, "십": 10, "백": 100, "천": 1000}
LARGE_UNITS = {
    unit: 10**power for unit, power in counting("万/萬/만 亿/億/억 兆/조", start=4, step=4).items()
}

KOREAN_NUMBERS = counting("하나 둘/두 셋/세 넷 다섯 여섯 일곱 여덟 아홉 열", start=1)
KOREAN_ENDINGS = words(
    """입니다 입니까 이에요 예요 이다 이며 이고 이었다 였다 이었습니다 였습니다 이었어요 였어요 인가요
    합니다 했습니다 하였습니다 했다 하였다 한다 해요 했어요 했나요 됩니다 되었습니다 됐습니다 되었다
    됐다 된다 되었나요 되었어요 습니다 었습니다 았습니다 었다 았다 었어요 았어요 어요 나요 하지 되지
    에서 에게 으로 부터 까지 보다 처럼 이라고 라고 에"""
)
# Particles come in pairs, by the sound before them. That tells 사과 (apple) from 물과 (water and).
KOREAN_AFTER_CONSONANT = words("이 은 을 과")
KOREAN_AFTER_VOWEL = words("가 는 를 와")
# Many two-syllable nouns end like this, so these come off longer words only.
KOREAN_WEAK_ENDINGS = words("의 도 로 만 들 지 다 요 한 된")
KOREAN_FUNCTION_WORDS = KOREAN_ENDINGS | words(
    """은 는 이 가 을 를 의 와 과 로 그 저 것 그것 이것 그녀 및 또는 그리고 그러나 하지만 또한 약 수 등 있
    있다 무엇 어디 누구 언제 몇 어느 어떤 정답 답 년 일 개 명"""
)
KOREAN_NEGATION = r"않|아니|아닙|아닌|아닐|아냐|아뇨|없|못(?:$|하|했|합|한|해)|안$"

NEGATION = (
    r"不(?![过過仅僅但同少久列丹动動])|[没沒][有]?|[并並]非|未(?![来來])|[无無]法"
    r"|ません|なかっ|(?<![少危])ない|なく|いいえ"
)
AFFIRMATION = r"是的|对的|對的|没错|沒錯|はい|そうです|[是对對]$"
HAN_FUNCTION_WORDS = (
    r"什么|什麼|哪里|哪裡|哪个|多少|答案|因为|所以|但是"
    r"|[的是了在和与與于於吗嗎呢吧啊它他她这這那个個也被由为為有谁誰哪何年日第约約]"
)
