import numpy as np
import pandas as pd

from auditkit.synthetic import draw_drives


def test_a_drive_keeps_its_driver_and_light_and_its_pictures_follow_its_labels():
    drives = draw_drives(4, seconds=30, rate=4, size=32)
    pictures = [image.tobytes() for image in drives.read(np.arange(len(drives)))]
    frames = drives.attributes.assign(
        clip=drives.clips,
        subject=drives.subjects,
        label=drives.targets,
        picture=pd.factorize(pd.Series(pictures))[0],
    )
    clips = frames.groupby("clip")
    assert clips.size().tolist() == [120] * 8
    assert (clips[["subject", "lighting", "glasses"]].nunique() == 1).all(axis=None)
    assert (frames.groupby("picture")["label"].nunique() == 1).all()
    longest = clips["label"].agg(lambda labels: labels.groupby((labels == 0).cumsum()).sum().max())
    assert (longest >= 1.5 * 4 - 1).all()
