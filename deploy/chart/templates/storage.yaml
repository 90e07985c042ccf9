{{- $clusters := list -}}
{{- range .Values.clusters -}}
  {{- $entry := dict -}}
  {{- range $name, $value := . }}{{ if $value }}{{ $_ := set $entry (kebabcase $name) $value }}{{ end }}{{ end -}}
  {{- if .kubeconfig }}{{ $_ := set $entry "kubeconfig" (print "/etc/queuesight/kubeconfigs/" .name) }}{{ end -}}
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
