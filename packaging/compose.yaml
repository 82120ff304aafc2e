# Both servers on one host. Each mounts its own secrets only. docs/operations.md has the steps.
name: veilmatch

x-veilmatch: &veilmatch
  image: veilmatch
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits:
    core: 0

x-server: &server
  <<: *veilmatch
  restart: unless-stopped
  stop_grace_period: 45s

services:
  authserver:
    <<: *server
    command: [serve, authserver, /deploy/authserver]
    networks: [between-servers]
    volumes:
      - authserver:/deploy/authserver
      - authserver-kernels:/var/cache/veilmatch
      - key-exports:/files

  dbserver:
    <<: *server
    command: [serve, dbserver, /deploy/dbserver]
    depends_on: [authserver]
    networks: [between-servers, clients]
    ports: ["${VEILMATCH_PUBLISH:-127.0.0.1:7441}:7441"]
    volumes:
      - dbserver:/deploy/dbserver
      - dbserver-kernels:/var/cache/veilmatch

  # Run once. It alone sees all three folders, and it has no network.
  init:
    <<: *veilmatch
    profiles: [tools]
    command: [init, /deploy, --db-address, "dbserver:7441", --auth-address, "authserver:7442"]
    network_mode: none
    volumes:
      - authserver:/deploy/authserver
      - dbserver:/deploy/dbserver
      - admin:/deploy/admin

  admin:
    <<: *veilmatch
    profiles: [tools]
    command: [status]
    environment:
      VEILMATCH_CONFIG: /deploy/admin
    networks: [clients]
    volumes:
      - admin:/deploy/admin
      - admin-files:/files

networks:
  between-servers:
    internal: true
  clients:

volumes:
  authserver:
  authserver-kernels:
  key-exports:
  dbserver:
  dbserver-kernels:
  admin:
  admin-files:
