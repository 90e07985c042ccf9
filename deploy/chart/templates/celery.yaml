{{- if eq .Values.mode "postgres" -}}
{{- $celery := list "celery" "--app" "dashboard.celery" "--quiet" -}}
{{- /* Recreate: two releases should not take turns to store a cluster, and two beats would double the polls. */ -}}
{{- $recreate := dict "type" "Recreate" -}}
{{ include "queuesight.deployment" (dict
  "root" . "component" "worker" "suffix" "-worker" "replicas" .Values.worker.replicas "strategy" $recreate
  "command" (concat $celery (list "worker" "--concurrency" (toString .Values.worker.concurrency) "--loglevel" "WARNING"))) }}
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - celery --app dashboard.celery inspect ping --timeout 10 --destination "celery@$(uname -n)"
            initialDelaySeconds: 60
            periodSeconds: 120
            timeoutSeconds: 40
---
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
