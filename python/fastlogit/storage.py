"""The names that release 0.1.0's pickles hold, which must lead somewhere in every later release."""

import importlib
import sys
from types import ModuleType

from .model import from_json as from_json

# For each module that 0.1.0's pickles name, where its classes are now.
_MOVED: dict[str, dict[str, str]] = {
    "descent": {"LogisticRegressionGD": "api.descent.LogisticRegressionGD"},
    "estimates": {"Relation": "results.parameters.AliasConstraint"},
    "penalised": {},
    "penalised.path": {"Path": "api.elastic_net.Path"},
    "penalised.solve": {"Solutions": "results.path.Solutions"},
    "penalised.validation": {"Validation": "results.path.PathValidation"},
}


class _FormerModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        place = _MOVED[self.__name__.removeprefix("fastlogit.")].get(name)
        if place is None:
            raise AttributeError(name)
        module, _, name = f"fastlogit.{place}".rpartition(".")
        return getattr(importlib.import_module(module), name)


for _name in _MOVED:
    sys.modules[f"fastlogit.{_name}"] = _FormerModule(f"fastlogit.{_name}")
    sys.modules[f"fastlogit.{_name}"].__path__ = []
