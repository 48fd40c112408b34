"""Whether a dataset's clips and times can bear an alarm."""

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.datasets.logs import factorized
from auditkit.datasets.times import LONGEST_STEP, shared_clips, usual_step


def too_far_apart(step: float, min_episode: float) -> bool:
    """Milliseconds that are taken for seconds would make every rate an hour a thousand times too low."""
    return step > max(LONGEST_STEP, min_episode)


def check_clips(name: str, data: Dataset, min_episode: float) -> None:
    if data.times is None:
        return
    clips, names = factorized(data.clips)
    if too_far_apart(step := usual_step(clips, data.times), min_episode):
        raise InputError(
            f"The frames of {name!r} lie {step:g} s apart, too far to show episodes of {min_episode:g} s. If its "
            f"times are in milliseconds, convert them to seconds; otherwise give min_episode={step:g} or more."
        )
    if data.subjects is not None and len(
        shared := shared_clips(clips, factorized(data.subjects)[0], data.times)
    ):
        raise InputError(
            f"In {name!r}, the clip {str(names[shared[0]])!r} holds several subjects at the same times, and an alarm "
            "watches one driver; give each subject's recording its own name in clips."
        )
