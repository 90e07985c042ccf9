{{- with .Values.serviceMonitor }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "queuesight.metadata" (dict "root" $ "labels" .labels) }}
spec:
  jobLabel: app.kubernetes.io/name  # the alerts expect job="queuesight"
  selector:
    matchLabels: {{- include "queuesight.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      honorLabels: true  # `cluster` is the one that was read, not the one that Prometheus runs in
      authorization:
        credentials: {{ toJson $.Values.secrets.metricsToken }}
{{- end }}{{ end }}

{{- with .Values.prometheusRule }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "queuesight.metadata" (dict "root" $ "labels" .labels) }}
spec: {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}{{ end }}

{{- with .Values.grafanaDashboard }}{{ if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "queuesight.metadata" (dict "root" $ "suffix" "-grafana" "labels" .labels) }}
data:
  queuesight.json: | {{- $.Files.Get "monitoring/grafana.json" | nindent 4 }}
{{- end }}{{ end }}
