apiVersion: apps/v1
kind: StatefulSet
metadata: { name: redis }
spec:
  serviceName: redis
  selector: { matchLabels: { app: redis } }
  template:
    metadata: { labels: { app: redis } }
    spec:
      containers:
        - name: main
          image: redis:8
          command: [redis-server, /config/redis.conf, --dir, /data, --requirepass, $(REDISCLI_AUTH)]
          env: [{ name: REDISCLI_AUTH, valueFrom: { secretKeyRef: { name: secrets, key: REDIS_PASSWORD } } }]
          # Rewriting the append-only file can take as much again as `maxmemory`.
          resources: { requests: { cpu: 200m, memory: 1Gi }, limits: { cpu: "2", memory: 8Gi } }
          readinessProbe: { exec: { command: [sh, -c, redis-cli ping | grep -q PONG] }, periodSeconds: 5 }
          livenessProbe: { tcpSocket: { port: 6379 }, periodSeconds: 20 }
          volumeMounts: [{ name: data, mountPath: /data }, { name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: redis } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 20Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: redis }
spec: { selector: { app: redis }, ports: [{ port: 6379 }] }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: postgres }
spec:
  serviceName: postgres
  selector: { matchLabels: { app: postgres } }
  template:
    metadata: { labels: { app: postgres } }
    spec:
      containers:
        - name: main
          image: postgres:18
          env:
            - { name: POSTGRES_USER, value: forkpoint }
            - { name: POSTGRES_PASSWORD, valueFrom: { secretKeyRef: { name: secrets, key: POSTGRES_PASSWORD } } }
          resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { cpu: "1", memory: 1Gi } }
          readinessProbe: { exec: { command: [pg_isready, --host=127.0.0.1, --username=forkpoint] }, periodSeconds: 5 }
          livenessProbe: { tcpSocket: { port: 5432 }, initialDelaySeconds: 60, periodSeconds: 20 }
          volumeMounts: [{ name: data, mountPath: /var/lib/postgresql }, { name: sockets, mountPath: /var/run/postgresql }]
      volumes: [{ name: sockets, emptyDir: {} }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 10Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: postgres }
spec: { selector: { app: postgres }, ports: [{ port: 5432 }] }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: mlflow }
spec:
  serviceName: mlflow
  selector: { matchLabels: { app: mlflow } }
  template:
    metadata: { labels: { app: mlflow } }
    spec:
      containers:
        - name: main
          image: forkpoint-serving
          command: [mlflow, server, --host=0.0.0.0, --workers=1, --artifacts-destination=/artifacts]
          args: ["--allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000"]
          env:
            - { name: HOME, value: /tmp }
            - { name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false" }
            - { name: POSTGRES_PASSWORD, valueFrom: { secretKeyRef: { name: secrets, key: POSTGRES_PASSWORD } } }
            - { name: MLFLOW_BACKEND_STORE_URI, value: "postgresql+psycopg://forkpoint:$(POSTGRES_PASSWORD)@postgres:5432/forkpoint" }
          resources: { requests: { cpu: 100m, memory: 600Mi }, limits: { cpu: "1", memory: 2Gi } }
          readinessProbe: { httpGet: { port: 5000, path: /health }, periodSeconds: 5 }
          livenessProbe: { httpGet: { port: 5000, path: /health }, initialDelaySeconds: 120, periodSeconds: 20 }
          volumeMounts: [{ name: artifacts, mountPath: /artifacts }]
  volumeClaimTemplates:
    - metadata: { name: artifacts }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 20Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: mlflow }
spec: { selector: { app: mlflow }, ports: [{ port: 5000 }] }
