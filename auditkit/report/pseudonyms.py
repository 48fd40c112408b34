"""Which values of an attribute may be shown outside the report file, and the numbers that stand for the rest.

No rule can tell a name from another word, so text is shown only where it is known to be safe.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from auditkit.core.errors import unknown
from auditkit.core.record import AuditRecord

FEWEST_SHARING = 5  # known subjects
IDENTIFIERS = (
    "subject",
    "id",
    "unit",
    "clip",
    "target",
    "prediction",
)  # columns of the samples that are never shown
NUMBERED = re.compile(r"no\. \d+")
NAME_HEADER = re.compile(r"(?i)(?<!tour)name|e?[-_ ]?mail")
PERSON_HEADER = re.compile(
    r"(?i)(.*[_ ])?(driver|person|subject|participant|volunteer|identity|user|who|owner|actor|operator|speaker"
    r"|wearer|patient|employee|tester|annotator)[_ ]?(id)?(_attribute)?"
)
ADDRESS = re.compile(r"(?i)\S@\S|^([/~]|[a-z]:[\\/])|\.(jpe?g|png|pgm|bmp|tiff?|webp|mp4|avi|mkv|mov)$")
WORD = re.compile(r"[^\W\d_]+")
NUMBER = re.compile(r"(?<!\.)\d+\.\d+(?![.\d])|\d+")  # 14.03.1985 is three numbers
# A letter, or a Roman numeral as in Fitzpatrick's skin types.
CODE = re.compile(r"(?i)[a-z]|i{2,3}|iv|vi")
GROUP_WORDS = re.compile(
    r"(?i)age|gender|sex|race|ethnicity|skin|tone|type|group|hair|beard|moustache|(sun|eye)?glasses|eyewear"
    r"|hat|cap|mask(ed)?|makeup|occlu(sion|ded)|pose|gaze|eyes?|light(ing|er)?|cam(era)?|sensor|device|view"
    r"|site|seat|scene|route|session|take|batch|shift|yes|no|not|true|false|none|others?|unknown|missing"
    r"|with(out)?|and|or|to|under|over|very|years?|(fe)?male|(wo)?m[ae]n|non|binary|white|black|brown|asian"
    r"|indian|african|caucasian|european|hispanic|latin[oa]|mixed|(north|south)?(east|west)(ern)?|north|south"
    r"|child|teen|young(er)?|adult|middle|aged|senior|old(er)?|day(light|time)?|night|morning|noon|afternoon"
    r"|evening|dusk|twilight|(in|out)doors?|sunny|cloudy|rain|fog|snow|tunnel|city|urban|rural|highway"
    r"|dark(er)?|bright|dim|glare|low|mid|medium|high|small|large|short|long|tall|near|far|good|bad|poor"
    r"|normal|neutral|smiling|talking|left|right|cent(er|re)|front(al)?|rear|back|side|profile|turned|up|down"
    r"|open|closed|alert|drowsy|rgb|n?ir|infrared|gr[ae]y|colou?r|train(ing)?|val(id(ation)?)?|dev|eval"
    r"|test(ing)?|gallery|probe"
)
# The other words that built-in readers write. As words, they are known in reports of any age.
READER_WORDS = re.compile(
    r"(?i)realsense|ids|aptina|noglasses|yawning|slowblinkwithnodding|(non)?sleepycombination|mix(ing)?"
)


def is_ordinary(text: str) -> bool:
    """Whether text is a code, or only group words and up to two short numbers, as in "20-29" or "Camera 2"."""
    words, numbers = WORD.findall(text), NUMBER.findall(text)
    if len(numbers) > 2 or any(len(number.partition(".")[0]) > 4 for number in numbers):
        return False
    codes = [word for word in words if not (GROUP_WORDS.fullmatch(word) or READER_WORDS.fullmatch(word))]
    return len(codes) <= 1 and all(map(CODE.fullmatch, codes))


def hidden_values(values: pd.Series, subjects: pd.Series) -> set[Any]:
    """The values of an attribute that are not known to be safe. `subjects` is missing where it is unknown."""
    if pd.api.types.is_numeric_dtype(values):
        return set()
    texts = {value: str(value) for value in values.dropna().unique().tolist()}
    if NAME_HEADER.search(str(values.name)):
        return set(texts)
    shared = set()
    if not PERSON_HEADER.fullmatch(str(values.name)):
        sharing = subjects.groupby(values, observed=True).nunique()
        names = {str(name).casefold() for name in subjects.dropna().unique().tolist()}
        shared = {
            value
            for value in sharing.index[sharing >= FEWEST_SHARING]
            if not ADDRESS.search(texts[value]) and texts[value].casefold() not in names
        }
    safe = shared | {value for value, text in texts.items() if is_ordinary(text)}
    # Among names, White and Young are names too.
    if 2 * len(safe) < len(texts):
        safe = shared
    return {value for value, text in texts.items() if value not in safe or NUMBERED.fullmatch(text)}


def public_attributes(public: str | Iterable[str], attributes: Collection[str]) -> list[str]:
    """The attributes that a user lists, as the report calls them."""
    chosen = []
    for name in [public] if isinstance(public, str) else public:
        if f"{name}_attribute" in attributes:
            chosen.append(f"{name}_attribute")
        elif name in attributes:
            chosen.append(name)
        else:
            raise unknown("attribute to make public", name, attributes)
    return chosen


@dataclass(frozen=True, eq=False)
class Pseudonyms:
    """A hidden value's number is its place among its column's sorted values, whatever the order of the rows."""

    samples: pd.DataFrame
    private: list[str]  # the attributes that the user has not listed as public
    _known: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)

    @classmethod
    def of_audits(cls, samples: pd.DataFrame, audits: Mapping[str, AuditRecord]) -> "Pseudonyms":
        """An attribute is public only if every audit that has it says so."""
        private = (
            name
            for audit in audits.values()
            for name in audit.attributes
            if name not in audit.settings.public
        )
        return cls(samples, list(dict.fromkeys(private)))

    def of(self, column: str) -> dict[str, str]:
        """The pseudonym of each hidden value of a column, by the value's text."""
        if column not in (*self.private, *IDENTIFIERS) or column not in self.samples:
            return {}
        if column not in self._known:
            values = self.samples[column]
            if column in IDENTIFIERS:
                hidden = set(values.dropna().unique().tolist())
            else:
                hidden = hidden_values(values, self.samples["subject"])
            ordered = pd.factorize(values, sort=True)[1].tolist() if hidden else []
            self._known[column] = {
                str(value): f"no. {number}" for number, value in enumerate(ordered, 1) if value in hidden
            }
        return self._known[column]

    def label(self, column: str, value: Any) -> Any:
        return self.of(column).get(str(value), value)

    def column(self, name: str) -> pd.Series:
        """A column with its pseudonyms, whose groups keep their order."""
        if not self.of(name):
            return self.samples[name]
        codes, values = pd.factorize(self.samples[name], sort=True)
        labels = pd.Index([self.label(name, value) for value in values])
        return pd.Series(pd.Categorical.from_codes(codes, labels), self.samples.index, name=name)

    def in_text(self, text: str) -> str:
        """Findings and the descriptions of regions quote a value only as `attribute = value`."""
        quotes = {}
        for column in self.private:
            # Regions in stored reports call a renamed attribute by the user's name for it.
            for name in {column, column.removesuffix("_attribute")}:
                if f"{name} = " in text and self.of(column):
                    for value in self.samples[column].dropna().unique().tolist():
                        if (quote := f"{name} = {value}") in text:
                            quotes[quote] = f"{name} = {self.label(column, value)}"
        if not quotes:
            return text
        longest_first = "|".join(map(re.escape, sorted(quotes, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{longest_first})(?!\w)", lambda found: quotes[found[0]], text)
