# From the repository's root: docker build -f deploy/Dockerfile -t dicewatch:0.1.0 .
FROM python:3.15-slim AS base
# numba keys its machine code by processor. Generic code serves every machine that may run the image.
ENV PATH=/opt/dicewatch/bin:$PATH \
    NUMBA_CPU_NAME=generic

FROM base AS build
COPY pyproject.toml README.md /source/
COPY src /source/src
ENV NUMBA_CACHE_DIR=/opt/dicewatch/kernels
RUN python -m venv /opt/dicewatch \
    && /opt/dicewatch/bin/pip install --no-cache-dir '/source[all]' \
    && /opt/dicewatch/bin/python -m dicewatch.stream.warm_up \
    && dicewatch simulate --out /tmp/rolls.jsonl --rolls 10 \
    && chmod -R a+rX /opt/dicewatch/kernels

FROM base
COPY --from=build /opt/dicewatch /opt/dicewatch
COPY deploy/entrypoint.sh /opt/dicewatch/entrypoint.sh
ENV NUMBA_CACHE_DIR=/tmp/kernels \
    DICEWATCH_HTTP_HOST=0.0.0.0
USER 10001:10001
EXPOSE 8600
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/healthz' % os.getenv('DICEWATCH_HTTP_PORT', 8600))"]
ENTRYPOINT ["sh", "/opt/dicewatch/entrypoint.sh"]
CMD ["run"]
