# Serves classifier.tflite, from the claim `models`, at /v2/models/classifier/infer.
# A model is named after its file, not after this resource.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: classifier
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 10
    model:
      modelFormat: {name: tflite}
      runtime: opserve
      protocolVersion: v2
      storageUri: pvc://models/classifier # a folder that holds classifier.tflite
