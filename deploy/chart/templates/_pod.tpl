{{/* Each of these takes root and component: web, worker, runs, chores, beat or migration. */}}

{{/* The `secrets` that a component needs, and no others. The secret key also encrypts the addresses of channels. */}}
{{- define "queuesight.secrets" -}}
{{- $needs := dict
  "web" (list "databaseUrl" "secretKey" "adminPassword" "metricsToken" "oidcClientSecret" "oidcCa")
  "worker" (list "databaseUrl" "redisUrl" "secretKey")
  "runs" (list "databaseUrl" "redisUrl")
  "chores" (list "databaseUrl" "redisUrl" "secretKey")
  "beat" (list "redisUrl")
  "migration" (list "databaseUrl" "secretKey") -}}
{{- range $name := get $needs .component }}
{{- with get $.root.Values.secrets $name }}{{ if .name }}
{{ kebabcase $name }}: {{ toJson . }}
{{- end }}{{ end }}
{{- end }}
{{- end }}

{{- define "queuesight.env" -}}
{{- $values := .root.Values -}}
{{- $env := dict
  "QUEUESIGHT_ALIVE_FILE" "/tmp/worker-alive"
  "QUEUESIGHT_CLUSTERS" "/etc/queuesight/clusters.yaml"
  "QUEUESIGHT_DATA_DIR" "/data"
  "QUEUESIGHT_HOST" "0.0.0.0"
  "HOME" "/tmp" -}}
{{- with $values.url }}{{ $_ := set $env "QUEUESIGHT_URL" . }}{{ end -}}
{{- range $prefix, $group := dict "QUEUESIGHT_" $values.settings "QUEUESIGHT_OIDC_" $values.oidc -}}
  {{- range $name, $value := $group -}}
    {{- $text := kindIs "float64" $value | ternary (int64 $value) $value | join "," -}}
    {{- /* A group's name may hold commas. */ -}}
    {{- if and $value (has $name (list "adminGroups" "reviewerGroups")) }}{{ $text = toJson $value }}{{ end -}}
    {{- if $text }}{{ $_ := set $env (print $prefix (snakecase $name | upper)) $text }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- range $file, $_ := include "queuesight.secrets" . | fromYaml -}}
  {{- $prefix := hasSuffix "-url" $file | ternary "" "QUEUESIGHT_" -}}
  {{- $_ := set $env (print $prefix (replace "-" "_" $file | upper) "_FILE") (print "/etc/queuesight/" $file) -}}
{{- end -}}
{{- range $name, $value := mergeOverwrite $env ($values.extraEnv | default dict) }}
- name: {{ $name }}
  value: {{ replace "$" "$$" $value | quote }}{{/* or the kubelet would expand $(NAME) */}}
{{- end }}
{{- end }}

{{/* Also takes command. */}}
{{- define "queuesight.container" -}}
{{- $values := .root.Values -}}
{{- with $values.image -}}
image: {{ print .repository (empty .digest | ternary (print ":" (.tag | default $.root.Chart.AppVersion)) (print "@" .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
command: {{ toJson .command }}
env: {{- include "queuesight.env" . | trim | nindent 2 }}
resources: {{- toYaml ((get $values .component | default dict).resources | default dict) | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
volumeMounts:
  - {name: config, mountPath: /etc/queuesight, readOnly: true}
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
  {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* A pod template, up to its containers. */}}
{{- define "queuesight.pod" -}}
{{- $values := .root.Values -}}
{{- $sqlite := eq $values.mode "sqlite" -}}
{{- $polls := or $sqlite (eq .component "worker") -}}
{{- $collects := or $sqlite (eq .component "chores") -}}
{{- $inCluster := false -}}
{{- range $values.clusters }}{{ if .inCluster }}{{ $inCluster = true }}{{ end }}{{ end -}}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- if not (.root.Capabilities.APIVersions.Has "security.openshift.io/v1") }}{{ $_ := set $security "fsGroup" 10001 }}{{ end -}}
{{- $labels := set (include "queuesight.labels" .root | fromYaml) "app.kubernetes.io/component" .component -}}
metadata:
  labels: {{- merge $labels ($values.podLabels | default dict) | toYaml | nindent 4 }}
  annotations: {{- merge (dict "checksum/clusters" (toJson $values.clusters | sha256sum)) ($values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "queuesight.serviceAccount" .root | quote }}
  automountServiceAccountToken: {{ and $polls $inCluster }}
  {{- /* A Service named queuesight would set QUEUESIGHT_PORT to an address. */}}
  enableServiceLinks: false
  securityContext: {{- mergeOverwrite $security ($values.podSecurityContext | default dict) | toYaml | nindent 4 }}
  {{- range $name := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with get $values $name }}
  {{ $name }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  volumes:
    - name: config
      projected:
        sources:
          - configMap:
              name: {{ include "queuesight.name" .root }}
          {{- range $file, $secret := include "queuesight.secrets" . | fromYaml }}
          - secret:
              name: {{ $secret.name | quote }}
              items: [{key: {{ $secret.key | quote }}, path: {{ $file }}}]
          {{- end }}
          {{- range $values.clusters }}{{ if and $polls .kubeconfig }}
          - secret:
              name: {{ .kubeconfig.name | quote }}
              items: [{key: {{ .kubeconfig.key | default "kubeconfig" | quote }}, path: kubeconfigs/{{ .name }}}]
              {{- /* Without its Secret, that one cluster shows as unreadable and the pod still starts. */}}
              optional: true
          {{- end }}{{ end }}
          {{- range $cluster := $values.clusters }}
          {{- range $file, $secret := (.prometheus).secrets }}{{ if and $collects $secret.name }}
          - secret:
              name: {{ $secret.name | quote }}
              items: [{key: {{ $secret.key | quote }}, path: prometheus/{{ $cluster.name }}/{{ $file }}}]
              optional: true
          {{- end }}{{ end }}
          {{- end }}
    - name: data
      {{- if $sqlite }}
      persistentVolumeClaim:
        claimName: {{ $values.persistence.existingClaim | default (include "queuesight.name" .root) | quote }}
      {{- else }}
      emptyDir: {}
      {{- end }}
    - name: tmp
      emptyDir: {}
    {{- with $values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- if and (not $sqlite) (has .component (list "web" "worker" "runs" "chores")) }}
  initContainers:
    - name: wait-for-migration
      {{- include "queuesight.container" (merge (dict "command" (list "queuesight" "migrate" "--wait")) .) | nindent 6 }}
  {{- end }}
{{- end }}

{{/* A Deployment, up to its one container's probes. Also takes command, replicas, strategy and suffix. */}}
{{- define "queuesight.deployment" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "queuesight.metadata" (dict "root" .root "suffix" .suffix) }}
spec:
  replicas: {{ .replicas }}
  strategy: {{ toJson .strategy }}
  selector:
    matchLabels:
      {{- include "queuesight.selector" .root | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
  template:
    {{- include "queuesight.pod" . | nindent 4 }}
      containers:
        - name: {{ .component }}
          {{- include "queuesight.container" . | nindent 10 }}
{{- end }}
