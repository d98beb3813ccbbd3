# Turns on what the chart's defaults leave off.
autoscaling: {enabled: false}
threads: 2
apiKey: {secretName: key}
settings: {max-body-bytes: 1000000000}
grpc: {enabled: true}
models: {emptyDir: {}}
initContainers:
  - name: fetch
    image: busybox
    command: [cp, -rL, /source/., /models]
    volumeMounts: [{name: source, mountPath: /source}, {name: models, mountPath: /models}]
extraVolumes: [{name: source, persistentVolumeClaim: {claimName: models}}]
extraVolumeMounts: [{name: source, mountPath: /source, readOnly: true}]
serviceAccount: {create: true, annotations: {role: reader}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
