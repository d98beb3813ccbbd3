apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "opserve.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "opserve.selector" . | nindent 6 }}
