# The image that deploy/Dockerfile builds. No registry has it, so push it to your own.
image:
  repository: loopyard
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The [providers] and [models] tables of a sweep file, beside the built-in ones:
#   --set-file providers=providers.toml
providers: ""

# Sweeps that are read from git and run at set times. docs/schedules.md has each key.
schedules: []
#  - name: nightly
#    cron: "0 2 * * *"
#    timeZone: Europe/Berlin
#    git: https://git.example.com/evals.git
#    branch: main
#    file: sweep.toml
#    monthlyBudgetUsd: 2000
#    keepTranscripts: 30d

# A Secret whose keys name webhooks and hold their addresses. A schedule that names none uses `default`.
webhooksSecret: ""

coordinator:
  # One leads, and the others stand by.
  replicas: 2
  # How long a silent worker keeps its trials.
  leaseSeconds: 30
  # How long a finished sweep stays in Redis before it moves to the blobs. Empty means for ever.
  archiveAfter: 24h
  # The address at which people open the dashboard. With it, an alarm links to its run's page.
  publicUrl: ""
  service:
    type: ClusterIP
    port: 7700
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 4Gi}
  # Such as GIT_CONFIG_GLOBAL, with a volume that holds the settings and credentials of the schedules' git.
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  # For a cloud role that may use the bucket.
  serviceAccountAnnotations: {}

workers:
  min: 0
  max: 10
  # Trials at once in each.
  slots: 16
  # How long one is kept after the queue has stopped needing it.
  linger: 60s
  # The most work inside a round that a crash can lose.
  checkpointEvery: 60s
  # Whether they move blobs to and from a bucket themselves, with no key. Turn it off if a policy of yours keeps them from it.
  directBlobs: true
  # A Secret whose keys become variables, such as ANTHROPIC_API_KEY. No sandbox sees them.
  keysSecret: ""
  # A Secret with a private package index's variables, such as PIP_INDEX_URL. Only `setup` sees them.
  indexSecret: ""
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 8Gi}
  env: []
  # For a provider's `ca_file` or `api_key_file`.
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []

sandboxes:
  # Workers may make any pod here, so it must hold nothing else. Empty means a name after the release's.
  namespace: ""
  createNamespace: true
  # Whether sealed tasks may run where network policies are not enforced. Their results then say so.
  acceptOpenNetwork: false
  # A stronger runtime, such as gVisor or Kata.
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []
  imagePullPolicy: IfNotPresent
  # Secrets in the sandboxes' namespace. They must also pull Loopyard's image, which each pod starts with.
  imagePullSecrets: []
  # Beside those that ask autoscalers not to evict a sandbox.
  annotations: {}
  # The limit on cores for a task that sets none, and the part of each limit that a pod requests.
  # With memoryShare below 1 a node can run out of memory, which costs its trials an attempt.
  cpus: 2
  cpuShare: 0.25
  memoryShare: 1
  # The part of its task's `cpus`, or of one core, that a pod which runs tests requests.
  testsCpuShare: 1
  # The limit on disk for a task that sets none, and what its pod requests.
  disk: 20Gi
  diskRequest: 5Gi
  # How long a pod may live, and take to start. One that waits for room may do so while its worker's others start.
  deadlineSeconds: 86400
  waitSeconds: 3600
  # A ResourceQuota's `hard`, such as {pods: 200}.
  quota: {}
  # What `setup`, and a task that asks for a network, may reach.
  outside:
    # Everything but these. Add the cluster's pod, Service and node ranges if they are not among them.
    except:
      - 10.0.0.0/8
      - 100.64.0.0/10
      - 169.254.0.0/16
      - 172.16.0.0/12
      - 192.168.0.0/16
    # Further egress rules of a NetworkPolicy, as for a private package index.
    also: []

redis:
  # A Secret with the key `url`, as rediss://:PASSWORD@HOST:PORT, in place of the bundled Redis.
  existingSecret: ""
  # Whether that Secret also has the key `ca.crt`, to trust in place of the system's authorities.
  hasCa: false
  image: redis:7.2
  size: 8Gi
  storageClassName: ""
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

blobs:
  s3:
    # s3://BUCKET/PREFIX, in place of the volume.
    url: ""
    # A Secret whose keys become variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT.
    secret: ""
  gcs:
    # The same, with gs://BUCKET/PREFIX and GOOGLE_SERVICE_ACCOUNT_KEY.
    url: ""
    secret: ""
  azure:
    # The same, with az://CONTAINER/PREFIX, AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY.
    url: ""
    secret: ""
  volume:
    existingClaim: ""
    size: 100Gi
    storageClassName: ""
    # With ReadWriteOnce, all the coordinators share one node.
    accessMode: ReadWriteOnce

tokens:
  # A Secret with the keys reader, submitter, worker and admin, in place of generated ones. Each holds a
  # token a line, and `worker` exactly one.
  existingSecret: ""

tls:
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt, in place of generated ones. The certificate must have the
  # name SERVICE.NAMESPACE.svc.
  existingSecret: ""
  # Further names and addresses for a generated certificate, such as a load balancer's.
  names: []

telemetry:
  # An OTLP collector, such as http://collector:4318. Empty means that nothing is exported.
  endpoint: ""
  protocol: http/protobuf
  logFormat: json
