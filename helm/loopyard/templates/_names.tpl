{{/* The names and labels of a release's objects. */}}

{{/* It leaves room for the longest suffix, and for that of a pod's name, which is a label's value too. */}}
{{- define "loopyard.name" -}}
{{- ternary .Release.Name (printf "%s-loopyard" .Release.Name) (contains "loopyard" .Release.Name) | trunc 36 | trimSuffix "-" -}}
{{- end }}

{{- define "loopyard.host" -}}
{{ include "loopyard.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "loopyard.scheme" -}}
{{ ternary "https" "http" .Values.tls.enabled }}
{{- end }}

{{- define "loopyard.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "loopyard.sandboxNamespace" -}}
{{- $name := include "loopyard.name" . -}}
{{- $stem := ternary $name (printf "%s-%s" .Release.Namespace $name) (eq $name .Release.Namespace) -}}
{{ .Values.sandboxes.namespace | default (printf "%s-sandboxes" ($stem | trunc 53 | trimSuffix "-")) }}
{{- end }}

{{- define "loopyard.tokensSecret" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "loopyard.name" .)) }}
{{- end }}

{{- define "loopyard.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "loopyard.name" .)) }}
{{- end }}

{{- define "loopyard.redisSecret" -}}
{{ .Values.redis.existingSecret | default (printf "%s-redis" (include "loopyard.name" .)) }}
{{- end }}

{{/* The address of the blobs' bucket, if they are in one, and the Secret with its variables. */}}
{{- define "loopyard.bucket" -}}
{{ .Values.blobs.s3.url | default .Values.blobs.gcs.url | default .Values.blobs.azure.url }}
{{- end }}

{{- define "loopyard.bucketSecret" -}}
{{ .Values.blobs.s3.secret | default .Values.blobs.gcs.secret | default .Values.blobs.azure.secret }}
{{- end }}

{{/* Not empty if the blobs are on a volume that only one node can mount. */}}
{{- define "loopyard.isOnOneNode" -}}
{{- if and (not (include "loopyard.bucket" .)) (eq .Values.blobs.volume.accessMode "ReadWriteOnce") }}true{{ end -}}
{{- end }}

{{/* Takes the root context and a component's name, as the next one does. */}}
{{- define "loopyard.selector" -}}
app.kubernetes.io/name: loopyard
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "loopyard.labels" -}}
{{ include "loopyard.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
