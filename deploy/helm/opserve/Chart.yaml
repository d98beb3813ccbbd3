apiVersion: v2
name: opserve
description: Exact, fast CPU inference for NNAPI operations, graphs and .tflite models
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
