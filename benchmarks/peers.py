"""What a user would run without Forkpoint. Each is a whole program: python peers.py NAME ARGUMENT..."""

import os
import sys
from pathlib import Path


def features(cohort, out):
    from forkpoint.cohort import Cohort
    from pandas_features import pandas_table

    pandas_table(Cohort.load(Path(cohort))).to_parquet(out)


def cql(cohort):
    import pandas as pd

    from accuracy import fit_cql
    from forkpoint.cohort import Cohort
    from forkpoint.features import decision_table

    table = decision_table(Cohort.load(Path(cohort)))
    rows = table.frame[table.decided]
    values, last = rows[table.features], ~rows["stay_id"].duplicated(keep="last").to_numpy()
    scaled = ((values - values.mean()) / values.std()).fillna(0)
    fit_cql(scaled, pd.factorize(rows["action"])[0], last * (1 - rows["died"].to_numpy()), last, 0)


def relive(table):
    from sklearn.ensemble import RandomForestRegressor

    from forkpoint.features import read_table
    from forkpoint.relive import ReLiVEQ

    forest = RandomForestRegressor(100, max_features=1 / 3, min_samples_leaf=15, n_jobs=-1)
    ReLiVEQ(regressor=forest).fit(read_table(Path(table)))


def pyfunc(version, table, out):
    import pandas as pd

    _mlflow().pyfunc.load_model(f"models:/{version}").predict(pd.read_parquet(table)).to_csv(out)


def versions():
    print(_mlflow().MlflowClient().search_model_versions())


def alias(name):
    _mlflow().MlflowClient().set_registered_model_alias(name, "peer", "1")


def hl7(path):
    import hl7

    for message in hl7.split_file(Path(path).read_bytes().decode()):
        hl7.parse(message)


def fhir(path):
    from fhir.resources.R4B.observation import Observation

    for line in Path(path).read_bytes().splitlines():
        Observation.model_validate_json(line)


def mllp(port):
    """It parses and acknowledges, and stores nothing."""
    import asyncio

    from hl7.mllp import start_hl7_server

    async def answer(reader, writer):
        while not reader.at_eof():
            writer.writemessage((await reader.readmessage()).create_ack())
            await writer.drain()

    async def serve():
        await (await start_hl7_server(answer, "127.0.0.1", int(port))).serve_forever()

    asyncio.run(serve())


def web(port):
    """It validates FHIR, and stores nothing."""
    import json

    import uvicorn
    from fastapi import FastAPI, Request
    from fhir.resources.R4B import get_fhir_model_class

    app = FastAPI()

    @app.post("/fhir")
    async def receive(request: Request):
        resource = json.loads(await request.body())
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)
        return {}

    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="critical")


def _mlflow():
    from forkpoint.registry.isolation import isolate_mlflow

    isolate_mlflow()
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{os.environ['FORKPOINT_HOME']}/registry/local/mlflow.db")
    return mlflow


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
