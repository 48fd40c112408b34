"""Torch's precision switches, during an audit and after it."""

from contextlib import ExitStack

import pytest
import torch
from torch.backends import cudnn

import auditkit as ak
from auditkit import attacks
from auditkit.models.precision import full_precision
from tests.attacks.helpers import Function, audit, linear, linear_case

EXACT = ("highest", False, False, True)


def switches():
    return torch.get_float32_matmul_precision(), cudnn.allow_tf32, cudnn.benchmark, cudnn.deterministic


@pytest.fixture
def as_for_training():
    with full_precision:  # which puts back what the test changes
        torch.set_float32_matmul_precision("high")
        cudnn.allow_tf32, cudnn.benchmark, cudnn.deterministic = True, True, False
        yield type(full_precision)()


def test_the_last_of_overlapping_users_puts_the_switches_back(as_for_training):
    before, first, second = switches(), ExitStack(), ExitStack()
    first.enter_context(as_for_training)
    second.enter_context(as_for_training)
    first.close()
    assert switches() == EXACT
    second.close()
    assert switches() == before


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_the_newer_switches_are_set_and_put_back_too(as_for_training):
    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = "tf32", "ieee"
    with as_for_training:
        assert cudnn.conv.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("tf32", "ieee")


def test_every_call_of_the_model_in_an_audit_is_at_full_precision():
    seen, before = set(), switches()
    model = Function(lambda x: seen.add(switches()) or linear(x))
    audit(ak.Auditor(model, ak.Drowsiness(), color="gray"), *linear_case(20), [attacks.PGD()])
    assert seen == {EXACT}
    assert switches() == before != EXACT
