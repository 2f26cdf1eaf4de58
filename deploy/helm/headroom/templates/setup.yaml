{{- if not (include "headroom.canLookUp" .) }}
{{- $secrets := list }}
{{- $args := list }}
{{- if not (or .Values.database.urlSecret .Values.postgres.passwordSecret) }}
{{- $secrets = append $secrets "headroom-postgres" }}
{{- $args = append $args "--password-secret=headroom-postgres" }}
{{- end }}
{{- $grpc := eq .Values.tls.source "chart" }}
{{- if $grpc }}
{{- $secret := include "headroom.grpcSecret" . }}
{{- $secrets = append $secrets $secret }}
{{- $args = concat $args (list (print "--tls-secret=" $secret) (print "--tls-names=" (include "headroom.grpcNames" .)) "--ca-configmap=headroom-ca") }}
{{- end }}
{{- $webhook := eq (include "headroom.webhookCertificateSource" .) "chart" }}
{{- if $webhook }}
{{- $secret := include "headroom.webhookSecret" . }}
{{- $secrets = append $secrets $secret }}
{{- $args = concat $args (list
  (print "--webhook-secret=" $secret)
  (print "--webhook-names=" (include "headroom.webhookNames" .))
  (print "--webhook-configuration=" (include "headroom.webhookConfiguration" .))
  (print "--render=" (include "headroom.render" .))) }}
{{- end }}
{{- if $secrets }}
{{- $early := "annotations: {argocd.argoproj.io/sync-wave: \"-2\"}" }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" "headroom-setup" "namespace" .Release.Namespace) }}
# A render that held a password or a key would differ from the last one, and its apply would replace them.
# So this Job makes those that are missing. It has an account of its own, for these objects only.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headroom.metadata" (list . "headroom-setup") | nindent 2 }}
  {{ $early }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "headroom.metadata" (list . "headroom-setup") | nindent 2 }}
  {{ $early }}
rules:
  # It creates by server-side apply, the one kind of create that can be limited to names.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $secrets }}
    verbs: [get, create, patch]
  {{- if $grpc }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [headroom-ca]
    verbs: [get, create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "headroom.metadata" (list . "headroom-setup") | nindent 2 }}
  {{ $early }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-setup}
subjects: {{ toJson $subjects }}
{{- if $webhook }}
{{- $name := print (include "headroom.outerName" .) ":setup" | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "headroom.labels" . | nindent 4 }}
  {{ $early }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "headroom.webhookConfiguration" . | quote }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "headroom.labels" . | nindent 4 }}
  {{ $early }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ toJson $subjects }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "headroom.metadata" (list . (print "headroom-setup-" (include "headroom.render" .))) | nindent 2 }}
  annotations:
    # Argo CD runs a hook at each sync, and does not miss it afterwards. This one ends before anything is pruned.
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/sync-wave: "-1"
spec:
  # Once it is gone, the next apply runs it again.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels:
        {{- include "headroom.selector" "setup" | nindent 8 }}
        # A mesh's sidecar would keep the Job from ending.
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: headroom-setup
      restartPolicy: Never
      {{- include "headroom.placement" . | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: setup
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - setup
            - --namespace={{ .Release.Namespace }}
            {{- toYaml $args | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "headroom.containerSecurity" . | nindent 12 }}
{{- end }}
{{- end }}
