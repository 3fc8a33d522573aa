"""Decision regions (Zhang et al., npj Digital Medicine, 2022): where clinicians differ, and which choice did better."""

from typing import TYPE_CHECKING

from forkpoint.base.exports import lazy_exports

if TYPE_CHECKING:
    from forkpoint.regions.config import RegionsConfig
    from forkpoint.regions.estimator import DecisionRegions
    from forkpoint.regions.evaluation import evaluate_on
    from forkpoint.regions.learning import learn_regions
    from forkpoint.regions.model import RegionModel
    from forkpoint.regions.neighbours import count_neighbours
    from forkpoint.regions.prediction import predict
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "DecisionRegions": "estimator",
            "evaluate_on": "evaluation",
            "RegionModel": "model",
            "RegionsConfig": "config",
            "count_neighbours": "neighbours",
            "learn_regions": "learning",
            "predict": "prediction",
        },
    )

__all__ = [
    "DecisionRegions",
    "RegionModel",
    "RegionsConfig",
    "count_neighbours",
    "evaluate_on",
    "learn_regions",
    "predict",
]
