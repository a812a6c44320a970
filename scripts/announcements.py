"""A grammar of English station and airport announcements, each with its German.

The German really reorders: verbs go last, time goes before place, and units go before tens.
"""

import random
import re

Pair = tuple[str, str]


def _pairs(text: str) -> list[Pair]:
    """Entries are separated by commas; `english = german` where the two differ."""
    entries = (" ".join(entry.split()).split(" = ") for entry in text.split(","))
    return [(entry[0], entry[-1]) for entry in entries]


_SMALL = _pairs("""one = eins, two = zwei, three = drei, four = vier, five = fünf, six = sechs,
    seven = sieben, eight = acht, nine = neun, ten = zehn, eleven = elf, twelve = zwölf,
    thirteen = dreizehn, fourteen = vierzehn, fifteen = fünfzehn, sixteen = sechzehn,
    seventeen = siebzehn, eighteen = achtzehn, nineteen = neunzehn""")
_TENS = _pairs("twenty = zwanzig, thirty = dreißig, forty = vierzig, fifty = fünfzig")


def _number(value: int) -> Pair:
    if value < 20:
        return _SMALL[value - 1]
    tens, units = _TENS[value // 10 - 2], value % 10
    if not units:
        return tens
    english, german = _SMALL[units - 1]
    return f"{tens[0]} {english}", f"{'ein' if units == 1 else german}und{tens[1]}"


def _time(hour: int, minute: int) -> Pair:
    hours, minutes = _number(hour), _number(minute) if minute else ("o'clock", "")
    return f"{hours[0]} {minutes[0]}", f"{hours[1]} Uhr {minutes[1]}".strip()


_PLACES = _pairs("""Berlin, Hamburg, Munich = München, Cologne = Köln, Frankfurt, Stuttgart, Dresden, Leipzig,
    Bremen, Hanover = Hannover, Nuremberg = Nürnberg, Vienna = Wien, Salzburg, Zurich = Zürich, Basel,
    Geneva = Genf, Paris, Marseille, Strasbourg = Straßburg, Brussels = Brüssel, Antwerp = Antwerpen,
    Amsterdam, Rotterdam, London, Oxford, Manchester, Liverpool, Glasgow, Dublin, Copenhagen = Kopenhagen,
    Oslo, Stockholm, Helsinki, Warsaw = Warschau, Krakow = Krakau, Prague = Prag, Budapest, Zagreb,
    Belgrade = Belgrad, Athens = Athen, Istanbul, Rome = Rom, Milan = Mailand, Venice = Venedig,
    Florence = Florenz, Naples = Neapel, Turin, Madrid, Barcelona, Seville = Sevilla, Lisbon = Lissabon,
    Porto, Riga, Sofia, Luxembourg = Luxemburg""")
_SLOTS = {
    "place": _PLACES,
    "town": _PLACES,
    "number": [_number(value) for value in range(1, 30)],
    "count": [_number(value) for value in range(2, 60)],
    "time": [_time(hour, minute) for hour in range(2, 13) for minute in (0, *range(10, 60, 5))],
    "train": _pairs("""train = Zug, express = Schnellzug, night train = Nachtzug, coach = Reisebus,
        regional train = Regionalzug, special train = Sonderzug, replacement bus = Ersatzbus"""),
    "day": _pairs("""today = heute, tomorrow = morgen, tonight = heute Abend, on Monday = am Montag,
        on Tuesday = am Dienstag, on Wednesday = am Mittwoch, on Thursday = am Donnerstag,
        on Friday = am Freitag, on Saturday = am Samstag, on Sunday = am Sonntag"""),
    "cause": _pairs("""heavy snow = starken Schneefalls, thick fog = dichten Nebels, a strike = eines Streiks,
        a storm = eines Sturms, an accident = eines Unfalls, building work = Bauarbeiten,
        a signal failure = einer Signalstörung, a technical fault = eines technischen Defekts,
        a police operation = eines Polizeieinsatzes, flooding = Hochwassers"""),
    "room": _pairs("""restaurant = Restaurant, travel centre = Reisezentrum, lost property office = Fundbüro,
        car park = Parkhaus, hotel = Hotel, museum = Museum, cafe = Café, terminal = Terminal"""),
    "colour": _pairs("""red = roten, blue = blauen, green = grünen, yellow = gelben, black = schwarzen,
        white = weißen, small = kleinen, large = großen"""),
    "thing": _pairs("""suitcase = Koffer, backpack = Rucksack, umbrella = Regenschirm, coat = Mantel,
        hat = Hut, scarf = Schal, key = Schlüssel, laptop = Laptop"""),
    "papers": _pairs("""ticket = Fahrkarte, passport = Reisepass, boarding card = Bordkarte,
        reservation = Reservierung, receipt = Quittung"""),
    "person": _pairs("""Mister Miller = Herr Miller, Mister Johnson = Herr Johnson, Mister Brown = Herr Brown,
        Doctor Wilson = Doktor Wilson, Doctor Taylor = Doktor Taylor, Miss Parker = Frau Parker,
        Miss Evans = Frau Evans, Miss Roberts = Frau Roberts"""),
}
_SENTENCES = """
The {train} to {place} will depart at {time}.
Der {train} nach {place} wird um {time} abfahren.
The {train} from {place} will arrive on platform {number}.
Der {train} aus {place} wird auf Gleis {number} ankommen.
The {train} to {place} leaves from platform {number} {day}.
Der {train} nach {place} fährt {day} von Gleis {number} ab.
The flight to {place} has been delayed by {count} minutes.
Der Flug nach {place} wurde um {count} Minuten verschoben.
Because of {cause}, the {train} to {place} has been cancelled.
Wegen {cause} fällt der {train} nach {place} aus.
Passengers for {place} must change in {town}.
Fahrgäste nach {place} müssen in {town} umsteigen.
We will reach {place} in about {count} minutes.
Wir werden in etwa {count} Minuten {place} erreichen.
We are sorry that the {train} cannot stop in {place} {day}.
Es tut uns leid, dass der {train} {day} nicht in {place} halten kann.
The {room} will be closed {day} from {time}.
Das {room} wird {day} ab {time} geschlossen sein.
We have found a {colour} {thing} in carriage {number}.
Wir haben in Wagen {number} einen {colour} {thing} gefunden.
{person} is asked to come to gate {number} {day}.
{person} wird gebeten, {day} zum Flugsteig {number} zu kommen.
If you are travelling to {place}, please show your {papers} in the {room}.
Wenn Sie nach {place} reisen, zeigen Sie bitte im {room} {papers} vor.
A ticket from {place} to {town} costs {count} euros.
Eine Fahrkarte von {place} nach {town} kostet {count} Euro.
{person} has lost a {colour} {thing} in the {room}.
{person} hat im {room} einen {colour} {thing} verloren.
You can expect {count} degrees in {place} {day}.
Sie können {day} in {place} mit {count} Grad rechnen.
The flight from {place} has landed at {time}.
Der Flug aus {place} ist um {time} gelandet.
""".strip().split("\n")
_TEMPLATES = list(zip(_SENTENCES[::2], _SENTENCES[1::2], strict=True))


def announcement(rng: random.Random) -> Pair:
    english, german = rng.choice(_TEMPLATES)
    chosen = {slot: rng.choice(_SLOTS[slot]) for slot in re.findall(r"{(\w+)}", english)}
    return (
        english.format_map({slot: pair[0] for slot, pair in chosen.items()}),
        german.format_map({slot: pair[1] for slot, pair in chosen.items()}),
    )
