"""The demo's corpus: random sentences whose German differs from the English as real German does.

The verb comes second, or last in a subordinate clause. Articles and adjectives agree in gender and
case, nouns have capitals, and two English nouns make one German compound. The files are the same on
every machine, and no sentence is in two of them.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.io.storage import staged, write_lines
from wmt17_plugin.text.case import plain_casings

SEED = 2017
PARALLEL_SIZES = {"train": 8000, "valid": 200, "earlier-test": 200, "final-test": 200}
MONOLINGUAL_SIZE = 4000


class Pair(NamedTuple):
    en: str
    de: str


def _rows(table: str) -> list[list[str]]:
    """Each entry of a table lists its English forms, and then its German ones."""
    return [entry.split() for entry in table.split(",")]


# A noun's entry ends with its gender in German.
PEOPLE = _rows("""
    man Mann m, woman Frau f, child Kind n, girl Mädchen n, father Vater m, mother Mutter f,
    brother Bruder m, sister Schwester f, uncle Onkel m, aunt Tante f, teacher Lehrer m,
    doctor Arzt m, baker Bäcker m, cook Koch m, king König m, queen Königin f, friend Freund m,
    guest Gast m, driver Fahrer m, singer Sänger m, painter Maler m, dancer Tänzer m,
    daughter Tochter f, son Sohn m, gardener Gärtner m, waiter Kellner m, judge Richter m,
    thief Dieb m, captain Kapitän m, grandmother Großmutter f, dog Hund m, cat Katze f,
    horse Pferd n, bird Vogel m, mouse Maus f, fox Fuchs m, goat Ziege f, sheep Schaf n,
    duck Ente f, rabbit Kaninchen n, wolf Wolf m, cow Kuh f, pig Schwein n, frog Frosch m,
    pupil Schüler m, hunter Jäger m, tailor Schneider m, poet Dichter m, niece Nichte f,
    baby Baby n""")
# Any of these can end a compound.
THINGS = _rows("""
    table Tisch m, chair Stuhl m, book Buch n, lamp Lampe f, gate Pforte f, window Fenster n,
    bottle Flasche f, basket Korb m, box Kiste f, bag Tasche f, key Schlüssel m, map Karte f,
    picture Bild n, letter Brief m, coat Mantel m, shoe Schuh m, shirt Hemd n, plate Teller m,
    knife Messer n, spoon Löffel m, cup Tasse f, ball Ball m, boat Boot n, wagon Wagen m,
    mirror Spiegel m, carpet Teppich m, candle Kerze f, ladder Leiter f, bucket Eimer m,
    blanket Decke f, pillow Kissen n, suitcase Koffer m, umbrella Schirm m, bell Glocke f,
    chain Kette f, sign Schild n, cupboard Schrank m, brush Bürste f, pot Topf m, flag Fahne f,
    fork Gabel f, bench Bank f, towel Handtuch n, pencil Stift m, ring Ring m, rope Seil n,
    tyre Reifen m, stone Stein m, flower Blume f, apple Apfel m, cake Kuchen m, bread Brot n,
    hammer Hammer m, dress Kleid n, drum Trommel f""")
# Any of these can begin one, with the filler that follows the colon.
_MODIFIERS = _rows("""
    garden Garten m:, forest Wald m:, city Stadt f:, village Dorf n:, hotel Hotel n:,
    harbour Hafen m:, castle Schloss n:, office Büro n:, market Markt m:, theatre Theater n:,
    cellar Keller m:, station Bahnhof m:s, museum Museum n:s, factory Fabrik f:, tower Turm m:,
    cinema Kino n:, park Park m:, tent Zelt n:, library Bibliothek f:s, room Zimmer n:,
    university Universität f:s, restaurant Restaurant n:, stable Stall m:, ship Schiff n:s,
    exhibition Ausstellung f:s, apartment Wohnung f:s, shop Laden m:, court Gericht n:s,
    workshop Werkstatt f:, palace Palast m:""")
PLACES = [[english, german, rest[0]] for english, german, rest in _MODIFIERS]
FILLERS = {german: rest[2:] for _, german, rest in _MODIFIERS}

ADJECTIVES = _rows("""
    big groß, small klein, old alt, new neu, young jung, red rot, green grün, blue blau,
    yellow gelb, white weiß, black schwarz, grey grau, brown braun, beautiful schön, ugly hässlich,
    clean sauber, dirty schmutzig, warm warm, cold kalt, wet nass, dry trocken, heavy schwer,
    light leicht, long lang, short kurz, round rund, strong stark, weak schwach, famous berühmt,
    strange seltsam, quiet ruhig, loud laut, cheap billig, modern modern, simple einfach,
    friendly freundlich, sad traurig, happy glücklich, rich reich, poor arm""")
# The infinitive, the present tense and the participle.
VERBS = _rows("""
    see sees seen sehen sieht gesehen, buy buys bought kaufen kauft gekauft,
    sell sells sold verkaufen verkauft verkauft, find finds found finden findet gefunden,
    seek seeks sought suchen sucht gesucht, carry carries carried tragen trägt getragen,
    paint paints painted malen malt gemalt, wash washes washed waschen wäscht gewaschen,
    hide hides hidden verstecken versteckt versteckt, need needs needed brauchen braucht gebraucht,
    love loves loved lieben liebt geliebt, take takes taken nehmen nimmt genommen,
    bring brings brought bringen bringt gebracht, hold holds held halten hält gehalten,
    lose loses lost verlieren verliert verloren, forget forgets forgotten vergessen vergisst
    vergessen, show shows shown zeigen zeigt gezeigt, pull pulls pulled ziehen zieht gezogen,
    push pushes pushed schieben schiebt geschoben, throw throws thrown werfen wirft geworfen,
    steal steals stolen stehlen stiehlt gestohlen, draw draws drawn zeichnen zeichnet gezeichnet,
    praise praises praised loben lobt gelobt, check checks checked prüfen prüft geprüft,
    describe describes described beschreiben beschreibt beschrieben,
    order orders ordered bestellen bestellt bestellt, move moves moved bewegen bewegt bewegt,
    catch catches caught fangen fängt gefangen, touch touches touched berühren berührt berührt,
    use uses used benutzen benutzt benutzt""")
ADVERBS = _rows("""
    today heute, now jetzt, sometimes manchmal, perhaps vielleicht, unfortunately leider,
    suddenly plötzlich, finally endlich, therefore deshalb, later später, often oft""")
REPORTING_VERBS = _rows("says sagt, thinks denkt, believes glaubt, hopes hofft, writes schreibt")
MODALS = _rows("can kann, must muss, will wird, should sollte")
NAMES = ["Anna", "Paul", "Maria", "Felix", "Jonas", "Clara", "McAdam", "DeWitt", "MacLeod", "Olga"]
GADGETS = _rows("iPad iPad n, DVD DVD f, eBike eBike n")
PREPOSITIONS = _rows("in in, behind hinter, beside neben")

# By case and gender: the definite and the indefinite article, each with its adjective ending.
_DECLENSION = {
    "nominative": {"m": "der e ein er", "f": "die e eine e", "n": "das e ein es"},
    "accusative": {"m": "den en einen en", "f": "die e eine e", "n": "das e ein es"},
    "dative": {"m": "dem en einem en", "f": "der en einer en", "n": "dem en einem en"},
}
_SENTENCES = [
    ("{subject} {sees} {rest}.", "{subject} {sees} {rest}."),
    ("{adverb} {subject} {sees} {rest}.", "{adverb} {sees} {subject} {rest}."),
    ("{subject} has {seen} {rest}.", "{subject} hat {rest} {seen}."),
    ("{subject} {modal} {see} {rest}.", "{subject} {modal} {rest} {see}."),
    ("{name} {says} that {subject} {sees} {rest}.", "{name} {says}, dass {subject} {rest} {sees}."),
    ("does {subject} {see} {rest}?", "{sees} {subject} {rest}?"),
]


class Grammar:
    """The order of its random draws decides the files, and with them the demo's weights."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def sentence(self) -> Pair:
        pick = self._random.choice
        subject, rest, verb = self._subject(), self._object_and_place(), pick(VERBS)
        words: dict[str, Sequence[str]] = {"adverb": pick(ADVERBS), "modal": pick(MODALS)}
        words |= {"name": [pick(NAMES)] * 2, "says": pick(REPORTING_VERBS)}
        words |= {"subject": subject, "rest": rest}
        words |= {"see": verb[0::3], "sees": verb[1::3], "seen": verb[2::3]}
        english, german = (
            pattern.format_map({slot: forms[side] for slot, forms in words.items()})
            for side, pattern in enumerate(pick(_SENTENCES))
        )
        if self._chance(0.04):  # a headline
            return Pair(english.upper(), plain_casings(german)[-1])
        return Pair(english[0].upper() + english[1:], german[0].upper() + german[1:])

    def _subject(self) -> Pair:
        if self._chance(0.15):
            name = self._random.choice(NAMES)
            return Pair(name, name)
        return self._phrase(self._random.choice(PEOPLE), "nominative")

    def _object_and_place(self) -> Pair:
        pick = self._random.choice
        if self._chance(0.15):  # a compound
            (first_en, first_de, _), (last_en, last_de, gender) = pick(PLACES), pick(THINGS)
            noun = [f"{first_en} {last_en}", first_de + FILLERS[first_de] + last_de.lower(), gender]
        else:
            noun = pick(THINGS + GADGETS)
        thing = self._phrase(noun, "accusative")
        if self._chance(0.6):
            return thing
        where, place = Pair(*pick(PREPOSITIONS)), self._phrase(pick(PLACES), "dative")
        return Pair(f"{thing.en} {where.en} {place.en}", f"{thing.de} {where.de} {place.de}")

    def _phrase(self, noun: list[str], case: str) -> Pair:
        english, german, gender = noun
        forms, is_definite = _DECLENSION[case][gender].split(), self._chance(0.6)
        article, ending = forms[:2] if is_definite else forms[2:]
        if self._chance(0.35):
            adjective = Pair(*self._random.choice(ADJECTIVES))
            english, german = f"{adjective.en} {english}", f"{adjective.de}{ending} {german}"
        takes_an = english[0] in "aeiou" and not english.startswith("uni")
        english_article = "the" if is_definite else "an" if takes_an else "a"
        return Pair(f"{english_article} {english}", f"{article} {german}")

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def write_demo_corpus(folder: Path) -> None:
    """Make `folder`, unless it is there."""
    if folder.is_dir():
        return
    pairs = _distinct_pairs()
    sets = [(name, size, list(Pair._fields)) for name, size in PARALLEL_SIZES.items()]
    sets += [("mono", MONOLINGUAL_SIZE, [lang]) for lang in Pair._fields]
    with staged(folder) as temporary:
        for name, size, languages in sets:
            rows = list(islice(pairs, size))
            for lang in languages:
                write_lines(temporary / f"{name}.{lang}", (getattr(pair, lang) for pair in rows))


def _distinct_pairs() -> Iterator[Pair]:
    grammar, seen = Grammar(SEED), set()
    while True:
        pair = grammar.sentence()
        if pair.en.lower() not in seen:
            seen.add(pair.en.lower())
            yield pair
