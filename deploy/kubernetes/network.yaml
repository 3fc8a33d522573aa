# Nothing comes in or goes out but what is allowed here. A webhook's address needs an egress rule of your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: closed }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{ podSelector: {} }]
    - to: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: kube-system } } }]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: serving }
spec:
  podSelector: { matchLabels: { tier: serving } }
  ingress:
    - from: [{ podSelector: { matchLabels: { tier: serving } } }]
      ports: [{ port: 7461, endPort: 7463 }]
    - from: [{ namespaceSelector: { matchLabels: { forkpoint/bedside: "true" } } }]
      ports: [{ port: 7461, endPort: 7466 }]
    - from: [{ namespaceSelector: { matchLabels: { forkpoint/monitoring: "true" } } }]
      ports: [{ port: 7465 }, { port: 7471 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: stores }
spec:
  podSelector: { matchExpressions: [{ key: app, operator: In, values: [redis, postgres, mlflow] }] }
  ingress:
    - from: [{ podSelector: { matchLabels: { tier: serving } } }, { podSelector: { matchLabels: { app: mlflow } } }]
    - from: [{ podSelector: { matchLabels: { tier: training } } }]
      ports: [{ port: 5000 }, { port: 5432 }]
---
# Ray runs whatever it is sent, so only its own pods and its operator reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: training }
spec:
  podSelector: { matchLabels: { tier: training } }
  ingress:
    - from: [{ podSelector: { matchLabels: { tier: training } } }]
    - from: [{ namespaceSelector: {}, podSelector: { matchLabels: { app.kubernetes.io/component: kuberay-operator } } }]
      ports: [{ port: 8265 }]
