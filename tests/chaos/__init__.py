"""Runs real tails while processes and servers fail, and holds what they stored to the truth.

A `script` lists `faults`; `trial` plays it on a `rig` under `traffic`; `audit` does the counting.
"""
