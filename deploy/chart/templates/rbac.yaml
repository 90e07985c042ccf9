{{- define "queuesight.role" }}
{{- /* A ClusterRole has no namespace, so its name holds the release's. */}}
{{- $name := printf "queuesight:%s:%s%s" .root.Release.Namespace .root.Release.Name (.suffix | default "") }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "queuesight.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "queuesight.serviceAccount" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "queuesight.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "queuesight.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}

{{- if .Values.rbac.create }}
  {{- $table := .Files.Get "rules.yaml" | fromYaml }}
  {{- $rules := $table.cluster }}
  {{- range $rules }}
    {{- if has "configmaps" .resources }}{{ $_ := set . "resourceNames" (list $.Values.rbac.kueueConfigMap) }}{{ end }}
  {{- end }}
  {{- if .Values.settings.roleBindings }}{{ $rules = concat $rules $table.roleBindings }}{{ end }}
  {{- range .Values.rbac.extraResources }}
    {{- $rules = append $rules (dict "apiGroups" (list .apiGroup) "resources" (list .resource) "verbs" (list "list" "watch")) }}
  {{- end }}
  {{- include "queuesight.role" (dict "root" . "rules" $rules) }}

  {{- with .Values.rbac.yunikorn }}
    {{- if .enabled }}
      {{- include "queuesight.role" (dict "root" $ "rules" $table.yunikornConfig "namespace" .namespace "suffix" ":config") }}
    {{- end }}
    {{- if .proxy }}
      {{- $_ := set (first $table.yunikornProxy) "resourceNames" (list .service) }}
      {{- include "queuesight.role" (dict "root" $ "rules" $table.yunikornProxy "namespace" .namespace "suffix" ":proxy") }}
    {{- end }}
  {{- end }}
{{- end }}
