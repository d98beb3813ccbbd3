{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "opserve.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "opserve.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval | quote }}
      {{- if .Values.apiKey.secretName }}
      authorization:
        type: Bearer
        credentials:
          name: {{ .Values.apiKey.secretName | quote }}
          key: {{ .Values.apiKey.secretKey | quote }}
      {{- end }}
{{- end }}
