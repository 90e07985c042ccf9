{{- with .Values.ingress }}{{ if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "queuesight.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - hosts: [{{ include "queuesight.host" $ | quote }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ include "queuesight.host" $ | quote }}
      http:
        paths:
          - path: {{ include "queuesight.path" $ | quote }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "queuesight.name" $ }}
                port: {name: http}
{{- end }}{{ end }}

{{- with .Values.httpRoute }}{{ if .enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "queuesight.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  parentRefs: {{- toYaml .parentRefs | nindent 4 }}
  hostnames: [{{ include "queuesight.host" $ | quote }}]
  rules:
    - matches:
        - path: {type: PathPrefix, value: {{ include "queuesight.path" $ | quote }}}
      backendRefs:
        - {name: {{ include "queuesight.name" $ }}, port: {{ $.Values.service.port }}}
{{- end }}{{ end }}

{{- with .Values.networkPolicy }}{{ if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "queuesight.metadata" (dict "root" $) }}
spec:
  podSelector:
    matchLabels: {{- include "queuesight.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: http}]  # only the web pods have a port of this name
      {{- with .from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with .egress }}
  egress:
    {{- /* OpenShift's DNS pods listen on 5353. */}}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}{{ end }}
