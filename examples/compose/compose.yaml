# flightlake with its files in an S3 store and its catalog in PostgreSQL:
#
#   LAKE_PASSWORD=choose-one docker compose up --build
#
# Then open http://localhost:8181, as admin. Only flightlake's ports are published, and only on loopback.
name: flightlake

x-keys: &keys
  AWS_ACCESS_KEY_ID: lake
  AWS_SECRET_ACCESS_KEY: ${LAKE_PASSWORD:?choose a password}

services:
  flightlake:
    build: ../..
    environment:
      <<: *keys
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_REGION: us-east-1
      FLIGHTLAKE_WAREHOUSE: s3://lake/warehouse
      FLIGHTLAKE_CATALOG: postgres://lake@postgres:5432/lake
      FLIGHTLAKE_PASSWORD: ${LAKE_PASSWORD}
      PGPASSWORD: ${LAKE_PASSWORD}
    ports: ["127.0.0.1:32010:32010", "127.0.0.1:8181:8181"]
    volumes: ["cache:/data"]
    stop_grace_period: 30s # Longer than drain_timeout.
    restart: on-failure # Until the bucket is there.
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -dir=/data, -s3, -master.telemetry=false, -master.volumeSizeLimitMB=1024]
    environment: *keys
    volumes: ["s3:/data"]

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint:
      - sh
      - -c
      - >-
        until printf 's3.bucket.create -name lake\ns3.bucket.list\n' | weed shell -master=s3:9333 | grep 'lake.*size';
        do sleep 1; done
    depends_on: [s3]

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: lake
      POSTGRES_PASSWORD: ${LAKE_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, lake]
      interval: 2s
      retries: 30

volumes: {cache: , s3: , postgres: }
