# docs/deployment.md says what to set before `kubectl apply -k deploy`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: forkpoint
resources:
  - kubernetes/namespace.yaml
  - kubernetes/serving.yaml
  - kubernetes/stores.yaml
  - kubernetes/network.yaml
images:
  - { name: forkpoint-serving, newName: registry.example/forkpoint-serving, newTag: 0.1.0 }
configMapGenerator:
  - name: settings
    literals:
      - FORKPOINT_MODEL=icu
      - FORKPOINT_HOST=0.0.0.0
      - FORKPOINT_ALLOW_PLAINTEXT=true
      - FORKPOINT_SITE=/site/site.toml
      - FORKPOINT_DECISION_LOG=/decisions
      - FORKPOINT_FEATURES_ADDRESS=features:7461
      - FORKPOINT_REGIONS_ADDRESS=regions:7462
      - FORKPOINT_POLICY_ADDRESS=policy:7463
      - MLFLOW_TRACKING_URI=http://mlflow:5000
  - { name: redis, files: [redis.conf] }
secretGenerator:
  - { name: secrets, envs: [.env] }
  # A secret, because any webhook's key is listed here too.
  - { name: site, files: [site/site.toml] }
generatorOptions: { disableNameSuffixHash: true }
patches:
  - { path: kubernetes/confined.yaml, target: { kind: "Deployment|StatefulSet" } }
  - { path: kubernetes/forkpoint-pod.yaml, target: { kind: Deployment, labelSelector: tier=serving } }
