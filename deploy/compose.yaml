# docs/operations.md says how to make the three secrets, and how to start the demo.
name: loopwarden

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ours: &ours
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]

services:
  loopwarden:
    <<: *ours
    environment:
      LOOPWARDEN_CONFIG: /etc/loopwarden/${CONFIG:-loopwarden.yaml}
      LOOPWARDEN_STORE: redis://:${VALKEY_PASSWORD:?set it in deploy/.env}@valkey:6379
      LOOPWARDEN_ADMIN_TOKEN: ${LOOPWARDEN_ADMIN_TOKEN:?set it in deploy/.env}
      LOOPWARDEN_DRAIN: "120"
    stop_grace_period: 135s
    mem_limit: 1g  # Twice the `memory_mb` setting.
    # The folder and not the file, or an editor's save would not be seen.
    volumes: ["./config:/etc/loopwarden:ro"]
    ports: ["127.0.0.1:4100:4100", "127.0.0.1:4101:4101"]
    depends_on: [valkey]

  valkey:
    <<: *confined
    image: valkey/valkey:8.1-alpine
    user: valkey
    command:
      - valkey-server
      - --requirepass
      - ${VALKEY_PASSWORD:?set it in deploy/.env}
      - --appendonly
      - "yes"
      - --maxmemory
      - 1gb
      - --maxmemory-policy
      - volatile-lru
    volumes: ["valkey:/data"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

  # Needs CONFIG=demo.yaml, or the proxy would not send these agents to the scripted model.
  demo:
    <<: *ours
    profiles: [demo]
    restart: "no"
    environment:
      CONFIG: ${CONFIG:-loopwarden.yaml}
    entrypoint:
      - sh
      - -c
      - |
        grep -q demo:4102 "/etc/loopwarden/$$CONFIG" || { echo "Set CONFIG=demo.yaml." >&2; exit 1; }
        exec loopwarden demo --proxy http://loopwarden:4100 --model-host 0.0.0.0
    volumes: ["./config:/etc/loopwarden:ro"]
    healthcheck: {disable: true}
    depends_on:
      loopwarden: {condition: service_healthy}

volumes:
  valkey:
  prometheus:
  grafana:
