{{/* Short enough for the migration Job's suffix. */}}
{{- define "queuesight.name" -}}
{{- $name := contains "queuesight" .Release.Name | ternary .Release.Name (print .Release.Name "-queuesight") -}}
{{- if gt (len $name) 45 -}}
{{ $name | trunc 38 }}-{{ $name | sha256sum | trunc 6 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end }}

{{- define "queuesight.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "queuesight.name" .) }}
{{- end }}

{{- define "queuesight.selector" -}}
app.kubernetes.io/name: queuesight
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "queuesight.labels" -}}
{{ include "queuesight.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes root, and any of suffix, labels and annotations. */}}
{{- define "queuesight.metadata" -}}
metadata:
  name: {{ include "queuesight.name" .root }}{{ .suffix }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge (include "queuesight.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "queuesight.host" -}}
{{ (urlParse .Values.url).hostname | lower }}
{{- end }}

{{- define "queuesight.path" -}}
{{ (urlParse .Values.url).path | trimSuffix "/" | default "/" }}
{{- end }}
