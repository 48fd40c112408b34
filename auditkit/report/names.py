"""Whether an attribute holds people's names or paths, which must stay out of findings and pages."""

import re

import pandas as pd

PERSONAL = re.compile(
    r"(?i)(driver|person|subject|participant|volunteer|identity|user|file|folder|clip|video|image|first|last|full"
    r"|who|sur|nick|(.*[_ ])?(actor|operator|speaker|wearer|patient|employee|tester))?"
    r"[_ ]?(name|id|path)?(_attribute)?"
)
PATH = re.compile(r"(?i)^([/~]|[a-z]:[\\/])|\.(jpe?g|png|pgm|bmp|tiff?|webp|mp4|avi|mkv|mov)$")
WORD = re.compile(r"[^\W\d_]+")
# Words for what faces are commonly sorted by, and for the groups themselves.
DESCRIPTIVE = re.compile(
    r"(?i)age|gender|sex|race|ethnicity|nationality|skin|tone|hair|beard|(sun|eye)?glasses|eyewear|hat|cap|mask"
    r"|makeup|occlusion|pose|gaze|expression|emotion|eyes?|state|light(ing)?|illumination|weather|time|season"
    r"|cam(era)?|sensor|device|view|quality|site|location|city|country|region|vehicle|car|seat|scene|scenario"
    r"|route|road"
    r"|session|split|yes|no|true|false|none|other|unknown|with(out)?|(fe)?male|(wo)?m[ae]n|white|black|asian"
    r"|indian|african|caucasian|hispanic|latino|child|young|adult|middle|old|day|night|dusk|(in|out)door|dark"
    r"|bright|dim|low|medium|high|good|bad|normal|left|right|front(al)?|profile|up|down|open|closed|alert|drowsy"
)


def is_personal(values: pd.Series, subjects: pd.Series) -> bool:
    """`subjects` is missing for the samples of a dataset without subject ids."""
    if pd.api.types.is_numeric_dtype(values):
        return False
    found = [str(value) for value in values.dropna().unique()]
    described = all(map(DESCRIPTIVE.fullmatch, found))
    if (PERSONAL.fullmatch(str(values.name)) and not described) or any(map(PATH.search, found)):
        return True
    people = subjects.groupby(values).nunique()
    return (
        (len(people) > 2 and bool((people == 1).all()))
        or _quotes_a_subject("\n".join(found).lower(), subjects)
        or _proper_nouns(values[subjects.isna()])
    )


def _quotes_a_subject(text: str, subjects: pd.Series) -> bool:
    names = (str(name).lower() for name in subjects.dropna().unique().tolist())
    return any(
        name in text
        and len(name) > 2
        and not name.isdigit()
        and re.search(f"(?<![a-z]){re.escape(name)}(?![a-z])", text)
        for name in names
    )


def _proper_nouns(values: pd.Series) -> bool:
    """Without subject ids, only its spelling gives a name away: a capital, on a word that describes no group."""
    heading = [word for word in WORD.findall(str(values.name).lower()) if word not in ("name", "id", "type")]
    if heading and DESCRIPTIVE.fullmatch(heading[-1]):
        return False
    nouns = [
        any(word[0].isupper() and not word.isupper() for word in words)
        and not any(map(DESCRIPTIVE.fullmatch, words))
        for words in (WORD.findall(str(value)) for value in values.dropna().unique())
    ]
    return sum(nouns) > len(nouns) / 2
