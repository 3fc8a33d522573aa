"""The figures of Zhang et al. for one region model."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from forkpoint.base.interval import LEAST_TELLING_ESS
from forkpoint.pipelines.report import small_counts
from forkpoint.pipelines.report.drawing import COLOURS, canvas, heat_map, importances, short
from forkpoint.regions.model import LEAST_SHOWN, Region, naming
from forkpoint.regions.results import Evaluation
from forkpoint.registry.bundle import Bundle

MOST_REGIONS, MOST_FEATURES, MOST_ACTIONS, MOST_CHANGES = 25, 14, 8, 4
REWARDS = {"outcome": "survival", "mortality": "mortality", "map": "MAP"}


class RegionFigures:
    """Of the largest regions and the commonest actions, where there are many."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._model = bundle, bundle.model
        largest = sorted((it for it in self._model.regions if it.patients >= LEAST_SHOWN), key=lambda it: -it.patients)
        self.regions = sorted(largest[:MOST_REGIONS], key=lambda it: it.number)
        self._rows, self._numbers = [it.number - 1 for it in self.regions], [str(it.number) for it in self.regions]
        taken = [sum(it.choices[n].decisions for it in self.regions) for n in range(len(self._model.actions))]
        self._actions = sorted(np.argsort(taken, kind="stable")[::-1][:MOST_ACTIONS].tolist())
        self._names = bundle.manifest.training.candidates

    def __iter__(self) -> Iterator[tuple[str, Figure]]:
        stored = self._bundle.manifest.arrays
        if self._model.evaluation:
            yield "evaluation", evaluation(self._model.evaluation)
        if self.regions:
            yield "policies", self._policies()
            for name, array, draw in (
                ("means", "region_means", self._means),
                ("transitions", "transitions", self._transitions),
                ("changes", "region_changes", self._changes),
            ):
                if array in stored and np.isfinite(self._bundle.array(array)[self._rows]).any():
                    yield name, draw()
        if "importance" in stored and (shares := self._bundle.array("importance")).any():
            yield (
                "importance",
                importances({self._label(name, unit=False): it for name, it in zip(self._names, shares, strict=True)}),
            )

    def _policies(self) -> Figure:
        rewards = [name for name in REWARDS if name in self.regions[0].plans]
        figure, panels = canvas(1.3 + 0.26 * len(self.regions), 1, 2 + len(rewards), sharey=True)
        practice = [
            small_counts.shares(*zip(*((it.decisions, it.patients) for it in region.choices), strict=True))
            for region in self.regions
        ]
        chosen = {"Forkpoint advises": [it.advice for it in self.regions]}
        chosen |= {
            f"{REWARDS[name].capitalize().replace('Map', 'MAP')} reward": [it.plans[name] for it in self.regions]
            for name in rewards
        }
        bars = [np.nan_to_num(np.array(practice, float))]
        bars += [
            np.array([[label == pick for label in self._model.actions] for pick in picks], float)
            for picks in chosen.values()
        ]
        for panel, title, shares in zip(panels, ["Clinicians", *chosen], bars, strict=True):
            lefts = np.cumsum(shares[:, self._actions], axis=1) - shares[:, self._actions]
            for place, action in enumerate(self._actions):
                rows = np.flatnonzero(shares[:, action])
                panel.barh(rows, shares[rows, action], 0.8, lefts[rows, place], color=COLOURS[place])
            panel.set_title(title, size=9)
            panel.set(xlim=(0, 1), ylim=(len(self.regions) - 0.5, -0.5))
            panel.set_xticks([0, 1], ["0", "100%"])
        panels[0].set_yticks(range(len(self.regions)), self._numbers)
        panels[0].set_ylabel("Region")
        self._legend(figure)
        return figure

    def _means(self) -> Figure:
        columns = self._features(MOST_FEATURES)
        means = self._bundle.array("region_means")[self._rows][:, columns].T
        middle = np.array([np.median(row[np.isfinite(row)]) for row in means])
        deciles = self._bundle.array("reference_deciles")[columns]
        spread = np.fmax((deciles[:, -1] - deciles[:, 0]) / 2, np.fmax.reduce(np.abs(means - middle[:, None]), axis=1))
        figure, [panel] = canvas(0.9 + 0.25 * len(columns))
        words = [
            [
                f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}" if abs(value) < 1 else f"{value:.1f}"
                for value in row
            ]
            for row in means
        ]
        labels = [self._label(self._names[n]) for n in columns]
        heat_map(
            panel,
            (means - middle[:, None]) / np.where(spread > 0, spread, 1)[:, None],
            words,
            labels,
            self._numbers,
            signed=True,
        )
        panel.set_xlabel("Region")
        return figure

    def _transitions(self) -> Figure:
        whole, across = self._bundle.array("transitions"), 1 + (len(self.regions) <= 8)
        down = -(-len(self._actions) // across)
        figure, panels = canvas(down * (0.8 + 0.2 * len(self.regions)), down, across)
        for panel, action in zip(panels, self._actions, strict=False):
            chances = whole[self._rows, action][:, [*self._rows, -2, -1]]
            patients = np.array([[region.choices[action].patients] for region in self.regions])
            # With a part of a row hidden, the rest is blurred so that it cannot be found by subtraction.
            step = np.maximum(0.01, LEAST_SHOWN / np.maximum(patients, 1))
            chances = np.where(
                chances * patients >= LEAST_SHOWN, np.minimum(np.round(chances / step) * step, 1), np.nan
            )
            words = [[f"{100 * chance:.0f}" for chance in row] for row in chances]
            heat_map(panel, chances, words, self._numbers, [*self._numbers, "lived", "died"], signed=False)
            panel.set_title(f"After {short(self._model.actions[action])}", size=9)
            panel.set(ylabel="From region", xlabel="Next region, or outcome")
        for panel in panels[len(self._actions) :]:
            panel.remove()
        return figure

    def _changes(self) -> Figure:
        changes = self._bundle.array("region_changes")[self._rows][:, self._actions]
        moving = [n for n in self._features(len(self._names)) if np.nan_to_num(changes[:, :, n]).std() > 0]
        columns = [n for n in moving if not self._is_bookkeeping(self._names[n])][:MOST_CHANGES] or self._features(1)
        figure, panels = canvas(0.7 + 1.3 * len(columns), len(columns), sharex=True)
        width = 0.8 / len(self._actions)
        for panel, column in zip(panels, columns, strict=True):
            for place in range(len(self._actions)):
                rows = np.flatnonzero(np.isfinite(changes[:, place, column]))
                panel.bar(rows - 0.4 + (place + 0.5) * width, changes[rows, place, column], width, color=COLOURS[place])
            panel.axhline(0, color="black", linewidth=0.6)
            panel.set_title(f"Change in {short(self._label(self._names[column]), 70)}", size=9, loc="left")
        panels[-1].set_xticks(range(len(self.regions)), self._numbers)
        panels[-1].set_xlabel("Region")
        self._legend(figure)
        return figure

    def _features(self, most: int) -> list[int]:
        """The MAP, those in the rules, and then those that clinicians go by most."""
        ranked = [self._names[n] for n in np.argsort(-self._bundle.array("importance"), kind="stable")]
        tested = [condition.feature for region in self.regions for condition in region.rule]
        known = np.isfinite(self._bundle.array("region_means")[self._rows]).any(axis=0)
        wanted = dict.fromkeys(["map", *tested, "heart_rate", "lactate", "urine_last_hour", *ranked])
        return [n for name in wanted if name in self._names and known[n := self._names.index(name)]][:most]

    def _is_bookkeeping(self, name: str) -> bool:
        """A record of treatment or of time changes by definition."""
        spec = self._model.spec
        return bool(spec and name in spec.names and (spec.feature(name).concept is None or spec.feature(name).is_flag))

    def _label(self, name: str, *, unit: bool = True) -> str:
        label, its_unit, _ = naming(self._model.spec, name)
        return f"{label} ({its_unit})" if unit and its_unit else label

    def _legend(self, figure: Figure) -> None:
        patches = [
            Patch(color=COLOURS[place], label=short(self._model.actions[n], 24))
            for place, n in enumerate(self._actions)
        ]
        figure.legend(handles=patches, loc="outside lower center", ncols=4, frameon=False)


def evaluation(found: Evaluation) -> Figure:
    shown = {
        name: it.survival
        for name, it in found.policies.items()
        if it.survival and (it.ess >= LEAST_TELLING_ESS or not name.startswith("always:"))
    }
    figure, [panel] = canvas(0.9 + 0.28 * len(shown))
    for place, it in enumerate(shown.values()):
        panel.plot([100 * it.low, 100 * it.high], [place, place], color=COLOURS[0])
        panel.plot(100 * it.value, place, "o", color=COLOURS[0])
    panel.set_yticks(range(len(shown)), [short(policy_name(name)) for name in shown])
    panel.set(xlabel="Survival, %, with its 95% interval", ylim=(len(shown) - 0.5, -0.5))
    return figure


def policy_name(name: str) -> str:
    return {"learned": "Following the advice", "clinicians": "Clinicians"}.get(
        name
    ) or f"Always {name.removeprefix('always:')}"


def plans_in_words(region: Region) -> str:
    return "; ".join(f"{words} reward: {region.plans[name]}" for name, words in REWARDS.items() if name in region.plans)
