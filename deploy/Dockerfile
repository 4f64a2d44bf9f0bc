# From the repository's root: docker build -f deploy/Dockerfile -t loopwarden:0.2.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY proxy proxy
RUN python3 -m venv /opt/loopwarden && /opt/loopwarden/bin/pip install --no-cache-dir -c constraints.txt '.[redis,otel]'

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/loopwarden loopwarden
COPY --from=build /opt/loopwarden /opt/loopwarden
ENV PATH=/opt/loopwarden/bin:$PATH
ENV LOOPWARDEN_HOST=0.0.0.0
ENV LOOPWARDEN_ADMIN_HOST=0.0.0.0
ENV LOOPWARDEN_STORE=/var/lib/loopwarden/ledger.db
ENV LOOPWARDEN_LOG_FORMAT=json
USER 10001
EXPOSE 4100 4101
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.getenv('LOOPWARDEN_ADMIN_PORT', 4101))); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["loopwarden"]
CMD ["serve"]
