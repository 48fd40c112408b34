"""Alarm rules, which turn a clip's scores into on or off for each frame, and the episodes that they must catch."""

from auditkit.alarms.rules import Perclos, Sustained

__all__ = ["Perclos", "Sustained"]
