# docker build --tag dubito .                      The proxy and the verifier, with no torch.
# docker build --tag dubito-full --target full .   Also the NLI judge, the embedded model and litellm.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY proxy proxy
COPY plugins plugins
RUN python3 -m venv /opt/dubito && /opt/dubito/bin/pip install --constraint constraints.txt '.[otel]'

FROM build AS build-full
RUN /opt/dubito/bin/pip install --constraint constraints.txt '.[otel,nli,local,litellm]'

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --user-group --home-dir /data --create-home dubito
# All that Dubito writes goes under /data, so the root file system can be read-only.
ENV PATH=/opt/dubito/bin:$PATH HOME=/data TMPDIR=/data XDG_DATA_HOME=/data DUBITO_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["dubito"]
CMD ["serve"]

FROM runtime AS full
COPY --from=build-full /opt/dubito /opt/dubito

FROM runtime AS slim
COPY --from=build /opt/dubito /opt/dubito
