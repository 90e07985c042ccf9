FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/queuesight && /opt/queuesight/bin/pip install --no-cache-dir .

FROM python:3.12-slim
COPY --from=build /opt/queuesight /opt/queuesight
# Group 0 owns the data folder, so that the image also runs under an arbitrary UID.
RUN install -d -o 10001 -g 0 -m 0770 /data
ENV PATH=/opt/queuesight/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    QUEUESIGHT_DATA_DIR=/data \
    QUEUESIGHT_HOST=0.0.0.0
USER 10001:0
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["queuesight", "serve", "--in-cluster"]
