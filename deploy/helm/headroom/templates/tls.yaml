{{- $source := .Values.tls.source }}
{{- if ne $source "none" }}
{{- $secret := include "headroom.grpcSecret" . }}
{{- $names := include "headroom.grpcNames" . }}
{{- include "headroom.certificate" (list . $source "headroom" $secret $names) }}
{{- if or (ne $source "chart") (include "headroom.canLookUp" .) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.metadata" (list . "headroom-ca") | nindent 2 }}
{{- if eq $source "openshift" }}
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
{{- else if eq $source "chart" }}
data:
  ca.crt: {{ get (include "headroom.keyPair" (list . $secret $names) | fromJson) "ca.crt" | b64dec | quote }}
{{- else }}
data:
  ca.crt: {{ required "set tls.ca to the issuer's certificate, which clients need (--set-file tls.ca=ca.crt)" .Values.tls.ca | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- with include "headroom.webhookCertificateSource" . }}
{{- include "headroom.certificate" (list $ . "headroom-webhook" (include "headroom.webhookSecret" $) (include "headroom.webhookNames" $)) }}
{{- end }}
