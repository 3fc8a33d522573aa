"""ReLiVE and ReLiVE-Q (Rhodes, Davidian and Lu, Biostatistics, 2024): treatment regimes from censored outcomes."""

from typing import TYPE_CHECKING

from forkpoint.base.exports import lazy_exports

if TYPE_CHECKING:
    from forkpoint.relive.config import ReliveConfig
    from forkpoint.relive.estimators import ReLiVE, ReLiVEQ
    from forkpoint.relive.forests.forest import Forest
    from forkpoint.relive.simulation import simulate, true_value
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Forest": "forests.forest",
            "ReLiVE": "estimators",
            "ReLiVEQ": "estimators",
            "ReliveConfig": "config",
            "simulate": "simulation",
            "true_value": "simulation",
        },
    )

__all__ = ["Forest", "ReLiVE", "ReLiVEQ", "ReliveConfig", "simulate", "true_value"]
