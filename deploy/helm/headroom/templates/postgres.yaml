{{- if not .Values.database.urlSecret }}
{{- if and (not .Values.postgres.passwordSecret) (include "headroom.canLookUp" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "headroom.metadata" (list . "headroom-postgres") | nindent 2 }}
  annotations:
    # The claim outlives the release, and its data opens with this password only.
    helm.sh/resource-policy: keep
data:
  {{- $kept := lookup "v1" "Secret" .Release.Namespace "headroom-postgres" }}
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $kept | quote }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "headroom.metadata" (list . "headroom-postgres") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "headroom.selector" "postgres" | nindent 4 }}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "headroom.metadata" (list . "headroom-postgres") | nindent 2 }}
  annotations:
    # Headroom would keep the copy of this StatefulSet in the database that it runs.
    headroom.io/keep-statefulset: "true"
spec:
  serviceName: headroom-postgres
  replicas: 1
  selector:
    matchLabels:
      {{- include "headroom.selector" "postgres" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headroom.selector" "postgres" | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "headroom.placement" . | nindent 6 }}
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        fsGroupChangePolicy: OnRootMismatch
        {{- if not (include "headroom.onOpenShift" .) }}
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        {{- end }}
      containers:
        - name: postgres
          image: {{ quote .Values.postgres.image }}
          env:
            # Postgres must own its directory, and root owns the mount.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            # Left alone, initdb trusts loopback, which is where a port-forward arrives.
            - {name: POSTGRES_INITDB_ARGS, value: --auth-host=scram-sha-256 --data-checksums}
            - {name: POSTGRES_USER, value: headroom}
            - {name: POSTGRES_DB, value: headroom}
            - name: POSTGRES_PASSWORD
              valueFrom:
                {{- include "headroom.password" . | nindent 16 }}
          ports:
            - {name: postgres, containerPort: 5432}
          # No liveness probe: a restart in the middle of crash recovery only starts it over.
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=headroom, --dbname=headroom]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.postgres.resources | nindent 12 }}
          securityContext:
            {{- include "headroom.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  {{- /* Claim templates cannot be changed, so after the first install the live size and class win. */}}
  {{- $size := .Values.postgres.size }}
  {{- $class := .Values.postgres.storageClass }}
  {{- range dig "spec" "volumeClaimTemplates" list (lookup "apps/v1" "StatefulSet" .Release.Namespace "headroom-postgres") }}
  {{- $size = .spec.resources.requests.storage }}
  {{- $class = .spec.storageClassName }}
  {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $class }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $size }}
{{- end }}
