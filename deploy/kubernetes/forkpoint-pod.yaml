# A patch for the three services, the workers and the gateway.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  template:
    metadata:
      labels: { tier: serving }
    spec:
      topologySpreadConstraints:
        - { maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: { matchLabels: { tier: serving } }, matchLabelKeys: [app] }
      containers:
        - name: main
          image: forkpoint-serving
          envFrom: [{ configMapRef: { name: settings } }]
          env:
            - { name: FORKPOINT_TOKEN, valueFrom: { secretKeyRef: { name: secrets, key: FORKPOINT_TOKEN } } }
            - { name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: secrets, key: REDIS_PASSWORD } } }
            - { name: POSTGRES_PASSWORD, valueFrom: { secretKeyRef: { name: secrets, key: POSTGRES_PASSWORD } } }
            - { name: FORKPOINT_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
            - { name: FORKPOINT_LEDGER_URL, value: "postgresql+psycopg://forkpoint:$(POSTGRES_PASSWORD)@postgres:5432/forkpoint" }
          resources: { requests: { cpu: 100m, memory: 400Mi }, limits: { cpu: "2", memory: 1Gi } }
          # A process listens only once it has its model. These work with TLS too, which gRPC probes do not.
          startupProbe: { tcpSocket: { port: main }, periodSeconds: 2, failureThreshold: 150 }
          readinessProbe: { tcpSocket: { port: main }, periodSeconds: 5 }
          livenessProbe: { httpGet: { port: metrics, path: /healthz }, periodSeconds: 20, timeoutSeconds: 10 }
          lifecycle: { preStop: { exec: { command: [sleep, "3"] } } }
          volumeMounts: [{ name: home, mountPath: /home/forkpoint }, { name: site, mountPath: /site, readOnly: true }]
      volumes: [{ name: home, emptyDir: {} }, { name: site, secret: { secretName: site } }]
