# What these five share is in forkpoint-pod.yaml.
apiVersion: apps/v1
kind: Deployment
metadata: { name: features, labels: { tier: serving } }
spec:
  selector: { matchLabels: { app: features } }
  template:
    metadata: { labels: { app: features } }
    spec:
      containers:
        - name: main
          command: [forkpoint, serve, features, --metrics-port=7471]
          ports: [{ name: main, containerPort: 7461 }, { name: metrics, containerPort: 7471 }]
---
apiVersion: v1
kind: Service
metadata: { name: features }
spec: { selector: { app: features }, ports: [{ port: 7461 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: regions, labels: { tier: serving } }
spec:
  selector: { matchLabels: { app: regions } }
  template:
    metadata: { labels: { app: regions } }
    spec:
      containers:
        - name: main
          command: [forkpoint, serve, regions, --metrics-port=7471]
          ports: [{ name: main, containerPort: 7462 }, { name: metrics, containerPort: 7471 }]
---
apiVersion: v1
kind: Service
metadata: { name: regions }
spec: { selector: { app: regions }, ports: [{ port: 7462 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: policy, labels: { tier: serving } }
spec:
  selector: { matchLabels: { app: policy } }
  template:
    metadata: { labels: { app: policy } }
    spec:
      containers:
        - name: main
          command: [forkpoint, serve, policy, --metrics-port=7471]
          ports: [{ name: main, containerPort: 7463 }, { name: metrics, containerPort: 7471 }]
---
apiVersion: v1
kind: Service
metadata: { name: policy }
spec: { selector: { app: policy }, ports: [{ port: 7463 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: alerts, labels: { tier: serving } }
spec:
  selector: { matchLabels: { app: alerts } }
  template:
    metadata: { labels: { app: alerts } }
    spec:
      containers:
        - name: main
          command: [forkpoint, serve, alerts, --model=$(FORKPOINT_MODEL), --port=7464, --metrics-port=7471]
          ports: [{ name: main, containerPort: 7464 }, { name: metrics, containerPort: 7471 }]
          volumeMounts: [{ name: decisions, mountPath: /decisions }]
      volumes: [{ name: decisions, persistentVolumeClaim: { claimName: decisions } }]
---
apiVersion: v1
kind: Service
metadata: { name: alerts }
spec: { selector: { app: alerts }, ports: [{ port: 7464 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: gateway, labels: { tier: serving } }
spec:
  selector: { matchLabels: { app: gateway } }
  template:
    metadata: { labels: { app: gateway } }
    spec:
      containers:
        - name: main
          command: [forkpoint, serve, gateway]
          ports: [{ name: main, containerPort: 7466 }, { name: metrics, containerPort: 7465 }]
---
apiVersion: v1
kind: Service
metadata: { name: gateway }
spec: { selector: { app: gateway }, ports: [{ name: http, port: 7465 }, { name: mllp, port: 7466 }] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: serving }
spec: { maxUnavailable: 1, selector: { matchLabels: { tier: serving } } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: decisions }
spec: { accessModes: [ReadWriteMany], resources: { requests: { storage: 50Gi } } }
