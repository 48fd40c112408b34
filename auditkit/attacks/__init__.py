"""Adversarial attacks, each of which gives a curve over its budgets.

Budgets are in pixels from 0 to 1, before the model's own normalisation.
"""

from auditkit.attacks.apgd import APGD
from auditkit.attacks.ball import Ball
from auditkit.attacks.base import BUDGETS, L2_BUDGETS, Attack
from auditkit.attacks.curves import Curve
from auditkit.attacks.episodes import HideEpisodes
from auditkit.attacks.fgsm import FFGSM, FGSM
from auditkit.attacks.iterative import GradientAttack, IterativeAttack
from auditkit.attacks.loop import AttackState
from auditkit.attacks.noise import GN
from auditkit.attacks.pgd import BIM, PGD, PGDL2, TPGD
from auditkit.attacks.plan import PAPER, check, conditions, resolve, standard
from auditkit.attacks.run import run_attacks
from auditkit.attacks.square import Square
from auditkit.attacks.torchattack import TorchAttack
from auditkit.attacks.transfer import Transfer

__all__ = [
    "APGD",
    "BIM",
    "BUDGETS",
    "FFGSM",
    "FGSM",
    "GN",
    "L2_BUDGETS",
    "PAPER",
    "PGD",
    "PGDL2",
    "TPGD",
    "Attack",
    "AttackState",
    "Ball",
    "Curve",
    "GradientAttack",
    "HideEpisodes",
    "IterativeAttack",
    "Square",
    "TorchAttack",
    "Transfer",
    "check",
    "conditions",
    "resolve",
    "run_attacks",
    "standard",
]
