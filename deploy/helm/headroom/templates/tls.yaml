{{- $tls := .Values.tls }}
{{- if ne $tls.source "none" }}
{{- $service := printf "headroom.%s.svc" .Release.Namespace }}
{{- $names := concat (list $service (print $service ".cluster.local") "localhost") $tls.extraNames }}
{{- $ca := $tls.ca }}
{{- if eq $tls.source "chart" }}
{{- /* The CA's key is thrown away, so new names need a new CA. */}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace "headroom-tls" }}
{{- $data := $kept.data }}
{{- if ne (dig "metadata" "annotations" "headroom.io/names" "" $kept) (join "," $names) }}
{{- $authority := genCA "Headroom CA" 3650 }}
{{- $pair := genSignedCert "headroom" (list "127.0.0.1" "::1") $names 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $ca = get $data "ca.crt" | b64dec }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "headroom.metadata" (list . "headroom-tls") | nindent 2 }}
  annotations:
    headroom.io/names: {{ join "," $names | quote }}
data:
  {{- toYaml $data | nindent 2 }}
{{- else if eq $tls.source "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "headroom.metadata" (list . "headroom") | nindent 2 }}
spec:
  secretName: headroom-cert-manager-tls
  dnsNames: {{ toJson $names }}
  usages: [digital signature, key encipherment, server auth]
  issuerRef:
    {{- $_ := required "tls.source certManager needs tls.issuerRef.name" $tls.issuerRef.name }}
    {{- toYaml $tls.issuerRef | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.metadata" (list . "headroom-ca") | nindent 2 }}
data:
  ca.crt: {{ required "set tls.ca to the issuer's certificate, which clients need (--set-file tls.ca=ca.crt)" $ca | quote }}
{{- end }}
