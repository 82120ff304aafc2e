#!/bin/sh
# Writes the typed stubs beside the .proto files. Run it from the root: uv run sh proto/generate.sh
set -e
cd "$(dirname "$0")"
python -m grpc_tools.protoc -I . --python_out=. --mypy_out=quiet:. veilmatch_proto/v1/*.proto
python -m grpc_tools.protoc -I . --grpc_python_out=. --mypy_grpc_out=quiet,only_sync:. \
    veilmatch_proto/v1/authentication.proto veilmatch_proto/v1/database.proto \
    veilmatch_proto/v1/workers.proto
