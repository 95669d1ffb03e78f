"""The 1% sample and the claim of contracts/event.yaml, for the baselines that look nothing up."""

import json
import sys

import mmh3
import msgspec

JOB = json.loads(sys.argv[1])
THRESHOLD = 2**32 // 100


class _Key(msgspec.Struct, gc=False):
    order_id: str


decode_key = msgspec.json.Decoder(_Key).decode
murmur = mmh3.hash


def is_sampled(value):
    return murmur(decode_key(value).order_id, 0, False) < THRESHOLD


def judge(event):
    """Prints the verdict, which is cheaper than storing it."""
    sys.stdout.write(f"{event['order_id']} {'' if event['total'] > 0 else 'C1'}\n")


def judge_json(value):
    judge(msgspec.json.decode(value))
