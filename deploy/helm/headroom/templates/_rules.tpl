{{/* What Headroom does to objects in a namespace. */}}
{{- define "headroom.namespacedRules" -}}
{{- $mode := include "headroom.mode" . -}}
- apiGroups: [""]
  resources: [pods, resourcequotas, limitranges]
  verbs: [get, list, watch]
# OpenShift's ClusterResourceQuotas, as one namespace sees them. Elsewhere this grants nothing.
- apiGroups: [quota.openshift.io]
  resources: [appliedclusterresourcequotas]
  verbs: [list]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch, create]
# Also in mode off, where validate_only sends the patch as a dry run.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, patch]
{{- if has $mode (list "ebs" "auto") }}
- apiGroups: [""]
  resources: [persistentvolumeclaims/status]
  verbs: [patch]
{{- end }}
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch]
# To follow a workload to the claims that it mounts, and a claim's pods to whatever controls them.
- apiGroups: [apps]
  resources: [deployments, replicasets, daemonsets]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [list]
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [list]
{{- if .Values.replaceStatefulSets }}
# Also in mode off, which puts back a deleted StatefulSet and finishes a paused operator's shards.
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [create, patch, delete]
- apiGroups: [apps]
  resources: [statefulsets/status]
  verbs: [patch]
# A StatefulSet's ControllerRevision holds a copy of it while it is being replaced.
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, patch]
# With the lists above, to see that no other controller would adopt the pods of a replaced StatefulSet.
- apiGroups: [apps.kruise.io]
  resources: [clonesets, daemonsets, statefulsets]
  verbs: [list]
{{- if include "headroom.onOpenShift" . }}
# OpenShift asks for this of whoever creates an object that blocks its owner's deletion.
- apiGroups: [monitoring.coreos.com]
  resources: [prometheuses/finalizers, prometheusagents/finalizers, alertmanagers/finalizers, thanosrulers/finalizers]
  verbs: [update]
- apiGroups: [mongodbcommunity.mongodb.com]
  resources: [mongodbcommunity/finalizers]
  verbs: [update]
{{- end }}
{{- end }}
{{- range (.Files.Get "files/owners.yaml" | fromYaml).owners }}
- apiGroups: [{{ .group }}]
  resources: [{{ .resource }}]
  verbs: [get, list, watch{{ if ne .procedure "claims-only" }}, patch{{ end }}]
{{- end }}
- apiGroups: [headroom.io]
  resources: [growthpolicies]
  verbs: [list, watch]
- apiGroups: [headroom.io]
  resources: [growthpolicies/status]
  verbs: [patch]
{{- with .Values.rbac.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What it does to objects that belong to no namespace. */}}
{{- define "headroom.clusterRules" -}}
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get, list, watch{{ if has (include "headroom.mode" .) (list "ebs" "auto") }}, patch{{ end }}]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [volumeattributesclasses]
  verbs: [get]
# Only the lack of its definition shows that a kind which is not served is gone for good.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list]
{{- if ne (toString .Values.rbac.readSources) "false" }}
# These are seldom in the namespace of what they apply.
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [get]
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [get]
{{- end }}
{{- if (.Values.webhook).enabled }}
# To learn where its own webhook applies.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [list]
{{- end }}
- apiGroups: [headroom.io]
  resources: [clustergrowthpolicies]
  verbs: [list, watch]
- apiGroups: [headroom.io]
  resources: [clustergrowthpolicies/status]
  verbs: [patch]
{{- if not (include "headroom.namespaces" .) }}
# For the namespaceSelector of a ClusterGrowthPolicy.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list]
{{- end }}
# The UID of kube-system ties the database to this Kubernetes.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
  {{- with include "headroom.namespaces" . }}
  resourceNames: {{ append (splitList "," .) "kube-system" | uniq | toJson }}
  {{- end }}
{{- if eq .Values.auth.mode "kubernetes" }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
{{- end }}

{{/*
A RoleBinding, or without a namespace a ClusterRoleBinding.
Takes a dict: root, name, namespace, kind and role (what is bound), and subjects as YAML.
*/}}
{{- define "headroom.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "headroom.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role | quote }}
subjects:
  {{- .subjects | nindent 2 }}
{{- end }}
