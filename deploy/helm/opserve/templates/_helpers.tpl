{{- define "opserve.name" -}}
{{- ternary .Release.Name (printf "%s-opserve" .Release.Name) (contains "opserve" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "opserve.selector" -}}
app.kubernetes.io/name: opserve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "opserve.metadata" -}}
name: {{ include "opserve.name" . }}
labels:
  {{- include "opserve.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "opserve.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "opserve.name" .) "" .Values.serviceAccount.create) -}}
{{- end -}}
