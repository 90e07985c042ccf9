{{- if eq .Values.mode "postgres" -}}
{{- $celery := list "celery" "--app" "dashboard.celery" "--quiet" -}}
{{- /* Recreate: two releases should not take turns to store a cluster, and two beats would double the polls. */ -}}
{{- $recreate := dict "type" "Recreate" -}}
{{- range $component, $queue := dict "worker" "celery" "runs" "runs" "chores" "chores" }}
{{- /* An upgrade with --reuse-values may have no values for a component. */ -}}
{{- $values := get $.Values $component | default (dict "replicas" 1 "concurrency" 2) }}
{{ include "queuesight.deployment" (dict
  "root" $ "component" $component "suffix" (print "-" $component) "replicas" $values.replicas "strategy" $recreate
  "command" (concat $celery (list "worker" "--queues" $queue "--concurrency" (toString $values.concurrency) "--loglevel" "WARNING"))) }}
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - find "$QUEUESIGHT_ALIVE_FILE" -mmin -2 | grep -q .
            initialDelaySeconds: 60
            periodSeconds: 60
            timeoutSeconds: 10
---
{{- end }}
{{ include "queuesight.deployment" (dict
  "root" . "component" "beat" "suffix" "-beat" "replicas" 1 "strategy" $recreate
  "command" (concat $celery (list "beat" "--loglevel" "WARNING"))) }}
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - find /data -name 'beat-schedule*' -mmin -{{ div .Values.settings.pollSeconds 20 | add 2 }} | grep -q .
            initialDelaySeconds: 60
            periodSeconds: 60
            timeoutSeconds: 10
{{- end }}
