# A site behind ratewall. In this folder: traefik --configFile traefik.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8000

providers:
  file:
    filename: site.yml
