{{- $web := dict "root" . "component" "web" "command" (list "queuesight" "serve") -}}
{{- if eq .Values.mode "sqlite" -}}
  {{- $web = merge $web (dict "replicas" 1 "strategy" (dict "type" "Recreate")) -}}
{{- else -}}
  {{- $_ := set $web "command" (append $web.command "--no-poller") -}}
  {{- $_ := set $web "replicas" .Values.web.replicas -}}
  {{- /* Spelled out, or a move back to Recreate would meet fields that the API server had filled in. */ -}}
  {{- $_ := set $web "strategy" (dict "type" "RollingUpdate" "rollingUpdate" (dict "maxSurge" 1 "maxUnavailable" 0)) -}}
{{- end -}}
{{ include "queuesight.deployment" $web }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 600  # half an hour, for a migration of a large SQLite database
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          {{- if eq .Values.mode "postgres" }}
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]  # until the Service has stopped sending requests here
          {{- end }}
---
apiVersion: v1
kind: Service
{{ include "queuesight.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
  selector:
    {{- include "queuesight.selector" . | nindent 4 }}
    app.kubernetes.io/component: web
{{- if and (eq .Values.mode "postgres") (gt (int .Values.web.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "queuesight.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "queuesight.selector" . | nindent 6 }}
      app.kubernetes.io/component: web
{{- end }}
