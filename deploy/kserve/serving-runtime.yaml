# Lets an InferenceService of this namespace ask for the model format `tflite`.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: opserve
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: tflite, version: "3", autoSelect: true, priority: 1}
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: opserve:0.1.0 # build the Dockerfile, and push it where the cluster can pull it
      # KServe copies the storageUri's files to /mnt/models.
      args: [serve, --port=8080, --models=/mnt/models, --stop-delay=5]
      ports:
        - {containerPort: 8080, protocol: TCP}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        initialDelaySeconds: 30
        timeoutSeconds: 5
      resources: # one worker for each CPU of the limit
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 4Gi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: tmp, emptyDir: {}}
