{{- $name := include "loopyard.name" . }}
{{- $sandboxes := include "loopyard.sandboxNamespace" . }}

{{- /* Binds the role and the account of one component. Takes the root context, a namespace and that component. */}}
{{- define "loopyard.binding" -}}
{{- $root := first . }}
{{- $name := printf "%s-%s" (include "loopyard.name" $root) (last .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ index . 1 }}
  labels: {{- include "loopyard.labels" (list $root (last .)) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace }}}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "loopyard.labels" (list . "coordinator") | nindent 4 }}
  {{- with .Values.coordinator.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "loopyard.labels" (list . "coordinator") | nindent 4 }}
rules:
  # The election. Kubernetes cannot bound `create` by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  # The fleet. Busy workers get annotations, so that idle ones go first.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ $name }}-worker], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ $name }}-worker], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
{{ include "loopyard.binding" (list . .Release.Namespace "coordinator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-coordinator
  namespace: {{ $sandboxes }}
  labels: {{- include "loopyard.labels" (list . "coordinator") | nindent 4 }}
rules:
  # The sandboxes of workers that are gone.
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
---
{{ include "loopyard.binding" (list . $sandboxes "coordinator") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-worker
  labels: {{- include "loopyard.labels" (list . "worker") | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-worker
  namespace: {{ $sandboxes }}
  labels: {{- include "loopyard.labels" (list . "worker") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/attach, pods/exec], verbs: [create, get]}
  # It is the pods' owner.
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [default], verbs: [get]}
---
{{ include "loopyard.binding" (list . $sandboxes "worker") }}
