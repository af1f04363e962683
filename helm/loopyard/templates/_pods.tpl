{{/* What the chart's own pods share. They meet the `restricted` security standard. */}}

{{/* Takes the root context and a component's values. */}}
{{- define "loopyard.pod" -}}
{{- $root := first . }}
{{- $own := last . -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with $own.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
tolerations:
  # Unless told otherwise, Kubernetes leaves a pod on a vanished node for five minutes.
  {{- range list "unreachable" "not-ready" }}
  - {key: node.kubernetes.io/{{ . }}, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  {{- end }}
  {{- range $own.tolerations }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "loopyard.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* A container of Loopyard's own image, whose monitor is on the port of that name. */}}
{{- define "loopyard.container" -}}
image: {{ include "loopyard.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "loopyard.containerSecurity" . }}
terminationMessagePolicy: FallbackToLogsOnError
startupProbe:
  httpGet: {path: /healthz, port: monitor}
  periodSeconds: 1
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: monitor}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: monitor}
  periodSeconds: 3
  timeoutSeconds: 3
{{- end }}

{{- define "loopyard.env" -}}
- name: LOOPYARD_HOME
  value: /var/lib/loopyard
- name: LOOPYARD_LOG_FORMAT
  value: {{ .Values.telemetry.logFormat }}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- if .Values.telemetry.endpoint }}
- name: OTEL_EXPORTER_OTLP_ENDPOINT
  value: {{ .Values.telemetry.endpoint | quote }}
- name: OTEL_EXPORTER_OTLP_PROTOCOL
  value: {{ .Values.telemetry.protocol }}
- name: OTEL_RESOURCE_ATTRIBUTES
  value: service.instance.id=$(POD_NAME)
{{- end }}
{{- end }}
