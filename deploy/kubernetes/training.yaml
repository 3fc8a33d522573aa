# One training on KubeRay. The volume claim `cohorts` is yours, and has the cohort. Apply this by itself, for each run.
apiVersion: ray.io/v1
kind: RayJob
metadata: { generateName: train-, namespace: forkpoint }
spec:
  entrypoint: forkpoint train regions /cohorts/icu --name icu
  shutdownAfterJobFinishes: true
  submissionMode: HTTPMode
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: { mode: token }
    headGroupSpec:
      rayStartParams: { disable-usage-stats: "true" }
      template:
        metadata: { labels: { tier: training } }
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: &user { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
          containers:
            - name: head
              image: &image registry.example/forkpoint-training:0.1.0
              securityContext: &confined { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
              env:
                - { name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000" }
                - { name: POSTGRES_PASSWORD, valueFrom: { secretKeyRef: { name: secrets, key: POSTGRES_PASSWORD } } }
                - { name: FORKPOINT_LEDGER_URL, value: "postgresql+psycopg://forkpoint:$(POSTGRES_PASSWORD)@postgres:5432/forkpoint" }
              resources: { requests: { cpu: "2", memory: 8Gi }, limits: { cpu: "4", memory: 16Gi } }
              volumeMounts: [{ name: cohorts, mountPath: /cohorts }]
          volumes: [{ name: cohorts, persistentVolumeClaim: { claimName: cohorts } }]
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          metadata: { labels: { tier: training } }
          spec:
            automountServiceAccountToken: false
            enableServiceLinks: false
            securityContext: *user
            containers:
              - name: worker
                image: *image
                securityContext: *confined
                resources: { requests: { cpu: "4", memory: 8Gi }, limits: { cpu: "4", memory: 8Gi } }
