{{- if .Values.rbac.callerRoles }}
{{- $all := "get, list, create, delete" }}
{{- range $role, $verbs := dict "viewer" "get, list" "resizer" $all "on-call" $all }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-{{ $role }}
  labels:
    {{- include "headroom.labels" $ | nindent 4 }}
rules:
  - apiGroups: [headroom.io]
    resources: [clusters]
    verbs: [list]
  - apiGroups: [headroom.io]
    resources: [plans]
    verbs: [{{ $verbs }}]
  # Whoever may write a policy can make the namespace's volumes grow.
  - apiGroups: [headroom.io]
    resources: [growthpolicies]
    verbs: [get, list, watch{{ if ne $role "viewer" }}, create, update, patch, delete{{ end }}]
  # These two grant nothing. `kubectl auth can-i` asks about a type that the API server does not
  # serve under these names, and would answer "no" to someone who may.
  - apiGroups: [""]
    resources: [clusters.headroom.io]
    verbs: [list]
  - apiGroups: [""]
    resources: [plans.headroom.io]
    verbs: [{{ $verbs }}]
{{- if eq $role "on-call" }}
  # For the runbook's way of growing a claim while Headroom is down.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
{{- end }}
{{- end }}
{{- end }}
---
# Kept out of the ClusterRoles, where it would open a port-forward to every pod in their reach.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "headroom-connect") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [headroom]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [headroom-ca]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
{{- $everyone := list }}
{{- range $index, $entry := .Values.access }}
{{- $everyone = concat $everyone .subjects }}
{{- /* A binding's role cannot be changed, so the role is part of its name. */}}
{{- $name := printf "%s:%s-%d" (include "headroom.outerName" $) .role $index }}
{{- $role := print "headroom-" .role }}
{{- range .namespaces | default (list "") }}
{{- include "headroom.binding" (dict "root" $ "name" $name "namespace" . "kind" "ClusterRole" "role" $role "subjects" (toYaml $entry.subjects)) }}
{{- end }}
{{- end }}
{{- with uniq $everyone }}
{{- include "headroom.binding" (dict "root" $ "name" "headroom-connect" "namespace" $.Release.Namespace "kind" "Role" "role" "headroom-connect" "subjects" (toYaml .)) }}
{{- end }}
