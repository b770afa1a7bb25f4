"""The spoken forms of the ten digits."""

NUMERALS = tuple("0123456789")

# Zero to nine. Alternatives follow a slash, and the first form is the standard one.
# Add only forms that people say: a short one attracts the errors of the other digits.
_DIGIT_WORDS = {
    "ar": "صفر واحد اثنان/اثنين ثلاثة أربعة/اربعة خمسة ستة سبعة ثمانية تسعة",
    "de": "null eins zwei/zwo drei vier fünf sechs sieben acht neun",
    "en": "zero/oh one two three four five six seven eight nine",
    "es": "cero uno/una dos tres cuatro cinco seis siete ocho nueve",
    "fr": "zéro un/une deux trois quatre cinq six sept huit neuf",
    "it": "zero uno/una due tre quattro cinque sei sette otto nove",
    "nl": "nul één/een twee drie vier vijf zes zeven acht negen",
    "pl": "zero jeden/raz dwa trzy cztery pięć sześć siedem osiem dziewięć",
    "pt": "zero um/uma dois/duas três quatro cinco seis/meia sete oito nove",
    "ru": "ноль/нуль один/раз два три четыре пять шесть семь восемь девять",
    "tr": "sıfır bir iki üç dört beş altı yedi sekiz dokuz",  # noqa: RUF001
}
DIGIT_WORDS = {
    language: tuple(tuple(word.split("/")) for word in words.split())
    for language, words in _DIGIT_WORDS.items()
}


def get_spoken_forms(word: str, language: str) -> tuple[str, ...]:
    """Return the ways to say a numeral in `language`. Any other word has only its own form."""
    return DIGIT_WORDS[language][int(word)] if word in NUMERALS else (word,)


def is_digit(word: str, language: str) -> bool:
    return word in NUMERALS or any(word in forms for forms in DIGIT_WORDS[language])
