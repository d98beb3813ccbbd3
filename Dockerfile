# Any Debian-based image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.13.14-slim-trixie

# hadolint ignore=DL3006
FROM ${BASE} AS build
ARG EXTRAS=grpc,onnx
ENV PATH=/opt/opserve/bin:$PATH \
    OPSERVE_CACHE_DIR=/opt/opserve/kernels
WORKDIR /source
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY core_ops core_ops
COPY service service
# The constraints pin every version.
# hadolint ignore=DL3013
RUN python3 -m venv /opt/opserve && pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"
WORKDIR /
# Kernels are compiled for the builder's CPU. On another, they are compiled again into /tmp.
RUN opserve warm

# hadolint ignore=DL3006
FROM ${BASE}
COPY --from=build /opt/opserve /opt/opserve
ENV PATH=/opt/opserve/bin:$PATH \
    OPSERVE_CACHE_DIR=/opt/opserve/kernels \
    OPSERVE_HOST=0.0.0.0 \
    OPSERVE_PORT=8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s --retries=3 \
    CMD ["python3", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['OPSERVE_PORT']), timeout=4); c.request('GET', '/v2/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["opserve"]
CMD ["serve"]
