# From the repository's root: docker build -f deploy/Dockerfile -t streamward .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY proxy proxy
COPY rules rules
RUN python -m venv /opt/streamward && /opt/streamward/bin/pip install --no-cache-dir .

FROM python:3.13-slim
COPY --from=build /opt/streamward /opt/streamward
RUN useradd --uid 10001 --create-home streamward
USER 10001:10001
# A container is reached from outside its own loopback, so the proxy will ask for STREAMWARD_TOKEN.
ENV PATH=/opt/streamward/bin:$PATH STREAMWARD_HOST=0.0.0.0 STREAMWARD_PORT=8741
EXPOSE 8741
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['STREAMWARD_PORT'])); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["streamward"]
CMD ["serve"]
