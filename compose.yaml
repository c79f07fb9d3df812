# An API, a worker, PostgreSQL and SeaweedFS. docs/deployment.md shows how to make the three secrets.
name: headwater

x-headwater: &headwater
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 45s
  depends_on:
    postgres: {condition: service_healthy}
    seaweedfs: {condition: service_healthy}
  volumes:
    - cache:/data

x-storage: &storage
  HEADWATER_DATABASE_URL: postgresql://headwater:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/headwater
  HEADWATER_STORE_URL: s3://headwater/store
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  AWS_ACCESS_KEY_ID: headwater
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
  HF_TOKEN: ${HF_TOKEN:-}

services:
  api:
    <<: *headwater
    command: [serve, --no-worker]
    environment:
      <<: *storage
      HEADWATER_API_KEY: ${HEADWATER_API_KEY:?set it in .env}
      HEADWATER_INFERENCE_KEY: ${HEADWATER_INFERENCE_KEY:-}
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *headwater
    command: [worker]
    environment: *storage
    healthcheck:
      disable: true # the image's check is for the API

  postgres:
    image: postgres:18.1-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: headwater
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      POSTGRES_DB: headwater
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=headwater]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port checks keys, so the others stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: headwater
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60
    volumes:
      - seaweedfs:/data

volumes:
  cache:
  postgres:
  seaweedfs:
