FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY config/presets config/presets
COPY deploy deploy
COPY service service
RUN python -m venv /opt/betastream && /opt/betastream/bin/pip install --no-cache-dir -c requirements.lock '.[msk,registry]'

FROM python:3.13-slim
COPY --from=build /opt/betastream /opt/betastream
ENV PATH=/opt/betastream/bin:$PATH BETASTREAM_HOST=0.0.0.0 NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["betastream"]
CMD ["run"]
