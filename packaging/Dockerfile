# From the root of the checkout: docker build -f packaging/Dockerfile -t veilmatch .
FROM python:3.11-slim AS build
ARG EXTRAS=postgres
COPY . /source
RUN python -m venv /opt/veilmatch \
    && /opt/veilmatch/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.11-slim
COPY --from=build /opt/veilmatch /opt/veilmatch
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home veilmatch \
    && install -d -o veilmatch -g veilmatch -m 700 \
        /deploy/authserver /deploy/dbserver /deploy/admin /files /var/cache/veilmatch
# The kernels are compiled at the first start. Their cache is code, so servers must not share one.
ENV PATH=/opt/veilmatch/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/veilmatch
USER veilmatch
WORKDIR /files
ENTRYPOINT ["veilmatch"]
CMD ["--help"]
