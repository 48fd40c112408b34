"""Reports of earlier formats, brought to today's as they are opened."""

from typing import Any

import pandas as pd

from auditkit.core.caveats import Code, caveat

Record = dict[str, Any]
Tables = dict[str, pd.DataFrame]

# Format 1 kept sentences. No release will write them again, so these phrases are known to be complete.
_REASONS = {
    "too little evidence": Code.FEW_PEOPLE,
    "no subject ids": Code.NO_SUBJECT_IDS,
    "overlaps the training data": Code.OVERLAPS_TRAINING,
    "could not be scored": Code.PARTLY_UNSCORED,
    "are not repeatable": Code.NOT_REPEATABLE,
    "the model's own features": Code.OWN_FEATURES,
    "different outputs for the same image": Code.RANDOM_OUTPUTS,
    "the gradient is zero": Code.ZERO_GRADIENTS,
    "the gradient does not predict": Code.WRONG_GRADIENTS,
    "a few guesses without gradients": Code.RANDOM_SEARCH_WINS,
    "one gradient step does more harm": Code.ONE_STEP_WINS,
    "it may change every pixel at will": Code.UNBOUNDED_ATTACK_FAILS,
    "a weaker kind of attack": Code.WEAKER_ATTACK_WINS,
    "rounding to them removes": Code.BUDGET_ROUNDED_AWAY,
    "changes a few pixels greatly": Code.SPARSE_ATTACK_CLIPPED,
}
_SKIPPED = {
    "could not be run on stored predictions": Code.STORED_NOT_PERTURBED,
    "could not be run, as the model gives no gradients": Code.ATTACKS_NEED_GRADIENTS,
    "the model takes whole grey levels": Code.BUDGETS_UNDER_A_GREY_LEVEL,
    "it does not name its subjects": Code.TRAINING_PEOPLE_UNKNOWN,
    "the training data was not given": Code.NO_TRAINING_DATA,
    "weak regions use a sample": Code.REGIONS_ON_A_SAMPLE,
    "weak regions were not searched for": Code.REGIONS_NEED_PEOPLE,
    "weak regions left out": Code.REGIONS_LACK_FACES,
    "not measured, as the model gives no gradients": Code.SALIENCY_NEEDS_GRADIENTS,
    "gave no gradient on the images tried": Code.SALIENCY_VANISHED,
}
_NOTE_KINDS = {
    "leakage": Code.LEAKAGE,
    "no subjects": Code.SUBJECTS_UNKNOWN,
    "damaged": Code.DAMAGED_IMAGES,
    "reader": Code.READER_NOTE,
    "unscored": Code.UNSCORED_SAMPLES,
    "aspect ratio": Code.STRETCHED,
    "renamed": Code.ATTRIBUTE_RENAMED,
    "model": Code.MODEL_NOTE,
    "unsteady model": Code.NOT_DETERMINISTIC,
    "guessed mask": Code.MASK_GUESSED,
    "unreliable attack": Code.ATTACK_UNRELIABLE,
}


def migrated(record: Record, tables: Tables) -> tuple[Record, Tables]:
    """A stored record and its tables, in today's format."""
    for step in MIGRATIONS[record["format"] - 1 :]:
        record, tables = step(record, tables)
    return record, tables


def _from_format_1(record: Record, tables: Tables) -> tuple[Record, Tables]:
    """Sentences become codes and keep their words, and a dataset's own facts move under `facts`."""
    audits = {
        model: audit | {"datasets": {name: _dataset(facts) for name, facts in audit["datasets"].items()}}
        for model, audit in record["audits"].items()
    }
    tables = dict(tables)
    tables["conditions"] = tables["conditions"].assign(direct=tables["conditions"]["kind"] != "indirect")
    for name in ("conditions", "regions"):
        if len(tables[name]):
            tables[name] = tables[name].assign(caveats=tables[name]["reason"].map(_reason_codes))
    notes = [_note(row) for row in tables["notes"].to_dict("records")]
    tables["notes"] = pd.DataFrame(notes, columns=["model", "dataset", "condition", "code", "values"])
    return record | {"audits": audits}, tables


def _dataset(facts: Record) -> Record:
    common = {key: facts[key] for key in ("fingerprint", "images", "subjects")}
    return common | {"facts": {key: value for key, value in facts.items() if key not in common}}


def _code(text: str, phrases: dict[str, Code]) -> Code:
    return next((code for phrase, code in phrases.items() if phrase in text), Code.OTHER)


def _reason_codes(reason: str) -> str:
    return " ".join(_code(clause, _REASONS) for clause in reason.split("; ") if clause)


def _note(row: dict[Any, Any]) -> Record:
    code = _NOTE_KINDS.get(row["kind"]) or _code(row["text"], _SKIPPED)
    words = {key: row[key].removeprefix(f"On {row['dataset']}, ") for key in ("text", "anonymous")}
    where = {key: row[key] for key in ("model", "dataset", "condition")}
    return where | caveat(code, kind=row["kind"], severity=row["severity"], **words).row


MIGRATIONS = [_from_format_1]
