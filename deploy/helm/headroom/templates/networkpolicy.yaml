{{- if .Values.networkPolicy.enabled }}
{{- /* A rule with no peers would admit everyone, so a port with none gets no rule. */}}
{{- $ingress := list }}
{{- range $port, $peers := dict "grpc" .Values.networkPolicy.grpcFrom "metrics" .Values.networkPolicy.metricsFrom }}
{{- if $peers }}
{{- $ingress = append $ingress (dict "ports" (list (dict "port" $port)) "from" $peers) }}
{{- end }}
{{- end }}
{{- /* But no selector can name the API server, and closing its way would fail every changed size. */}}
{{- if (.Values.webhook).enabled }}
{{- $rule := dict "ports" (list (dict "port" "webhook")) }}
{{- with .Values.networkPolicy.webhookFrom }}
{{- $_ := set $rule "from" . }}
{{- end }}
{{- $ingress = append $ingress $rule }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "headroom.metadata" (list . "headroom") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "headroom.selector" "server" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- toYaml $ingress | nindent 4 }}
{{- if not .Values.database.urlSecret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "headroom.metadata" (list . "headroom-postgres") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "headroom.selector" "postgres" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: postgres
      from:
        - podSelector:
            matchLabels:
              {{- include "headroom.selector" "server" | nindent 14 }}
{{- end }}
{{- end }}
