"""The demo's words. Each entry lists its English forms, then its German ones."""

from typing import NamedTuple


class Noun(NamedTuple):
    english: str
    german: str
    gender: str  # m, f or n


class Verb(NamedTuple):
    base: str
    present: str
    participle: str
    german_infinitive: str
    german_present: str
    german_participle: str


def _rows(table: str) -> list[list[str]]:
    return [entry.split() for entry in table.split(",")]


PEOPLE = [
    Noun(*row)
    for row in _rows("""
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
]
# Any of these can end a compound.
THINGS = [
    Noun(*row)
    for row in _rows("""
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
]
# Any of these can begin one, with the filler that follows the colon.
_MODIFIERS = _rows("""
    garden Garten m:, forest Wald m:, city Stadt f:, village Dorf n:, hotel Hotel n:,
    harbour Hafen m:, castle Schloss n:, office Büro n:, market Markt m:, theatre Theater n:,
    cellar Keller m:, station Bahnhof m:s, museum Museum n:s, factory Fabrik f:, tower Turm m:,
    cinema Kino n:, park Park m:, tent Zelt n:, library Bibliothek f:s, room Zimmer n:,
    university Universität f:s, restaurant Restaurant n:, stable Stall m:, ship Schiff n:s,
    exhibition Ausstellung f:s, apartment Wohnung f:s, shop Laden m:, court Gericht n:s,
    workshop Werkstatt f:, palace Palast m:""")
PLACES = [Noun(english, german, rest[0]) for english, german, rest in _MODIFIERS]
FILLERS = {german: rest[2:] for _, german, rest in _MODIFIERS}

ADJECTIVES = _rows("""
    big groß, small klein, old alt, new neu, young jung, red rot, green grün, blue blau,
    yellow gelb, white weiß, black schwarz, grey grau, brown braun, beautiful schön, ugly hässlich,
    clean sauber, dirty schmutzig, warm warm, cold kalt, wet nass, dry trocken, heavy schwer,
    light leicht, long lang, short kurz, round rund, strong stark, weak schwach, famous berühmt,
    strange seltsam, quiet ruhig, loud laut, cheap billig, modern modern, simple einfach,
    friendly freundlich, sad traurig, happy glücklich, rich reich, poor arm""")
VERBS = [
    Verb(*row)
    for row in _rows("""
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
]
ADVERBS = _rows("""
    today heute, now jetzt, sometimes manchmal, perhaps vielleicht, unfortunately leider,
    suddenly plötzlich, finally endlich, therefore deshalb, later später, often oft""")
REPORTING_VERBS = _rows("says sagt, thinks denkt, believes glaubt, hopes hofft, writes schreibt")
MODALS = _rows("can kann, must muss, will wird, should sollte")
NAMES = ["Anna", "Paul", "Maria", "Felix", "Jonas", "Clara", "McAdam", "DeWitt", "MacLeod", "Olga"]
GADGETS = [Noun("iPad", "iPad", "n"), Noun("DVD", "DVD", "f"), Noun("eBike", "eBike", "n")]
