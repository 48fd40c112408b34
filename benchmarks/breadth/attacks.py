"""Each attack's six-budget curve on the tiny drowsiness network, as a whole audit of 500 images at most.

PGD is also run on the other tasks. torchattacks sweeps the same budgets with the same number of steps.
"""

from collections.abc import Callable, Iterator
from functools import partial

from auditkit import attacks
from benchmarks.attack_networks import installed, sweep
from benchmarks.breadth.case import Case, peer
from benchmarks.breadth.networks import tiny_case
from benchmarks.files import Files

# With torchattacks' name and options for each. Its sweeps of the last two are slow, so they take fewer images.
ATTACKS = {
    **{attack.name: (attack, attack.name, {}) for attack in attacks.PAPER},
    "APGD": (attacks.APGD(), "APGD", {"steps": 50}),
    "APGDL2": (attacks.APGD(norm="L2"), "APGD", {"steps": 50, "norm": "L2"}),
    "Square": (attacks.Square(steps=100), "Square", {"n_queries": 100}),
}
SLOW = 100


def ours(task: str, count: int, name: str) -> Callable[[], object]:
    case = tiny_case(task, count)
    made = {
        "Transfer": lambda: attacks.Transfer(case.auditor()),
        "TorchAttack": lambda: attacks.TorchAttack("MIFGSM", attacks.BUDGETS),
    }
    case.audit([attacks.GN(0.1)])
    return partial(case.audit, [made[name]() if name in made else ATTACKS[name][0]])


def theirs(task: str, count: int, name: str) -> Callable[[], object]:
    from benchmarks.attack_paper import perturb

    case, (attack, method, options) = tiny_case(task, count), ATTACKS[name]
    sweep(case, partial(perturb, case, "FGSM"), [0.1])
    return partial(sweep, case, partial(perturb, case, method, **options), attack.levels)


def cases(files: Files) -> Iterator[Case]:
    for task, name in [
        *(("drowsiness", name) for name in ATTACKS),
        ("keypoints", "PGD"),
        ("recognition", "PGD"),
    ]:
        given = task, min(files.count, SLOW if ATTACKS[name][2] else 500), name
        yield Case(
            f"attack/{name}/{task}",
            given[1],
            partial(ours, *given),
            peer("torchattacks", partial(theirs, *given)),
        )
    for name in ["Transfer", *["TorchAttack"] * installed("torchattacks")]:
        count = min(files.count, 500)
        yield Case(f"attack/{name}/drowsiness", count, partial(ours, "drowsiness", count, name))
