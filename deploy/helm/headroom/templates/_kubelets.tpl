{{/*
What reading the kubelets needs. Every node gets the token, so it is that of a second account, which can
only read their figures. Headroom's own may ask for that one's tokens, and for no other's.
*/}}
{{- define "headroom.kubeletIdentity" }}
{{- $name := include "headroom.outerName" . }}
{{- $own := dict "root" . "subjects" (include "headroom.serviceAccountSubject" .) }}
{{- $reader := list (dict "kind" "ServiceAccount" "name" "headroom-kubelet-stats" "namespace" .Release.Namespace) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list . "headroom-kubelet-stats") | nindent 2 }}
automountServiceAccountToken: false
{{- range $role := list (list "kubelet-stats" "nodes/stats" "get") (list "nodes" "nodes" "list") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print $name ":" (first $role) | quote }}
  labels:
    {{- include "headroom.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [{{ index $role 1 }}]
    verbs: [{{ last $role }}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "headroom-kubelet-token") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [headroom-kubelet-stats]
    verbs: [create]
{{- $stats := print $name ":kubelet-stats" }}
{{- $nodes := print $name ":nodes" }}
{{- $token := "headroom-kubelet-token" }}
{{- include "headroom.binding" (dict "root" . "subjects" (toYaml $reader) "name" $stats "kind" "ClusterRole" "role" $stats) }}
{{- include "headroom.binding" (merge (dict "name" $nodes "kind" "ClusterRole" "role" $nodes) $own) }}
{{- include "headroom.binding" (merge (dict "name" $token "namespace" .Release.Namespace "kind" "Role" "role" $token) $own) }}
{{- end }}

{{/* The flags for it, as items of a list. */}}
{{- define "headroom.kubeletArgs" -}}
{{- if .Values.prometheusUrl }}
{{- fail "set either prometheusUrl or kubeletStats.enabled, not both" }}
{{- end -}}
- --kubelet-account={{ .Release.Namespace }}/headroom-kubelet-stats
{{- if .Values.kubeletStats.ca }}
- --kubelet-ca-file=/etc/headroom/config/kubelet-ca.crt
{{- end }}
{{- if .Values.kubeletStats.insecureSkipTlsVerify }}
- --kubelet-insecure-tls
{{- end }}
{{- end }}
