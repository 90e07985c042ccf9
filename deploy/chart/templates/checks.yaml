{{- /* Values that are wrong only together. values.schema.json checks each one alone. */ -}}
{{- with .Values -}}

{{- if eq .mode "postgres" -}}
  {{- range $name := list "databaseUrl" "redisUrl" "secretKey" -}}
    {{- if not (get $.Values.secrets $name).name }}{{ fail (printf "secrets.%s.name must be set when mode is postgres" $name) }}{{ end -}}
  {{- end -}}
{{- else if or .secrets.databaseUrl.name .secrets.redisUrl.name -}}
  {{- fail "mode must be postgres to use secrets.databaseUrl or secrets.redisUrl" -}}
{{- end -}}

{{- if and (or .ingress.enabled .httpRoute.enabled .oidc.issuer) (not .url) -}}
  {{- fail "url must be set to use ingress, httpRoute or oidc" -}}
{{- end -}}
{{- if and .ingress.tlsSecret (not (hasPrefix "https:" .url)) }}{{ fail "url must start with https to use ingress.tlsSecret" }}{{ end -}}
{{- if and .httpRoute.enabled (not .httpRoute.parentRefs) }}{{ fail "httpRoute.parentRefs must name a Gateway" }}{{ end -}}
{{- if and .serviceMonitor.enabled (not .secrets.metricsToken.name) -}}
  {{- fail "secrets.metricsToken.name must be set to use serviceMonitor" -}}
{{- end -}}

{{- $usesOidc := or (compact (values .oidc)) .secrets.oidcClientSecret.name (.secrets.oidcCa).name -}}
{{- if and $usesOidc (not (and .oidc.issuer .oidc.clientId)) -}}
  {{- fail "oidc.issuer and oidc.clientId must both be set for single sign-on" -}}
{{- end -}}
{{- if not (or .settings.passwords .oidc.issuer) -}}
  {{- fail "settings.passwords is false and oidc.issuer is not set, so nobody could sign in" -}}
{{- end -}}

{{- if not (or .serviceAccount.create .serviceAccount.name) -}}
  {{- fail "serviceAccount.name must be set when serviceAccount.create is false" -}}
{{- end -}}
{{- if and .rbac.yunikorn.proxy (not .rbac.yunikorn.enabled) }}{{ fail "rbac.yunikorn.proxy needs rbac.yunikorn.enabled" }}{{ end -}}

{{- $seen := list -}}
{{- range $index, $cluster := .clusters -}}
  {{- if has .name $seen }}{{ fail (printf "clusters[%d].name repeats %s" $index .name) }}{{ end -}}
  {{- $seen = append $seen .name -}}
  {{- if eq (empty .inCluster) (empty .kubeconfig) -}}
    {{- fail (printf "clusters[%d] must have either inCluster or kubeconfig" $index) -}}
  {{- end -}}
  {{- if and .context .inCluster }}{{ fail (printf "clusters[%d].context needs a kubeconfig" $index) }}{{ end -}}
  {{- with .prometheus -}}
    {{- if and .username ((.secrets).token).name -}}
      {{- fail (printf "clusters[%d].prometheus must have a username or secrets.token, not both" $index) -}}
    {{- end -}}
    {{- if and ((.secrets).password).name (not .username) -}}
      {{- fail (printf "clusters[%d].prometheus.secrets.password needs a username" $index) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- end -}}
