{{- $clusters := list -}}
{{- range .Values.clusters -}}
  {{- $entry := dict -}}
  {{- range $name, $value := omit . "prometheus" }}{{ if $value }}{{ $_ := set $entry (kebabcase $name) $value }}{{ end }}{{ end -}}
  {{- if .kubeconfig }}{{ $_ := set $entry "kubeconfig" (print "/etc/queuesight/kubeconfigs/" .name) }}{{ end -}}
  {{- with .prometheus -}}
    {{- $headers := list -}}
    {{- range $name, $value := .headers }}{{ $headers = append $headers (print $name ": " $value) }}{{ end -}}
    {{- range $name, $value := dict "url" .url "selector" .selector "username" .username "headers" (join ", " $headers) -}}
      {{- if $value }}{{ $_ := set $entry (print "prometheus-" $name) $value }}{{ end -}}
    {{- end -}}
    {{- range $name, $secret := .secrets }}{{ if $secret.name -}}
      {{- $_ := set $entry (print "prometheus-" $name "-file") (print "/etc/queuesight/prometheus/" $entry.name "/" $name) -}}
    {{- end }}{{ end -}}
  {{- end -}}
  {{- $clusters = append $clusters $entry -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "queuesight.metadata" (dict "root" .) }}
data:
  clusters.yaml: | {{- toYaml $clusters | nindent 4 }}
{{- if and (eq .Values.mode "sqlite") (not .Values.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "queuesight.metadata" (dict "root" . "annotations" (dict "helm.sh/resource-policy" "keep")) }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
