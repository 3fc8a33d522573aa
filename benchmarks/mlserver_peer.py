"""Tuned MLServer with Forkpoint's own assigner, and a client that times it. It runs in MLServer's environment.

python mlserver_peer.py FOLDER PORT PORT, where FOLDER has `bundle` and `rows.npy`. It prints seconds as JSON.
"""

import json
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
from mlserver import MLModel
from mlserver.grpc import dataplane_pb2, dataplane_pb2_grpc
from mlserver.types import InferenceResponse, ResponseOutput

from forkpoint.regions.assignment import Assigner, Assignment
from forkpoint.regions.model import RegionModel
from timing import SIZES, repeats_for, seconds


class Runtime(MLModel):
    async def load(self):
        manifest = json.loads(Path("bundle/manifest.json").read_text())
        self.assigner = Assigner(RegionModel.model_validate(manifest["model"]))
        return True

    async def predict(self, request):
        [given] = request.inputs
        values = np.frombuffer(given.data[0], "<f8" if given.name == "features" else "<i8")
        if given.name == "features":
            answers = self.assigner.assign(values.reshape(given.shape[1], -1)).region
        else:
            answers = self.assigner.advised(Assignment(values, values, np.zeros(len(values), bool)))
        output = ResponseOutput(name="answers", datatype="BYTES", shape=[1], data=[answers.tobytes()])
        return InferenceResponse(model_name=self.name, outputs=[output])


def main(folder, http_port, grpc_port):
    """Arrays travel as one bytes value, which is MLServer's fastest form. Workers, metrics and logs are off."""
    settings = {"host": "127.0.0.1", "http_port": http_port, "grpc_port": grpc_port}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps({"name": "m", "implementation": "mlserver_peer.Runtime"}))
    command, quiet = [Path(sys.executable).parent / "mlserver", "start", "."], subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as server:
        try:
            channel = grpc.insecure_channel(f"127.0.0.1:{grpc_port}", [("grpc.enable_http_proxy", 0)])
            stub = dataplane_pb2_grpc.GRPCInferenceServiceStub(channel)
            while not stub.ServerReady(dataplane_pb2.ServerReadyRequest(), wait_for_ready=True, timeout=60).ready:
                pass

            def ask(name, array):
                request = dataplane_pb2.ModelInferRequest(model_name="m")
                request.inputs.add(name=name, datatype="BYTES", shape=[1, len(array)]).contents.bytes_contents.append(
                    array.tobytes()
                )
                return np.frombuffer(stub.ModelInfer(request).outputs[0].contents.bytes_contents[0], "<i8")

            rows, times = np.load(folder / "rows.npy"), {}
            for size in SIZES:
                regions = ask("features", batch := rows[:size])
                times[size] = [
                    seconds(lambda it=it: ask(*it), repeats_for(size))
                    for it in (("features", batch), ("regions", regions))
                ]
            print(json.dumps({"seconds": times, "regions": regions.tolist()}))
        finally:
            server.terminate()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
