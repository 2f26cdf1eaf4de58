{{- $name := include "headroom.outerName" . }}
{{- $namespaces := include "headroom.namespaces" . | splitList "," | compact }}
{{- $binding := dict "root" . "subjects" (include "headroom.serviceAccountSubject" .) }}
{{- $annotations := deepCopy .Values.serviceAccountAnnotations }}
{{- with .Values.aws.roleArn }}
{{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list . "headroom") | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "headroom.labels" . | nindent 4 }}
rules:
  {{- include "headroom.clusterRules" . | nindent 2 }}
  {{- if not $namespaces }}
  {{- include "headroom.namespacedRules" . | nindent 2 }}
  {{- end }}
{{- include "headroom.binding" (merge (dict "name" $name "kind" "ClusterRole" "role" $name) $binding) }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "headroom.labels" $ | nindent 4 }}
rules:
  {{- include "headroom.namespacedRules" $ | nindent 2 }}
{{- include "headroom.binding" (merge (dict "name" $name "namespace" . "kind" "Role" "role" $name) $binding) }}
{{- end }}
{{- if eq (include "headroom.clientCa" .) "kubernetes" }}
{{- /* This built-in role reads one ConfigMap, the one that holds the client CA. */}}
{{- $reader := dict "namespace" "kube-system" "kind" "Role" "role" "extension-apiserver-authentication-reader" }}
{{- include "headroom.binding" (merge (dict "name" (print $name ":client-ca")) $reader $binding) }}
{{- end }}
{{- if (.Values.kubeletStats).enabled }}
{{- include "headroom.kubeletIdentity" . }}
{{- end }}
