"""A regime as a record and arrays, and back."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

from forkpoint.base.errors import ForkpointError
from forkpoint.relive.context import Encoders
from forkpoint.relive.forests.trees import Trees
from forkpoint.relive.q_models import Blend, Predictor
from forkpoint.relive.regime import Regime
from forkpoint.relive.rules import Rule
from forkpoint.relive.stored import StoredBlend, StoredRegime, StoredRule
from forkpoint.relive.summaries import Summariser

Arrays: TypeAlias = dict[str, NDArray[Any]]
NUMBERS = ("scale", "offset", "partner", "forest_share")


def pack(regime: Regime) -> tuple[StoredRegime, Arrays]:
    arrays: Arrays = {
        f"context_{key}": it for key, it in (regime.encoders._asdict() if regime.encoders else {}).items()
    }

    def stored(name: str, model: Predictor) -> StoredBlend:
        if not isinstance(model, Blend):
            raise ForkpointError("a regime with a regressor of your own is not data alone, so it cannot be stored")
        parts = {"line": model.line, **(model.trees._asdict() if model.trees else {})}
        arrays.update({f"{name}_{part}": array for part, array in parts.items() if array is not None})
        numbers = {key: getattr(model, key) for key in NUMBERS}
        return StoredBlend(name=name, has_line=model.line is not None, has_trees=bool(model.trees), **numbers)

    rules = []
    for stage, rule in enumerate(regime.rules):
        if rule.familiar is not None:
            arrays[f"familiar_{stage}"] = rule.familiar
        rules.append(
            StoredRule(
                q_models=tuple(
                    None if it is None else stored(f"q_{stage}_{arm}", it) for arm, it in enumerate(rule.q_models)
                ),
                propensities=tuple(stored(f"chance_{stage}_{arm}", it) for arm, it in enumerate(rule.propensities, 1)),
                boundaries=tuple(stored(f"boundary_{stage}_{arm}", it) for arm, it in enumerate(rule.boundaries)),
                least_propensity=rule.least_propensity,
                familiar=None if rule.familiar is None else f"familiar_{stage}",
            )
        )
    return StoredRegime(setting=regime.setting, findings=regime.findings, rules=tuple(rules)), arrays


def unpack(stored: StoredRegime, array: Callable[[str], NDArray[Any]]) -> Regime:
    def blend(it: StoredBlend, width: int) -> Blend:
        trees = Trees(*(array(f"{it.name}_{part}") for part in Trees._fields)) if it.has_trees else None
        if trees:
            trees.check(width + it.has_line)
        line = array(f"{it.name}_line") if it.has_line else None
        return Blend(trees=trees, line=line, **{key: getattr(it, key) for key in NUMBERS})

    rules = []
    for stage, rule in enumerate(stored.rules):
        width = len(Summariser(stored.setting).columns(stage))
        q_models = tuple(blend(it, width) if it else None for it in rule.q_models)
        propensities = tuple(blend(it, width) for it in rule.propensities)
        familiar, boundaries = (
            array(rule.familiar) if rule.familiar else None,
            tuple(blend(it, width) for it in rule.boundaries),
        )
        rules.append(Rule(q_models, propensities, rule.least_propensity, familiar, boundaries))
    has_encoders = stored.setting.summary == "context"
    encoders = Encoders(*(array(f"context_{part}") for part in Encoders._fields)) if has_encoders else None
    return Regime(stored.setting, stored.findings, rules, encoders)
