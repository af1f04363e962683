{{- /* What is generated here is looked up again by each upgrade, and so stays the same. */}}
{{- $name := include "loopyard.name" . }}
{{- $labels := include "loopyard.labels" (list . "coordinator") }}

{{- /* A certificate and its authority, as a Secret's data. Takes the names, and that Secret's old data. */}}
{{- define "loopyard.certificate" -}}
{{- $days := 3650 }}
{{- $old := last . }}
{{- $authority := genCA "loopyard-authority" $days }}
{{- if hasKey $old "ca.key" }}
{{- $authority = buildCustomCert (get $old "ca.crt") (get $old "ca.key") }}
{{- end }}
{{- $addresses := list "127.0.0.1" }}
{{- $hosts := list }}
{{- range first . }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $hosts = append $hosts . }}{{ end }}
{{- end }}
{{- $certificate := genSignedCert "loopyard" $addresses $hosts $days $authority -}}
ca.crt: {{ b64enc $authority.Cert }}
ca.key: {{ b64enc $authority.Key }}
tls.crt: {{ b64enc $certificate.Cert }}
tls.key: {{ b64enc $certificate.Key }}
{{- end }}

{{- /* The schedules, as the file that `serve` reads. JSON's strings, numbers and booleans are TOML's too. */}}
{{- define "loopyard.schedules" -}}
{{- range .Values.schedules }}
[[schedules]]
{{- range $key, $value := . }}
{{ snakecase $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}
{{- if and .Values.providers (not (regexMatch "[=#\\[]" .Values.providers)) }}
{{- fail "providers holds a file's text, and not its name. Use --set-file" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-providers
  labels: {{- $labels | nindent 4 }}
data:
  providers.toml: {{ .Values.providers | b64enc | quote }}
  schedules.toml: {{ include "loopyard.schedules" . | b64enc | quote }}

{{- if not .Values.tokens.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "loopyard.tokensSecret" .) | dig "data" dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "loopyard.tokensSecret" . }}
  labels: {{- $labels | nindent 4 }}
data:
  {{- range list "reader" "submitter" "worker" "admin" }}
  {{ . }}: {{ dig . (randAlphaNum 40 | b64enc) $kept | quote }}
  {{- end }}
{{- end }}

{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $names := concat (list (include "loopyard.host" .) "localhost") .Values.tls.names }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "loopyard.tlsSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "loopyard.tlsSecret" . }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    loopyard.names: {{ join "," $names | quote }}
type: kubernetes.io/tls
data:
  {{- if eq (dig "metadata" "annotations" "loopyard.names" "" $kept) (join "," $names) }}
  {{- toYaml $kept.data | nindent 2 }}
  {{- else }}
  {{- include "loopyard.certificate" (list $names (dig "data" dict $kept)) | nindent 2 }}
  {{- end }}
{{- end }}

{{- if not .Values.redis.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "loopyard.redisSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "loopyard.redisSecret" . }}
  labels: {{- include "loopyard.labels" (list . "redis") | nindent 4 }}
data:
  {{- if $kept }}
  {{- toYaml $kept.data | nindent 2 }}
  {{- else }}
  {{- $host := printf "%s-redis.%s.svc" $name .Release.Namespace }}
  {{- $password := randAlphaNum 40 }}
  password: {{ b64enc $password }}
  url: {{ printf "rediss://:%s@%s:6379" $password $host | b64enc }}
  {{- include "loopyard.certificate" (list (list $host) dict) | nindent 2 }}
  {{- end }}
{{- end }}
