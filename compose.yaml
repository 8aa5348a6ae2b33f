# DUBITO_UPSTREAM=https://api.openai.com/v1 docker compose up
services:
  dubito:
    build: {context: ., target: slim}
    environment:
      DUBITO_UPSTREAM: ${DUBITO_UPSTREAM:?Set it to the base URL of your model server}
      DUBITO_STORE: redis://redis:6379
      # These are passed on if they are set.
      DUBITO_ADMIN_KEY:
      DUBITO_STORE_TEXT:
    ports: ["127.0.0.1:8080:8080"]
    read_only: true
    tmpfs: ["/data:uid=10001"]
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
    stop_grace_period: 5m
    restart: unless-stopped
    depends_on: [redis]

  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always]
    volumes: ["redis:/data"]
    restart: unless-stopped

volumes:
  redis:
