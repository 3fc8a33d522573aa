"""Generate the Python stubs of `protos/forkpoint/v1` under the folder given."""

import sys
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parents[1] / "protos"


def generate(out: str) -> None:
    plugins = Path(sys.executable).parent
    for proto in sorted(ROOT.glob("forkpoint/v1/*.proto")):
        arguments = [f"--python_out={out}", f"--plugin={plugins / 'protoc-gen-mypy'}", f"--mypy_out=quiet:{out}"]
        if "\nservice " in proto.read_text():
            arguments += [f"--grpc_python_out={out}", f"--plugin={plugins / 'protoc-gen-mypy_grpc'}"]
            arguments += [f"--mypy_grpc_out=quiet:{out}"]
        if protoc.main(["protoc", f"-I{ROOT}", f"-I{files('grpc_tools') / '_proto'}", *arguments, str(proto)]):
            sys.exit(f"protoc failed on {proto.name}")


if __name__ == "__main__":
    generate(sys.argv[1])
