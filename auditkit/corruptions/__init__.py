"""The conditions of a real cabin, applied to source images before they are cropped and resized."""

from auditkit.corruptions.builtin import NAMES, OVER_TIME, Builtin
from auditkit.corruptions.custom import Custom
from auditkit.corruptions.eyes import complete_eyes
from auditkit.corruptions.protocol import Corruption
from auditkit.corruptions.selection import resolve

__all__ = ["NAMES", "OVER_TIME", "Builtin", "Corruption", "Custom", "complete_eyes", "resolve"]
