{{/* YAML reads an unquoted off as false. */}}
{{- define "headroom.mode" -}}
{{ .Values.storageResizeMode | default "off" }}
{{- end }}

{{/* Names that are not in the release's namespace carry it, so that two releases do not collide. */}}
{{- define "headroom.outerName" -}}
headroom:{{ .Release.Namespace }}
{{- end }}

{{- define "headroom.labels" -}}
app.kubernetes.io/name: headroom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the component's name. */}}
{{- define "headroom.selector" -}}
app.kubernetes.io/name: headroom
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and a name; the object is in the release's namespace. */}}
{{- define "headroom.metadata" -}}
{{- $root := first . -}}
name: {{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "headroom.labels" $root | nindent 2 }}
{{- end }}

{{- define "headroom.serviceAccountSubject" -}}
- kind: ServiceAccount
  name: headroom
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Empty for all. The bundled Postgres's own is added, so that Headroom can grow its claim. */}}
{{- define "headroom.namespaces" -}}
{{- if and .Values.namespaces (not .Values.database.urlSecret) -}}
{{ append .Values.namespaces .Release.Namespace | uniq | join "," }}
{{- else -}}
{{ join "," .Values.namespaces }}
{{- end }}
{{- end }}

{{- define "headroom.onOpenShift" -}}
{{- $setting := toString .Values.openshift -}}
{{- if or (eq $setting "true") (and (eq $setting "auto") (.Capabilities.APIVersions.Has "security.openshift.io/v1")) -}}
true
{{- end }}
{{- end }}

{{/* Where client certificates get their CA from: kubernetes, file or none. */}}
{{- define "headroom.clientCa" -}}
{{- if or (eq .Values.auth.mode "none") (eq .Values.tls.source "none") -}}
none
{{- else if has .Values.auth.clientCa (list "kubernetes" "none") -}}
{{ .Values.auth.clientCa }}
{{- else -}}
file
{{- end }}
{{- end }}

{{- define "headroom.password" -}}
secretKeyRef:
  name: {{ .Values.postgres.passwordSecret | default "headroom-postgres" | quote }}
  key: password
{{- end }}

{{- define "headroom.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{- define "headroom.placement" -}}
{{/* The Services here would otherwise add HEADROOM_ variables to the environment. */ -}}
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}
