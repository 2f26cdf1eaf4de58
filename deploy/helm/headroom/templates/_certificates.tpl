{{/*
Not empty where Helm can read Kubernetes, and so can keep what it generates. `helm template` and Argo CD
cannot. They render nothing random, and the Job in setup.yaml makes what is missing.
*/}}
{{- define "headroom.canLookUp" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}

{{/* Tells renders apart. It names the Job, whose pod cannot be changed. */}}
{{- define "headroom.render" -}}
{{ list .Chart.Version .Release.Name .Values | toJson | sha256sum | trunc 10 }}
{{- end }}

{{- define "headroom.grpcNames" -}}
{{- $service := printf "headroom.%s.svc" .Release.Namespace -}}
{{ concat (list $service (print $service ".cluster.local") "localhost") .Values.tls.extraNames | join "," }}
{{- end }}

{{- define "headroom.grpcSecret" -}}
{{- $secrets := dict "chart" "headroom-tls" "certManager" "headroom-cert-manager-tls" "openshift" "headroom-openshift-tls" "secret" .Values.tls.secretName -}}
{{ get $secrets .Values.tls.source | required "tls.source secret needs tls.secretName" }}
{{- end }}

{{/* Empty without the webhook. The API server needs TLS even where the gRPC port has none. */}}
{{- define "headroom.webhookCertificateSource" -}}
{{- if (.Values.webhook).enabled -}}
{{ has .Values.tls.source (list "certManager" "openshift") | ternary .Values.tls.source "chart" }}
{{- end }}
{{- end }}

{{- define "headroom.webhookNames" -}}
headroom-webhook.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Each source has a Secret of its own, since none takes over another's. */}}
{{- define "headroom.webhookSecret" -}}
headroom-webhook{{ get (dict "certManager" "-cert-manager" "openshift" "-openshift") .Values.tls.source }}-tls
{{- end }}

{{- define "headroom.webhookConfiguration" -}}
headroom-{{ .Release.Namespace }}
{{- end }}

{{- define "headroom.webhookServiceAnnotations" -}}
{{- if eq .Values.tls.source "openshift" -}}
service.beta.openshift.io/serving-cert-secret-name: {{ include "headroom.webhookSecret" . }}
{{- end }}
{{- end }}

{{/* For the MutatingWebhookConfiguration: who writes its caBundle, unless Helm does. */}}
{{- define "headroom.webhookAnnotations" -}}
{{- if eq .Values.tls.source "openshift" -}}
service.beta.openshift.io/inject-cabundle: "true"
{{- else if eq .Values.tls.source "certManager" -}}
cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/headroom-webhook
{{- else if not (include "headroom.canLookUp" .) -}}
headroom.io/render: {{ include "headroom.render" . | quote }}
argocd.argoproj.io/sync-wave: "-2"
{{- end }}
{{- end }}

{{- define "headroom.webhookCaBundle" -}}
{{- if and (eq (include "headroom.webhookCertificateSource" .) "chart") (include "headroom.canLookUp" .) -}}
{{- $data := include "headroom.keyPair" (list . (include "headroom.webhookSecret" .) (include "headroom.webhookNames" .)) | fromJson -}}
caBundle: {{ get $data "ca.crt" | quote }}
{{- end }}
{{- end }}

{{/*
Takes the root, a Secret's name and the DNS names, and gives that Secret's data as JSON.
The CA's key is thrown away, so new names need a new CA. The old one stays trusted beside it, because
the pods serve the old certificate until their files are updated. `headroom setup` does the same.
*/}}
{{- define "headroom.keyPair" -}}
{{- $root := index . 0 }}
{{- $name := index . 1 }}
{{- $names := index . 2 }}
{{- /* Several templates ask, and must get the same answer. */}}
{{- if not (hasKey $root.Values.tls $name) }}
{{- $kept := lookup "v1" "Secret" $root.Release.Namespace $name }}
{{- $data := $kept.data }}
{{- if ne (dig "metadata" "annotations" "headroom.io/names" "" $kept) $names }}
{{- $authority := genCA "Headroom CA" 3650 }}
{{- $pair := genSignedCert "headroom" (list "127.0.0.1" "::1") (splitList "," $names | toJson | fromJsonArray) 3650 $authority }}
{{- $trusted := print $authority.Cert (dig "data" "ca.crt" "" $kept | b64dec) }}
{{- $data = dict "ca.crt" (b64enc $trusted) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $_ := set $root.Values.tls $name $data }}
{{- end }}
{{- get $root.Values.tls $name | toJson }}
{{- end }}

{{/* Takes the root, the source, a Certificate's name, its Secret's name and the DNS names. */}}
{{- define "headroom.certificate" -}}
{{- $root := index . 0 }}
{{- $source := index . 1 }}
{{- $secret := index . 3 }}
{{- $names := index . 4 }}
{{- if and (eq $source "chart") (include "headroom.canLookUp" $root) }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "headroom.metadata" (list $root $secret) | nindent 2 }}
  annotations:
    headroom.io/names: {{ quote $names }}
data: {{ include "headroom.keyPair" (list $root $secret $names) }}
{{- else if eq $source "certManager" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "headroom.metadata" (list $root (index . 2)) | nindent 2 }}
spec:
  secretName: {{ $secret }}
  dnsNames: {{ splitList "," $names | toJson }}
  usages: [digital signature, key encipherment, server auth]
  issuerRef:
    {{- $_ := required "tls.source certManager needs tls.issuerRef.name" $root.Values.tls.issuerRef.name }}
    {{- toYaml $root.Values.tls.issuerRef | nindent 4 }}
{{- end }}
{{- end }}
