# How disks are grown: pvc, ebs, auto or off. The ServiceAccount's role follows the mode.
storageResizeMode: pvc

# Work only in these namespaces. Empty means all.
namespaces: []

# Recreate a StatefulSet, with its pods left running, so that its claim template has the new size.
# This needs the rights to create and delete StatefulSets, which are strong ones. With false the
# role has neither, and only the claims grow.
replaceStatefulSets: true

# An admission policy that keeps the Prometheus operator from deleting a StatefulSet which Headroom
# has just replaced. It needs Kubernetes 1.30. Without it, only a Prometheus's claims grow.
deleteGuard: true

# Makes an old size in a manifest harmless, and a larger one grow the volume. It needs Kubernetes 1.30.
# Whoever applies a larger size needs the role resizer, so list your GitOps controller in "access".
webhook:
  enabled: false
  # Where it applies, among "namespaces". Empty means all. Headroom's own and kube-system are left out.
  namespaceSelector: {}

# Install and upgrade the CustomResourceDefinitions of growth policies. An uninstall leaves them.
installCrds: true

# Refuse any target above this size, such as 16Ti.
maxSize: ""

# Where to read how full volumes are, such as http://prometheus.monitoring:9090. Every viewer can
# read this, so a URL with a password is refused; pass that one from a Secret in extraEnv.
prometheusUrl: ""
# The X-Scope-OrgID for Mimir or Cortex.
prometheusTenant: ""

# Without a Prometheus: read how full volumes are from the kubelets, with a token that can do nothing else.
kubeletStats:
  enabled: false
  # The CA of the kubelets' certificates in PEM, if it is not the API server's.
  ca: ""
  # For kubelets that sign their own certificates.
  insecureSkipTlsVerify: false

# The text of an owners file, for operators that Headroom does not know. Grant their resources
# in rbac.extraRules.
owners: ""

# The text of a sources file, for tools that apply workloads and that Headroom does not know.
sources: ""

image:
  repository: headroom
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Who may call Headroom. Each entry also lets its subjects connect through a port-forward.
#   - role: resizer               # or viewer, or on-call, which may also patch claims directly
#     namespaces: [payments]      # leave out for all
#     subjects:
#       - {kind: Group, name: payments}
access: []

auth:
  # kubernetes, or none, which lets whoever reaches the port grow any volume.
  mode: kubernetes
  # Who signs client certificates: kubernetes (its own client CA), none, or a CA in PEM.
  clientCa: kubernetes
  # Accept only tokens made for this audience.
  tokenAudience: ""

tls:
  # chart:       made at the first install and kept across upgrades
  # certManager: requested from tls.issuerRef
  # openshift:   issued by OpenShift's service CA
  # secret:      read from tls.secretName
  # none:        for a mesh that encrypts the traffic; tokens otherwise travel in the clear
  # The admission webhook has a certificate of its own. With secret or none, the chart makes that one.
  source: chart
  issuerRef: {}
  secretName: ""
  # With certManager or secret: the CA in PEM, which is published for clients.
  ca: ""
  # Names beside the Service's own and localhost.
  extraNames: []

database:
  # A Secret that holds the URL of your own Postgres, 15 or later. Empty runs the bundled one.
  urlSecret: ""
  urlKey: url

# The bundled Postgres: one replica, no backups.
postgres:
  image: docker.io/library/postgres:17
  # The first size only. Grow it with Headroom.
  size: 5Gi
  # Empty means the default class.
  storageClass: ""
  # A Secret with the key "password". Empty makes one at the first install.
  passwordSecret: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

aws:
  # The IAM role for modes ebs and auto (IRSA).
  roleArn: ""
  region: ""

# On OpenShift no UID or fsGroup is set. auto asks the API server, which `helm template` cannot.
openshift: auto

rbac:
  # Make the ClusterRoles headroom-viewer, headroom-resizer and headroom-on-call. Only one release
  # can own them.
  callerRoles: true
  # Let Headroom get Flux's and Argo CD's objects by name in any namespace, to learn whether a sync
  # deletes what it cannot update. Without that, a claim that Flux applies needs override_source.
  readSources: true
  # More rules for Headroom's own role.
  extraRules: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. Probes and port-forwards need none.
  grpcFrom: []
  metricsFrom: []
  # The API server's addresses, as ipBlock peers. Empty lets anyone reach the webhook's port.
  webhookFrom: []

monitoring:
  # Both need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels by which Prometheus selects the monitor and the alerts.
  labels: {}

# Tell a webhook of growth, failures, long waits, and volumes that their policy cannot keep from filling.
notifications:
  # A Secret with the address under "url", and under "signingKey" the key that signs each request.
  # Slack needs no key. Empty sends nothing. After changing the Secret, restart the pods.
  secretName: ""
  # json or slack.
  format: json
  # What to send, of grown, failed, waiting, near-cap, at-cap, blocked and no-figures. Empty means all.
  types: []
  # What the messages call this Kubernetes, such as prod-eu.
  installation: ""

# Where to send traces by OTLP over HTTP, such as http://collector.monitoring:4318.
otlpEndpoint: ""
logLevel: info

replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Any other flag of `headroom serve`, and what it needs.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
