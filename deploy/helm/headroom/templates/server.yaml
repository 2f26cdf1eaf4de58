{{- $files := dict }}
{{- with .Values.owners }}
{{- $_ := set $files "owners.yaml" . }}
{{- end }}
{{- with .Values.sources }}
{{- $_ := set $files "sources.yaml" . }}
{{- end }}
{{- with (.Values.kubeletStats).ca }}
{{- $_ := set $files "kubelet-ca.crt" . }}
{{- end }}
{{- $clientCa := include "headroom.clientCa" . }}
{{- if eq $clientCa "file" }}
{{- $_ := set $files "client-ca.crt" .Values.auth.clientCa }}
{{- $clientCa = "/etc/headroom/config/client-ca.crt" }}
{{- end }}
{{- $tls := ne .Values.tls.source "none" }}
{{- $webhook := (.Values.webhook).enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "headroom.metadata" (list . "headroom") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "headroom.selector" "server" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headroom.selector" "server" | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # These are read only at the start, so a change must bring new pods.
        headroom.io/settings: {{ print .Values.owners .Values.sources .Values.aws.roleArn ((.Values.kubeletStats).ca | default "") | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: headroom
      {{- include "headroom.placement" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "headroom.selector" "server" | nindent 14 }}
        {{- end }}
      # Time for a worker to put back a StatefulSet that it has just deleted.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: headroom
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=0.0.0.0:50051
            - --metrics-listen=0.0.0.0:9090
            - --resize-mode={{ include "headroom.mode" . }}
            - --replace-statefulsets={{ .Values.replaceStatefulSets }}
            - --log-level={{ .Values.logLevel }}
            - --auth={{ .Values.auth.mode }}
            - --client-ca={{ $clientCa }}
            {{- if $tls }}
            - --tls-cert=/etc/headroom/tls/tls.crt
            - --tls-key=/etc/headroom/tls/tls.key
            {{- end }}
            {{- if $webhook }}
            - --webhook-listen=0.0.0.0:9443
            - --webhook-cert=/etc/headroom/webhook/tls.crt
            - --webhook-key=/etc/headroom/webhook/tls.key
            {{- end }}
            {{- if eq .Values.auth.mode "none" }}
            - --allow-unauthenticated
            {{- else if not $tls }}
            - --allow-plaintext-tokens
            {{- end }}
            {{- if .Values.owners }}
            - --owners=/etc/headroom/config/owners.yaml
            {{- end }}
            {{- if .Values.sources }}
            - --sources=/etc/headroom/config/sources.yaml
            {{- end }}
            {{- if (.Values.kubeletStats).enabled }}
            {{- include "headroom.kubeletArgs" . | nindent 12 }}
            {{- end }}
            {{- $optional := dict
              "namespaces" (include "headroom.namespaces" .)
              "max-size" .Values.maxSize
              "prometheus-url" .Values.prometheusUrl
              "prometheus-tenant" .Values.prometheusTenant
              "token-audience" .Values.auth.tokenAudience }}
            {{- range $flag, $value := $optional }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- if .Values.database.urlSecret }}
            - name: HEADROOM_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ quote .Values.database.urlSecret }}
                  key: {{ quote .Values.database.urlKey }}
            {{- else }}
            - name: HEADROOM_DATABASE_URL
              value: postgres://headroom@headroom-postgres:5432/headroom
            - name: PGPASSWORD
              valueFrom:
                {{- include "headroom.password" . | nindent 16 }}
            {{- end }}
            {{- range $name, $value := dict "AWS_REGION" .Values.aws.region "OTEL_EXPORTER_OTLP_ENDPOINT" .Values.otlpEndpoint }}
            {{- if $value }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- with include "headroom.notifyEnv" . }}
            {{- nindent 12 . }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
            {{- if $webhook }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "headroom.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/headroom/config, readOnly: true}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/headroom/tls, readOnly: true}
            {{- end }}
            {{- if $webhook }}
            - {name: webhook, mountPath: /etc/headroom/webhook, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: headroom}
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ include "headroom.grpcSecret" . | quote }}
        {{- end }}
        {{- if $webhook }}
        - name: webhook
          secret:
            secretName: {{ include "headroom.webhookSecret" . | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.metadata" (list . "headroom") | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "headroom.metadata" (list . "headroom") | nindent 2 }}
    app.kubernetes.io/component: server
  {{- if eq .Values.tls.source "openshift" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "headroom.grpcSecret" . }}
  {{- end }}
spec:
  selector:
    {{- include "headroom.selector" "server" | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ ternary "tls" "grpc" $tls }}}
    - {name: metrics, port: 9090, targetPort: metrics, appProtocol: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "headroom.metadata" (list . "headroom") | nindent 2 }}
spec:
  maxUnavailable: 1
  # With Postgres away no replica is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "headroom.selector" "server" | nindent 6 }}
