"""Datasets whose pixels spell out the model's answer, so that a test can plant any result."""

import numpy as np
import pandas as pd

import auditkit as ak


def spelled(values):
    """N×D bytes as 8×8 grey images; the rest of each image is noise, so that none is a duplicate."""
    values = np.asarray(values).reshape(len(values), -1)
    images = np.random.default_rng(int(values.sum())).integers(0, 256, (len(values), 64), np.uint8)
    images[:, : values.shape[1]] = values
    return images.reshape(-1, 8, 8)


def read(images, count=1):
    return images.reshape(len(images), -1)[:, :count].astype(float)


def drowsy_probability(images):
    """The first pixel is the probability, and 0 stands for no face."""
    first = read(images)[:, 0]
    return np.where(first == 0, np.nan, first / 255)


def drivers(wrong, targets, subjects, **attributes):
    """A drowsiness dataset on which `drowsy_probability` errs exactly where `wrong` is true."""
    called = np.asarray(targets, bool) != np.asarray(wrong)
    first = np.where(called, 128, 1) + np.random.default_rng(len(called)).integers(0, 127, len(called))
    return ak.Dataset(
        spelled(first),
        targets,
        subjects=subjects,
        attributes=pd.DataFrame(attributes) if attributes else None,
    )


def audit(datasets, model=drowsy_probability, task=None, name=None, **settings):
    auditor = ak.Auditor(model, task or ak.Drowsiness("probabilities"), color="gray", name=name)
    return auditor.run(datasets, **{"attacks": [], "corruptions": [], "faces": "none", **settings})


def crowd(rng, people, error=0.2, frames=20, spread=10):
    """People of unequal size and skill: (wrong, targets, subjects)."""
    subjects = np.repeat(
        np.arange(people), np.maximum(rng.lognormal(np.log(frames), 0.8, people).astype(int), 1)
    )
    skill = rng.beta(error * spread, (1 - error) * spread, people)
    return rng.random(len(subjects)) < skill[subjects], rng.integers(0, 2, len(subjects)), subjects


def one(table, **keys):
    """The only row of a table that has these values."""
    rows = table[(table[list(keys)] == pd.Series(keys)).all(axis=1)]
    assert len(rows) == 1, rows
    return rows.iloc[0]


def said(report, kind):
    return [finding for finding in report.findings if finding.kind == kind]
