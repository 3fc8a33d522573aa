# From the repository's root:
#   docker build -f docker/Dockerfile --target serving -t forkpoint-serving .
#   docker build -f docker/Dockerfile --target training -t forkpoint-training .
FROM python:3.11-slim AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /dist /source

FROM python:3.11-slim AS base
COPY constraints.txt pyproject.toml docker/serving_requirements.py /build/
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/build/constraints.txt MLFLOW_DISABLE_TELEMETRY=true
RUN python /build/serving_requirements.py /build/pyproject.toml > /build/serving.txt \
    && pip install --requirement /build/serving.txt \
    && useradd --uid 10001 --create-home forkpoint \
    && install -d -o forkpoint -g forkpoint -m 700 /decisions /artifacts
WORKDIR /home/forkpoint

FROM base AS training
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
# KubeRay submits jobs through ray[default], and probes with wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -r /var/lib/apt/lists/* \
    && pip install --no-deps --index-url "$TORCH_INDEX" torch && pip install torch "ray[default]"
COPY --from=wheel /dist /dist
RUN pip install /dist/*.whl
# Without these, Ray asks cloud metadata addresses where it is, and reports its usage.
RUN echo '{}' > /home/forkpoint/ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
USER 10001:10001
CMD ["forkpoint", "--help"]

FROM base AS serving
COPY --from=wheel /dist /dist
RUN pip install --no-deps /dist/*.whl
USER 10001:10001
CMD ["forkpoint", "--help"]
