{{- if and .Values.blobs.s3.secret (not .Values.blobs.s3.url) }}
{{- fail "blobs.s3.secret is set, and blobs.s3.url is not" }}
{{- end }}
{{- if not (or .Values.blobs.s3.url .Values.blobs.volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "loopyard.name" . }}-blobs
  labels: {{- include "loopyard.labels" (list . "coordinator") | nindent 4 }}
  annotations:
    # Results outlive `helm uninstall`, as Redis's claim does.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .Values.blobs.volume.accessMode }}]
  {{- with .Values.blobs.volume.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.blobs.volume.size }}}
{{- end }}
