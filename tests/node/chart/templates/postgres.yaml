apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  annotations:
    revision: {{ quote .Release.Revision }}
spec:
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: postgres
          image: {{ .Values.image }}
          args: [-c, max_wal_size=64MB, -c, min_wal_size=32MB]
          env:
            - {name: PGDATA, value: /data/pgdata}
            - {name: POSTGRES_INITDB_ARGS, value: --data-checksums}
            - {name: POSTGRES_USER, value: shop}
            - {name: POSTGRES_DB, value: shop}
            - {name: POSTGRES_PASSWORD, value: shop}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=shop]
            periodSeconds: 2
            timeoutSeconds: 30
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.size }}}
