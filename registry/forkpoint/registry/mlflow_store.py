"""Runs and model versions in MLflow."""

import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from sqlalchemy.exc import SQLAlchemyError

from forkpoint.base.errors import ForkpointError, NotFoundError
from forkpoint.registry.bundle import Bundle, DamagedBundleError
from forkpoint.registry.isolation import isolate_mlflow
from forkpoint.registry.references import Alias, Version
from forkpoint.registry.run_record import metrics_of, parameters_of, summary_of, tags_of, with_allowed_names
from forkpoint.registry.settings import Settings, account

isolate_mlflow()

import mlflow.pyfunc  # noqa: E402
from mlflow import MlflowClient  # noqa: E402
from mlflow.entities import Metric, Param, RunInfo  # noqa: E402
from mlflow.entities.model_registry import ModelVersion  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402
from mlflow.models import Model  # noqa: E402

EXPERIMENT = "forkpoint"
LONGEST_PARAMETER = 6000
MODEL_FOLDER = "model"
BUNDLE_FOLDER = "bundle"


class MlflowStore:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.registry_folder()
        self.uri = settings.external_mlflow or f"sqlite:///{quote(str(self._folder / 'mlflow.db'))}"
        # Processes that open a new SQLite store together crash in its migrations, and race for version numbers.
        self._lock = FileLock(self._folder / "mlflow.lock")
        with self._lock, self._explained():
            self._client = MlflowClient(self.uri, self.uri)
            self._experiment = self._find_experiment()

    def register(self, name: str, bundle: Bundle, seconds: float) -> Version:
        """Log a finished run, and make its bundle the next version of `name`."""
        with self._explained(), tempfile.TemporaryDirectory() as scratch:
            run = self._start_run(
                name,
                tags_of(bundle) | {"mlflow.note.content": summary_of(bundle)},
                parameters_of(bundle),
                metrics_of(bundle, seconds),
                seconds,
            )
            bundle.save(Path(scratch) / BUNDLE_FOLDER)
            flavours = Model(artifact_path=MODEL_FOLDER, run_id=run.run_id)
            mlflow.pyfunc.add_to_model(flavours, loader_module="forkpoint.registry.pyfunc", data=BUNDLE_FOLDER)
            flavours.save(str(Path(scratch) / "MLmodel"))
            self._client.log_artifacts(run.run_id, scratch, MODEL_FOLDER)
            self._client.set_terminated(run.run_id)
            with self._lock:
                try:
                    self._client.create_registered_model(name)
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":
                        raise
                source = f"{run.artifact_uri}/{MODEL_FOLDER}"
                created = self._client.create_model_version(
                    name, source, run.run_id, tags_of(bundle), description=summary_of(bundle)
                )
            self._client.update_run(run.run_id, name=f"{name}/{created.version}")
        return Version(name, int(created.version))

    def log_study(
        self, name: str, settings: Mapping[str, object], metrics: Mapping[str, float], files: list[Path]
    ) -> str:
        """Returns the run's id."""
        with self._explained():
            run = self._start_run(name, {"study": name}, settings, metrics)
            for file in files:
                self._client.log_artifact(run.run_id, str(file))
            self._client.set_terminated(run.run_id)
        return str(run.run_id)

    def fetch(self, version: Version) -> Bundle:
        with self._explained(), tempfile.TemporaryDirectory() as scratch:
            try:
                found = self._client.get_model_version(version.name, str(version.number))
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                raise NotFoundError(f"there is no model {version}; see `forkpoint models list`") from None
            if "bundle_hash" not in found.tags or not found.run_id:
                raise ForkpointError(f"{version} is in MLflow, but is not a Forkpoint model")
            folder = self._client.download_artifacts(found.run_id, f"{MODEL_FOLDER}/{BUNDLE_FOLDER}", scratch)
            try:
                bundle = Bundle.load(Path(folder))
            except DamagedBundleError as error:
                raise DamagedBundleError(str(error).replace(f"in {folder}", f"of {version} in MLflow", 1)) from None
        if bundle.hash != found.tags["bundle_hash"]:
            raise DamagedBundleError(f"the bundle of {version} in MLflow is not the one that was registered")
        return bundle

    def versions(self) -> list[ModelVersion]:
        """Forkpoint's versions, by name and number."""
        found: list[ModelVersion] = []
        token = None
        with self._explained():
            while True:
                page = self._client.search_model_versions(
                    "tags.bundle_hash LIKE '%'", max_results=1000, page_token=token
                )
                found += page
                if not (token := page.token):
                    return sorted(found, key=lambda version: (version.name, int(version.version)))

    def attach(self, version: Version, files: Mapping[str, bytes]) -> None:
        """Add files to a version's run, by their paths there."""
        with self._explained(), tempfile.TemporaryDirectory() as scratch:
            for name, data in files.items():
                (path := Path(scratch) / name).parent.mkdir(exist_ok=True)
                path.write_bytes(data)
            self._client.log_artifacts(
                str(self._client.get_model_version(version.name, str(version.number)).run_id), scratch
            )

    def mirror(self, alias: Alias, version: Version | None) -> None:
        with self._explained():
            if version:
                self._client.set_registered_model_alias(alias.name, alias.alias, str(version.number))
            else:
                self._client.delete_registered_model_alias(alias.name, alias.alias)

    def tag(self, version: Version, key: str, value: str) -> None:
        with self._explained():
            self._client.set_model_version_tag(version.name, str(version.number), key, value[:LONGEST_PARAMETER])

    def first_promotion(self, name: str, recorded: str | None = None) -> str | None:
        """Its time, which tells one ledger from another. It is `recorded` now if MLflow has none."""
        with self._explained():
            found: str | None = self._client.get_registered_model(name).tags.get("first_promotion")
            if recorded and not found:
                self._client.set_registered_model_tag(name, "first_promotion", recorded)
        return found

    def shown(self, name: str) -> dict[Alias, Version]:
        """The aliases as MLflow has them, which anyone can move there."""
        with self._explained():
            aliases = self._client.get_registered_model(name).aliases
        return {Alias(name, alias): Version(name, int(number)) for alias, number in aliases.items()}

    def _start_run(
        self,
        name: str,
        tags: dict[str, str],
        settings: Mapping[str, object],
        metrics: Mapping[str, float],
        seconds: float = 0,
    ) -> RunInfo:
        tags = tags | {"mlflow.user": account(), "mlflow.source.name": "forkpoint"}
        run: RunInfo = self._client.create_run(self._experiment, int(1000 * (time.time() - seconds)), tags, name).info
        self._client.log_batch(
            run.run_id,
            metrics=[Metric(key, value, run.start_time, 0) for key, value in with_allowed_names(metrics).items()],
            params=[Param(key, str(value)[:LONGEST_PARAMETER]) for key, value in settings.items()],
        )
        return run

    def _find_experiment(self) -> str:
        if experiment := self._client.get_experiment_by_name(EXPERIMENT):
            if experiment.lifecycle_stage == "deleted":
                self._client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
        # A server has its own place for artifacts. A bare database would put them in the working folder.
        served = self.uri.startswith(("http:", "https:", "databricks"))
        place = None if served else (self._folder / "artifacts").as_uri()
        return self._client.create_experiment(EXPERIMENT, place, {"mlflow.experimentKind": "custom_model_development"})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, ImportError) as error:
            message = f"MLflow at {self.uri} cannot be used: {str(error).splitlines()[0][:300]}"
            raise ForkpointError(re.sub(r"//[^/\s]*@", "//", message)) from None
