"""sqa-tail's public Python names, all for writing plug-ins. Every other name is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep.driving.scenario import Input, Scenario
    from sweep.driving.settings import ScenarioSettings
    from sweep.driving.steps import Step, StopError
    from sweep.driving.trial import Trial
    from sweep.preflight.probes import Probe
    from verifiers.components.base import (
        ComponentKind,
        ComponentSettings,
        Driver,
        IncompleteError,
        Query,
        Remark,
        UnavailableError,
        WrongQuestionError,
    )
    from verifiers.contract.lookups import Argument, Lookup, TableLookup
    from verifiers.outcomes import Outcome
    from verifiers.values import normalise

__version__ = "0.1.0"

__all__ = [
    "Argument",
    "ComponentKind",
    "ComponentSettings",
    "Driver",
    "IncompleteError",
    "Input",
    "Lookup",
    "Outcome",
    "Probe",
    "Query",
    "Remark",
    "Scenario",
    "ScenarioSettings",
    "Step",
    "StopError",
    "TableLookup",
    "Trial",
    "UnavailableError",
    "WrongQuestionError",
    "normalise",
]

_HOMES = (
    "verifiers.outcomes",
    "verifiers.values",
    "verifiers.contract.lookups",
    "verifiers.components.base",
    "sweep.driving.scenario",
    "sweep.preflight.probes",
    "sweep.driving.trial",
)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `sqa-tail --help` stays quick.
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(home), name):
            return getattr(module, name)
    raise AttributeError(f"module 'sqa_tail' has no attribute {name!r}")
