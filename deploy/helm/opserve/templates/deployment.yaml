apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "opserve.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "opserve.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "opserve.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      # A Service named opserve would otherwise set OPSERVE_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      {{- with include "opserve.serviceAccount" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.stop.delay .Values.stop.timeout 5 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      {{- with .Values.topologySpreadConstraints }}
      {{- $ours := dict "labelSelector" (dict "matchLabels" (include "opserve.selector" $ | fromYaml)) }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ toJson (ternary . (merge (dict) . $ours) (hasKey . "labelSelector")) }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers: {{ toJson .Values.initContainers }}
      containers:
        - name: opserve
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          ports:
            - {name: http, containerPort: 8000}
            {{- if .Values.grpc.enabled }}
            - {name: grpc, containerPort: 8001}
            {{- end }}
          env:
            {{- if .Values.grpc.enabled }}
            - {name: OPSERVE_GRPC_PORT, value: "8001"}
            {{- end }}
            - {name: OPSERVE_STOP_DELAY, value: {{ .Values.stop.delay | quote }}}
            - {name: OPSERVE_STOP_TIMEOUT, value: {{ .Values.stop.timeout | quote }}}
            {{- if .Values.models }}
            - {name: OPSERVE_MODELS, value: /models}
            {{- end }}
            {{- if ne (toString (.Values.threads | default 1)) "1" }}
            - {name: OPSERVE_THREADS, value: {{ .Values.threads | quote }}}
            {{- end }}
            {{- if .Values.strictReadiness }}
            - {name: OPSERVE_STRICT_READINESS, value: "true"}
            {{- end }}
            {{- if .Values.apiKey.secretName }}
            - name: OPSERVE_API_KEY
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.apiKey.secretName | quote }}
                  key: {{ .Values.apiKey.secretKey | quote }}
            {{- end }}
            {{- range $flag, $value := .Values.settings }}
            - name: OPSERVE_{{ $flag | replace "-" "_" | upper }}
              {{- /* Through JSON, or a large number would be written as 1e+09. */}}
              value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
            {{- end }}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startupSeconds 2 | max 1 }}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.models }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
        - name: tmp
          {{- toYaml (.Values.tmp | default (dict "emptyDir" dict)) | nindent 10 }}
        {{- with .Values.models }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
