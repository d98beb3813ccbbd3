image:
  repository: opserve # build the Dockerfile, and push it where the cluster can pull it
  tag: "" # by default, the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2 # used only without the autoscaler

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

# Threads that one request may use: lower latency, for fewer requests at once.
threads: 1

# The server starts one worker for each `threads` CPUs of the limit, and keeps within the limit on
# memory.
resources:
  requests: {cpu: "2", memory: 2Gi}
  limits: {cpu: "2", memory: 4Gi}

service:
  type: ClusterIP
  port: 8000

# The Open Inference Protocol over gRPC, on a second port of the Service.
grpc:
  enabled: false
  port: 8001

# The Secret that holds the API key. Without one, every route is open.
apiKey:
  secretName: ""
  secretKey: api-key

# Any volume source with a folder of models, such as {persistentVolumeClaim: {claimName: models}}.
models: {}

# To fetch models, set `models: {emptyDir: {}}` and give a container that mounts the volume
# `models`. It runs as user 10001.
initContainers: []
extraVolumes: []
extraVolumeMounts: [] # of the server's container

# The pods' identity, as for a bucket of models. No token for Kubernetes' own API is mounted.
serviceAccount:
  create: false
  name: "" # by default the release's if it is created, and otherwise the namespace's default
  annotations: {}

# For the Prometheus Operator. It scrapes with the API key, which `podAnnotations` cannot give.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {} # those that your Prometheus selects by, such as {release: prometheus}

# Hold a pod back until every model serves, so that a rollout with a broken one stops.
# Otherwise one model that serves is enough.
strictReadiness: false

# The volume at /tmp, for snapshots of the models and their packed weights. By default an
# emptyDir; keep any other source on disk too.
tmp: {}

# After SIGTERM a pod keeps serving for `delay` seconds, while the cluster stops routing to it, and
# then gives the requests in flight `timeout` seconds.
stop:
  delay: 5
  timeout: 60

# How long a pod may take to become ready. On a CPU unlike the builder's, it compiles first.
startupSeconds: 600

# Other settings by flag name, such as {max-requests: 256, deadline: 10}.
settings: {}

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8000"
nodeSelector: {}
tolerations: []
affinity: {}

# Such as [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}].
# One without a labelSelector counts this release's pods.
topologySpreadConstraints: []
