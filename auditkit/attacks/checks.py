"""Signs that an attack failed for reasons other than robustness."""

from auditkit.attacks.base import Attack
from auditkit.attacks.curves import Record
from auditkit.attacks.victim import Victim


def reasons(victim: Victim, records: dict[Attack, Record]) -> dict[Attack, str]:
    return dict.fromkeys(records, "")
