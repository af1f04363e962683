{{- range $cloud, $bucket := omit .Values.blobs "volume" }}
{{- if and $bucket.secret (not $bucket.url) }}
{{- fail (printf "blobs.%s.secret is set, and blobs.%s.url is not" $cloud $cloud) }}
{{- end }}
{{- if and $bucket.url (ne $bucket.url (include "loopyard.bucket" $)) }}
{{- fail "blobs has the url of more than one bucket" }}
{{- end }}
{{- end }}
{{- if not (or (include "loopyard.bucket" .) .Values.blobs.volume.existingClaim) }}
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
