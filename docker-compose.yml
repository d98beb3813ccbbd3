# docker compose up --scale opserve=3     three replicas behind nginx, on 127.0.0.1:8000
# docker compose --profile metrics up     adds Prometheus, on 127.0.0.1:9090
# docker compose run --rm load            a load test through nginx
name: opserve

x-confined: &confined
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  opserve:
    <<: *confined
    build: .
    image: opserve:local
    pull_policy: build
    restart: unless-stopped
    cpus: ${OPSERVE_CPUS:-2} # one worker for each OPSERVE_THREADS of them
    mem_limit: ${OPSERVE_MEMORY:-4g} # the server keeps within it
    tmpfs: [] # /tmp holds snapshots of the models, so it is a volume on disk
    stop_grace_period: 70s # longer than the server's --stop-timeout
    environment:
      OPSERVE_API_KEY: # passed on only if it is set
      OPSERVE_MODELS: /models
      OPSERVE_STRICT_READINESS:
      OPSERVE_THREADS:
    volumes:
      - /tmp
      - ${OPSERVE_MODELS_DIR:-./deploy/models}:/models:ro

  nginx:
    <<: *confined
    image: nginx:1.30-alpine
    user: "101:101"
    restart: unless-stopped
    tmpfs: ["/tmp:mode=1777", "/var/cache/nginx:mode=1777"]
    ports: ["${OPSERVE_PUBLISH:-127.0.0.1:8000}:8080"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/v2/health/ready"]
      interval: 5s
    depends_on:
      opserve: {condition: service_healthy}

  prometheus:
    <<: *confined
    profiles: [metrics]
    image: prom/prometheus:v3.5.0
    # Prometheus reads a key only from a file.
    entrypoint: [sh, -c, 'printf %s "$$OPSERVE_API_KEY" >/tmp/opserve-api-key && exec prometheus "$$@"', sh]
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    environment:
      OPSERVE_API_KEY:
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/monitoring:/etc/prometheus/monitoring:ro
      - metrics:/prometheus

  load:
    <<: *confined
    profiles: [load]
    image: opserve:local
    pull_policy: never
    command: [load, ABS, "EXP,size=64K", ROI_POOLING, --url, "http://nginx:8080", --concurrency, "1,4,16"]
    environment:
      OPSERVE_API_KEY:
    healthcheck: {disable: true}
    depends_on:
      nginx: {condition: service_healthy}

volumes:
  metrics:
