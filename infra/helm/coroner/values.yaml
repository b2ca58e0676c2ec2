# Required: the image built from infra/Dockerfile, with its tag.
image: ""
# Required: a Secret whose keys become variables. It holds CORONER_API_KEY, and whatever `settings` takes from the
# environment. With workers it also holds CORONER_DATABASE_URL, and may hold CORONER_AMQP_URL.
secret: ""
# coroner.toml.
settings: ""

# With none, one server keeps its runs in SQLite on a volume.
workers: 0
# Counts only with workers.
servers: 2
storage: 5Gi

# The namespaces whose pods, logs, rollouts and events Coroner may read.
readNamespaces: []

resources:
  requests: { cpu: 100m, memory: 128Mi }
  limits: { memory: 1Gi }
